//! Events wait in their service's store until the audit service confirms that it has them.

use std::time::Duration;

use chancery_proto::audit::{AppendEventsRequest, Entry, audit_service_client::AuditServiceClient};
use prost::Message;
use tokio::time::timeout;

use super::nats::Bus;
use crate::{
    Error, Result, Store, clock,
    store::{IdList, Sql, sql},
    transport::Transport,
};

/// Long enough to share the audit log's sync among many events, too short to notice.
pub const LINGER: Duration = Duration::from_millis(100);
/// Picks up what an earlier run or a dead replica left behind.
pub const SWEEP_EVERY: Duration = Duration::from_secs(1);
const CONFIRMATION_WAIT: Duration = Duration::from_secs(5);

/// A message overshoots by at most a row, and a row by an event, all within NATS's 1 MiB.
const ROW_BYTES: usize = 64 << 10;
const MESSAGE_BYTES: usize = 256 << 10;
const ROWS_AT_ONCE: usize = 1000;

#[derive(Clone)]
pub enum Courier {
    Direct(Transport),
    JetStream(Box<Bus>),
}

/// Events that commit together share a row, which makes a batch of reads cost one insert.
pub fn inserts(entries: Vec<Vec<u8>>) -> impl Iterator<Item = Sql> {
    chunks(entries, ROW_BYTES, Vec::len).into_iter().map(|entries| {
        let row = AppendEventsRequest { entries: entries.into_iter().map(Into::into).collect() };
        sql("INSERT INTO outbox (entries) VALUES (?)").bind(row.encode_to_vec())
    })
}

/// Sends everything that waits. Replicas may send the same row; the log keeps one copy.
pub async fn relay(store: Store, courier: Courier) -> Result<()> {
    loop {
        let query =
            sql("SELECT id, entries FROM outbox ORDER BY id LIMIT ?").bind(ROWS_AT_ONCE as i64);
        let rows: Vec<(i64, Vec<u8>)> =
            store.rows(query, |row| Ok((row.take()?, row.take()?))).await?;
        let is_last = rows.len() < ROWS_AT_ONCE;
        for rows in chunks(rows, MESSAGE_BYTES, |row| row.1.len()) {
            let (ids, parts): (Vec<i64>, Vec<Vec<u8>>) = rows.into_iter().unzip();
            let confirmed = timeout(CONFIRMATION_WAIT, courier.deliver(parts.concat())).await;
            confirmed.map_err(|_| {
                Error::unavailable(
                    "The audit service has not confirmed; events wait in the outbox.",
                )
            })??;
            let delete = sql("DELETE FROM outbox WHERE id IN ?").bind(IdList::from_iter(ids));
            store.maintain(async move |transaction| transaction.execute(delete).await).await?;
        }
        if is_last {
            return Ok(());
        }
    }
}

/// The age of the oldest event that waits, in microseconds.
pub async fn lag(store: &Store) -> Result<i64> {
    let row = store
        .lookup(sql("SELECT entries FROM outbox ORDER BY id LIMIT 1"), |row| row.take::<Vec<u8>>())
        .await?;
    let first =
        AppendEventsRequest::decode(row.unwrap_or_default().as_slice())?.entries.into_iter().next();
    Ok(first
        .map(Entry::decode)
        .transpose()?
        .map_or(0, |entry| clock::now() - entry.time_micros - entry.duration_micros))
}

impl Courier {
    async fn deliver(&self, request: Vec<u8>) -> Result<()> {
        match self {
            Self::Direct(audit) => append(audit, &request).await,
            Self::JetStream(bus) => bus.deliver(&request).await,
        }
    }
}

/// Hands an encoded `AppendEventsRequest` to the audit service.
pub async fn append(audit: &Transport, request: &[u8]) -> Result<()> {
    AuditServiceClient::new(audit.clone())
        .append_events(AppendEventsRequest::decode(request)?)
        .await?;
    Ok(())
}

/// Runs of items, each ending with the item that takes it to `bytes`.
fn chunks<T>(items: Vec<T>, bytes: usize, size: impl Fn(&T) -> usize) -> Vec<Vec<T>> {
    let (mut chunks, mut filled) = (Vec::<Vec<T>>::new(), 0);
    for item in items {
        let item_size = size(&item);
        match chunks.last_mut() {
            Some(chunk) if filled < bytes => chunk.push(item),
            _ => {
                chunks.push(vec![item]);
                filled = 0;
            }
        }
        filled += item_size;
    }
    chunks
}
