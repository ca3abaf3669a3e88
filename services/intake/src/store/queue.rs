//! The reading queue: new documents, and documents whose refresh was requested.

use std::time::Duration;

use chancery_proto::intake::Status;
use chancery_runtime::{
    Error, Result, Store, clock,
    store::{Db, Row, Sql, Transaction, sql},
};

use super::documents::{SELECT, read};
use crate::{document::Record, reader::Lane};

/// The predicate of the partial index `documents_to_read`. A bound status would not match it.
const IS_QUEUED: &str = "(status = 1 OR refresh_user_id IS NOT NULL)";
const _: () = assert!(Status::Reading as i32 == 1);

#[derive(Clone, Copy)]
pub struct Job {
    pub document_id: i64,
    /// Who uploaded the document, or requested its refresh.
    pub user_id: i64,
    /// Claims that ended without a result, whether by an error or by a crash.
    pub failed_attempts: i64,
}

#[derive(Default)]
pub struct RefreshState {
    pub is_queued: bool,
    pub error: Option<String>,
}

fn get_deadline(duration: Duration) -> i64 {
    clock::now() + duration.as_micros() as i64
}

/// Fails if `user_id` has `limit` documents in the queue.
pub async fn check_capacity(db: &Db, user_id: i64, limit: u32) -> Result<()> {
    let query = sql("SELECT count(*) FROM documents WHERE ")
        .push(IS_QUEUED)
        .and("read_lane IN (0, 1, 2) AND coalesce(refresh_user_id, uploader_id) = ?")
        .bind(user_id);
    if db.summary(query, Row::take::<i64>).await? < i64::from(limit) {
        return Ok(());
    }
    Err(Error::overloaded().reworded(format!(
        "The reading queue is at its limit of {limit} documents per user (intake.queue.documents_per_user). Retry when some have been read."
    )))
}

/// The oldest unclaimed job of the first user after `previous_user_id`.
fn select_next_job(lane: Lane, previous_user_id: i64) -> Sql {
    sql("SELECT id, coalesce(refresh_user_id, uploader_id), read_attempts FROM documents WHERE ")
        .push(IS_QUEUED)
        .and("read_lane = ? AND coalesce(refresh_user_id, uploader_id) > ? AND claimed_until < ?")
        .bind(lane as i64)
        .bind(previous_user_id)
        .bind(clock::now())
        .push(" ORDER BY coalesce(refresh_user_id, uploader_id), id LIMIT 1")
}

/// Claims a job in `lane`, serving users in round-robin order. The attempt is counted here, so
/// that a document that crashes the service also reaches the attempt limit.
pub async fn claim_next(
    store: &Store,
    lane: Lane,
    previous_user_id: i64,
    lease: Duration,
) -> Result<Option<Job>> {
    let read_job = |row: &mut Row| {
        Ok(Job { document_id: row.take()?, user_id: row.take()?, failed_attempts: row.take()? })
    };
    if store.lookup(select_next_job(lane, i64::MIN), read_job).await?.is_none() {
        return Ok(None);
    }
    let (sender, receiver) = tokio::sync::oneshot::channel();
    store
        .maintain(async move |transaction| {
            for after_user_id in [previous_user_id, i64::MIN] {
                if let Some(job) = transaction.lookup(select_next_job(lane, after_user_id), read_job).await? {
                    let update = sql("UPDATE documents SET claimed_until = ?, read_attempts = read_attempts + 1 WHERE id = ?");
                    transaction.execute(update.bind(get_deadline(lease)).bind(job.document_id)).await?;
                    let _ = sender.send(job);
                    break;
                }
            }
            Ok(())
        })
        .await?;
    Ok(receiver.await.ok())
}

pub async fn extend_claim(store: &Store, document_id: i64, lease: Duration) -> Result<()> {
    let update = sql("UPDATE documents SET claimed_until = ? WHERE id = ?")
        .bind(get_deadline(lease))
        .bind(document_id)
        .and(IS_QUEUED);
    store.maintain(async move |transaction| transaction.execute(update).await).await
}

/// Returns `job` to the queue, to be claimed in `lane` after `delay`.
pub async fn release_claim(store: &Store, job: Job, lane: Lane, delay: Duration) -> Result<()> {
    let update = sql(
        "UPDATE documents SET claimed_until = ?, read_lane = ?, read_attempts = ? WHERE id = ?",
    )
    .bind(if delay.is_zero() { 0 } else { get_deadline(delay) })
    .bind(lane as i64)
    .bind(job.failed_attempts)
    .bind(job.document_id)
    .and(IS_QUEUED);
    store.maintain(async move |transaction| transaction.execute(update).await).await
}

pub async fn has_claims(db: &Db) -> Result<bool> {
    let query =
        sql("SELECT 1 FROM documents WHERE ").push(IS_QUEUED).and("claimed_until > 0 LIMIT 1");
    Ok(db.lookup(query, |_| Ok(())).await?.is_some())
}

pub async fn drop_claims(transaction: &Transaction) -> Result<()> {
    transaction.execute(sql("UPDATE documents SET claimed_until = 0 WHERE ").push(IS_QUEUED)).await
}

/// `None` if another replica has finished the job, or the document was deleted.
pub async fn get_queued(db: &Db, document_id: i64) -> Result<Option<Record>> {
    db.lookup(sql(SELECT).push(" WHERE id = ?").bind(document_id).and(IS_QUEUED), read).await
}

/// Resets the queue's columns. A new document leaves the queue through its status.
pub async fn finish_job(
    transaction: &Transaction,
    document_id: i64,
    refresh_error: Option<String>,
) -> Result<()> {
    let update = sql(
        "UPDATE documents SET claimed_until = 0, read_lane = 0, read_attempts = 0, refresh_user_id = NULL, refresh_error = ? WHERE id = ?",
    );
    transaction.execute(update.bind(refresh_error).bind(document_id)).await
}

pub async fn enqueue_refresh(
    transaction: &Transaction,
    document_id: i64,
    user_id: i64,
) -> Result<()> {
    let update = sql(
        "UPDATE documents SET refresh_user_id = ?, refresh_error = NULL, claimed_until = 0, read_attempts = 0 WHERE id = ?",
    );
    transaction.execute(update.bind(user_id).bind(document_id)).await
}

pub async fn get_refresh_state(db: &Db, document_id: i64) -> Result<RefreshState> {
    let query =
        sql("SELECT refresh_user_id, refresh_error FROM documents WHERE id = ?").bind(document_id);
    let read_state = |row: &mut Row| {
        Ok(RefreshState { is_queued: row.take::<Option<i64>>()?.is_some(), error: row.take()? })
    };
    Ok(db.lookup(query, read_state).await?.unwrap_or_default())
}

/// The number of characters in the stored pages.
pub async fn get_text_length(db: &Db, document_id: i64) -> Result<i64> {
    let query = sql(
        "SELECT CAST(coalesce(sum(length(text)), 0) AS BIGINT) FROM pages WHERE document_id = ?",
    );
    db.summary(query.bind(document_id), Row::take).await
}
