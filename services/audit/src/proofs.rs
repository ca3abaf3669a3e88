//! Checkpoints, proofs, and reading the log with all that it takes to check it.

use std::{ops::Range, sync::Arc, time::Duration};

use bytes::Bytes;
use chancery_proto::audit::*;
use chancery_runtime::{Call, Error, Node, Result, Store};
use futures_util::{Stream, stream};
use prost::Message;

use crate::{
    event::Reader,
    merkle, store,
    tree::{self, Tiles, tampered},
};

/// Keeps a message under the 4 MiB that gRPC clients take by default.
const MESSAGE_BYTES: usize = 1 << 20;
const EVENTS_AT_ONCE: i64 = 2000;
const LOOK_EVERY: Duration = Duration::from_millis(200);

pub async fn checkpoint(store: &Store) -> Result<GetCheckpointResponse> {
    let (note, head) =
        tree::head(store).await?.ok_or_else(|| tampered("its checkpoint is gone"))?;
    // Read after the head, so an honest log is never shorter. One that is longer is asked again, since it may have grown.
    let last_seq = store::last_seq(store).await? as u64;
    let signed = tree::head(store).await?.map_or(0, |(_, it)| it.size);
    let problem = if last_seq < head.size {
        Some(format!(
            "The log's tail is cut: it ends at event {last_seq}, and was signed at {}.",
            head.size
        ))
    } else if last_seq > signed {
        Some(format!("Events after {signed} were inserted without a signature."))
    } else {
        (Tiles::of(store).subtree(0..head.size).await.ok() != Some(head.root))
            .then(|| "The stored tree is not the one that was signed.".into())
    };
    let mut earlier = tree::notes(store).await?;
    earlier.pop();
    Ok(GetCheckpointResponse {
        verifier_key: head.verifier_key(),
        size: head.size as i64,
        root: head.root.to_vec().into(),
        origin: head.origin,
        note,
        earlier,
        problem,
    })
}

async fn hashes(
    store: &Store,
    (first, size): (i64, Option<i64>),
    subtrees: fn(u64, u64) -> Vec<Range<u64>>,
) -> Result<(i64, Vec<Bytes>)> {
    let signed = tree::head(store).await?.map_or(0, |(_, head)| head.size as i64);
    let size = size.unwrap_or(signed);
    if first > size || size > signed {
        return Err(Error::invalid(format!(
            "The log has {signed} events, so no proof leads from {first} to {size}."
        )));
    }
    let (mut tiles, mut hashes) = (Tiles::of(store), Vec::new());
    for leaves in subtrees(first as u64, size as u64) {
        hashes.push(tiles.subtree(leaves).await?.to_vec().into());
    }
    Ok((size, hashes))
}

pub async fn inclusion(
    store: &Store,
    GetInclusionProofRequest { seq, tree_size }: GetInclusionProofRequest,
) -> Result<GetInclusionProofResponse> {
    let (tree_size, hashes) =
        hashes(store, (seq, tree_size), |seq, size| merkle::inclusion(seq - 1, size)).await?;
    let leaf = store::leaves(store, seq - 1, 1)
        .await?
        .pop()
        .filter(|it| it.seq == seq)
        .ok_or_else(|| tampered("the event is missing"))?;
    Ok(GetInclusionProofResponse { entry: leaf.entry, tree_size, hashes })
}

pub async fn consistency(
    store: &Store,
    GetConsistencyProofRequest { old_size, tree_size }: GetConsistencyProofRequest,
) -> Result<GetConsistencyProofResponse> {
    let (tree_size, hashes) = hashes(store, (old_size, tree_size), merkle::consistency).await?;
    Ok(GetConsistencyProofResponse { tree_size, hashes })
}

/// One call, and so one event, however long it goes on. A follower who loses the right is cut off.
pub async fn follow(
    node: Arc<Node>,
    store: Store,
    call: Call,
    request: FollowAuditLogRequest,
) -> Result<impl Stream<Item = Result<FollowAuditLogResponse>>> {
    let last = if request.stop_at_end { store::last_seq(&store).await? } else { i64::MAX };
    Ok(stream::try_unfold(request.after_seq, move |after| {
        let (node, store, call) = (node.clone(), store.clone(), call.clone());
        async move {
            if after >= last {
                return Ok(None);
            }
            loop {
                node.roster
                    .vouch(call.caller().statement())
                    .await
                    .map_err(|it| it.error)?
                    .caller
                    .admit(call.rpc())?;
                let (mut leaves, mut bytes) =
                    (store::leaves(&store, after, EVENTS_AT_ONCE).await?, 0);
                leaves.retain(|leaf| {
                    let has_room = bytes < MESSAGE_BYTES;
                    bytes += leaf.entry.len();
                    has_room && leaf.seq <= last
                });
                if let Some(next) = leaves.last().map(|it| it.seq) {
                    return Ok(Some((
                        message(
                            &store,
                            Reader { caller: call.caller(), key: &node.key },
                            leaves,
                            request.only_leaves,
                        )
                        .await?,
                        next,
                    )));
                } else if request.stop_at_end {
                    return Ok(None);
                } else if node
                    .closing
                    .run_until_cancelled(tokio::time::sleep(LOOK_EVERY))
                    .await
                    .is_none()
                {
                    return Err(Error::unavailable(
                        "The server is stopping. Follow again from the last seq.",
                    ));
                }
            }
        }
    }))
}

async fn message(
    store: &Store,
    reader: Reader<'_>,
    mut leaves: Vec<Leaf>,
    only_leaves: bool,
) -> Result<FollowAuditLogResponse> {
    let (mut tiles, mut events) = (Tiles::of(store), Vec::new());
    for leaf in &mut leaves {
        leaf.tree_hash = tiles
            .leaf((leaf.seq as u64).wrapping_sub(1))
            .await?
            .map(|it| it.to_vec().into())
            .unwrap_or_default();
        if !only_leaves {
            events.push(
                reader
                    .create_event(leaf.seq, Entry::decode(leaf.entry.clone()).unwrap_or_default()),
            );
        }
    }
    Ok(FollowAuditLogResponse { events, leaves })
}
