use std::sync::Arc;

use chancery_proto::audit::{audit_service_server::AuditService, *};
use chancery_runtime::{Call, Node, Reply, Result, Store, paging::Page};
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use prost::Message;
use tonic::Request;

use crate::{
    activity,
    checkpoint::Signer,
    event::{Reader, span, stand_in_id},
    proofs,
    search::{Filter, search},
    store,
};

const EXPORT_PAGE: usize = 1000;
/// Keeps a page under the 4 MiB that gRPC clients accept by default, whatever its `limit`.
const MAX_PAGE_BYTES: usize = 1 << 20;

pub struct Audit {
    pub node: Arc<Node>,
    pub store: Store,
    pub signer: Arc<Signer>,
}

impl Audit {
    /// A tampered log accepts no events, but must still be readable for `audit verify`.
    async fn flush_backlog(&self) -> Result<()> {
        match self.node.flush_audit_backlog().await {
            Err(error) if error.reason() == "LOG_TAMPERED" => Ok(()),
            result => result,
        }
    }

    fn create_reader<'a>(&'a self, call: &'a Call) -> Reader<'a> {
        Reader { caller: call.caller(), key: &self.node.key }
    }
}

#[tonic::async_trait]
impl AuditService for Audit {
    async fn search_audit_log(
        &self,
        request: Request<SearchAuditLogRequest>,
    ) -> Reply<SearchAuditLogResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let filter = Filter {
            actor_id: match stand_in_id(&request.actor) {
                Some(id) => Some(id),
                None => call.resolve_user(&request.actor).await?,
            },
            client_id: call.resolve_client(&request.client).await?,
            action: &request.action,
            outcome: request.outcome(),
            record_type: &request.record_type,
            record_id: request.record_id,
            after_seq: request.after_seq,
            since: span("since", &request.since, &self.node.time_zone)?.map(|(first, _)| first),
            until: span("until", &request.until, &self.node.time_zone)?.map(|(_, last)| last),
        };
        self.node.deliver_events().await;
        let rows = search(&self.store, self.create_reader(&call), filter, page).await?;
        let (events, next_page_token) =
            page.with_max_bytes(MAX_PAGE_BYTES).cut(rows, |event| event.seq);
        Ok(SearchAuditLogResponse { events, truncated: next_page_token.is_some(), next_page_token }
            .into())
    }

    async fn export_audit_log(
        &self,
        request: Request<ExportAuditLogRequest>,
    ) -> Reply<ExportAuditLogResponse> {
        let (call, request) = Call::of(request)?;
        self.flush_backlog().await?;
        let mut events = store::after(
            &self.store,
            self.create_reader(&call),
            request.after_seq,
            EXPORT_PAGE + 1,
        )
        .await?;
        let mut page_bytes = 0;
        let page = events.iter().take(EXPORT_PAGE).take_while(|event| {
            let has_room = page_bytes < MAX_PAGE_BYTES;
            page_bytes += event.encoded_len();
            has_room
        });
        let event_count = page.count();
        let truncated = events.len() > event_count;
        events.truncate(event_count);
        Ok(ExportAuditLogResponse { events, truncated }.into())
    }

    async fn get_activity(
        &self,
        request: Request<GetActivityRequest>,
    ) -> Reply<GetActivityResponse> {
        let (_, request) = Call::of(request)?;
        Ok(activity::of_last_days(&self.store, &self.node, request.days()).await?.into())
    }

    async fn append_events(
        &self,
        request: Request<AppendEventsRequest>,
    ) -> Reply<AppendEventsResponse> {
        let (_, request) = Call::of(request)?;
        let (signer, (send_spans, _spans)) = (self.signer.clone(), tokio::sync::oneshot::channel());
        // The spans end once the events are on disk.
        let append = self.store.maintain(async move |transaction| {
            store::append(transaction, &signer, request.entries)
                .await
                .map(|spans| drop(send_spans.send(spans)))
        });
        Ok(append.await.map(|()| AppendEventsResponse {})?.into())
    }

    type FollowAuditLogStream = BoxStream<'static, Result<FollowAuditLogResponse, tonic::Status>>;

    async fn follow_audit_log(
        &self,
        request: Request<FollowAuditLogRequest>,
    ) -> Reply<Self::FollowAuditLogStream> {
        let (call, request) = Call::of(request)?;
        self.flush_backlog().await?;
        Ok(tonic::Response::new(
            proofs::follow(self.node.clone(), self.store.clone(), call, request)
                .await?
                .err_into()
                .boxed(),
        ))
    }

    async fn get_checkpoint(
        &self,
        _: Request<GetCheckpointRequest>,
    ) -> Reply<GetCheckpointResponse> {
        self.node.deliver_events().await;
        Ok(proofs::checkpoint(&self.store).await?.into())
    }

    async fn get_inclusion_proof(
        &self,
        request: Request<GetInclusionProofRequest>,
    ) -> Reply<GetInclusionProofResponse> {
        Ok(proofs::inclusion(&self.store, request.into_inner()).await?.into())
    }

    async fn get_consistency_proof(
        &self,
        request: Request<GetConsistencyProofRequest>,
    ) -> Reply<GetConsistencyProofResponse> {
        Ok(proofs::consistency(&self.store, request.into_inner()).await?.into())
    }
}
