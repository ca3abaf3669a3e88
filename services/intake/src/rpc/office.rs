//! What the dashboard needs beyond the tools: a page's picture, a client list's rows, and accuracy.

use chancery_proto::intake::*;
use chancery_runtime::{Call, Error, Result, actor::off_thread, clock};

use crate::{Intake, client_list, store::accuracy};

impl Intake {
    pub(super) async fn draw_page(
        &self,
        call: &Call,
        request: DrawPageRequest,
    ) -> Result<DrawPageResponse> {
        let record = self.open(call, request.document_id).await?;
        let bytes = self.blobs.get(&record.blob).await?;
        let png = self
            .readers
            .draw(&self.config.limits, request.page as usize - 1, record.size as u64, bytes)
            .await?;
        Ok(DrawPageResponse {
            png: png.ok_or_else(|| {
                Error::precondition(
                    "NO_PICTURE",
                    "This page has only text. read_document gives it.",
                )
            })?,
        })
    }

    pub(super) async fn read_client_list(
        &self,
        _: &Call,
        request: ReadClientListRequest,
    ) -> Result<ReadClientListResponse> {
        let (rows, ignored_columns) = off_thread(move || client_list::read(&request.data)).await?;
        Ok(ReadClientListResponse { rows, ignored_columns })
    }

    pub(super) async fn get_accuracy(
        &self,
        _: &Call,
        _: GetAccuracyRequest,
    ) -> Result<GetAccuracyResponse> {
        accuracy::figures(&self.store).await
    }

    pub(super) async fn save_accuracy_report(
        &self,
        call: &Call,
        request: SaveAccuracyReportRequest,
    ) -> Result<SaveAccuracyReportResponse> {
        let report = AccuracyReport {
            made_at: Some(clock::timestamp(clock::now())),
            ..request.report.unwrap_or_default()
        };
        self.store
            .write(call, async move |transaction, _| {
                accuracy::keep_report(transaction, &report)
                    .await
                    .map(|()| SaveAccuracyReportResponse {})
            })
            .await
    }
}
