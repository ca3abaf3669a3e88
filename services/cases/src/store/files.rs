//! A case's files: those registered by name and size, and the documents that the intake service reports.

use chancery_proto::cases::{Case, CaseDocument, FileUpload, UploadFileMetadataRequest};
use chancery_runtime::{
    Call, Caller, Result, clock,
    paging::Page,
    store::{Db, IdList, Row, Sql, Transaction, sql},
};

/// A stored `document_client_id` that is on no team's list, so only the uploader and partners see the row.
const UNDETERMINED_CLIENT_ID: i64 = -1;
const COLUMNS: &str = "SELECT id, filename, case_id, file_size, uploaded_at, client_id, document_id, sha256, document_client_id";

/// A document can have a client that its case lacks. Its row is then visible to that client's team and its uploader.
fn select_visible(columns: &'static str, caller: &Caller) -> Sql {
    sql(columns)
        .push(" FROM files WHERE ")
        .append(caller.sees_client_or_none_in("client_id"))
        .and("(uploader_id = ? OR ")
        .bind(caller.id())
        .append(caller.sees_client_or_none_in("document_client_id"))
        .push(")")
}

/// Sets `case.files` and `case.total_files`, and returns the next page's token.
pub async fn load_page(
    db: &Db,
    call: &Call,
    case: &mut Case,
    page: Page,
) -> Result<Option<String>> {
    let case_id = case.id;
    let select = |columns| select_visible(columns, call.caller()).and("case_id = ?").bind(case_id);
    let total_files = db.summary(select("SELECT count(*)"), Row::take).await?;
    let page = page.beside(&case.title).beside(&case.description);
    let (files, next_page_token) = fetch_page(db, call, select(COLUMNS), page).await?;
    (case.files, case.total_files) = (files, total_files);
    Ok(next_page_token)
}

pub async fn list_since(
    db: &Db,
    call: &Call,
    since: i64,
    page: Page,
) -> Result<(Vec<FileUpload>, Option<String>)> {
    let query = select_visible(COLUMNS, call.caller()).and("uploaded_at >= ?").bind(since);
    fetch_page(db, call, query, page).await
}

async fn fetch_page(
    db: &Db,
    call: &Call,
    query: Sql,
    page: Page,
) -> Result<(Vec<FileUpload>, Option<String>)> {
    let read_file = |row: &mut Row| {
        let file = FileUpload {
            id: row.take()?,
            filename: row.take()?,
            case_id: row.take()?,
            file_size: row.take()?,
            uploaded_at: row.take()?,
            client_id: row.take()?,
            document_id: row.take()?,
            sha256: row.take()?,
            received: false,
        };
        Ok((
            FileUpload { received: file.document_id.is_some(), ..file },
            row.take::<Option<i64>>()?,
        ))
    };
    let (files, document_client_ids): (Vec<_>, Vec<_>) =
        db.rows(page.descending(query, "id"), read_file).await?.into_iter().unzip();
    let (files, next_page_token) = page.cut(files, |file| file.id);
    // An uploader can search their own events, which must not name a client hidden from them.
    let client_ids = document_client_ids
        .into_iter()
        .take(files.len())
        .flatten()
        .filter(|id| *id != UNDETERMINED_CLIENT_ID);
    call.record_clients(client_ids.filter(|id| call.caller().person.sees(Some(*id))));
    Ok((files, next_page_token))
}

pub async fn register_file(
    transaction: &Transaction,
    case: &Case,
    file: &UploadFileMetadataRequest,
) -> Result<i64> {
    let insert = sql("INSERT INTO files (case_id, client_id, filename, file_size, uploaded_at) VALUES (?, ?, ?, ?, ?)")
        .bind(case.id)
        .bind(case.client_id)
        .bind(&file.filename)
        .bind(file.file_size)
        .bind(clock::now());
    transaction.insert(insert).await
}

pub async fn update_client(transaction: &Transaction, case: &Case) -> Result<()> {
    let update = sql("UPDATE files SET client_id = ? WHERE case_id = ?");
    transaction.execute(update.bind(case.client_id).bind(case.id)).await
}

/// Makes the rows of `document` match its reported state, unless a later state is already stored.
pub async fn record_document(transaction: &Transaction, document: CaseDocument) -> Result<()> {
    let query = sql("SELECT 1 FROM document_revisions WHERE document_id = ? AND revision > ?");
    let query = query.bind(document.document_id).bind(document.revision);
    if transaction.lookup(query, |_| Ok(())).await?.is_some() {
        return Ok(());
    }
    let upsert = sql(
        "INSERT INTO document_revisions VALUES (?, ?) ON CONFLICT (document_id) DO UPDATE SET revision = excluded.revision",
    );
    transaction.execute(upsert.bind(document.document_id).bind(document.revision)).await?;

    for statement in [
        "DELETE FROM files WHERE is_registered = 0",
        "UPDATE files SET document_id = NULL, document_client_id = NULL, uploader_id = NULL, sha256 = NULL WHERE is_registered = 1",
    ] {
        let unlink = sql(statement).and("document_id = ?").bind(document.document_id);
        transaction.execute(unlink.and_some("case_id <> ?", document.case_id)).await?;
    }
    let Some(case_id) = document.case_id else { return Ok(()) };
    link_document(transaction, case_id, &document).await?;
    let update = sql("UPDATE files SET document_client_id = ?, uploader_id = ?, sha256 = ? WHERE document_id = ?")
        .bind(document.client_id.or(document.client_undetermined.then_some(UNDETERMINED_CLIENT_ID)))
        .bind(document.uploader_id)
        .bind(document.sha256)
        .bind(document.document_id);
    transaction.execute(update).await
}

/// Links `document` to the registrations whose upload links received it; failing that, to the
/// oldest with its name and size; failing that, to a new row.
async fn link_document(
    transaction: &Transaction,
    case_id: i64,
    document: &CaseDocument,
) -> Result<()> {
    let link_where = |condition: Sql| {
        sql("UPDATE files SET document_id = ? WHERE id IN (SELECT id FROM files WHERE case_id = ? AND file_size = ? AND document_id IS NULL")
            .bind(document.document_id)
            .bind(case_id)
            .bind(document.size)
            .append(condition)
            .push(")")
    };
    let if_unlinked = || {
        sql("")
            .and("NOT EXISTS (SELECT 1 FROM files WHERE document_id = ?)")
            .bind(document.document_id)
    };
    let file_ids: IdList = document.file_upload_ids.iter().copied().collect();
    transaction.execute(link_where(sql("").and("id IN ?").bind(file_ids))).await?;
    let same_name = if_unlinked().and("filename = ? ORDER BY id LIMIT 1").bind(&document.filename);
    transaction.execute(link_where(same_name)).await?;
    let insert = sql(
        "INSERT INTO files (case_id, client_id, filename, file_size, uploaded_at, document_id, is_registered)
        SELECT id, client_id, ?, ?, ?, ?, 0 FROM cases WHERE id = ?",
    )
    .bind(&document.filename)
    .bind(document.size)
    .bind(document.received_micros)
    .bind(document.document_id)
    .bind(case_id);
    transaction.execute(insert.append(if_unlinked())).await
}
