//! Originals that are stored before their document is committed.

use chancery_runtime::{
    Result, Store, clock,
    store::{Transaction, sql},
};

pub async fn insert(transaction: &Transaction, blob: &str, sha256: &str) -> Result<()> {
    let insert = sql("INSERT INTO pending_blobs VALUES (?, ?, ?)");
    transaction.execute(insert.bind(blob).bind(sha256).bind(clock::now())).await
}

/// Removes the rows older than `cutoff`, and marks for deletion each blob that has no document.
pub async fn resolve_expired(store: &Store, cutoff: i64) -> Result<()> {
    let find_expired = sql("SELECT 1 FROM pending_blobs WHERE created_at < ? LIMIT 1").bind(cutoff);
    if store.lookup(find_expired, |_| Ok(())).await?.is_none() {
        return Ok(());
    }
    let mark_orphans = sql(
        "INSERT INTO doomed_blobs SELECT blob FROM pending_blobs WHERE created_at < ? AND NOT EXISTS \
         (SELECT 1 FROM documents WHERE documents.sha256 = pending_blobs.sha256 AND documents.blob = pending_blobs.blob) \
         ON CONFLICT DO NOTHING",
    );
    store
        .maintain(async move |transaction| {
            transaction.execute(mark_orphans.bind(cutoff)).await?;
            transaction
                .execute(sql("DELETE FROM pending_blobs WHERE created_at < ?").bind(cutoff))
                .await
        })
        .await
}
