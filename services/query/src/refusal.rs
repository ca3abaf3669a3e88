//! The errors that both engines give in the same words.

use std::{fmt::Display, time::Duration};

use chancery_runtime::{Error, text::quote};
use tonic::Code;

pub const OUTAGE: &str = "SOURCE_UNAVAILABLE";

/// The source cannot be used at all. `Source` adds its name.
pub fn outage(problem: impl Into<String>) -> Error {
    Error::new(Code::Unavailable, OUTAGE, problem)
}

pub fn refused(message: impl Into<String>) -> Error {
    Error::new(Code::PermissionDenied, "QUERY_REFUSED", message)
}

/// The engine could not make sense of the query, or could not finish it.
pub fn failed(problem: impl Display) -> Error {
    let problem = problem.to_string();
    let problem: String = problem.trim_end_matches('.').chars().take(500).collect();
    Error::new(
        Code::InvalidArgument,
        "QUERY_FAILED",
        format!("{problem}. Correct the query; describe_table gives a table's columns."),
    )
}

pub fn not_a_read() -> Error {
    refused(
        "This source is read-only. Send one SELECT, which may start with WITH; list_tables and describe_table give the schema.",
    )
}

pub fn several_statements() -> Error {
    refused("Send one statement at a time: a single SELECT.")
}

pub fn no_statement() -> Error {
    Error::invalid("The SQL has no statement. Send one SELECT.")
}

/// For a table that is missing and for one that is hidden.
pub fn no_table(name: &str) -> Error {
    Error::not_found(format!(
        "There is no table {} to read here. list_tables gives the ones that there are.",
        quote(name)
    ))
}

pub fn no_function(name: &str) -> Error {
    refused(format!(
        "The function {} is not available. Use the engine's own functions for text, numbers, dates, JSON and aggregates.",
        quote(name)
    ))
}

pub fn wrong_parameters(placeholders: usize, given: usize) -> Error {
    Error::invalid(format!(
        "The query takes {placeholders} parameters, and {given} were given. Pass one value in `parameters` for each `?`."
    ))
}

pub fn timed_out(limit: Duration) -> Error {
    let message = format!(
        "The query was stopped at its time limit of {} s (timeout_seconds). Narrow it with WHERE, join on keys, or end its recursion sooner.",
        limit.as_secs_f64()
    );
    Error::new(Code::DeadlineExceeded, "QUERY_TIMEOUT", message)
}

pub fn value_too_large(limit_bytes: usize) -> Error {
    let message = format!(
        "A value is over the limit of {limit_bytes} bytes (max_value_bytes). Leave that column out, or build a smaller value."
    );
    Error::new(Code::ResourceExhausted, "VALUE_TOO_LARGE", message)
}
