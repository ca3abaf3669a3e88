//! How the processes and upstreams are doing as this gateway sees them, for `chancery doctor`.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    response::IntoResponse,
    routing::get,
};
use chancery_proto::directory::Role;
use chancery_runtime::{Error, Result, transport::Transport};
use http_body_util::BodyExt;
use serde::{Deserialize, Serialize};

use crate::{Gateway, Standing, endpoint::status_of};

const PATH: &str = "/vitals";

#[derive(Default, Deserialize, Serialize)]
pub struct Health {
    pub processes: Vec<Process>,
    pub upstreams: Vec<Standing>,
}

#[derive(Deserialize, Serialize)]
pub struct Process {
    pub name: String,
    pub problem: Option<String>,
    pub audit_lag_micros: i64,
}

pub(crate) fn routes(gateway: Arc<Gateway>) -> Router {
    let serve = async |State(gateway): State<Arc<Gateway>>, request: Request| match gateway
        .health(request.into_parts().0)
        .await
    {
        Ok(health) => serde_json::to_string(&health).unwrap_or_default().into_response(),
        Err(error) => (status_of(&error), error.to_string()).into_response(),
    };
    Router::new().route(PATH, get(serve)).with_state(gateway)
}

impl Gateway {
    async fn health(self: &Arc<Self>, head: http::request::Parts) -> Result<Health> {
        let caller = self.node.identify(&self.store, &head, "cli", "get_vitals").await?.caller;
        if caller.person.user.role() != Role::Admin {
            return Err(Error::denied("This is for admins only."));
        }
        caller.admit_token("", "get_vitals", true)?;
        // A clash of names shows when the tools are listed.
        let _ = self.upstream_catalog().await;
        let processes = self.node.vitals().await.into_iter().map(|(name, vitals)| {
            let stores = vitals.as_ref().map_or(&[][..], |it| &it.stores);
            let problem = vitals
                .as_ref()
                .err()
                .map(|it| it.cause().unwrap_or(it.message()).to_owned())
                .or(stores.iter().find_map(|it| it.problem.clone()));
            Process {
                name,
                problem,
                audit_lag_micros: stores.iter().map(|it| it.audit_lag_micros).max().unwrap_or(0),
            }
        });
        Ok(Health { processes: processes.collect(), upstreams: self.upstreams.standings() })
    }
}

pub async fn fetch(gateway: &Transport) -> Result<Health> {
    let request = http::Request::get(format!("http://localhost{PATH}"))
        .body(Default::default())
        .map_err(Error::internal)?;
    let body = gateway.send(request).await.into_body().collect().await?.to_bytes();
    serde_json::from_slice(&body).map_err(|_| Error::unavailable(String::from_utf8_lossy(&body)))
}
