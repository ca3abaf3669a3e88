//! Signed links: documents go in and out here without a token, and without passing through a model.

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    extract::{Path, Request, State},
    response::{IntoResponse, Response},
    routing::get,
};
use chancery_proto::{
    intake::{
        AwaitDocumentRequest, DownloadDocumentRequest, ReadDocumentRequest, Status,
        UploadDocumentRequest, intake_service_client::IntakeServiceClient,
    },
    runtime::Statement,
};
use chancery_runtime::{Error, Result, text::word};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::{HeaderMap, StatusCode, header, request::Parts};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use prost::Message;
use serde::Deserialize;
use serde_json::json;

use crate::{
    Gateway,
    endpoint::status_of,
    web::{self, Form},
};

/// A link is a secret, and a document is a stranger's content: neither may reach further than this page.
const GUARDS: [(header::HeaderName, &str); 3] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];
const UNKNOWN_TYPE: &str = "application/octet-stream";
const PART_BYTES: usize = 1 << 20;

#[derive(askama::Template)]
#[template(path = "public/upload.html")]
struct UploadPage;

#[derive(Deserialize)]
struct Address {
    secret: String,
    filename: Option<String>,
}

type Shared = State<Arc<Gateway>>;

pub fn routes(gateway: Arc<Gateway>) -> Router {
    let upload_page = async |State(gateway): Shared, Path(address): Path<Address>| {
        let page = gateway.upload_page(address).await;
        web::guarded(page.unwrap_or_else(|error| web::refusal(&error, false)))
    };
    let upload = async |State(gateway): Shared, Path(address): Path<Address>, request: Request| {
        answer(gateway.upload(address, request).await)
    };
    let download = async |State(gateway): Shared, Path(address): Path<Address>| {
        answer(gateway.download(address).await)
    };
    let cited_page = async |State(gateway): Shared, Path(address): Path<Address>| {
        answer(gateway.cited_page(address).await)
    };
    let upload = get(upload_page).put(upload);
    Router::new()
        .route("/upload/{secret}", upload.clone())
        .route("/upload/{secret}/{filename}", upload)
        .route("/download/{secret}", get(download))
        .route("/page/{secret}", get(cited_page))
        .with_state(gateway)
}

/// A body that breaks off must not pass for the whole file, so it ends in a checksum that nothing has.
fn parts_of(body: Body) -> impl Stream<Item = UploadDocumentRequest> + Send {
    body.into_data_stream().flat_map(|data| {
        let part =
            |data: &[u8]| UploadDocumentRequest { data: data.to_vec(), ..Default::default() };
        let parts: Vec<_> = match data {
            Ok(data) => data.chunks(PART_BYTES).map(part).collect(),
            Err(_) => {
                vec![UploadDocumentRequest { sha256: "incomplete".into(), ..Default::default() }]
            }
        };
        stream::iter(parts)
    })
}

fn answer(result: Result<Response>) -> Response {
    (
        GUARDS,
        result.unwrap_or_else(|error| (status_of(&error), format!("{error}\n")).into_response()),
    )
        .into_response()
}

impl Gateway {
    async fn open_link<T: Message + Default>(
        &self,
        route: &str,
        address: &Address,
    ) -> Result<(Statement, T)> {
        let opened = self.node.open_link(route, &address.secret).await;
        if let Err(refusal) = &opened {
            self.node
                .record_stranger(&self.store, "link", &format!("{route}_document"), refusal)
                .await?;
        }
        opened
    }

    async fn upload_page(&self, address: Address) -> Result<Response> {
        self.open_link::<UploadDocumentRequest>("upload", &address).await?;
        web::html(UploadPage)
    }

    async fn upload(&self, address: Address, request: Request) -> Result<Response> {
        let (statement, mut first) =
            self.open_link::<UploadDocumentRequest>("upload", &address).await?;
        if first.filename.is_empty() {
            first.filename = address.filename.unwrap_or_default();
        }
        let (head, body) = request.into_parts();
        self.receive_file(statement, first, &head, body).await
    }

    /// `first` says where the file goes, and may name it.
    pub(crate) async fn receive_file(
        &self,
        statement: Statement,
        mut first: UploadDocumentRequest,
        head: &Parts,
        body: Body,
    ) -> Result<Response> {
        if web::header_text(head, "content-type").starts_with("multipart/form-data") {
            return Err(Error::invalid(
                "Send the file's bytes as the body, as `curl -T FILE` does, and not as a form.",
            ));
        }
        let in_query = Form::of_query(head).all("filename").next().map(str::to_owned);
        let in_header = web::header_text(head, "content-disposition")
            .split_once("filename=")
            .map(|(_, name)| name.trim_matches('"').to_owned());
        if first.filename.is_empty() {
            first.filename = in_query.or(in_header).unwrap_or_else(|| "upload".into());
        }
        first.size = first.size.or_else(|| web::header_text(head, "content-length").parse().ok());

        let stored = IntakeServiceClient::new(self.node.transport(statement.clone()))
            .upload_document(stream::iter([first]).chain(parts_of(body)))
            .await?
            .into_inner();
        let (document_id, mut status) = (stored.document_id, stored.status());
        if status == Status::Reading {
            let mut intake = IntakeServiceClient::new(
                self.node.transport(Statement { nested: true, ..statement }),
            );
            let read = intake.await_document(AwaitDocumentRequest { document_id }).await;
            status =
                read.ok().and_then(|it| it.into_inner().document).map_or(status, |it| it.status());
        }
        let body = json!({
            "document_id": document_id,
            "document_ids": [document_id],
            "status": word(status.as_str_name()),
            "size": stored.size,
            "sha256": stored.sha256,
        });
        Ok((StatusCode::OK, [(header::CONTENT_TYPE, "application/json")], format!("{body}\n"))
            .into_response())
    }

    async fn download(&self, address: Address) -> Result<Response> {
        let (statement, request) =
            self.open_link::<DownloadDocumentRequest>("download", &address).await?;
        self.original(statement, request).await
    }

    /// A browser opens a PDF at the page in the link's fragment. Of a file that it cannot show, it gets that page's text.
    async fn cited_page(&self, address: Address) -> Result<Response> {
        let (statement, request) = self.open_link::<ReadDocumentRequest>("page", &address).await?;
        let original = self
            .original(
                statement.clone(),
                DownloadDocumentRequest { document_id: request.document_id },
            )
            .await?;
        if original.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind != UNKNOWN_TYPE) {
            return Ok(original);
        }
        let mut intake =
            IntakeServiceClient::new(self.node.transport(Statement { nested: true, ..statement }));
        let read = intake.read_document(request).await?.into_inner();
        let pages = read.pages.iter().map(|it| {
            format!("{}, page {} of {}\n\n{}\n", read.filename, it.page, read.total_pages, it.text)
        });
        Ok(pages.collect::<String>().into_response())
    }

    async fn original(
        &self,
        statement: Statement,
        request: DownloadDocumentRequest,
    ) -> Result<Response> {
        let mut parts = IntakeServiceClient::new(self.node.transport(statement))
            .download_document(request)
            .await?
            .into_inner();
        let first =
            parts.message().await?.ok_or_else(|| Error::unavailable("The download broke off."))?;
        // Only what a browser shows without running anything is shown in place.
        let (kind, disposition) = match first.data[..] {
            [b'%', b'P', b'D', b'F', ..] => ("application/pdf", "inline"),
            [0x89, b'P', b'N', b'G', ..] => ("image/png", "inline"),
            [0xff, 0xd8, 0xff, ..] => ("image/jpeg", "inline"),
            _ => (UNKNOWN_TYPE, "attachment"),
        };
        let name = utf8_percent_encode(
            &first.filename,
            const { &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_') },
        );
        let headers = [
            (header::CONTENT_TYPE, kind.to_owned()),
            (header::CONTENT_DISPOSITION, format!("{disposition}; filename*=UTF-8''{name}")),
            (header::CONTENT_LENGTH, first.size.to_string()),
        ];
        let headers: HeaderMap = headers
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.parse().ok()?)))
            .collect();
        Ok((
            headers,
            Body::from_stream(stream::iter([Ok(first)]).chain(parts).map_ok(|part| part.data)),
        )
            .into_response())
    }
}
