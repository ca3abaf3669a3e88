//! Tasks and their history.

mod case_moves;
mod handover;
mod history;
mod people;
mod plan;
mod rpc;
mod store;
mod task;
mod view;

use std::sync::Arc;

use chancery_proto::tasks::task_service_server::TaskServiceServer;
use chancery_runtime::{Node, Result, store::Schema};

pub static SCHEMA: Schema = Schema {
    service: "tasks",
    migrations: &[
        include_str!("../migrations/1.sql"),
        include_str!("../migrations/2.sql"),
        include_str!("../migrations/3.sql"),
    ],
    still_visible: Some(store::visible_task),
};

pub async fn start(node: &Arc<Node>) -> Result<()> {
    let store = node.open_store(&SCHEMA).await?;
    let (roster, followed) = (node.roster.clone(), store.clone());
    node.follow_roster("tasks reassigner", move || {
        handover::reassign_tasks(roster.clone(), followed.clone())
    });
    case_moves::start_follower(node, &store);
    node.mount(store.clone(), TaskServiceServer::new(rpc::Tasks { node: node.clone(), store }));
    Ok(())
}
