//! Optimistic concurrency for users and clients.

use chancery_runtime::{Error, Result};

/// A request without `expected_version` is applied to whichever version is current.
pub fn check_version(record: &str, expected: Option<i64>, current: i64) -> Result<()> {
    match expected {
        Some(expected) if expected != current => {
            Err(Error::version_conflict(record, expected, current))
        }
        _ => Ok(()),
    }
}
