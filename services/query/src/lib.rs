//! Read-only SQL on a firm's own databases, and the sales reports. The caller may be a model that
//! has been tricked, so each engine is set up so that what is hidden has no name in it.

mod catalog;
mod config;
mod postgres;
mod refusal;
mod rows;
mod rpc;
mod sales;
mod schema_size;
mod source;
mod sources;
mod sqlite;
mod tasks;

use std::sync::Arc;

use chancery_proto::query::query_service_server::QueryServiceServer;
use chancery_runtime::{Node, Result, store::Schema};

pub use crate::config::Config;

pub static SCHEMA: Schema = Schema { service: "query", migrations: &[], still_visible: None };

pub async fn start(node: &Arc<Node>, config: &Config) -> Result<()> {
    let sources = sources::Sources::new(config, &node.time_zone)?;
    let service = rpc::Queries { sources, sales: config.sales.clone() };
    node.mount(node.open_store(&SCHEMA).await?, QueryServiceServer::new(service));
    Ok(())
}
