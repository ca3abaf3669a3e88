//! Gives a case's tasks its new client. Progress commits with the tasks, so a crash repeats or skips nothing.

use std::{sync::Arc, time::Duration};

use chancery_proto::{
    audit::Outcome,
    cases::{CaseMove, FollowCaseMovesRequest, Follower, case_service_client::CaseServiceClient},
};
use chancery_runtime::{Node, Result, Store, audit::Draft, store::Transaction};
use serde_json::json;

use crate::{
    people::People,
    store::{self, case_moves},
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub fn start_follower(node: &Arc<Node>, store: &Store) {
    let job = node.actors.chore("tasks case follower", Duration::ZERO, POLL_INTERVAL);
    let (shared_node, store) = (node.clone(), store.clone());
    node.actors.spawn_chore(&job, move || follow_moves(shared_node.clone(), store.clone()));
}

async fn follow_moves(node: Arc<Node>, store: Store) -> Result<()> {
    let mut cases = CaseServiceClient::new(node.as_system());
    loop {
        let after_id = case_moves::get_last_move_id(&store).await?;
        let request = FollowCaseMovesRequest { follower: Follower::Tasks.into(), after_id };
        let moves = cases.follow_case_moves(request).await?.into_inner().moves;
        let Some(case_move) = moves.into_iter().next() else { return Ok(()) };
        // Whether an assignee is kept depends on their current teams.
        node.roster.refresh().await?;
        let people = People::from_cache(&node.roster);
        store
            .write_as_system(async move |transaction| {
                apply_batch(transaction, &people, &case_move).await
            })
            .await?;
    }
}

/// Returns the audit events. Marks `case_move` as applied once no task remains.
async fn apply_batch(
    transaction: &Transaction,
    people: &People,
    case_move: &CaseMove,
) -> Result<Vec<Vec<u8>>> {
    let mut entries = Vec::new();
    // Another replica may have applied it.
    if case_moves::get_last_move_id(transaction).await? >= case_move.id {
        return Ok(entries);
    }
    let tasks = case_moves::list_batch(transaction, case_move).await?;
    if tasks.is_empty() {
        case_moves::mark_applied(transaction, case_move).await?;
    }
    for before in tasks {
        let mover = people.get(case_move.actor_id)?;
        let actor = &mover.user.email;
        let assignee = before.assignee_id.map(|user_id| people.get(user_id)).transpose()?;
        let (after, old_client_id) =
            (before.apply_case_move(case_move, assignee.as_deref())?, before.client_id);
        let task = store::update(transaction, people, ("moved", actor), before, after).await?;

        let mut draft = Draft::by_system("move_task");
        draft.entry.record_type = "task".into();
        (draft.entry.record_id, draft.entry.client_id) = (Some(task.id), task.client_id);
        draft.entry.client_ids.extend(old_client_id);
        draft.entry.inputs = json!({ "case_id": case_move.case_id, "moved_by": actor }).to_string();
        entries.push(draft.finish(Outcome::Ok));
    }
    Ok(entries)
}
