//! Makes the log complete up to the present, for exports.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::outbox;
use crate::{
    Node, Result,
    store::{OutboxTable, Row},
};

/// How long the relays get before their rows are read directly.
const RELAY_TIMEOUT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Keeps one `AppendEvents` request far below the message limit.
const ROWS_PER_REQUEST: i64 = 8;

impl Node {
    /// Returns once the log holds the event of every call that has already returned, even if NATS or the
    /// process that took the call is down. Relays may deliver the same rows later; the log keeps one copy.
    pub async fn flush_audit_backlog(&self) -> Result<()> {
        self.deliver_events().await;
        let mut backlogs = Vec::new();
        for table in OutboxTable::list(self.stores(), self.is_alone()).await? {
            let last_id: Option<i64> =
                table.store.summary(table.select("max(id)"), Row::take).await?;
            backlogs.extend(last_id.map(|last_id| (table, last_id)));
        }
        let deadline = Instant::now() + RELAY_TIMEOUT;
        for (table, last_id) in backlogs {
            let mut after_id = 0;
            loop {
                let query = table
                    .select("id, entries")
                    .push(" WHERE id > ? AND id <= ? ORDER BY id LIMIT ?")
                    .bind(after_id)
                    .bind(last_id)
                    .bind(ROWS_PER_REQUEST);
                let rows: Vec<(i64, Vec<u8>)> =
                    table.store.rows(query, |row| Ok((row.take()?, row.take()?))).await?;
                let Some((id, _)) = rows.last() else { break };
                if Instant::now() < deadline {
                    sleep(POLL_INTERVAL).await;
                    continue;
                }
                after_id = *id;
                let request: Vec<u8> = rows.into_iter().flat_map(|(_, entries)| entries).collect();
                outbox::append(&self.as_system(), &request).await?;
            }
        }
        Ok(())
    }
}
