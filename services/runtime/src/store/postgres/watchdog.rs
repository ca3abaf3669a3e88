//! Distinguishes a silent connection from a slow statement, by asking the server over a new
//! connection what the statement's backend process is doing.

use std::{pin::pin, sync::Arc, time::Duration};

use sqlx::{AssertSqlSafe, Connection, Executor, Row, postgres::PgRow};
use tokio::time::{sleep, timeout};

use super::{PostgresEndpoint, error};

const FIRST_PROBE_DELAY: Duration = Duration::from_secs(1);
const MAX_PROBE_INTERVAL: Duration = Duration::from_secs(3);
/// Between a probe that suspects silence and the one that confirms it.
const CONFIRMATION_DELAY: Duration = Duration::from_millis(500);
const PROBE_QUERY_TIMEOUT: Duration = Duration::from_secs(3);
/// A backend looks idle until it has received the whole request.
const MIN_UPLOAD_BYTES_PER_SECOND: u64 = 128 << 10;

/// Identifies a server process in `pg_stat_activity`.
#[derive(Clone)]
pub struct Backend {
    process_id: i32,
    /// Excludes a process with the same id on a new server, or one that a pooler has reassigned.
    predicate: Arc<str>,
}

impl Backend {
    /// `row` starts with `pg_backend_pid()` and `now()::text`.
    pub fn from_session(row: &PgRow) -> sqlx::Result<Self> {
        Self::from_row(row, "backend_start <=")
    }

    /// Like `from_session`, but valid only until the transaction ends.
    pub fn from_transaction(row: &PgRow) -> sqlx::Result<Self> {
        Self::from_row(row, "xact_start =")
    }

    fn from_row(row: &PgRow, comparison: &str) -> sqlx::Result<Self> {
        let time = row.try_get::<&str, _>(1)?.replace(['\'', '\\'], "");
        Ok(Self { process_id: row.try_get(0)?, predicate: format!("{comparison} '{time}'").into() })
    }
}

#[derive(PartialEq)]
enum BackendState {
    /// Executing, waiting for a lock, or not observable.
    Busy,
    /// Waiting for its client, since this time.
    Idle(String),
    Gone,
}

pub struct Watchdog<'a> {
    pub endpoint: &'a PostgresEndpoint,
    pub backend: &'a Backend,
    pub request_bytes: usize,
}

impl Watchdog<'_> {
    /// Awaits `reply`, and fails once the server confirms that none is coming.
    pub async fn guard<T>(&self, reply: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
        let mut reply = pin!(reply);
        let upload_time =
            Duration::from_secs(self.request_bytes as u64 / MIN_UPLOAD_BYTES_PER_SECOND);
        if let Ok(result) = timeout(FIRST_PROBE_DELAY + upload_time, &mut reply).await {
            return result;
        }
        tokio::select! {
            biased;
            result = &mut reply => return result,
            () = Box::pin(self.wait_for_silence()) => {}
        }
        // The backend may hold the store's write lock.
        let Backend { process_id, predicate } = self.backend;
        let terminate = format!(
            "SELECT pg_terminate_backend(pid)::text FROM pg_stat_activity WHERE pid = {process_id} AND {predicate}"
        );
        let _ = Box::pin(self.fetch_text(terminate)).await;
        Err(error::timed_out("waiting for a reply on a silent connection"))
    }

    async fn wait_for_silence(&self) {
        let (mut previous_state, mut interval) = (BackendState::Busy, FIRST_PROBE_DELAY);
        loop {
            let Ok(state) = self.probe().await else {
                sleep(CONFIRMATION_DELAY).await;
                continue;
            };
            if state == BackendState::Busy {
                sleep(interval).await;
                interval = (interval * 2).min(MAX_PROBE_INTERVAL);
            } else if state == previous_state {
                return;
            } else {
                sleep(CONFIRMATION_DELAY).await;
            }
            previous_state = state;
        }
    }

    async fn probe(&self) -> sqlx::Result<BackendState> {
        let Backend { process_id, predicate } = self.backend;
        let query = format!(
            "SELECT CASE WHEN backend_start IS NULL OR state = 'disabled' THEN 'busy' \
             WHEN ({predicate}) IS NOT TRUE THEN 'gone' \
             WHEN wait_event = 'ClientRead' THEN state_change::text ELSE 'busy' END \
             FROM pg_stat_activity WHERE pid = {process_id}"
        );
        Ok(match self.fetch_text(query).await?.as_deref() {
            None | Some("gone") => BackendState::Gone,
            Some("busy") => BackendState::Busy,
            Some(time) => BackendState::Idle(time.to_owned()),
        })
    }

    async fn fetch_text(&self, query: String) -> sqlx::Result<Option<String>> {
        let _lock = self.endpoint.lock_probe().await;
        let mut connection = self.endpoint.connect().await?;
        let fetch = async move {
            let rows = connection.fetch_all(AssertSqlSafe(query)).await?;
            let _ = connection.close().await;
            rows.first().map(|row| row.try_get(0)).transpose()
        };
        timeout(PROBE_QUERY_TIMEOUT, fetch)
            .await
            .unwrap_or_else(|_| Err(error::timed_out("probing")))
    }
}
