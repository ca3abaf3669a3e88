//! Listing documents, and what is in them.

use chancery_proto::{
    cases::{ResolveCaseRequest, case_service_client::CaseServiceClient},
    intake::*,
};
use chancery_runtime::{Call, Error, Result, paging::Page};
use futures_util::{StreamExt, stream::BoxStream};

use crate::{
    Intake,
    document::{Record, doc_type, rounded, shown_fields},
    store::documents,
};

const PAGES_A_REPLY: usize = 60;

impl Intake {
    pub(super) async fn shown(
        &self,
        call: &Call,
        records: Vec<Record>,
        page: Page,
    ) -> Result<(Vec<Document>, Option<String>)> {
        let roster = self.roster().await?;
        let shown = records.iter().map(|record| record.shown(call, &roster)).collect();
        let (documents, next_page_token) = page.cut(shown, |it: &Document| it.document_id);
        // An unfiled document has no `client_id` in the reply.
        let listed = records.iter().take(documents.len());
        let open = listed.filter(|record| record.is_open_to(&call.caller().person));
        call.record_clients(open.flat_map(Record::list_client_ids));
        Ok((documents, next_page_token))
    }

    pub(super) async fn list_inbox(
        &self,
        call: &Call,
        request: ListInboxRequest,
    ) -> Result<ListInboxResponse> {
        let page = Page::new(call, request.limit(), &request.page_token)?;
        self.wait_for_rematch().await?;
        let records = if request.rejected {
            documents::list_rejected(&self.store, call.caller(), page).await?
        } else {
            documents::inbox(&self.store, call.caller(), page).await?
        };
        let (documents, next_page_token) = self.shown(call, records, page).await?;
        Ok(ListInboxResponse { documents, truncated: next_page_token.is_some(), next_page_token })
    }

    pub(super) async fn list_documents(
        &self,
        call: &Call,
        request: ListDocumentsRequest,
    ) -> Result<ListDocumentsResponse> {
        let (page, client_id) = (
            Page::new(call, request.limit(), &request.page_token)?,
            call.resolve_client(&request.client).await?,
        );
        self.wait_for_rematch().await?;
        if let Some(case_id) = request.case_id {
            CaseServiceClient::new(call.nested())
                .resolve_case(ResolveCaseRequest { case_id })
                .await?;
        }
        let (documents, next_page_token) = self
            .shown(
                call,
                documents::filed(&self.store, call.caller(), client_id, &request, page).await?,
                page,
            )
            .await?;
        Ok(ListDocumentsResponse {
            documents,
            truncated: next_page_token.is_some(),
            next_page_token,
        })
    }

    pub(super) async fn extract_document(
        &self,
        call: &Call,
        request: ExtractDocumentRequest,
    ) -> Result<ExtractDocumentResponse> {
        let deadline = tokio::time::Instant::now() + self.node.limits.call_time / 2;
        let mut record = self.open(call, request.document_id).await?;
        if request.refresh {
            self.refresh_document(call, record.id, deadline).await?;
            record = documents::get(&self.store, call, record.id).await?;
        }
        let (extraction, _) = documents::extraction(&self.store, &record).await?;
        let (doc_type, doc_type_confidence) =
            (doc_type(extraction.kind).into(), rounded(extraction.kind_confidence, 2));
        let response = ExtractDocumentResponse {
            doc_type,
            doc_type_confidence,
            field_names: extraction.kind.fields().map(str::to_owned).collect(),
            fields: shown_fields(extraction),
            note: record.format_note(),
            refreshing: false,
        };
        self.add_refresh_state(record.id, response).await
    }

    pub(super) async fn read_document(
        &self,
        call: &Call,
        request: ReadDocumentRequest,
    ) -> Result<ReadDocumentResponse> {
        let record = self.open(call, request.document_id).await?;
        let total_pages = record.page_count as i32;
        if total_pages == 0 {
            return Err(Error::precondition(
                "DOCUMENT_UNREADABLE",
                record.remark.unwrap_or_else(|| "The document has no text.".into()),
            ));
        }
        if request.page() > total_pages {
            return Err(Error::invalid(format!(
                "`page` is past the end: the document has {total_pages} pages."
            )));
        }
        let most = if request.page.is_some() { 1 } else { PAGES_A_REPLY };
        let (pages, _) = Page::first(most).cut(
            documents::pages(&self.store, &record, request.page.unwrap_or(1), most as i64).await?,
            |_| 0,
        );
        let truncated = request.page.is_none() && pages.len() < total_pages as usize;
        Ok(ReadDocumentResponse {
            note: record.format_note(),
            filename: record.filename,
            pages,
            total_pages,
            truncated,
        })
    }

    pub(super) async fn download_document(
        &self,
        call: &Call,
        request: DownloadDocumentRequest,
    ) -> Result<BoxStream<'static, Result<DownloadDocumentResponse, tonic::Status>>> {
        // Who else may see it is known only once it has been read.
        let record = if call.caller().person.sees_everything() {
            documents::get(&self.store, call, request.document_id).await?
        } else {
            self.open(call, request.document_id).await?
        };
        let mut head = Some(DownloadDocumentResponse {
            filename: record.filename,
            size: record.size,
            data: Vec::new(),
        });
        let parts = self.blobs.get(&record.blob).await?.map(move |part| {
            Ok(DownloadDocumentResponse { data: part?.into(), ..head.take().unwrap_or_default() })
        });
        Ok(parts.boxed())
    }
}
