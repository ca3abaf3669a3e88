//! Finds the documents whose match is out of date. Statuses are literals, as in the partial indexes.

use chancery_proto::intake::Status;
use chancery_runtime::{
    Result,
    store::{Db, sql},
};

use super::documents::{SELECT, read};
use crate::document::Record;

const _: () = assert!(
    Status::Inbox as i32 == 2
        && Status::Review as i32 == 3
        && Status::Filed as i32 == 4
        && Status::Rejected as i32 == 5
);

/// The lowest and the highest `match_revision`; `None` if no document is unfiled.
pub async fn get_unfiled_revision_range(db: &Db) -> Result<Option<(String, String)>> {
    let query =
        sql("SELECT (SELECT min(match_revision) FROM documents WHERE status IN (2, 3, 5)), \
         (SELECT max(match_revision) FROM documents WHERE status IN (2, 3, 5))");
    let range = db.lookup(query, |row| Ok(Option::zip(row.take()?, row.take()?))).await?;
    Ok(range.flatten())
}

pub async fn list_stale_unfiled(
    db: &Db,
    revision: &str,
    after_id: i64,
    limit: i64,
) -> Result<Vec<Record>> {
    let query = sql(SELECT).push(
        " WHERE status IN (2, 3, 5) AND match_revision <> ? AND id + 0 > ? ORDER BY id + 0 LIMIT ?",
    );
    db.rows(query.bind(revision).bind(after_id).bind(limit), read).await
}

pub async fn list_unchecked_filed(db: &Db, after_id: i64, limit: i64) -> Result<Vec<Record>> {
    let query = sql(SELECT)
        .push(" WHERE status = 4 AND match_revision = '' AND id > ? ORDER BY id LIMIT ?");
    db.rows(query.bind(after_id).bind(limit), read).await
}
