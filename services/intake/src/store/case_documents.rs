//! The outbox of changes to cases' documents, and the case moves that this service has applied.

use chancery_proto::{
    cases::{CaseDocument, CaseMove},
    intake::Status,
};
use chancery_runtime::{
    Error, Result, clock,
    store::{Db, Row, Transaction, sql},
};
use tonic::Code;

use crate::document::Record;

/// The limit of a repeated field in a request.
const MAX_ITEMS: usize = 100;

/// Queues a report if the document is or will be in a case. Call it before the row is updated or deleted.
pub async fn record_change(
    transaction: &Transaction,
    document_id: i64,
    new_case_id: Option<i64>,
) -> Result<()> {
    // Revisions follow the clock, so they still increase if a restored backup reuses a document's id.
    let upsert = sql("INSERT INTO case_documents SELECT id, ?, 1, '' FROM documents WHERE id = ?")
        .bind(clock::now())
        .bind(document_id)
        .and_if(new_case_id.is_none(), "case_id IS NOT NULL")
        .push(
            " ON CONFLICT (document_id) DO UPDATE SET is_pending = 1, revision =
            CASE WHEN excluded.revision > case_documents.revision THEN excluded.revision ELSE case_documents.revision + 1 END",
        );
    transaction.execute(upsert).await
}

/// Queues a report of `document_id`, the new or duplicate document that holds the bytes of `upload`.
pub async fn record_upload(
    transaction: &Transaction,
    document_id: i64,
    upload: &Record,
    file_upload_id: Option<i64>,
) -> Result<()> {
    let Some(case_id) = upload.case_id else { return Ok(()) };
    // The case was resolved when the upload began. A move applied since then would miss this document.
    let query = sql("SELECT client_id FROM moved_cases WHERE case_id = ?").bind(case_id);
    let applied_client_id = transaction.lookup(query, Row::take::<Option<i64>>).await?.flatten();
    if applied_client_id.is_some() && applied_client_id != upload.stated_id {
        let message = format!(
            "Case {case_id} was moved to another project during the upload. Check the case, and retry."
        );
        return Err(Error::new(Code::Aborted, "CASE_MOVED", message));
    }
    record_change(transaction, document_id, Some(case_id)).await?;
    let Some(file_upload_id) = file_upload_id else { return Ok(()) };
    let update = sql(
        "UPDATE case_documents SET file_upload_ids = file_upload_ids || ? WHERE document_id = ?",
    );
    transaction.execute(update.bind(format!(",{file_upload_id}")).bind(document_id)).await
}

/// The current state of a batch of pending documents.
pub async fn list_pending(db: &Db) -> Result<Vec<CaseDocument>> {
    let query = sql(
        "SELECT document_id, revision, file_upload_ids, case_id, coalesce(client_id, stated_id, likely_id), uploader_id, filename, size, sha256, received_at,
        CASE WHEN status = ? OR suspects <> '' THEN 1 ELSE 0 END
        FROM case_documents LEFT JOIN documents ON id = document_id AND status <> ? WHERE is_pending = 1 ORDER BY document_id LIMIT ?",
    );
    let read_document = |row: &mut Row| {
        let (document_id, revision, file_upload_ids): (_, _, String) =
            (row.take()?, row.take()?, row.take()?);
        let detached = CaseDocument { document_id, revision, ..CaseDocument::default() };
        let Some(case_id) = row.take()? else { return Ok(detached) };
        Ok(CaseDocument {
            case_id: Some(case_id),
            client_id: row.take()?,
            uploader_id: row.take()?,
            filename: row.take()?,
            size: row.take()?,
            sha256: row.take()?,
            received_micros: row.take()?,
            client_undetermined: row.take()?,
            file_upload_ids: file_upload_ids
                .rsplit(',')
                .flat_map(str::parse::<i64>)
                .take(MAX_ITEMS)
                .collect(),
            ..detached
        })
    };
    db.rows(
        query.bind(Status::Reading as i32).bind(Status::Rejected as i32).bind(MAX_ITEMS as i64),
        read_document,
    )
    .await
}

/// Leaves the document pending if it has changed since `revision`.
pub async fn mark_reported(
    transaction: &Transaction,
    document_id: i64,
    revision: i64,
) -> Result<()> {
    let update =
        sql("UPDATE case_documents SET is_pending = 0 WHERE document_id = ? AND revision = ?");
    transaction.execute(update.bind(document_id).bind(revision)).await
}

pub async fn get_last_move_id(db: &Db) -> Result<i64> {
    let query = sql("SELECT coalesce(max(move_id), 0) FROM moved_cases");
    Ok(db.lookup(query, Row::take).await?.unwrap_or_default())
}

pub async fn mark_applied(transaction: &Transaction, case_move: &CaseMove) -> Result<()> {
    let upsert = sql(
        "INSERT INTO moved_cases VALUES (?, ?, ?) ON CONFLICT (case_id) DO UPDATE SET move_id = excluded.move_id, client_id = excluded.client_id",
    );
    transaction
        .execute(upsert.bind(case_move.case_id).bind(case_move.id).bind(case_move.new_client_id))
        .await
}

/// The first document that `case_move` has yet to change. A move to a project without a client
/// changes none, since such a case can hold any client's documents.
pub async fn find_unmoved_id(db: &Db, case_move: &CaseMove) -> Result<Option<i64>> {
    let Some(new_client_id) = case_move.new_client_id else { return Ok(None) };
    // A document with the case's current client was added after a later move, or would return to that client.
    let query = sql("SELECT id FROM documents WHERE case_id = ? AND coalesce(client_id, stated_id, 0) NOT IN (?, ?) ORDER BY id LIMIT 1")
        .bind(case_move.case_id)
        .bind(new_client_id)
        .bind(case_move.current_client_id.unwrap_or_default());
    Ok(db.rows(query, Row::take).await?.pop())
}
