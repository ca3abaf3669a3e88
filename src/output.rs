//! Results go to standard output, as text for people or as JSON; everything else to standard error.

use std::io::{self, Write};

use anyhow::Result;
use chancery_runtime::{Error, contract::json::render_response};
use comfy_table::Table;
use prost::Name;
use serde_json::Value;
use tonic::Status;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

pub fn line(text: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(io::stdout().lock(), "{text}")?)
}

impl Output {
    /// Prints `text`, or the whole response as JSON.
    pub fn result(self, response: &impl Name, text: impl std::fmt::Display) -> Result<()> {
        if self.json { line(render_response(response)?) } else { line(text) }
    }

    /// For a change with no result to speak of: says what was done, or prints the response as JSON.
    pub fn done(self, response: &impl Name, message: &str) -> Result<()> {
        if self.json {
            return line(render_response(response)?);
        }
        eprintln!("{}", printable(message));
        Ok(())
    }

    /// Prints `columns` of the rows, or all of them as a JSON array.
    pub fn table(self, rows: Vec<Value>, columns: &[&str]) -> Result<()> {
        if self.json {
            return line(Value::Array(rows));
        }
        let mut table = Table::new();
        table
            .load_style(comfy_table::presets::NOTHING)
            .set_header(columns.iter().map(|name| name.to_uppercase()));
        table.add_rows(
            rows.iter().map(|row| columns.iter().map(|name| cell(&row[name])).collect::<Vec<_>>()),
        );
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        line(table.trim_fmt())
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.to_owned(),
        Value::String(text) => printable(text),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// Users' text must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// A failure as the person at the terminal should read it. The private cause is theirs to see:
/// it is only there when it arose in their own process.
pub fn explain(error: anyhow::Error) -> String {
    let error =
        error.downcast::<Status>().map_or_else(|other| other, |status| Error::from(status).into());
    match error.downcast_ref::<Error>().and_then(Error::cause) {
        Some(cause) => format!("{error:#} ({cause})"),
        None => format!("{error:#}"),
    }
}
