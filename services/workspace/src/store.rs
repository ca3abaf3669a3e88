//! All of the service's SQL: what tools replaced or deleted. A `Root` is had only by a caller who may use it.

use chancery_proto::workspace::{Origin, PastVersion};
use chancery_runtime::{
    Result, clock,
    store::{Db, Row, Transaction, sql},
};

use crate::{path::RelativePath, read::version_of, roots::Root, sandbox::Place};

const MOST_OF_A_FILE: i64 = 100;
const MOST_OF_A_ROOT: i64 = 10_000;
const BYTES_OF_A_ROOT: i64 = 256 << 20;
/// Adding up a root's versions costs more than a write, so a small one does it only now and then.
const SMALL: i64 = 64 << 10;
const SMALL_ONES_BETWEEN_SUMS: i64 = 61;

pub struct Kept {
    path: String,
    content: Vec<u8>,
    mode: Option<u32>,
    origin: Origin,
}

impl Kept {
    pub fn new(place: &Place, content: Vec<u8>, origin: Origin) -> Self {
        Self { path: place.path.key(), content, mode: place.mode(), origin }
    }
}

pub async fn keep(transaction: &Transaction, root: &str, by: &str, kept: Kept) -> Result<()> {
    let (path, version, size) =
        (kept.path.as_str(), version_of(&kept.content), kept.content.len() as i64);
    let of_file = || sql(" root = ? AND path = ?").bind(root).bind(path);
    transaction
        .execute(
            sql("DELETE FROM kept WHERE")
                .append(of_file())
                .and("version = ?")
                .bind(version.as_str()),
        )
        .await?;
    let insert = sql(
        "INSERT INTO kept (root, path, version, origin, kept_at, kept_by, size, mode, content) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
    );
    let insert = insert
        .bind(root)
        .bind(path)
        .bind(version)
        .bind(kept.origin as i32)
        .bind(clock::now())
        .bind(by)
        .bind(size);
    let id = transaction.insert(insert.bind(kept.mode.map(i64::from)).bind(kept.content)).await?;

    let oldest = sql("DELETE FROM kept WHERE id IN (SELECT id FROM kept WHERE").append(of_file());
    transaction
        .execute(oldest.push(" ORDER BY id + 0 DESC LIMIT 10 OFFSET ?)").bind(MOST_OF_A_FILE))
        .await?;
    if size > SMALL || id % SMALL_ONES_BETWEEN_SUMS == 0 {
        let beyond = "DELETE FROM kept WHERE id IN (SELECT id FROM (\
            SELECT id, count(*) OVER newer AS place, sum(size) OVER newer AS bytes FROM kept WHERE root = ? \
            WINDOW newer AS (ORDER BY id DESC)) ranked WHERE place > ? OR bytes > ?)";
        transaction
            .execute(sql(beyond).bind(root).bind(MOST_OF_A_ROOT).bind(BYTES_OF_A_ROOT))
            .await?;
    }
    Ok(())
}

pub async fn versions(db: &Db, root: &Root, path: &RelativePath) -> Result<Vec<PastVersion>> {
    let query = sql(
        "SELECT version, origin, kept_at, kept_by, size FROM kept WHERE root = ? AND path = ? ORDER BY kept_at DESC",
    );
    db.rows(query.bind(root.key.as_str()).bind(path.key()), |row| {
        Ok(PastVersion {
            version: row.take()?,
            origin: row.take()?,
            time: Some(clock::timestamp(row.take()?)),
            by: row.take()?,
            size: row.take()?,
            commit: None,
        })
    })
    .await
}

/// With the mode that the file had.
pub async fn content(
    db: &Db,
    root: &Root,
    path: &RelativePath,
    version: &str,
) -> Result<Option<(Vec<u8>, Option<u32>)>> {
    let query = sql("SELECT content, mode FROM kept WHERE root = ? AND path = ? AND version = ?");
    Ok(db
        .rows(query.bind(root.key.as_str()).bind(path.key()).bind(version), |row: &mut Row| {
            Ok((row.take()?, row.take::<Option<i64>>()?.map(|it| it as u32)))
        })
        .await?
        .pop())
}
