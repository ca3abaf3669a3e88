//! Projects, their cases, and each case's files and history.

mod case;
mod moves;
mod rpc;
mod store;

use std::sync::Arc;

use chancery_proto::cases::case_service_server::CaseServiceServer;
use chancery_runtime::{Node, Result, store::Schema};

pub static SCHEMA: Schema = Schema {
    service: "cases",
    migrations: &[
        include_str!("../migrations/1.sql"),
        include_str!("../migrations/2.sql"),
        include_str!("../migrations/3.sql"),
    ],
    still_visible: None,
};

pub async fn start(node: &Arc<Node>) -> Result<()> {
    let store = node.open_store(&SCHEMA).await?;
    node.mount(store.clone(), CaseServiceServer::new(rpc::Cases { store }));
    Ok(())
}
