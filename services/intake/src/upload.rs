//! Getting a file in: its bytes are stored first, and then its record joins the queue.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use chancery_proto::{
    cases::{ResolveCaseRequest, case_service_client::CaseServiceClient},
    intake::{Status, UploadDocumentRequest, UploadDocumentResponse},
    workspace::{ExportFileRequest, workspace_service_client::WorkspaceServiceClient},
};
use chancery_runtime::{Call, Error, Result, clock, text::byte_size};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use prost::Name;
use tokio::time::timeout;
use tonic::Code;

use crate::{
    Intake,
    blobs::Blob,
    case_sync,
    document::Record,
    filing,
    store::{case_documents, documents, queue},
};

const LONGEST_SILENCE: Duration = Duration::from_secs(60);

impl Intake {
    /// `parts` follow `first`. `reply` converts the result to the RPC's response type.
    pub async fn receive<T: Name + Default + 'static>(
        self: &Arc<Self>,
        call: &Call,
        first: UploadDocumentRequest,
        parts: impl Stream<Item = Result<UploadDocumentRequest>> + Send,
        reply: fn(UploadDocumentResponse) -> T,
    ) -> Result<T> {
        let stated_id = self.stated_client(call, &first).await?;
        let filename = first
            .filename
            .rsplit(['/', '\\'])
            .next()
            .unwrap_or_default()
            .replace(char::is_control, " ");
        let record = Record {
            status: Status::Reading,
            stated_id,
            case_id: first.case_id,
            uploader_id: call.caller().id(),
            is_held: first.hold,
            received_at: clock::now(),
            filename: Some(filename)
                .filter(|it| !it.trim().is_empty())
                .unwrap_or_else(|| "upload".into()),
            ..Record::default()
        };
        let (has_case, file_upload_id) = (first.case_id.is_some(), first.file_upload_id);
        let Blob { name, sha256, size } = self.keep_bytes(first, parts).await?;

        let (record, (send_kept, kept)) = (
            Record { blob: name.clone(), size: size as i64, ..record },
            tokio::sync::oneshot::channel(),
        );
        let queue_limit = self.config.queue.documents_per_user;
        let written = self.store.write(call, async move |transaction, call| {
            let reply = |document_id, status: Status| {
                let (size, sha256) = (record.size, sha256.clone());
                reply(UploadDocumentResponse { document_id, status: status.into(), size, sha256 })
            };
            if let Some(mut earlier) =
                documents::same_bytes(transaction, call.caller(), &record, &sha256).await?
            {
                call.concerns(
                    earlier.id,
                    earlier.concerned().filter(|_| earlier.is_open_to(&call.caller().person)),
                );
                case_documents::record_upload(transaction, earlier.id, &record, file_upload_id)
                    .await?;
                if earlier.status != Status::Rejected {
                    return Ok(reply(earlier.id, Status::Duplicate));
                }
                if earlier.stated_id.is_none() && stated_id.is_some() {
                    earlier.stated_id = stated_id;
                    earlier.invalidate_match();
                }
                earlier.case_id = earlier.case_id.or(record.case_id);
                filing::restore(transaction, &mut earlier, "It was sent again.").await?;
                return Ok(reply(earlier.id, Status::Review));
            }
            queue::check_capacity(transaction, record.uploader_id, queue_limit).await?;
            let id = documents::insert(transaction, &record, &sha256).await?;
            case_documents::record_upload(transaction, id, &record, file_upload_id).await?;
            call.concerns(id, stated_id);
            let _ = send_kept.send(());
            Ok(reply(id, Status::Reading))
        });
        let written = written.await;
        if kept.await.is_ok() {
            self.arrived.notify_one();
        } else {
            let _ = self.blobs.delete(&name).await;
        }
        if has_case && written.is_ok() {
            case_sync::flush_reports(self).await;
        }
        written
    }

    async fn stated_client(
        &self,
        call: &Call,
        request: &UploadDocumentRequest,
    ) -> Result<Option<i64>> {
        let stated = call.resolve_client(&request.client).await?;
        let Some(case_id) = request.case_id else { return Ok(stated) };
        let of_case = CaseServiceClient::new(call.nested())
            .resolve_case(ResolveCaseRequest { case_id })
            .await?
            .into_inner()
            .client_id;
        if stated.zip(of_case).is_some_and(|(stated, of_case)| stated != of_case) {
            return Err(Error::invalid(
                "The case belongs to another client. Give only the case, or only the client.",
            ));
        }
        Ok(of_case.or(stated))
    }

    async fn keep_bytes(
        &self,
        first: UploadDocumentRequest,
        parts: impl Stream<Item = Result<UploadDocumentRequest>> + Send,
    ) -> Result<Blob> {
        let (limit, announced) = (self.config.document_bytes, first.size);
        let too_large = || {
            let message = format!(
                "The file is over the limit of {} (intake.document_bytes). Send it in smaller parts.",
                byte_size(limit as usize)
            );
            Error::new(Code::ResourceExhausted, "REQUEST_TOO_LARGE", message)
        };
        if announced.is_some_and(|size| size as u64 > limit) {
            return Err(too_large());
        }
        let parts = stream::try_unfold(
            Box::pin(stream::iter([Ok(first)]).chain(parts)),
            async |mut parts| {
                let part = timeout(LONGEST_SILENCE, parts.try_next())
                    .await
                    .map_err(|_| Error::interrupted())??;
                Ok(part.map(|part| (part, parts)))
            },
        );
        let (mut size, mut checksum) = (0, None);
        let bytes = parts.map(|part: Result<UploadDocumentRequest>| {
            let UploadDocumentRequest { data, sha256, .. } = part?;
            (size, checksum) = (
                size + data.len() as u64,
                Some(sha256).filter(|it| !it.is_empty()).or(checksum.take()),
            );
            if size > limit { Err(too_large()) } else { Ok(Bytes::from(data)) }
        });
        let blob = self.blobs.put(&self.store, bytes).await?;
        let mismatch = |message: String| Error::new(Code::DataLoss, "CHECKSUM_MISMATCH", message);
        let problem = if let Some(expected) = announced.filter(|size| *size as u64 != blob.size) {
            mismatch(format!(
                "Expected {expected} bytes, but {} arrived. Send the file again.",
                blob.size
            ))
        } else if checksum.is_some_and(|it| !it.eq_ignore_ascii_case(&blob.sha256)) {
            mismatch(
                "The bytes that arrived do not match the file's SHA-256. Send it again.".into(),
            )
        } else if blob.size == 0 {
            Error::invalid("The file is empty.")
        } else {
            return Ok(blob);
        };
        self.blobs.delete(&blob.name).await.and(Err(problem))
    }
}

/// A workspace file, as the messages of an upload.
pub fn workspace_parts(
    call: &Call,
    request: ExportFileRequest,
) -> impl Stream<Item = Result<UploadDocumentRequest>> + Send + use<> {
    let service = WorkspaceServiceClient::new(call.nested());
    stream::try_unfold((service, request, None), async |(mut service, mut request, first_stamp)| {
        if first_stamp.is_some_and(|(size, _)| request.offset >= size) {
            return Ok(None);
        }
        let part = service.export_file(request.clone()).await?.into_inner();
        let stamp = (part.size, part.modified_at);
        if first_stamp.is_some_and(|first| first != stamp) {
            return Err(Error::new(
                Code::Aborted,
                "VERSION_CONFLICT",
                "The file changed while it was read. Try again.",
            ));
        }
        request.offset += part.data.len() as i64;
        Ok(Some((
            UploadDocumentRequest { data: part.data, size: Some(part.size), ..Default::default() },
            (service, request, Some(stamp)),
        )))
    })
}
