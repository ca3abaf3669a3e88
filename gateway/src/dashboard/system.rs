//! Accuracy, health, and how to connect.

use askama::Template;
use axum::response::Response;
use chancery_proto::{
    intake::{GetAccuracyResponse, GetSearchStatusResponse},
    runtime::GetVitalsResponse,
};
use chancery_runtime::Result;
use serde_json::json;
use tokio::time::{Duration, timeout};

use super::{Viewer, labels::Amount};
use crate::web::html;

pub async fn accuracy(v: Viewer) -> Result<Response> {
    #[derive(Template)]
    #[template(path = "accuracy.html")]
    struct Accuracy {
        v: Viewer,
        found: GetAccuracyResponse,
    }
    html(Accuracy { found: v.ask(json!({})).await?, v })
}

pub async fn connect(v: Viewer) -> Result<Response> {
    #[derive(Template)]
    #[template(path = "connect.html")]
    struct Connect {
        v: Viewer,
        url: String,
    }
    html(Connect { url: v.gateway.origin_for(&v.head)? + "/mcp", v })
}

#[derive(Template)]
#[template(path = "health.html")]
struct Health {
    v: Viewer,
    processes: Vec<(String, Result<GetVitalsResponse>)>,
    search: Option<GetSearchStatusResponse>,
    upstreams: Vec<crate::Standing>,
}

impl Health {
    fn lag_seconds(&self) -> f64 {
        let stores = self.processes.iter().flat_map(|(_, vitals)| vitals).flat_map(|it| &it.stores);
        stores.map(|it| it.audit_lag_micros).max().unwrap_or(0) as f64 / 1e6
    }

    fn faults(&self) -> usize {
        self.processes
            .iter()
            .filter(|(_, vitals)| {
                !vitals.as_ref().is_ok_and(|it| it.stores.iter().all(|it| it.problem.is_none()))
            })
            .count()
    }
}

pub async fn health(v: Viewer) -> Result<Response> {
    v.require_admin()?;
    let (processes, search) = tokio::join!(
        v.gateway.node.vitals(),
        timeout(Duration::from_secs(2), v.look_up(json!({})))
    );
    html(Health {
        upstreams: v.gateway.upstreams.standings(),
        v,
        processes,
        search: search.ok().and_then(Result::ok),
    })
}
