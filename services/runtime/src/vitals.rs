//! How a process is doing, for the dashboard and `chancery doctor`.

use std::sync::Arc;

use chancery_proto::runtime::{
    GetVitalsRequest, GetVitalsResponse, StoreVitals, process_service_client::ProcessServiceClient,
    process_service_server::ProcessService,
};
use futures_util::future::join_all;
use tokio::time::{Duration, timeout};
use tonic::Request;

use crate::{Caller, Error, Node, Reply, Result, audit::outbox, node::signing_for};

/// The name under which every process offers it.
pub const PROCESS: &str = "runtime";
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Process(pub Arc<Node>);

#[tonic::async_trait]
impl ProcessService for Process {
    async fn get_vitals(&self, _: Request<GetVitalsRequest>) -> Reply<GetVitalsResponse> {
        let mut stores = Vec::new();
        for store in self.0.stores() {
            let (lag, problem) = outbox::lag(&store)
                .await
                .map_or_else(|error| (0, Some(error.message().to_owned())), |lag| (lag, None));
            stores.push(StoreVitals {
                service: store.service().into(),
                audit_lag_micros: lag,
                problem,
            });
        }
        let engine = if self.0.is_alone() { "SQLite" } else { "Postgres" }.into();
        Ok(GetVitalsResponse {
            version: env!("CARGO_PKG_VERSION").into(),
            engine,
            stores,
            actors: self.0.actors.vitals(),
        }
        .into())
    }
}

impl Node {
    /// Of this process, and then of one replica of each service that runs elsewhere.
    pub async fn vitals(&self) -> Vec<(String, Result<GetVitalsResponse>)> {
        let own = ("this process".to_owned(), self.as_system());
        let others = self.backends.remote().into_iter().map(|(name, transport)| {
            (name, signing_for(transport, &self.key, Caller::system().nested_statement()))
        });
        join_all([own].into_iter().chain(others).map(async |(name, transport)| {
            let answer = timeout(
                PATIENCE,
                ProcessServiceClient::new(transport).get_vitals(GetVitalsRequest {}),
            )
            .await;
            let answer = answer.map_err(|_| Error::unavailable("It did not answer in time."));
            (name, answer.and_then(|answer| Ok(answer?.into_inner())))
        }))
        .await
    }
}
