//! A result row, read from left to right.

use prost_types::Timestamp;

use crate::{Error, Result, clock};

pub enum Cell {
    Null,
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
}

#[derive(Default)]
pub struct Row(pub(super) std::vec::IntoIter<Cell>);

impl Row {
    /// Takes the next column.
    pub fn take<T: FromCell>(&mut self) -> Result<T> {
        let value = self.0.next().and_then(T::from_cell);
        value.ok_or_else(|| {
            Error::internal(format!("a column is not a {}", std::any::type_name::<T>()))
        })
    }
}

pub trait FromCell: Sized {
    fn from_cell(cell: Cell) -> Option<Self>;
}

macro_rules! cells {
    ($($type:ty: $cell:pat => $value:expr,)*) => {
        $(impl FromCell for $type {
            fn from_cell(cell: Cell) -> Option<Self> {
                if let $cell = cell { Some($value) } else { None }
            }
        })*
    };
}

cells! {
    i64: Cell::Integer(number) => number,
    i32: Cell::Integer(number) => number.try_into().ok()?,
    bool: Cell::Integer(number) => number != 0,
    Timestamp: Cell::Integer(micros) => clock::timestamp(micros),
    String: Cell::Text(text) => text,
    Vec<u8>: Cell::Bytes(bytes) => bytes,
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: Cell) -> Option<Self> {
        if let Cell::Null = cell { Some(None) } else { T::from_cell(cell).map(Some) }
    }
}
