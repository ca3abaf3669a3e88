//! What the search index is built from, and checked against.

use chancery_proto::intake::DocType;
use chancery_runtime::{
    Caller, Error, Result, clock,
    store::{Db, IdList, Row, Transaction, sql},
};
use chancery_search::Place;

use super::documents::{SELECT, read};
use crate::document::{Corrections, Record};

const LEASE: i64 = 30 * clock::SECOND;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Change {
    pub revision: i64,
    pub document_id: i64,
    pub changed_at: i64,
}

#[derive(Default)]
pub struct Filter {
    pub client_id: Option<i64>,
    pub tax_year: Option<i32>,
    pub doc_type: DocType,
}

pub struct Embedded {
    pub revision: i64,
    pub first: Place,
    pub is_last: bool,
    pub vectors: Vec<u8>,
}

/// Comes before the change itself, since it looks at whether the document was filed.
pub async fn note_change(transaction: &Transaction, record: &Record) -> Result<()> {
    let note = sql(
        "INSERT INTO document_changes (document_id, changed_at) SELECT id, ? FROM documents WHERE id = ?",
    );
    transaction
        .execute(
            note.bind(clock::now())
                .bind(record.id)
                .and_if(record.client_id.is_none(), "client_id IS NOT NULL"),
        )
        .await?;
    transaction.execute(sql("DELETE FROM embeddings WHERE document_id = ?").bind(record.id)).await
}

/// The ids of the last change and the last embedding. Writers take turns, so ids commit in order.
pub async fn latest(db: &Db) -> Result<(i64, i64)> {
    let query = sql(
        "SELECT (SELECT coalesce(max(id), 0) FROM document_changes), (SELECT coalesce(max(id), 0) FROM embeddings)",
    );
    Ok(db.lookup(query, |row| Ok((row.take()?, row.take()?))).await?.unwrap_or_default())
}

pub async fn changes(db: &Db, after: i64, most: i64) -> Result<Vec<Change>> {
    let query = sql(
        "SELECT id, document_id, changed_at FROM document_changes WHERE id > ? ORDER BY id LIMIT ?",
    );
    db.rows(query.bind(after).bind(most), |row| {
        Ok(Change { revision: row.take()?, document_id: row.take()?, changed_at: row.take()? })
    })
    .await
}

/// Those of them that are filed where the caller sees them now, and pass the filters.
pub async fn filed(
    db: &Db,
    caller: &Caller,
    ids: IdList,
    Filter { client_id, tax_year, doc_type }: Filter,
) -> Result<Vec<Record>> {
    // The additions keep the planner on the ids, and off the other indexes.
    let query = sql(SELECT)
        .push(" WHERE id IN ? AND ")
        .bind(ids)
        .append(caller.sees_client_in("client_id + 0"));
    db.rows(
        query
            .and_some("client_id + 0 = ?", client_id)
            .and_some("tax_year + 0 = ?", tax_year)
            .and_given("doc_type + 0 = ?", doc_type as i32),
        read,
    )
    .await
}

pub async fn page(db: &Db, record: &Record, number: u32) -> Result<Option<String>> {
    db.lookup(
        sql("SELECT text FROM pages WHERE document_id = ? AND number = ?")
            .bind(record.id)
            .bind(i64::from(number)),
        Row::take,
    )
    .await
}

/// Empty if the document has been deleted since it was found.
pub async fn get_corrections(db: &Db, document_id: i64) -> Result<Corrections> {
    let query = sql("SELECT corrections FROM documents WHERE id = ?").bind(document_id);
    let json: Option<String> = db.lookup(query, Row::take).await?;
    serde_json::from_str(json.as_deref().unwrap_or("{}")).map_err(Error::internal)
}

/// With each one's id.
pub async fn embeddings(
    db: &Db,
    model: &str,
    (after, last): (i64, i64),
    most: i64,
) -> Result<Vec<(i64, Embedded)>> {
    let query = sql(
        "SELECT id, document_id, revision, is_last, vectors FROM embeddings WHERE id > ? AND id <= ? AND model = ? ORDER BY id LIMIT ?",
    );
    db.rows(query.bind(after).bind(last).bind(model).bind(most), |row| {
        let (id, first) = (row.take()?, Place { document_id: row.take()?, ..Place::default() });
        Ok((
            id,
            Embedded { first, revision: row.take()?, is_last: row.take()?, vectors: row.take()? },
        ))
    })
    .await
}

/// Keeps nothing if the document has changed meanwhile. Another model's vectors go once these are whole.
pub async fn keep_embedding(
    transaction: &Transaction,
    model: &str,
    Embedded { revision, first, is_last, vectors }: Embedded,
) -> Result<()> {
    let current =
        sql("SELECT max(id) FROM document_changes WHERE document_id = ?").bind(first.document_id);
    if transaction.lookup(current, Row::take).await? != Some(Some(revision)) {
        return Ok(());
    }
    let insert = sql(
        "INSERT INTO embeddings (document_id, model, revision, first_page, first_number, is_last, vectors) VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
    );
    let insert = insert
        .bind(first.document_id)
        .bind(model)
        .bind(revision)
        .bind(i64::from(first.page))
        .bind(i64::from(first.number));
    transaction.execute(insert.bind(is_last).bind(vectors)).await?;
    if is_last {
        transaction
            .execute(
                sql("DELETE FROM embeddings WHERE document_id = ? AND model <> ?")
                    .bind(first.document_id)
                    .bind(model),
            )
            .await?;
    }
    Ok(())
}

pub async fn ask_to_embed(transaction: &Transaction, holder: &str) -> Result<()> {
    let take =
        sql("UPDATE embedder SET holder = ?, held_until = ? WHERE holder = ? OR held_until < ?");
    transaction
        .execute(take.bind(holder).bind(clock::now() + LEASE).bind(holder).bind(clock::now()))
        .await
}

pub async fn may_embed(db: &Db, holder: &str) -> Result<bool> {
    Ok(db
        .lookup(sql("SELECT 1 FROM embedder WHERE holder = ?").bind(holder), |_| Ok(()))
        .await?
        .is_some())
}

pub async fn stop_embedding(transaction: &Transaction, holder: &str) -> Result<()> {
    transaction
        .execute(sql("UPDATE embedder SET held_until = 0 WHERE holder = ?").bind(holder))
        .await
}
