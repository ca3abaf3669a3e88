//! The append-only log of every outside call.

mod activity;
mod checkpoint;
mod event;
mod merkle;
mod proofs;
mod rpc;
mod search;
mod store;
mod tree;
pub mod verify;

use std::sync::Arc;

use chancery_proto::audit::audit_service_server::AuditServiceServer;
use chancery_runtime::{
    Error, Node, Result,
    access::InternalKey,
    store::{Schema, Transaction},
};

pub use crate::{
    checkpoint::Checkpoint,
    event::{is_version_1, show},
};
use crate::{
    checkpoint::Signer,
    verify::{Claim, Verifier},
};

pub static SCHEMA: Schema = Schema {
    service: "audit",
    migrations: &[
        include_str!("../migrations/1.sql"),
        include_str!("../migrations/2.sql"),
        include_str!("../migrations/3.sql"),
        include_str!("../migrations/4.sql"),
        include_str!("../migrations/5.sql"),
    ],
    still_visible: None,
};

pub async fn start(node: &Arc<Node>) -> Result<()> {
    let (store, signer) = (node.open_store(&SCHEMA).await?, Arc::new(Signer::new(&node.key)?));
    // A log that has been tampered with must still be served, so that it can be examined.
    if tree::head(&store)
        .await
        .is_ok_and(|head| head.is_none_or(|(_, it)| it.public_key != signer.public_key()))
    {
        let signer = signer.clone();
        node.prepare_store(&store, async move |transaction| {
            tree::prepare(transaction, &signer).await
        })
        .await?;
    }
    node.mount(
        store.clone(),
        AuditServiceServer::new(rpc::Audit { node: node.clone(), store, signer }),
    );
    node.consume_events();
    Ok(())
}

/// Verifies a log that was just loaded from a backup, and gives it an origin of its own. Gives its size.
pub async fn adopt_restored_log(transaction: &Transaction, key: &InternalKey) -> Result<u64> {
    let claims = tree::head(transaction).await?.map(|(_, head)| Claim {
        source: "the backup's checkpoint".into(),
        size: head.size,
        root: head.root,
    });
    let (mut verifier, mut after) = (Verifier::against(claims.into_iter().collect()), 0);
    loop {
        let leaves = store::leaves(transaction, after, 2000).await?;
        leaves.iter().for_each(|leaf| verifier.push(leaf));
        let Some(last) = leaves.last() else { break };
        after = last.seq;
    }
    let (size, _) = verifier.finish().map_err(|problems| {
        Error::invalid(format!("The backup's audit log does not verify.\n{}", problems.join("\n")))
    })?;
    tree::part_from_head(transaction, &Signer::new(key)?, "restored-at").await.map(|()| size)
}
