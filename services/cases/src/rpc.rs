use std::time::Duration;

use chancery_proto::cases::{case_service_server::CaseService, *};
use chancery_proto::intake::UploadDocumentRequest;
use chancery_runtime::{Call, Reply, Store, clock, paging::Page};
use tonic::Request;

use crate::{
    case, moves,
    store::{self, files, history},
};

const FILES_AFTER_UPDATE: usize = 50;
const UPLOAD_LINK_LIFETIME: Duration = Duration::from_secs(86_400);

pub struct Cases {
    pub store: Store,
}

#[tonic::async_trait]
impl CaseService for Cases {
    async fn list_projects(
        &self,
        request: Request<ListProjectsRequest>,
    ) -> Reply<ListProjectsResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let client_id = call.resolve_client(&request.client).await?;
        let rows = store::list_projects(&self.store, call.caller(), client_id, page).await?;
        let (projects, next_page_token) = page.cut(rows, |project| project.id);
        Ok(ListProjectsResponse { projects, truncated: next_page_token.is_some(), next_page_token }
            .into())
    }

    async fn get_project_summary(
        &self,
        request: Request<GetProjectSummaryRequest>,
    ) -> Reply<GetProjectSummaryResponse> {
        let (call, request) = Call::of(request)?;
        let project = store::get_project(&self.store, &call, request.project_id).await?;
        let (total_cases, open_cases) = store::count_cases(&self.store, &project).await?;
        let Project { id: project_id, name, description, client_id, .. } = project;
        Ok(GetProjectSummaryResponse {
            project_id,
            name,
            description,
            total_cases,
            open_cases,
            client_id,
        }
        .into())
    }

    async fn create_new_case(
        &self,
        request: Request<CreateNewCaseRequest>,
    ) -> Reply<CreateNewCaseResponse> {
        let (call, request) = Call::of(request)?;
        let created = self.store.write(&call, async move |transaction, call| {
            let project = store::get_project(transaction, call, request.project_id).await?;
            let case =
                store::insert_case(transaction, call.caller(), case::open(&project, request))
                    .await?;
            call.concerns(case.id, case.client_id);
            Ok(CreateNewCaseResponse {
                case_id: case.id,
                title: case.title,
                status: case.status,
                version: case.version,
            })
        });
        Ok(created.await?.into())
    }

    async fn list_cases(&self, request: Request<ListCasesRequest>) -> Reply<ListCasesResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        if let Some(project_id) = request.project_id {
            store::get_project(&self.store, &call, project_id).await?;
        }
        let client_id = call.resolve_client(&request.client).await?;
        let rows = store::list_cases(&self.store, call.caller(), &request, client_id, page).await?;
        let (cases, next_page_token) = page.cut(rows, |case| case.id);
        Ok(ListCasesResponse { cases, truncated: next_page_token.is_some(), next_page_token }
            .into())
    }

    async fn get_case(&self, request: Request<GetCaseRequest>) -> Reply<GetCaseResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let mut case = store::get_case(&self.store, &call, request.case_id).await?;
        let next_page_token = files::load_page(&self.store, &call, &mut case, page).await?;
        Ok(GetCaseResponse {
            case: Some(case),
            truncated: next_page_token.is_some(),
            next_page_token,
        }
        .into())
    }

    async fn update_case(&self, request: Request<UpdateCaseRequest>) -> Reply<UpdateCaseResponse> {
        let (call, request) = Call::of(request)?;
        let (case_id, has_project) = (request.case_id, request.project_id.is_some());
        let updated = self.store.write(&call, async move |transaction, call| {
            let before = store::get_case(transaction, call, case_id).await?;
            let project = match request.project_id {
                Some(project_id) => Some(store::get_project(transaction, call, project_id).await?),
                None => None,
            };
            let mut case = case::edit(before.clone(), request, project.as_ref())?;
            store::update_case(transaction, call.caller(), &before, &case).await?;
            call.concerns(case.id, case.client_id.or(before.client_id));
            let page = Page::first(FILES_AFTER_UPDATE);
            let truncated = files::load_page(transaction, call, &mut case, page).await?.is_some();
            Ok(UpdateCaseResponse { case: Some(case), truncated, move_pending: false })
        });
        let mut response = updated.await?;
        if has_project {
            response.move_pending = !moves::wait_for_followers(&self.store, case_id).await;
            // Documents have changed client or left the case since the commit, which stands even if this read fails.
            if let Some(case) = &mut response.case
                && let Ok(token) =
                    files::load_page(&self.store, &call, case, Page::first(FILES_AFTER_UPDATE))
                        .await
            {
                response.truncated = token.is_some();
            }
        }
        Ok(response.into())
    }

    async fn case_history(
        &self,
        request: Request<CaseHistoryRequest>,
    ) -> Reply<CaseHistoryResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let case = store::get_case(&self.store, &call, request.case_id).await?;
        let (events, next_page_token) =
            history::list_events(&self.store, &call, &case, page).await?;
        Ok(CaseHistoryResponse { events, truncated: next_page_token.is_some(), next_page_token }
            .into())
    }

    async fn upload_file_metadata(
        &self,
        request: Request<UploadFileMetadataRequest>,
    ) -> Reply<UploadFileMetadataResponse> {
        let (call, request) = Call::of(request)?;
        let registered = self.store.write(&call, async move |transaction, call| {
            let case = store::get_case(transaction, call, request.case_id).await?;
            let file_upload_id = files::register_file(transaction, &case, &request).await?;
            call.concerns(file_upload_id, case.client_id);
            let upload = UploadDocumentRequest {
                filename: request.filename,
                case_id: Some(case.id),
                size: request.file_size,
                file_upload_id: Some(file_upload_id),
                ..Default::default()
            };
            Ok(UploadFileMetadataResponse {
                file_upload_id,
                upload_url: call.link("upload", &upload, UPLOAD_LINK_LIFETIME).0,
            })
        });
        Ok(registered.await?.into())
    }

    async fn list_recent_file_uploads(
        &self,
        request: Request<ListRecentFileUploadsRequest>,
    ) -> Reply<ListRecentFileUploadsResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let since = clock::now() - i64::from(request.days()) * clock::DAY;
        let (uploads, next_page_token) = files::list_since(&self.store, &call, since, page).await?;
        Ok(ListRecentFileUploadsResponse {
            uploads,
            truncated: next_page_token.is_some(),
            next_page_token,
        }
        .into())
    }

    async fn create_project(
        &self,
        request: Request<CreateProjectRequest>,
    ) -> Reply<CreateProjectResponse> {
        let (call, request) = Call::of(request)?;
        let client_id = call.resolve_client(&request.client).await;
        let created = self.store.write(&call, async move |transaction, call| {
            let project = Project {
                name: request.name,
                description: request.description,
                client_id: client_id?,
                ..Project::default()
            };
            let project = store::insert_project(transaction, project).await?;
            call.concerns(project.id, project.client_id);
            Ok(CreateProjectResponse { project: Some(project) })
        });
        Ok(created.await?.into())
    }

    async fn resolve_case(
        &self,
        request: Request<ResolveCaseRequest>,
    ) -> Reply<ResolveCaseResponse> {
        let (call, request) = Call::of(request)?;
        Ok(ResolveCaseResponse {
            client_id: store::get_case(&self.store, &call, request.case_id).await?.client_id,
        }
        .into())
    }

    async fn follow_case_moves(
        &self,
        request: Request<FollowCaseMovesRequest>,
    ) -> Reply<FollowCaseMovesResponse> {
        let (_, request) = Call::of(request)?;
        let (follower, after_id) = (request.follower(), request.after_id);
        if store::moves::get_cursor(&self.store, follower).await? != after_id {
            let save = async move |transaction: &_| {
                store::moves::set_cursor(transaction, follower, after_id).await
            };
            self.store.maintain(save).await?;
        }
        Ok(FollowCaseMovesResponse {
            moves: store::moves::list_moves(&self.store, after_id).await?,
        }
        .into())
    }

    async fn record_case_documents(
        &self,
        request: Request<RecordCaseDocumentsRequest>,
    ) -> Reply<RecordCaseDocumentsResponse> {
        let (_, request) = Call::of(request)?;
        let recorded = self.store.maintain(async move |transaction| {
            for document in request.documents {
                files::record_document(transaction, document).await?;
            }
            Ok(())
        });
        recorded.await?;
        Ok(RecordCaseDocumentsResponse {}.into())
    }
}
