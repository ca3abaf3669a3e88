//! Folders that assistants may work in, while people use the same files with their own tools.

mod actor;
mod change;
mod edit;
mod git;
mod handoff;
mod past;
mod path;
mod read;
mod roots;
mod rpc;
mod sandbox;
mod search;
mod store;
mod utf16;
mod workspaces;

use std::sync::Arc;

use chancery_proto::workspace::workspace_service_server::WorkspaceServiceServer;
use chancery_runtime::{Node, Result, store::Schema};

pub use crate::roots::Config;
use crate::workspaces::Workspaces;

pub static SCHEMA: Schema = Schema {
    service: "workspace",
    migrations: &[include_str!("../migrations/1.sql")],
    still_visible: None,
};

pub async fn start(node: &Arc<Node>, config: &Config) -> Result<()> {
    let (store, config) = (node.open_store(&SCHEMA).await?, Arc::new(config.clone()));
    let writers = Arc::new(actor::Writers::new(store.clone()));
    let (recovering, roots) = (writers.clone(), config.clone());
    node.actors.spawn("workspace recovery", move || recovering.clone().recover(roots.clone()));
    let service = Workspaces { node: node.clone(), config, store: store.clone(), writers };
    node.mount(store, WorkspaceServiceServer::new(service).max_decoding_message_size(usize::MAX));
    Ok(())
}
