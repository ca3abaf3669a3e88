//! Appending to the log, and reading it in order. Nothing here updates or deletes an event.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use chancery_proto::audit::{Entry, Event, Leaf};
use chancery_runtime::{
    Caller, Result,
    store::{Db, Row, Sql, Transaction, sql},
    trace::Span,
};
use prost::Message;

use crate::{
    activity::Tally,
    checkpoint::Signer,
    event::{self, Reader},
    merkle, tree,
};

/// Part of the stored format: `block` is `seq` divided by this.
pub const BLOCK: i64 = 1 << 14;
const IDS_PER_STATEMENT: usize = 64;

/// Numbers and stores the entries that are new. Writers take turns, so `seq` has no gaps. An entry
/// is known by its call's id, never by a high-water mark, since outboxes commit in any order.
pub async fn append(
    transaction: &Transaction,
    signer: &Signer,
    encoded: Vec<Bytes>,
) -> Result<Vec<Span>> {
    let entries: Vec<_> = encoded.iter().cloned().map(Entry::decode).collect::<Result<_, _>>()?;
    let mut known = logged_among(transaction, &entries).await?;
    let (mut leaves, mut spans) = (Vec::new(), Vec::new());
    let (mut seq, mut tally) = (last_seq(transaction).await?, Tally::default());
    for (entry, bytes) in entries.into_iter().zip(encoded) {
        let is_settled = known.contains(&(entry.call_id.clone(), false));
        if is_settled || !known.insert((entry.call_id.clone(), entry.provisional)) {
            continue;
        }
        seq += 1;
        tally.add(seq, &entry);
        leaves.push(merkle::leaf(&bytes));
        if !entry.traceparent.is_empty() {
            let mut span = Span::start("append to the audit log", &mut entry.traceparent.clone());
            span.note("chancery.audit.seq", &seq);
            spans.push(span);
        }
        for client_id in list_other_clients(&entry) {
            transaction
                .defer(sql("INSERT INTO event_clients VALUES (?, ?)").bind(seq).bind(client_id))
                .await;
        }
        transaction.defer(insert(seq, entry, &bytes)).await;
    }
    if !leaves.is_empty() {
        tree::grow(transaction, signer, seq as u64 - leaves.len() as u64, leaves).await?;
    }
    tally.save(transaction).await.map(|()| spans)
}

/// Each one's call id, and whether it is provisional.
async fn logged_among(db: &Db, entries: &[Entry]) -> Result<HashSet<(Bytes, bool)>> {
    let mut logged = HashSet::new();
    for entries in entries.chunks(IDS_PER_STATEMENT) {
        // Filled up with repeats, so that one prepared statement serves every chunk.
        let ids = entries.iter().cycle().take(IDS_PER_STATEMENT);
        let query = sql("SELECT call_id, provisional FROM events WHERE call_id IN (")
            .list(ids.map(|entry| sql("?").bind(entry.call_id.to_vec())))
            .push(")");
        logged
            .extend(db.rows(query, |row| Ok((row.take::<Vec<u8>>()?.into(), row.take()?))).await?);
    }
    Ok(logged)
}

/// The clients that `event_clients` holds for `entry`.
fn list_other_clients(entry: &Entry) -> Vec<i64> {
    let mut client_ids = entry.client_ids.clone();
    client_ids.retain(|client_id| Some(*client_id) != entry.client_id);
    client_ids.sort_unstable();
    client_ids.dedup();
    client_ids
}

/// By `seq`, for the events in `after_seq + 1..=last_seq`.
async fn fetch_other_clients(
    db: &Db,
    after_seq: i64,
    last_seq: i64,
) -> Result<HashMap<i64, Vec<i64>>> {
    let query = sql(
        "SELECT event_seq, listed_client_id FROM event_clients WHERE event_seq > ? AND event_seq <= ? ORDER BY 1, 2",
    );
    let mut clients = HashMap::<_, Vec<_>>::new();
    for (seq, client_id) in
        db.rows(query.bind(after_seq).bind(last_seq), |row| Ok((row.take()?, row.take()?))).await?
    {
        clients.entry(seq).or_default().push(client_id);
    }
    Ok(clients)
}

fn insert(seq: i64, entry: Entry, bytes: &[u8]) -> Sql {
    sql("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")
        .bind(seq)
        .bind(seq / BLOCK)
        .bind(entry.call_id.to_vec())
        .bind(entry.provisional)
        .bind(entry.time_micros)
        .bind(entry.actor_id.or(event::stand_in_id(&entry.actor)))
        .bind(entry.action)
        .bind(entry.outcome)
        .bind(entry.concealed)
        .bind(entry.record_type)
        .bind(entry.record_id)
        .bind(entry.client_id)
        .bind(bytes.to_vec())
}

pub async fn after(db: &Db, reader: Reader<'_>, seq: i64, limit: usize) -> Result<Vec<Event>> {
    let query = visible(reader.caller, "events", "actor_id = ?")
        .and("seq > ? ORDER BY seq LIMIT ?")
        .bind(seq)
        .bind(limit as i64);
    db.rows(query, |row| read(row, reader)).await
}

/// For those who see the whole log.
pub async fn leaves(db: &Db, after: i64, most: i64) -> Result<Vec<Leaf>> {
    let query = sql(
        "SELECT seq, entry, block, provisional, began_at, actor_id, action, outcome, concealed, record_type, record_id, client_id FROM events WHERE seq > ? ORDER BY seq LIMIT ?",
    );
    let rows = db
        .rows(query.bind(after).bind(most), |row| {
            let (seq, bytes) =
                (row.take::<i64>()?, Bytes::from(row.take::<Vec<u8>>().unwrap_or_default()));
            let entry = Entry::decode(bytes.clone()).unwrap_or_default();
            let other_clients = list_other_clients(&entry);
            let logged = (
                seq / BLOCK,
                entry.provisional,
                entry.time_micros,
                entry.actor_id.or(event::stand_in_id(&entry.actor)),
                entry.action,
                entry.outcome,
                entry.concealed,
                entry.record_type,
                entry.record_id,
                entry.client_id,
            );
            let mut filed = || {
                Ok::<_, chancery_runtime::Error>((
                    row.take()?,
                    row.take()?,
                    row.take()?,
                    row.take()?,
                    row.take()?,
                    row.take()?,
                    row.take()?,
                    row.take()?,
                    row.take()?,
                    row.take()?,
                ))
            };
            let is_misfiled = filed().ok() != Some(logged);
            Ok((Leaf { seq, entry: bytes, is_misfiled, ..Leaf::default() }, other_clients))
        })
        .await?;
    let last_seq = rows.last().map_or(after, |(leaf, _)| leaf.seq);
    let mut indexed_clients = fetch_other_clients(db, after, last_seq).await?;
    let leaves = rows.into_iter().map(|(mut leaf, other_clients)| {
        leaf.is_misfiled |= indexed_clients.remove(&leaf.seq).unwrap_or_default() != other_clients;
        leaf
    });
    Ok(leaves.collect())
}

/// An assistant sees their own events, less those about clients that they no longer see.
pub fn visible(caller: &Caller, tables: &'static str, is_actor: &'static str) -> Sql {
    let query = sql("SELECT seq, entry FROM ").push(tables).push(" WHERE 1 = 1");
    if caller.person.sees_everything() {
        return query;
    }
    query
        .and(is_actor)
        .bind(caller.id())
        .and("(concealed = 1 OR ")
        .append(caller.sees_client_or_none_in("client_id + 0"))
        .push(")")
}

pub async fn last_seq(db: &Db) -> Result<i64> {
    Ok(db
        .lookup(sql("SELECT coalesce(max(seq), 0) FROM events"), Row::take)
        .await?
        .unwrap_or_default())
}

pub fn read(row: &mut Row, reader: Reader<'_>) -> Result<Event> {
    Ok(reader.create_event(row.take()?, Entry::decode(Bytes::from(row.take::<Vec<u8>>()?))?))
}
