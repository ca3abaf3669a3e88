//! Classifies driver errors by SQLSTATE.

use std::{borrow::Cow, io};

use crate::{Error, store::storage_fault};

/// PgBouncer reports all of its own errors with this code.
const PROTOCOL_VIOLATION: &str = "08P01";
const READ_ONLY_TRANSACTION: &str = "25006";

pub fn timed_out(operation: &str) -> sqlx::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("{operation} timed out")).into()
}

/// Empty for an error that the server did not send.
fn get_code(error: &sqlx::Error) -> Cow<'_, str> {
    error.as_database_error().and_then(|error| error.code()).unwrap_or_default()
}

fn is_pooler_error(error: &sqlx::Error, phrases: &[&str]) -> bool {
    get_code(error) == PROTOCOL_VIOLATION
        && phrases.iter().any(|phrase| error.to_string().contains(phrase))
}

/// Poolers use these codes for a startup option that they do not support.
pub fn may_be_option_refusal(error: &sqlx::Error) -> bool {
    matches!(&*get_code(error), PROTOCOL_VIOLATION | "0A000" | "XX000")
}

/// The server is restarting, or has no free connection slot.
pub fn is_transient_connect_error(error: &sqlx::Error) -> bool {
    matches!(error, sqlx::Error::Io(_))
        || matches!(&*get_code(error), "53300" | "57P03")
        || is_pooler_error(error, &["no more connections"])
}

pub fn is_connection_lost(error: &sqlx::Error) -> bool {
    let code = get_code(error);
    matches!(error, sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::Protocol(_))
        || code.starts_with("08")
        || code.starts_with("57P")
        // The server ended a session that was idle in a transaction.
        || code == "25P03"
}

/// After a failover, connections to the former primary stay open and refuse writes.
pub fn is_read_only(error: &sqlx::Error) -> bool {
    get_code(error) == READ_ONLY_TRANSACTION
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let code = get_code(&error).into_owned();
        // No resources, operator intervention, system error; a rollback by the server; a lock timeout.
        let is_outage =
            ["53", "57", "58", "40", "55P03"].iter().any(|prefix| code.starts_with(prefix));
        let mapped = if code == "53100" {
            Self::disk_full()
        } else if code == READ_ONLY_TRANSACTION {
            Self::unavailable(
                "The database is read-only, as it is during a failover. Try again shortly; repeat a write with the same request_id.",
            )
        } else if code == "42501" {
            Self::precondition(
                "DATABASE_MISCONFIGURED",
                "The role in database_url lacks a privilege. It must own the chancery_ schemas, and have the \
                 CREATE privilege on the database: GRANT CREATE ON DATABASE name TO role.",
            )
        } else if code.starts_with("28")
            || is_pooler_error(&error, &["authentication failed", "no such user"])
        {
            Self::precondition(
                "DATABASE_MISCONFIGURED",
                "The database server refuses the user or the password in database_url.",
            )
        } else if code == "3D000" || is_pooler_error(&error, &["no such database"]) {
            Self::precondition(
                "DATABASE_MISCONFIGURED",
                "The database that database_url names does not exist.",
            )
        } else if is_outage
            || is_connection_lost(&error)
            || matches!(error, sqlx::Error::PoolTimedOut)
        {
            return storage_fault(error);
        } else {
            return Self::internal(error);
        };
        mapped.because(error)
    }
}
