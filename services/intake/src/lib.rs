//! Documents come in, are read, matched to a client, and filed only when that is safe.

mod arrival;
mod blobs;
mod case_sync;
pub mod claude;
pub mod client_list;
mod clients;
mod derivation;
mod document;
mod filing;
mod match_summary;
mod matching;
mod open_items;
mod pipeline;
mod provider;
pub mod reader;
mod recheck;
mod rpc;
pub mod search;
mod store;
mod upload;

use std::{path::PathBuf, sync::Arc};

use chancery_proto::intake::intake_service_server::IntakeServiceServer;
use chancery_runtime::{Node, Result, Store, actor::Chore, store::Schema};
use serde::Deserialize;
use tokio::sync::Notify;

pub use crate::{blobs::Blobs, store::documents::originals};

pub static SCHEMA: Schema = Schema {
    service: "intake",
    migrations: &[
        include_str!("../migrations/1.sql"),
        include_str!("../migrations/2.sql"),
        include_str!("../migrations/3.sql"),
        include_str!("../migrations/4.sql"),
        include_str!("../migrations/5.sql"),
        include_str!("../migrations/6.sql"),
        include_str!("../migrations/7.sql"),
    ],
    still_visible: None,
};

#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct Config {
    pub document_bytes: u64,
    pub limits: chancery_paper::read::Limits,
    /// A folder whose files `chancery serve` takes in.
    pub watch: Option<PathBuf>,
    pub claude: claude::Config,
    queue: pipeline::Config,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            document_bytes: 200 << 20,
            limits: Default::default(),
            watch: None,
            claude: Default::default(),
            queue: Default::default(),
        }
    }
}

struct Intake {
    node: Arc<Node>,
    config: Config,
    store: Store,
    blobs: Blobs,
    clients: clients::Clients,
    readers: reader::Readers,
    arrived: Notify,
    /// Told whenever a document has been read.
    settled: Notify,
    sweeper: Chore,
    case_reporter: Chore,
    recheck: recheck::RecheckJobs,
    search: search::Search,
}

/// The search index is kept in `folder`.
pub async fn start(
    node: &Arc<Node>,
    config: &Config,
    search: &search::Config,
    blobs: Blobs,
    folder: PathBuf,
) -> Result<()> {
    let store = node.open_store(&SCHEMA).await?;
    let intake = Arc::new(Intake {
        node: node.clone(),
        config: config.clone(),
        store: store.clone(),
        blobs,
        search: search::Search::new(node, search, folder.join("search")),
        clients: Default::default(),
        readers: Default::default(),
        arrived: Notify::new(),
        settled: Notify::new(),
        sweeper: pipeline::sweeper(node),
        case_reporter: case_sync::create_reporter(node),
        recheck: recheck::RecheckJobs::new(node),
    });
    pipeline::start(&intake).await?;
    search::Search::start(&intake);
    recheck::RecheckJobs::start(&intake);
    case_sync::start_jobs(&intake);
    node.mount(store, IntakeServiceServer::new(rpc::Service(intake)));
    Ok(())
}
