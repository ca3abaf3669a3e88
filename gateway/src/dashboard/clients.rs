//! Clients: the list, one client's file, and importing a list.

use std::collections::HashMap;

use askama::Template;
use axum::{body::Body, response::Response};
use chancery_proto::{
    cases::ListCasesResponse,
    directory::{directory_service_client::DirectoryServiceClient, *},
    intake::{self, intake_service_client::IntakeServiceClient},
    tasks::ListTasksResponse,
};
use chancery_runtime::{Error, Result, transport::read_body};
use serde_json::json;

use super::{
    Viewer,
    labels::{DOC_TYPES, Label},
    viewer::MAX_PAGE_SIZE,
};
use crate::web::{self, html};

#[derive(Template)]
#[template(path = "clients.html")]
struct List {
    v: Viewer,
    found: ListClientProfilesResponse,
    people: Vec<User>,
}

pub async fn list(v: Viewer) -> Result<Response> {
    let (found, people) = tokio::try_join!(
        v.ask(v.filters(&["search", "include_archived"], json!({ "limit": 100 }))),
        v.colleagues()
    )?;
    html(List { v, found, people })
}

/// Suggestions for a field that takes a client.
pub async fn options(v: Viewer) -> Result<Response> {
    #[derive(Template)]
    #[template(
        source = r#"{% for client in found.clients %}<option value="{{ client.name }}"></option>{% endfor %}"#,
        ext = "html"
    )]
    struct Options {
        found: ListClientsResponse,
    }
    html(Options { found: v.look_up(json!({ "search": v.param("client"), "limit": 12 })).await? })
}

#[derive(Template)]
#[template(path = "client.html")]
struct One {
    v: Viewer,
    client: Client,
    documents: intake::ListDocumentsResponse,
    items: Vec<intake::Item>,
    notes: Vec<intake::Item>,
    cases: ListCasesResponse,
    tasks: ListTasksResponse,
    people: Vec<User>,
    learned_aliases: Vec<intake::LearnedAlias>,
    /// The file names of the documents that `items` suggest, by document id.
    filenames: HashMap<i64, String>,
}

impl One {
    fn get_filename(&self, document_id: &i64) -> String {
        self.filenames
            .get(document_id)
            .cloned()
            .unwrap_or_else(|| format!("document {document_id}"))
    }
}

async fn fetch_suggested_filenames(
    v: &Viewer,
    client_id: i64,
    items: &[intake::Item],
) -> Result<HashMap<i64, String>> {
    if items.iter().all(|item| item.suggested_document_ids.is_empty()) {
        return Ok(HashMap::new());
    }
    let found: intake::ListDocumentsResponse =
        v.look_up(json!({ "client": client_id, "limit": MAX_PAGE_SIZE })).await?;
    let documents = found.documents.into_iter();
    Ok(documents.map(|document| (document.document_id, document.filename)).collect())
}

pub async fn one(v: Viewer) -> Result<Response> {
    let id = v.id()?;
    v.ask::<intake::GetClientResponse>(json!({ "client": id })).await?;
    let items = |kind: &str| {
        v.ask::<intake::ListOpenItemsResponse>(json!({ "client": id, "kind": kind, "limit": 100 }))
    };
    let (mut profiles, documents, items, notes, cases, tasks, people, aliases) = tokio::try_join!(
        v.ask::<ListClientProfilesResponse>(json!({ "only_id": id, "include_archived": true })),
        v.ask(v.filters(&["tax_year", "doc_type"], json!({ "client": id, "limit": 15 }))),
        items("open_item"),
        items("note"),
        v.ask(json!({ "client": id, "limit": 8 })),
        v.ask(json!({ "client": id, "unfinished": true, "limit": 8 })),
        v.colleagues(),
        v.ask::<intake::ListLearnedAliasesResponse>(
            json!({ "client": id, "limit": MAX_PAGE_SIZE })
        ),
    )?;
    let filenames = fetch_suggested_filenames(&v, id, &items.items).await?;
    let client =
        profiles.clients.pop().ok_or_else(|| Error::not_found("The client was not found."))?;
    html(One {
        v,
        client,
        documents,
        items: items.items,
        notes: notes.items,
        cases,
        tasks,
        people,
        learned_aliases: aliases.aliases,
        filenames,
    })
}

pub async fn import_page(v: Viewer) -> Result<Response> {
    #[derive(Template)]
    #[template(path = "import.html")]
    struct Import {
        v: Viewer,
    }
    v.require_admin()?;
    html(Import { v })
}

/// The browser sends the file twice: for the preview, and then with the preview's `apply_query`.
pub async fn import(v: Viewer, body: Body) -> Result<Response> {
    #[derive(Template)]
    #[template(path = "import_preview.html")]
    struct Preview {
        result: ImportClientsResponse,
        ignored_columns: Vec<String>,
        dry_run: bool,
        apply_query: String,
    }
    let data = read_body(body, v.gateway.node.limits.request_bytes).await?.into();
    let mut intake = IntakeServiceClient::new(v.transport()).max_decoding_message_size(usize::MAX);
    let intake::ReadClientListResponse { rows, ignored_columns } =
        intake.read_client_list(intake::ReadClientListRequest { data }).await?.into_inner();
    let dry_run = v.param("apply").is_empty();
    let request = ImportClientsRequest {
        rows,
        dry_run,
        request_id: v.param("request_id").into(),
        expected_digest: v.query.all("digest").next().map(str::to_owned),
    };
    let mut directory =
        DirectoryServiceClient::new(v.transport()).max_decoding_message_size(usize::MAX);
    let mut result = directory.import_clients(request).await?.into_inner();
    // Updates overwrite data, so they come first.
    result.changes.sort_by_key(|change| (change.is_new, change.note.is_none()));
    let request_id = v.create_request_id();
    let apply_query =
        web::address("", [("apply", "1"), ("digest", &result.digest), ("request_id", &request_id)]);
    html(Preview { result, ignored_columns, dry_run, apply_query })
}
