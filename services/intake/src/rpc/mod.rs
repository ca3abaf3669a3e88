//! Each RPC, handed to the file for its subject.

mod aliases;
mod arrivals;
mod client_file;
mod contents;
mod decisions;
mod office;
mod refresh;

use std::sync::Arc;

use chancery_proto::intake::{intake_service_server::IntakeService, *};
use chancery_runtime::{Call, Reply};
use futures_util::stream::BoxStream;
use tonic::{Request, Response, Streaming};

use crate::Intake;

pub struct Service(pub Arc<Intake>);

macro_rules! handlers {
    ($($name:ident($request:ty) -> $response:ty;)*) => {
        #[tonic::async_trait]
        impl IntakeService for Service {
            type DownloadDocumentStream = BoxStream<'static, Result<DownloadDocumentResponse, tonic::Status>>;

            $(async fn $name(&self, request: Request<$request>) -> Reply<$response> {
                let (call, request) = Call::of(request)?;
                Ok(Response::new(self.0.$name(&call, request).await?))
            })*
        }
    };
}

handlers! {
    get_client(GetClientRequest) -> GetClientResponse;
    list_open_items(ListOpenItemsRequest) -> ListOpenItemsResponse;
    add_crm_note(AddCrmNoteRequest) -> AddCrmNoteResponse;
    update_open_item(UpdateOpenItemRequest) -> UpdateOpenItemResponse;
    add_open_items(AddOpenItemsRequest) -> AddOpenItemsResponse;
    create_upload_link(CreateUploadLinkRequest) -> CreateUploadLinkResponse;
    upload_document(Streaming<UploadDocumentRequest>) -> UploadDocumentResponse;
    await_document(AwaitDocumentRequest) -> AwaitDocumentResponse;
    ingest_file(IngestFileRequest) -> IngestFileResponse;
    list_inbox(ListInboxRequest) -> ListInboxResponse;
    list_documents(ListDocumentsRequest) -> ListDocumentsResponse;
    extract_document(ExtractDocumentRequest) -> ExtractDocumentResponse;
    read_document(ReadDocumentRequest) -> ReadDocumentResponse;
    download_document(DownloadDocumentRequest) -> Self::DownloadDocumentStream;
    match_client(MatchClientRequest) -> MatchClientResponse;
    file_document(FileDocumentRequest) -> FileDocumentResponse;
    send_to_review(SendToReviewRequest) -> SendToReviewResponse;
    place_document(PlaceDocumentRequest) -> PlaceDocumentResponse;
    reject_document(RejectDocumentRequest) -> RejectDocumentResponse;
    restore_document(RestoreDocumentRequest) -> RestoreDocumentResponse;
    list_learned_aliases(ListLearnedAliasesRequest) -> ListLearnedAliasesResponse;
    remove_learned_alias(RemoveLearnedAliasRequest) -> RemoveLearnedAliasResponse;
    correct_document(CorrectDocumentRequest) -> CorrectDocumentResponse;
    search_documents(SearchDocumentsRequest) -> SearchDocumentsResponse;
    search(SearchRequest) -> SearchResponse;
    fetch(FetchRequest) -> FetchResponse;
    get_search_status(GetSearchStatusRequest) -> GetSearchStatusResponse;
    draw_page(DrawPageRequest) -> DrawPageResponse;
    read_client_list(ReadClientListRequest) -> ReadClientListResponse;
    get_accuracy(GetAccuracyRequest) -> GetAccuracyResponse;
    save_accuracy_report(SaveAccuracyReportRequest) -> SaveAccuracyReportResponse;
    delete_document(DeleteDocumentRequest) -> DeleteDocumentResponse;
}
