//! People, service accounts, tokens, clients and teams.

mod account;
mod client;
mod import;
mod password;
mod rpc;
mod sign_in;
mod store;
mod team;
mod token;
mod user;
mod version;

use std::sync::Arc;

use chancery_proto::directory::{Role, directory_service_server::DirectoryServiceServer};
use chancery_runtime::{Caller, Node, Result, contract::contract, store::Schema, text::word};

pub static SCHEMA: Schema = Schema {
    service: "directory",
    migrations: &[
        include_str!("../migrations/1.sql"),
        include_str!("../migrations/2.sql"),
        include_str!("../migrations/3.sql"),
    ],
    still_visible: None,
};

type Names = Box<dyn Fn(&Caller) -> Vec<String> + Send + Sync>;

/// What the settings of other services offer a caller, for `whoami`. Asking those services would
/// make the directory depend on the ones that depend on it.
pub struct Offers {
    pub sources: Names,
    pub workspaces: Vec<String>,
    /// Each is a toolset too, for these roles.
    pub upstreams: Vec<(String, Vec<String>)>,
}

impl Offers {
    /// Those that this role may use, or all.
    fn toolsets(&self, role: Option<Role>) -> Vec<String> {
        let upstreams = self
            .upstreams
            .iter()
            .filter(|(_, roles)| role.is_none_or(|role| roles.contains(&word(role.as_str_name()))));
        contract()
            .toolsets()
            .into_iter()
            .map(str::to_owned)
            .chain(upstreams.map(|(name, _)| name.clone()))
            .collect()
    }
}

pub async fn start(node: &Arc<Node>, offers: Offers) -> Result<()> {
    let store = node.open_store(&SCHEMA).await?;
    if store::users::owner_id(&store).await?.is_none() {
        store.maintain(store::users::ensure_owner).await?;
    }
    node.mount(
        store.clone(),
        DirectoryServiceServer::new(rpc::Directory { node: node.clone(), store, offers }),
    );
    Ok(())
}
