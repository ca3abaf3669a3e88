//! Files coming in.

use std::{sync::Arc, time::Duration};

use chancery_proto::{intake::*, workspace::ExportFileRequest};
use chancery_runtime::{Call, Error, Result, clock};
use futures_util::TryStreamExt;
use tokio::time::{Instant, timeout};
use tonic::Streaming;

use crate::{
    Intake,
    document::Record,
    store::documents::{self, Access},
    upload::workspace_parts,
};

/// Another replica's work is not announced here.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

impl Intake {
    pub(super) async fn create_upload_link(
        &self,
        call: &Call,
        request: CreateUploadLinkRequest,
    ) -> Result<CreateUploadLinkResponse> {
        let client = call
            .resolve_client(&request.client)
            .await?
            .map(|id| id.to_string())
            .unwrap_or_default();
        let (url, expiry) = call.link(
            "upload",
            &UploadDocumentRequest { client, ..Default::default() },
            Duration::from_hours(24 * request.days() as u64),
        );
        // Nothing changes but the log, yet a link lets others write, so this counts as a write.
        self.store
            .write(call, async move |_, _| {
                Ok(CreateUploadLinkResponse { url, expires_at: Some(clock::timestamp(expiry)) })
            })
            .await
    }

    pub(super) async fn upload_document(
        self: &Arc<Self>,
        call: &Call,
        mut parts: Streaming<UploadDocumentRequest>,
    ) -> Result<UploadDocumentResponse> {
        let first = parts.message().await?.ok_or_else(Error::interrupted)?;
        let parts = parts.map_err(|status| {
            if status.code() == tonic::Code::OutOfRange {
                Error::invalid("A message is too large. Send up to 2 MiB in each.")
            } else {
                Error::interrupted()
            }
        });
        self.receive(call, first, parts, |response| response).await
    }

    pub(super) async fn ingest_file(
        self: &Arc<Self>,
        call: &Call,
        request: IngestFileRequest,
    ) -> Result<IngestFileResponse> {
        let IngestFileRequest { filename, workspace, client, .. } = request;
        // A file in a client's workspace is that client's, unless the caller says otherwise.
        let of_workspace = workspace
            .split_once(':')
            .filter(|(kind, _)| kind.trim().eq_ignore_ascii_case("client"))
            .map(|(_, client)| client.to_owned());
        let client =
            Some(client).filter(|it| !it.trim().is_empty()).or(of_workspace).unwrap_or_default();
        call.resolve_client(&client).await?;
        let mut parts = Box::pin(workspace_parts(
            call,
            ExportFileRequest { filename: filename.clone(), workspace, offset: 0 },
        ));
        let first = UploadDocumentRequest {
            filename,
            client,
            ..parts.try_next().await?.unwrap_or_default()
        };
        let stored = self
            .receive(call, first, parts, |response| IngestFileResponse {
                document_id: response.document_id,
                status: response.status,
                ..Default::default()
            })
            .await?;

        // It is stored whatever happens now, so a failure to learn more is no failure of the call.
        let Ok(AwaitDocumentResponse { document: Some(now) }) = self
            .await_document(call, AwaitDocumentRequest { document_id: stored.document_id })
            .await
        else {
            return Ok(stored);
        };
        let status = if stored.status() == Status::Duplicate { stored.status } else { now.status };
        Ok(IngestFileResponse { status, reason: now.reason, client_id: now.client_id, ..stored })
    }

    pub(super) async fn await_document(
        &self,
        call: &Call,
        request: AwaitDocumentRequest,
    ) -> Result<AwaitDocumentResponse> {
        let record = self.when_read(call, request.document_id).await?;
        if record.is_open_to(&call.caller().person) {
            call.record_clients(record.list_client_ids());
        }
        let document = record.shown(call, &*self.roster().await?);
        call.concerns(document.document_id, document.client_id);
        Ok(AwaitDocumentResponse { document: Some(document) })
    }

    /// Waits for up to half of a call's time.
    async fn when_read(&self, call: &Call, id: i64) -> Result<Record> {
        let deadline = Instant::now() + self.node.limits.call_time / 2;
        let mut has_awaited_rematch = false;
        loop {
            let settled = self.settled.notified();
            let record = documents::get_status(&self.store, call.caller(), id).await?;
            if !matches!(record.status, Status::Reading | Status::Filed) && !has_awaited_rematch {
                has_awaited_rematch = true;
                self.wait_for_rematch().await?;
                continue;
            }
            if record.status != Status::Reading || Instant::now() > deadline {
                return Ok(record);
            }
            let _ = timeout(LOOK_AGAIN, settled).await;
        }
    }

    /// A document that has been read, for a caller who may see all of it.
    pub(super) async fn open(&self, call: &Call, id: i64) -> Result<Record> {
        self.open_with_access(call, id, Access::Content).await
    }

    pub(super) async fn open_with_access(
        &self,
        call: &Call,
        id: i64,
        access: Access,
    ) -> Result<Record> {
        self.when_read(call, id).await?;
        let record = documents::get_with_access(&self.store, call, id, access).await?;
        if record.status == Status::Reading {
            Err(record.wrong_status("Try again shortly."))
        } else {
            Ok(record)
        }
    }
}
