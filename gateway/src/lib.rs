//! The MCP gateway. It learns every tool, resource and prompt from the services' descriptors, and
//! has no code for any one of them.

mod arguments;
mod catalog;
pub mod client;
mod compact;
mod dashboard;
mod direct;
mod dispatch;
mod endpoint;
mod handler;
pub mod health;
mod links;
mod origin;
mod schema;
mod selection;
mod sign_in;
pub mod stdio;
mod upstream;
mod web;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::Router;
use chancery_runtime::{Node, Result, Store, serve, store::Schema};

use crate::{catalog::Catalog, upstream::Upstreams};
pub use crate::{
    origin::{TrustedNames, is_safe_for_secrets},
    sign_in::Config as SignInConfig,
    upstream::{Config as UpstreamConfig, Standing},
};

/// For the calls that never reach a service, and what upstreams last offered.
pub static SCHEMA: Schema = Schema {
    service: "gateway",
    migrations: &[include_str!("../migrations/1.sql")],
    still_visible: None,
};

pub struct Config {
    pub trusted: TrustedNames,
    pub nesting_depth: usize,
    /// Without a slash at its end.
    pub public_url: Option<String>,
    pub sign_in: SignInConfig,
    pub upstreams: BTreeMap<String, UpstreamConfig>,
}

struct Gateway {
    node: Arc<Node>,
    store: Store,
    catalog: Catalog,
    upstreams: Upstreams,
    config: Config,
    caches: sign_in::Caches,
}

#[derive(Clone)]
pub struct Started {
    /// Everything on the HTTP port: MCP, sign-in, the dashboard, signed links, the probes, and each service's gRPC for the command line.
    pub router: Router,
    gateway: Arc<Gateway>,
}

impl Started {
    /// Waits briefly for each upstream, and fails on a clash of names. Otherwise this happens on first use.
    pub async fn connect_upstreams(&self) -> Result<Vec<Standing>> {
        self.gateway.upstream_catalog().await.map(|_| self.gateway.upstreams.standings())
    }
}

pub async fn start(node: &Arc<Node>, config: Config) -> Result<Started> {
    let (store, upstreams) = (node.open_store(&SCHEMA).await?, Upstreams::new(&config.upstreams)?);
    store.conclude_abandoned(node.is_alone()).await?;
    let (sweeper, swept) = (
        node.actors.chore("gateway sweeper", Duration::ZERO, Duration::from_secs(30)),
        store.clone(),
    );
    node.actors.spawn_chore(&sweeper, move || {
        let store = swept.clone();
        async move { store.conclude_abandoned(false).await }
    });
    let gateway = Arc::new(Gateway {
        node: node.clone(),
        store,
        catalog: Catalog::merge(),
        upstreams,
        config,
        caches: Default::default(),
    });
    let router = endpoint::routes(gateway.clone())
        .merge(links::routes(gateway.clone()))
        .merge(sign_in::routes(gateway.clone()))
        .merge(dashboard::routes(gateway.clone()))
        .merge(health::routes(gateway.clone()))
        .merge(web::assets())
        .merge(serve::probes(node.clone()))
        .merge(serve::forward(node, |_| true))
        .fallback(async || {
            (
                http::StatusCode::NOT_FOUND,
                "Nothing is here. MCP clients connect to /mcp, and people go to /dashboard.\n",
            )
        });
    Ok(Started { router, gateway })
}
