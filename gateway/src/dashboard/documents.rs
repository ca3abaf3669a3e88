//! The inbox, reviewing a document, and search.

use askama::Template;
use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use chancery_proto::intake::*;
use chancery_runtime::Result;
use http::header::CONTENT_TYPE;
use serde_json::json;

use super::{
    Viewer,
    labels::{DOC_TYPES, Label},
};
use crate::web::{html, redirect};

#[derive(Template)]
#[template(path = "inbox.html")]
struct Inbox {
    v: Viewer,
    found: ListInboxResponse,
}

pub async fn inbox(v: Viewer) -> Result<Response> {
    html(Inbox { found: v.ask(v.filters(&["rejected"], json!({}))).await?, v })
}

pub async fn upload(v: Viewer, body: Body) -> Result<Response> {
    let first = UploadDocumentRequest {
        client: v.param("client").into(),
        case_id: v.param("case_id").parse().ok(),
        request_id: v.param("request_id").into(),
        ..Default::default()
    };
    v.gateway.receive_file(v.gateway.statement_for(&v.visit().identity), first, &v.head, body).await
}

/// The queue runs from the newest to the oldest, and then starts again.
pub async fn next_to_review(v: Viewer) -> Result<Response> {
    let found: ListInboxResponse = v.ask(json!({ "limit": 1000 })).await?;
    let ready =
        found.documents.iter().filter(|it| it.link.is_some() && it.status() != Status::Reading);
    let (ids, current): (Vec<_>, _) =
        (ready.map(|it| it.document_id).collect(), v.param("after").parse().unwrap_or(i64::MAX));
    let next = if v.param("back").is_empty() {
        ids.iter().find(|id| **id < current)
    } else {
        ids.iter().rfind(|id| **id > current)
    };
    Ok(redirect(
        &next
            .or(ids.first())
            .map_or("/dashboard/inbox".into(), |id| format!("/dashboard/documents/{id}")),
    ))
}

#[derive(Template)]
#[template(path = "document.html")]
struct One {
    v: Viewer,
    document: Document,
    read: ExtractDocumentResponse,
    verdict: MatchClientResponse,
    page: i32,
    text: String,
    /// Where a decision leads.
    next: String,
}

/// A document of which the viewer may see only the name and status.
#[derive(Template)]
#[template(path = "restricted_document.html")]
struct RestrictedDocument {
    v: Viewer,
    document: Document,
}

/// A field's place on the page, in hundredths.
struct Mark<'a> {
    field: &'a str,
    left: f64,
    top: f64,
    width: f64,
    height: f64,
}

impl One {
    fn marks(&self) -> Vec<Mark<'_>> {
        let marks = self.read.fields.iter().filter(|it| it.page == self.page).filter_map(|field| {
            let [left, top, right, bottom] =
                <[f64; 4]>::try_from(&field.area[..]).ok()?.map(|it| 100.0 * it);
            Some(Mark {
                field: &field.name,
                left: left - 0.5,
                top: top - 0.3,
                width: right - left + 1.0,
                height: bottom - top + 0.6,
            })
        });
        marks.collect()
    }

    /// Asking for the picture of a text would only log a failure.
    fn may_have_picture(&self) -> bool {
        let name = self.document.filename.to_lowercase();
        ![".txt", ".csv", ".md", ".xml", ".eml", ".docx", ".xlsx", ".odt", ".html"]
            .iter()
            .any(|it| name.ends_with(it))
    }

    /// Each field that its type has, with what was read and the lowest confidence in that.
    fn fields(&self) -> Vec<(&str, String, Option<f64>)> {
        let fields = self.read.field_names.iter().map(|name| {
            let found = || self.read.fields.iter().filter(|it| it.name == *name);
            (
                &**name,
                found().map(|it| &*it.value).collect::<Vec<_>>().join("\n"),
                found().map(|it| it.confidence).reduce(f64::min),
            )
        });
        let mut fields: Vec<_> = fields.collect();
        if fields.iter().all(|(name, ..)| *name != "tax_year") {
            let year = self.document.tax_year.map(|year| year.to_string());
            fields.push(("tax_year", year.unwrap_or_default(), None));
        }
        fields
    }
}

pub async fn one(v: Viewer) -> Result<Response> {
    let (id, page) = (v.id()?, v.param("page").parse().unwrap_or(1));
    let which = || json!({ "document_id": id });
    // Read before the fields, so that a concurrent change leaves `version` stale and never newer than they are.
    let document = v.ask::<AwaitDocumentResponse>(which()).await?.document.unwrap_or_default();
    if document.version.is_none() {
        return html(RestrictedDocument { v, document });
    }
    let (read, verdict) = tokio::try_join!(v.ask(which()), v.ask(which()))?;
    let pages = match document.pages() {
        0 => Vec::new(),
        _ => v.ask::<ReadDocumentResponse>(json!({ "document_id": id, "page": page })).await?.pages,
    };
    let next = if document.client_id.is_some() {
        format!("/dashboard/documents/{id}")
    } else {
        format!("/dashboard/review?after={id}")
    };
    html(One {
        v,
        document,
        read,
        verdict,
        page,
        text: pages.into_iter().map(|it| it.text).collect(),
        next,
    })
}

/// Drawn afresh by Chancery, so no byte of an uploaded file is ever served from here.
pub async fn picture(v: Viewer) -> Result<Response> {
    let drawn: DrawPageResponse =
        v.ask(json!({ "document_id": v.id()?, "page": v.param("page") })).await?;
    Ok(([(CONTENT_TYPE, "image/png")], drawn.png).into_response())
}

#[derive(Template)]
#[template(path = "search.html")]
struct Search {
    v: Viewer,
    found: SearchDocumentsResponse,
    clients: Vec<chancery_proto::directory::ClientSummary>,
}

pub async fn search(v: Viewer) -> Result<Response> {
    if v.param("query").trim().is_empty() {
        return html(Search { v, found: Default::default(), clients: Vec::new() });
    }
    let name: String = v.param("query").chars().take(200).collect();
    let (found, named) = tokio::try_join!(
        v.ask(v.filters(&["query", "client", "tax_year", "doc_type"], json!({ "limit": 15 }))),
        v.look_up::<chancery_proto::directory::ListClientsResponse>(
            json!({ "search": name, "limit": 6 })
        ),
    )?;
    html(Search { v, found, clients: named.clients })
}
