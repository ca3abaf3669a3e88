//! A statement, written once for both engines.

use std::{fmt::Write, sync::Arc};

use prost_types::Timestamp;

use crate::{clock, text::fold};

/// Starts a statement. Its text is always `'static`, so users' values can only enter as parameters.
pub fn sql(text: &'static str) -> Sql {
    Sql { text: text.to_owned(), parameters: Vec::new() }
}

/// SQL with a `?` for each parameter. `IN ?` takes an [`IdList`].
#[derive(Clone)]
pub struct Sql {
    text: String,
    parameters: Vec<Parameter>,
}

/// A statement with one `VALUES (?, …)`, and the rows to run it for.
pub(super) struct Repeated {
    pub text: String,
    pub rows: Vec<Vec<Parameter>>,
}

/// A NULL keeps its type, because Postgres asks for one.
#[derive(Clone)]
pub enum Parameter {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Vec<u8>),
    Ids(IdList),
}

impl Parameter {
    pub(super) fn integer(&self) -> Option<i64> {
        if let Self::Integer(number) = self { *number } else { None }
    }

    pub(super) fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { text.as_deref() } else { None }
    }

    pub(super) fn bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Dialect {
    Sqlite,
    /// The row is found by its key, so an [`IdList`] need only be searched, and not made a table.
    SqliteByKey,
    Postgres,
}

impl Sql {
    /// For statements about tables that only the database's catalog knows.
    pub(super) fn unchecked(text: String) -> Self {
        Self { text, parameters: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn push(mut self, text: &'static str) -> Self {
        self.text.push_str(text);
        self
    }

    pub fn bind(mut self, value: impl Into<Parameter>) -> Self {
        self.parameters.push(value.into());
        self
    }

    pub fn append(mut self, other: Self) -> Self {
        self.text.push_str(&other.text);
        self.parameters.extend(other.parameters);
        self
    }

    pub fn and(self, condition: &'static str) -> Self {
        self.push(" AND ").push(condition)
    }

    pub fn and_if(self, wanted: bool, condition: &'static str) -> Self {
        if wanted { self.and(condition) } else { self }
    }

    /// Adds a condition with one parameter, if there is a value for it.
    pub fn and_some(self, condition: &'static str, value: Option<impl Into<Parameter>>) -> Self {
        match value {
            Some(value) => self.and(condition).bind(value),
            None => self,
        }
    }

    /// The same for a protobuf field, whose zero or empty value means that it was not given.
    pub fn and_given<T: Into<Parameter> + Default + PartialEq>(
        self,
        condition: &'static str,
        value: T,
    ) -> Self {
        self.and_some(condition, (value != T::default()).then_some(value))
    }

    /// The same for a column with few values, such as a status. Its index helps among all of a firm's
    /// rows, and is ruled out `among_few`, where the planner would prefer it to a better one.
    pub fn and_broad(self, column: &'static str, value: i32, among_few: bool) -> Self {
        if value == 0 {
            return self;
        }
        self.and(column).push(if among_few { " + 0 = ?" } else { " = ?" }).bind(value)
    }

    /// Adds that `column`, which holds folded text, contains `search` literally. An empty one adds nothing.
    pub fn and_contains(self, column: &'static str, search: &str) -> Self {
        if search.is_empty() {
            return self;
        }
        self.and("strpos(").push(column).push(", ?) > 0").bind(fold(search))
    }

    /// Appends the parts with commas between them.
    pub fn list(self, parts: impl IntoIterator<Item = Self>) -> Self {
        let parts = parts.into_iter().enumerate();
        parts.fold(self, |list, (index, part)| {
            list.push(if index == 0 { "" } else { ", " }).append(part)
        })
    }

    /// Whether its parameters are all of its one `VALUES`.
    pub(super) fn is_one_row(&self) -> bool {
        let row = format!("VALUES ({})", vec!["?"; self.parameters.len()].join(", "));
        self.text.contains(&row) && self.text.matches("VALUES").count() == 1
    }

    pub(super) fn into_parts(self) -> (String, Vec<Parameter>) {
        (self.text, self.parameters)
    }

    pub(super) fn render(self, dialect: Dialect) -> (String, Vec<Parameter>) {
        let mut pieces = self.text.split('?');
        let mut text = String::with_capacity(self.text.len() + 64);
        text.push_str(pieces.next().unwrap_or_default());
        for (index, piece) in pieces.enumerate() {
            let is_list = matches!(self.parameters.get(index), Some(Parameter::Ids(_)));
            let _ = match (dialect, is_list) {
                (Dialect::Sqlite | Dialect::SqliteByKey, false) => text.write_char('?'),
                (Dialect::SqliteByKey, true) => {
                    text.truncate(text.trim_end_matches("IN ").len());
                    text.write_str("MATCH ?")
                }
                (Dialect::Sqlite, true) => text.write_str("(SELECT value FROM json_each(?))"),
                (Dialect::Postgres, false) => write!(text, "${}", index + 1),
                (Dialect::Postgres, true) => {
                    text.truncate(text.trim_end_matches("IN ").len());
                    write!(text, "= ANY(${})", index + 1)
                }
            };
            text.push_str(piece);
        }
        (text, self.parameters)
    }
}

/// A set of ids that is cheap to bind again and again.
#[derive(Clone)]
pub struct IdList {
    pub(super) sorted: Arc<[i64]>,
    pub(super) json: Arc<str>,
}

impl IdList {
    pub fn as_slice(&self) -> &[i64] {
        &self.sorted
    }

    pub fn contains(&self, id: i64) -> bool {
        self.sorted.binary_search(&id).is_ok()
    }
}

impl FromIterator<i64> for IdList {
    fn from_iter<I: IntoIterator<Item = i64>>(ids: I) -> Self {
        let mut sorted: Vec<_> = ids.into_iter().collect();
        sorted.sort_unstable();
        Self { json: format!("{sorted:?}").into(), sorted: sorted.into() }
    }
}

impl Default for IdList {
    fn default() -> Self {
        Self::from_iter([])
    }
}

macro_rules! parameters {
    ($($type:ty => $convert:expr,)*) => {
        $(impl From<$type> for Parameter {
            fn from(value: $type) -> Self {
                $convert(value)
            }
        })*
    };
}

parameters! {
    Option<i64> => Self::Integer,
    i64 => |value| Self::Integer(Some(value)),
    i32 => |value| Self::Integer(Some(i64::from(value))),
    bool => |value| Self::Integer(Some(i64::from(value))),
    Option<Timestamp> => |time: Option<Timestamp>| Self::Integer(time.as_ref().map(clock::micros)),
    Option<String> => Self::Text,
    String => |value| Self::Text(Some(value)),
    &String => |value: &String| Self::Text(Some(value.clone())),
    &str => |value: &str| Self::Text(Some(value.to_owned())),
    Vec<u8> => Self::Bytes,
    IdList => Self::Ids,
}
