//! What a process offers on its ports.

mod activity;
mod listeners;

use std::{collections::BTreeSet, sync::Arc};

use axum::{
    Router,
    extract::State,
    routing::{get, post},
};
use http::{StatusCode, header::CONTENT_TYPE};
use tonic::{body::Body, service::Routes};
use tonic_health::ServingStatus;

pub use self::listeners::{ConnectionLimits, Listeners};
use crate::{
    Error, Node, Result,
    contract::contract,
    replicas::BufferLimit,
    transport::{service_of, unknown_rpc},
    vitals::PROCESS,
};

/// The services that `offered` picks by short name, with health and reflection.
pub async fn grpc(node: &Node, offered: impl Fn(&str) -> bool) -> Result<Router> {
    let names = service_names(|name| name != PROCESS && offered(name));
    let reflection = || {
        let builder = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(chancery_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            // Lets a client such as grpcurl read the `ErrorInfo` in a failure.
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
            .with_service_name("grpc.health.v1.Health");
        names.iter().fold(builder, |builder, name| builder.with_service_name(name))
    };
    let (reporter, health) = tonic_health::server::health_reporter();
    let router = Routes::new(health)
        .add_service(reflection().build_v1().map_err(Error::internal)?)
        .add_service(reflection().build_v1alpha().map_err(Error::internal)?)
        .into_axum_router();
    for name in &names {
        reporter.set_service_status(name, ServingStatus::Serving).await;
    }
    Ok(router
        .merge(forward(node, |name| name == PROCESS || offered(name)))
        .fallback(async || unknown_rpc()))
}

/// Hands gRPC requests to their services as they are. Each service checks the caller.
pub fn forward(node: &Node, offered: impl Fn(&str) -> bool) -> Router {
    let backends = node.backends.clone();
    let buffer_limit = BufferLimit { request_bytes: node.limits.request_bytes };
    let send = post(move |mut request: axum::extract::Request| {
        request.extensions_mut().insert(buffer_limit);
        backends.send(request.map(Body::new))
    });
    service_names(offered)
        .iter()
        .fold(Router::new(), |router, name| router.route(&format!("/{name}/{{rpc}}"), send.clone()))
}

fn service_names(offered: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let names =
        contract().rpcs().iter().map(|rpc| rpc.descriptor.parent_service().full_name().to_owned());
    names.filter(|name| offered(service_of(name))).collect()
}

/// `/healthz` says that the process runs, `/readyz` that it can answer calls.
pub fn probes(node: Arc<Node>) -> Router {
    let ready = async |State(node): State<Arc<Node>>| match node.ready().await {
        Ok(()) => (StatusCode::OK, "ready\n".to_owned()),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
    };
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .with_state(node)
}

pub fn metrics(node: Arc<Node>) -> Router {
    let format = [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    probes(node.clone())
        .route("/metrics", get(async move || (format, crate::metrics::text(&node).await)))
}
