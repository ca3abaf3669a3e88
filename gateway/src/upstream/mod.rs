//! Other teams' gRPC services and MCP servers, behind Chancery's sign-in, roles, limits and audit.

mod breaker;
mod call;
mod config;
mod grpc;
mod mcp;
mod merged;
mod names;
mod watch;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use chancery_runtime::{ConcurrencyLimiter, Result};
use parking_lot::Mutex;
use rmcp::model::{Prompt, Resource, ResourceTemplate, Tool};
use tokio::sync::OnceCell;

pub use self::{
    call::{Answer, Asker, is_asking},
    config::Config,
    merged::Merged,
};

pub struct Upstreams {
    all: Vec<Arc<Upstream>>,
    merged: ArcSwap<Merged>,
    /// Counts changes of `merged`.
    pub changes: tokio::sync::watch::Sender<u64>,
    started: OnceCell<Result<()>>,
}

pub struct Upstream {
    pub name: String,
    config: Config,
    backend: Backend,
    offer: ArcSwap<Offer>,
    breaker: breaker::Breaker,
    limiter: ConcurrencyLimiter,
    /// Why it could not be asked what it offers, the last time.
    trouble: Mutex<Option<String>>,
}

enum Backend {
    Grpc(grpc::Client),
    Mcp(Box<mcp::Client>),
}

/// What an upstream offers, under Chancery's names.
#[derive(Default)]
struct Offer {
    tools: Vec<Arc<Entry<Tool>>>,
    prompts: Vec<Arc<Entry<Prompt>>>,
    resources: Vec<Resource>,
    templates: Vec<ResourceTemplate>,
    /// Patterns for the URIs of the resources and templates that the settings leave out.
    withheld: Vec<String>,
    /// What was mended or left out.
    remarks: Vec<String>,
}

pub struct Entry<Listing> {
    pub listing: Listing,
    pub read_only: bool,
    /// What the upstream calls it.
    pub original: String,
    target: Target,
}

enum Target {
    Method(prost_reflect::MethodDescriptor),
    /// With the arguments that are mirrored into headers.
    Named(Vec<mcp::HeaderBinding>),
}

/// For the health page and `chancery doctor`.
#[derive(serde::Deserialize, serde::Serialize)]
pub struct Standing {
    pub name: String,
    pub tools: usize,
    pub trouble: Option<String>,
    pub remarks: Vec<String>,
}

impl Upstreams {
    pub fn new(configs: &BTreeMap<String, Config>) -> Result<Self> {
        let all = configs.iter().map(|(name, config)| {
            let backend = match &config.grpc {
                Some(url) => Backend::Grpc(grpc::Client::new(url, config)?),
                None => Backend::Mcp(Box::new(mcp::Client::new(config)?)),
            };
            let limiter = ConcurrencyLimiter::new(config.calls_at_once, Duration::ZERO);
            Ok(Arc::new(Upstream {
                name: name.clone(),
                config: config.clone(),
                backend,
                limiter,
                offer: ArcSwap::default(),
                breaker: Default::default(),
                trouble: Mutex::default(),
            }))
        });
        Ok(Self {
            all: all.collect::<Result<_>>()?,
            merged: ArcSwap::default(),
            changes: Default::default(),
            started: OnceCell::new(),
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(|upstream| &*upstream.name)
    }

    /// As it stands, which is empty until someone has waited for the upstreams.
    pub fn now(&self) -> Arc<Merged> {
        self.merged.load_full()
    }

    pub fn standings(&self) -> Vec<Standing> {
        let standing = |upstream: &Arc<Upstream>| {
            let (offer, name) = (upstream.offer.load(), upstream.name.clone());
            let trouble = upstream
                .trouble
                .lock()
                .clone()
                .or(upstream.breaker.is_open().then(|| "Its calls keep failing.".into()));
            Standing { name, tools: offer.tools.len(), trouble, remarks: offer.remarks.clone() }
        };
        self.all.iter().map(standing).collect()
    }
}
