//! Converts statements to the driver's types, and rows from them.

use std::sync::Arc;

use futures_util::stream::BoxStream;
use sqlx::{AssertSqlSafe, Column, Executor, PgConnection, Row as _, TypeInfo, postgres::PgRow};

use crate::{
    Result,
    store::{
        row::{Cell, Row},
        sql::{Dialect, Parameter, Repeated, Sql, sql},
    },
};

/// It can be sent more than once.
pub struct Request<'a> {
    text: Arc<str>,
    arguments: Arguments<'a>,
}

enum Arguments<'a> {
    /// A script, for the simple query protocol.
    None,
    Values(Vec<Parameter>),
    /// An array for each column of each statement.
    Columns(&'a [Repeated]),
}

impl<'a> Request<'a> {
    pub fn from_script(script: &str) -> Self {
        Self { text: script.into(), arguments: Arguments::None }
    }

    pub fn from_statement(statement: Sql) -> Self {
        let (text, parameters) = statement.render(Dialect::Postgres);
        Self { text: text.into(), arguments: Arguments::Values(parameters) }
    }

    /// For one round trip: each statement becomes a CTE, and its `VALUES` an `unnest` of arrays.
    pub fn from_batch(statements: &'a [Repeated]) -> Self {
        let parts = statements.iter().enumerate().map(|(index, Repeated { text, .. })| {
            let text = text.replacen("VALUES (", "SELECT * FROM unnest(", 1);
            Sql::unchecked(format!("part{index} AS ({text})"))
        });
        let (text, _) = sql("WITH ").list(parts).push(" SELECT").render(Dialect::Postgres);
        Self { text: text.into(), arguments: Arguments::Columns(statements) }
    }

    /// Puts `statement` in front of a script.
    pub fn with_prefix(&self, statement: &str) -> Self {
        debug_assert!(matches!(self.arguments, Arguments::None), "only a script takes a prefix");
        Self::from_script(&format!("{statement}; {}", self.text))
    }

    /// An estimate.
    pub fn count_bytes(&self) -> usize {
        let count_parameter_bytes = |parameter: &Parameter| match parameter {
            Parameter::Text(Some(text)) => text.len(),
            Parameter::Bytes(bytes) => bytes.len(),
            Parameter::Ids(ids) => ids.sorted.len() * 8,
            _ => 8,
        };
        let argument_bytes = match &self.arguments {
            Arguments::None => 0,
            Arguments::Values(parameters) => parameters.iter().map(count_parameter_bytes).sum(),
            Arguments::Columns(statements) => {
                let rows = statements.iter().flat_map(|statement| &statement.rows);
                rows.flatten().map(count_parameter_bytes).sum()
            }
        };
        self.text.len() + argument_bytes
    }

    /// `is_persistent` keeps the statement prepared in the server's session.
    pub fn send<'c>(
        &self,
        connection: &'c mut PgConnection,
        is_persistent: bool,
    ) -> BoxStream<'c, sqlx::Result<PgRow>> {
        let text = AssertSqlSafe(self.text.clone());
        let query = match &self.arguments {
            Arguments::None => return connection.fetch(text),
            Arguments::Values(parameters) => {
                parameters.iter().fold(sqlx::query(text), |query, parameter| match parameter {
                    Parameter::Integer(number) => query.bind(number),
                    Parameter::Text(text) => query.bind(text),
                    Parameter::Bytes(bytes) => query.bind(bytes),
                    Parameter::Ids(ids) => query.bind(&*ids.sorted),
                })
            }
            Arguments::Columns(statements) => {
                let mut query = sqlx::query(text);
                for Repeated { rows, .. } in *statements {
                    for (index, first) in rows.first().into_iter().flatten().enumerate() {
                        let column = rows.iter().map(|row| &row[index]);
                        query = match first {
                            Parameter::Integer(_) => {
                                query.bind(Vec::from_iter(column.map(Parameter::integer)))
                            }
                            Parameter::Text(_) => {
                                query.bind(Vec::from_iter(column.map(Parameter::text)))
                            }
                            _ => query.bind(Vec::from_iter(column.map(Parameter::bytes))),
                        };
                    }
                }
                query
            }
        };
        connection.fetch(query.persistent(is_persistent))
    }
}

pub fn decode_row(row: &PgRow) -> Result<Row> {
    let cells = row.columns().iter().map(|column| {
        let index = column.ordinal();
        let cell = match column.type_info().name() {
            "INT8" => row.try_get::<Option<_>, _>(index)?.map(Cell::Integer),
            "INT4" => {
                row.try_get::<Option<i32>, _>(index)?.map(|number| Cell::Integer(number.into()))
            }
            "BYTEA" => row.try_get::<Option<_>, _>(index)?.map(Cell::Bytes),
            _ => row.try_get::<Option<_>, _>(index)?.map(Cell::Text),
        };
        Ok(cell.unwrap_or(Cell::Null))
    });
    Ok(Row(cells.collect::<Result<Vec<_>>>()?.into_iter()))
}
