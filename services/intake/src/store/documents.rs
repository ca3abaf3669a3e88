use chancery_paper::{Study, extract::Extraction};
use chancery_proto::intake::{DocType, LearnedAlias, ListDocumentsRequest, PageText, Status};
use chancery_runtime::{
    Call, Caller, Error, Result,
    paging::Page,
    store::{Db, Row, Sql, Transaction, sql},
};

use super::{case_documents, search::note_change};
use crate::{
    document::{Corrections, Record, corrected, missing},
    match_summary::MatchSummary,
};

pub const SELECT: &str = "SELECT id, status, client_id, stated_id, likely_id, suspects, case_id, uploader_id, is_held, needs_person, \
    doc_type, tax_year, page_count, size, received_at, blob, fingerprint, filename, reason, remark, version, match_summary, match_revision, \
    filed_by_alias, duplicate_of FROM documents";
const PAGES_A_STATEMENT: usize = 64;

pub fn read(row: &mut Row) -> Result<Record> {
    Ok(Record {
        id: row.take()?,
        status: Status::try_from(row.take::<i32>()?).unwrap_or_default(),
        client_id: row.take()?,
        stated_id: row.take()?,
        likely_id: row.take()?,
        suspects: row.take::<String>()?.split(',').flat_map(str::parse).collect(),
        case_id: row.take()?,
        uploader_id: row.take()?,
        is_held: row.take()?,
        needs_person: row.take()?,
        doc_type: DocType::try_from(row.take::<i32>()?).unwrap_or_default(),
        tax_year: row.take()?,
        page_count: row.take()?,
        size: row.take()?,
        received_at: row.take()?,
        blob: row.take()?,
        fingerprint: row.take()?,
        filename: row.take()?,
        reason: row.take()?,
        remark: row.take()?,
        version: row.take()?,
        match_summary: row
            .take::<Option<String>>()?
            .map(|json| serde_json::from_str(&json).map_err(Error::internal))
            .transpose()?,
        match_revision: row.take()?,
        filed_by_alias: row.take()?,
        duplicate_of: row.take()?,
    })
}

/// Those that the caller sees, if only by name and status.
fn unfiled(caller: &Caller) -> Sql {
    let query = sql("(client_id IS NULL");
    if caller.person.sees_everything() {
        return query.push(")");
    }
    let query = query
        .and("(uploader_id = ? OR ")
        .bind(caller.id())
        .append(caller.sees_client_in("stated_id"));
    // The last condition is NULL for a document without rows in `document_clients`.
    query
        .push(" OR ")
        .append(caller.sees_client_in("likely_id"))
        .push(" OR (SELECT min(CASE WHEN ")
        .append(caller.sees_client_in("page_owner.client_id"))
        .push(" THEN 1 ELSE 0 END) FROM document_clients page_owner WHERE page_owner.document_id = documents.id) = 1))")
}

fn visible(caller: &Caller) -> Sql {
    sql(SELECT)
        .push(" WHERE (")
        .append(caller.sees_client_in("client_id"))
        .push(" OR ")
        .append(unfiled(caller))
        .push(")")
}

/// For a caller who may see all of it.
pub async fn get(db: &Db, call: &Call, id: i64) -> Result<Record> {
    get_with_access(db, call, id, Access::Content).await
}

/// What a call reveals of a document.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Content,
    /// Only its match among the caller's own clients.
    Match,
}

pub async fn get_with_access(db: &Db, call: &Call, id: i64, access: Access) -> Result<Record> {
    let record = match db.lookup(visible(call.caller()).and("id = ?").bind(id), read).await? {
        Some(record) => record,
        None => return Err(missing_or_hidden(db, id).await?),
    };
    let person = &call.caller().person;
    if record.is_open_to(person) {
        call.concerns(id, record.concerned().filter(|id| person.sees(Some(*id))));
        call.record_clients(record.list_client_ids());
    } else if record.status == Status::Reading {
        return Err(record.wrong_status("Try again shortly."));
    } else if access == Access::Content || !record.is_unassigned_upload_of(person) {
        let message = format!(
            "Document {id} awaits a partner's decision. You may see only its name and status."
        );
        return Err(Error::new(tonic::Code::PermissionDenied, "DOCUMENT_RESTRICTED", message));
    }
    Ok(record)
}

/// Without an access check, for the service's own changes.
pub async fn reload(db: &Db, id: i64) -> Result<Option<Record>> {
    db.lookup(sql(SELECT).push(" WHERE id = ?").bind(id), read).await
}

/// Its uploader may always learn what became of it.
pub async fn get_status(db: &Db, caller: &Caller, id: i64) -> Result<Record> {
    let query = visible(caller)
        .and("id = ? OR uploader_id = ? AND id = ?")
        .bind(id)
        .bind(caller.id())
        .bind(id);
    match db.lookup(query, read).await? {
        Some(record) => Ok(record),
        None => Err(missing_or_hidden(db, id).await?),
    }
}

async fn missing_or_hidden(db: &Db, id: i64) -> Result<Error> {
    let hidden = reload(db, id).await?;
    Ok(hidden.map_or_else(|| missing(id), |record| missing(id).concealing(record.concerned())))
}

pub async fn inbox(db: &Db, caller: &Caller, page: Page) -> Result<Vec<Record>> {
    let query = sql(SELECT)
        .push(" WHERE status + 0 IN (?, ?, ?) AND ")
        .bind(Status::Reading as i32)
        .bind(Status::Inbox as i32)
        .bind(Status::Review as i32);
    db.rows(page.descending(query.append(unfiled(caller)), "id"), read).await
}

pub async fn list_rejected(db: &Db, caller: &Caller, page: Page) -> Result<Vec<Record>> {
    let query = sql(SELECT).push(" WHERE status = ? AND ").bind(Status::Rejected as i32);
    db.rows(page.descending(query.append(unfiled(caller)), "id"), read).await
}

pub async fn list_filed_by_alias(db: &Db, alias: &LearnedAlias) -> Result<Vec<Record>> {
    let query = sql(SELECT).push(" WHERE filed_by_alias = ? AND client_id + 0 = ? ORDER BY id");
    db.rows(query.bind(&alias.name).bind(alias.client_id), read).await
}

/// A case's list also has its unfiled documents.
pub async fn filed(
    db: &Db,
    caller: &Caller,
    client_id: Option<i64>,
    filter: &ListDocumentsRequest,
    page: Page,
) -> Result<Vec<Record>> {
    let query = match filter.case_id {
        Some(_) => visible(caller)
            .and("status + 0 <> ?")
            .bind(Status::Rejected as i32)
            .and_some("coalesce(client_id, stated_id) = ?", client_id)
            // Otherwise a filter would reveal the type or the year of a restricted document.
            .and_if(filter.tax_year.is_some() || filter.doc_type != 0, "client_id IS NOT NULL"),
        None => sql(SELECT)
            .push(" WHERE ")
            .append(caller.sees_client_in("client_id"))
            .and_some("client_id = ?", client_id),
    };
    let among_few = caller.is_among_few(client_id.or(filter.case_id));
    let query = query
        .and_broad("tax_year", filter.tax_year(), among_few)
        .and_broad("doc_type", filter.doc_type, among_few)
        .and_some("case_id = ?", filter.case_id);
    db.rows(page.descending(query, "id"), read).await
}

/// An earlier upload that the caller knows of, and that is where this one is meant to go.
pub async fn same_bytes(
    db: &Db,
    caller: &Caller,
    new: &Record,
    sha256: &str,
) -> Result<Option<Record>> {
    let copies =
        db.rows(sql(SELECT).push(" WHERE sha256 = ? ORDER BY id").bind(sha256), read).await?;
    let matching = copies.into_iter().filter(|copy| {
        let is_known = copy.uploader_id == caller.id()
            || copy.is_open_to(&caller.person)
            || copy.client_id.is_none()
                && copy.stated_id.is_some()
                && caller.person.sees(copy.stated_id);
        // A rejected copy takes the client and the case that it lacks from the new upload.
        let agrees = |requested: Option<i64>, actual: Option<i64>| {
            requested.is_none()
                || requested == actual
                || actual.is_none() && copy.status == Status::Rejected
        };
        is_known
            && agrees(new.stated_id, copy.client_id.or(copy.stated_id))
            && agrees(new.case_id, copy.case_id)
    });
    Ok(matching.min_by_key(|copy| copy.status == Status::Rejected))
}

/// The id of another document of that client with the same fingerprint.
pub async fn same_bill(db: &Db, record: &Record, client_id: i64) -> Result<Option<i64>> {
    let query = sql(
        "SELECT id FROM documents WHERE fingerprint = ? AND id <> ? AND status <> ? AND coalesce(client_id, stated_id, likely_id) = ? \
         AND coalesce(duplicate_of, 0) <> ? ORDER BY id LIMIT 1",
    );
    db.lookup(
        query
            .bind(record.fingerprint.clone())
            .bind(record.id)
            .bind(Status::Rejected as i32)
            .bind(client_id)
            .bind(record.id),
        Row::take,
    )
    .await
}

pub async fn insert(transaction: &Transaction, record: &Record, sha256: &str) -> Result<i64> {
    let insert = sql(
        "INSERT INTO documents (status, stated_id, case_id, uploader_id, is_held, size, received_at, sha256, blob, filename, \
         suspects, needs_person, doc_type, page_count, extraction, corrections) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, '', 0, 0, 0, '', '{}')",
    );
    let insert = insert
        .bind(record.status as i32)
        .bind(record.stated_id)
        .bind(record.case_id)
        .bind(record.uploader_id)
        .bind(record.is_held)
        .bind(record.size);
    transaction
        .insert(
            insert.bind(record.received_at).bind(sha256).bind(&record.blob).bind(&record.filename),
        )
        .await
}

pub async fn update(transaction: &Transaction, record: &Record) -> Result<()> {
    note_change(transaction, record).await?;
    case_documents::record_change(transaction, record.id, record.case_id).await?;
    let update = sql(
        "UPDATE documents SET status = ?, client_id = ?, stated_id = ?, case_id = ?, needs_person = ?, doc_type = ?, tax_year = ?, \
         page_count = ?, fingerprint = ?, remark = ?, version = ? WHERE id = ?",
    )
    .bind(record.status as i32)
    .bind(record.client_id)
    .bind(record.stated_id)
    .bind(record.case_id)
    .bind(record.needs_person)
    .bind(record.doc_type as i32)
    .bind(record.tax_year)
    .bind(record.page_count)
    .bind(record.fingerprint.clone())
    .bind(record.remark.clone())
    .bind(record.version)
    .bind(record.id);
    transaction.execute(update).await?;
    save_match(transaction, record).await
}

/// Saves only what matching derives, which the search index does not depend on.
pub async fn save_match(transaction: &Transaction, record: &Record) -> Result<()> {
    let is_filed = record.client_id.is_some();
    if record.case_id.is_some() && !is_filed && record.stated_id.is_none() {
        // The likely client decides who sees it in its case's file list.
        case_documents::record_change(transaction, record.id, record.case_id).await?;
    }
    // Lists of filed documents need not parse their candidates.
    let summary = record.match_summary.clone().map(|summary| MatchSummary {
        candidates: if is_filed { Vec::new() } else { summary.candidates },
        ..summary
    });
    let json = summary.as_ref().map(serde_json::to_string).transpose().map_err(Error::internal)?;
    let update = sql(
        "UPDATE documents SET likely_id = ?, suspects = ?, reason = ?, match_summary = ?, match_revision = ?, filed_by_alias = ?, \
         duplicate_of = ? WHERE id = ?",
    )
    .bind(record.likely_id)
    .bind(record.suspects.iter().map(i64::to_string).collect::<Vec<_>>().join(","))
    .bind(record.reason.clone())
    .bind(json)
    .bind(&record.match_revision)
    .bind(record.filed_by_alias.clone())
    .bind(record.duplicate_of)
    .bind(record.id);
    transaction.execute(update).await?;

    let delete = sql("DELETE FROM document_clients WHERE document_id = ?").bind(record.id);
    transaction.execute(delete).await?;
    let mixed = summary.filter(|summary| !is_filed && summary.client_ids.len() > 1);
    for client_id in mixed.map(|summary| summary.client_ids).unwrap_or_default() {
        let insert = sql("INSERT INTO document_clients VALUES (?, ?)");
        transaction.execute(insert.bind(record.id).bind(client_id)).await?;
    }
    Ok(())
}

/// Stores the text and the fields, and changes `record` to fit them. The caller saves it.
pub async fn keep_study(
    transaction: &Transaction,
    record: &mut Record,
    study: &Study,
) -> Result<()> {
    transaction.execute(sql("DELETE FROM pages WHERE document_id = ?").bind(record.id)).await?;
    let pages: Vec<_> = study.pages.iter().zip(1_i64..).collect();
    for pages in pages.chunks(PAGES_A_STATEMENT) {
        let rows = pages
            .iter()
            .map(|(text, number)| sql("(?, ?, ?)").bind(record.id).bind(*number).bind(*text));
        transaction.execute(sql("INSERT INTO pages VALUES ").list(rows)).await?;
    }
    let json = serde_json::to_string(&study.extraction).map_err(Error::internal)?;
    transaction
        .execute(sql("UPDATE documents SET extraction = ? WHERE id = ?").bind(json).bind(record.id))
        .await?;
    let (corrected, _) = extraction(transaction, record).await?;
    record.take_fields(&corrected);
    (record.page_count, record.remark) =
        (pages.len() as i64, study.gap.clone().or(corrected.doubt));
    Ok(())
}

/// With its corrections applied, and those.
pub async fn extraction(db: &Db, record: &Record) -> Result<(Extraction, Corrections)> {
    let query = sql("SELECT extraction, corrections FROM documents WHERE id = ?").bind(record.id);
    let (read, corrections): (String, String) = db
        .lookup(query, |row| Ok((row.take()?, row.take()?)))
        .await?
        .ok_or_else(|| missing(record.id))?;
    let corrections = serde_json::from_str(&corrections).map_err(Error::internal)?;
    Ok((
        corrected(serde_json::from_str(&read).map_err(Error::internal)?, &corrections),
        corrections,
    ))
}

pub async fn keep_corrections(
    transaction: &Transaction,
    record: &Record,
    corrections: &Corrections,
) -> Result<()> {
    let json = serde_json::to_string(corrections).map_err(Error::internal)?;
    transaction
        .execute(
            sql("UPDATE documents SET corrections = ? WHERE id = ?").bind(json).bind(record.id),
        )
        .await
}

pub async fn pages(db: &Db, record: &Record, first: i32, most: i64) -> Result<Vec<PageText>> {
    let query = sql("SELECT number, text FROM pages WHERE document_id = ? AND number >= ? ORDER BY number LIMIT ?").bind(record.id).bind(first).bind(most);
    db.rows(query, |row| Ok(PageText { page: row.take()?, text: row.take()? })).await
}

pub async fn list_page_texts(db: &Db, record: &Record) -> Result<Vec<String>> {
    let query = sql("SELECT text FROM pages WHERE document_id = ? ORDER BY number");
    db.rows(query.bind(record.id), Row::take).await
}

pub async fn delete(transaction: &Transaction, record: &Record) -> Result<()> {
    note_change(transaction, record).await?;
    case_documents::record_change(transaction, record.id, None).await?;
    transaction.execute(sql("INSERT INTO doomed_blobs VALUES (?)").bind(&record.blob)).await?;
    transaction.execute(sql("DELETE FROM documents WHERE id = ?").bind(record.id)).await
}

pub async fn doomed_blobs(db: &Db) -> Result<Vec<String>> {
    db.rows(sql("SELECT blob FROM doomed_blobs"), Row::take).await
}

pub async fn forget_blob(transaction: &Transaction, blob: &str) -> Result<()> {
    transaction.execute(sql("DELETE FROM doomed_blobs WHERE blob = ?").bind(blob)).await
}

/// The name of each in the storage.
pub async fn originals(db: &Db) -> Result<Vec<String>> {
    db.rows(sql("SELECT blob FROM documents ORDER BY id"), Row::take).await
}
