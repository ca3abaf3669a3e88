//! Hands a deactivated user's unfinished tasks to their successor, and reports those that remain.

use std::sync::Arc;

use chancery_proto::{
    audit::Outcome,
    tasks::{ClientTaskCount, GetHandoverResponse},
};
use chancery_runtime::{
    Caller, Result, Store,
    access::{Person, Roster},
    audit::Draft,
    paging::Page,
    store::Transaction,
};
use serde_json::json;

use crate::{
    people::People,
    store::{self, handover},
    view,
};

const MAX_REPORTED_TASKS: usize = 50;

/// Selects one transaction's tasks.
struct Batch {
    leaver: Arc<Person>,
    successor: Arc<Person>,
    /// Selects this client's pending tasks instead of those that `leaver` owns.
    pending_client_id: Option<i64>,
}

/// Works from the present state and not from a message, so a missed or repeated run does no harm.
pub async fn reassign_tasks(roster: Roster, store: Store) -> Result<()> {
    // A successor may have been deactivated too, so every batch is followed by another search.
    while let Some(batch) = find_batch(&roster, &store).await? {
        let people = People::from_cache(&roster);
        store
            .write_as_system(async move |transaction| {
                reassign_batch(transaction, &people, batch).await
            })
            .await?;
    }
    Ok(())
}

async fn find_batch(roster: &Roster, store: &Store) -> Result<Option<Batch>> {
    let leavers =
        roster.people_where(|person| !person.user.active && person.successor_id.is_some());
    if leavers.is_empty() {
        return Ok(None);
    }
    let owner_id =
        handover::find_owner(store, leavers.iter().map(|leaver| leaver.user.id).collect()).await?;
    let candidates = match owner_id {
        Some(user_id) => vec![(user_id, None)],
        None => {
            let pending = handover::list_pending(store).await?.into_iter();
            pending.map(|(user_id, client_id)| (user_id, Some(client_id))).collect()
        }
    };
    for (user_id, pending_client_id) in candidates {
        let Some(leaver) = leavers.iter().find(|leaver| leaver.user.id == user_id) else {
            continue;
        };
        let Some(successor_id) = leaver.successor_id else { continue };
        let successor = roster.person(successor_id).await?;
        if pending_client_id.is_none() || successor.user.active && successor.sees(pending_client_id)
        {
            return Ok(Some(Batch { leaver: leaver.clone(), successor, pending_client_id }));
        }
    }
    Ok(None)
}

/// Returns the audit events.
async fn reassign_batch(
    transaction: &Transaction,
    people: &People,
    batch: Batch,
) -> Result<Vec<Vec<u8>>> {
    let (leaver, mut entries) = (&batch.leaver.user, Vec::new());
    for before in handover::list_batch(transaction, leaver.id, batch.pending_client_id).await? {
        let mut draft = Draft::by_system("reassign_task");
        let after = before.handed_to(&batch.successor)?;
        let task =
            store::update(transaction, people, ("reassigned", "system"), before, after).await?;
        if task.assignee.is_none() {
            handover::insert_pending(transaction, task.id, leaver.id).await?;
        }
        draft.entry.record_type = "task".into();
        (draft.entry.record_id, draft.entry.client_id) = (Some(task.id), task.client_id);
        draft.entry.inputs = json!({ "from": leaver.email, "to": task.assignee }).to_string();
        entries.push(draft.finish(Outcome::Ok));
    }
    Ok(entries)
}

/// The result is the same before and after `reassign_tasks` has run.
pub async fn build_report(
    roster: &Roster,
    store: &Store,
    caller: &Caller,
    user_id: i64,
) -> Result<GetHandoverResponse> {
    // The user may have been deactivated a moment ago.
    roster.refresh().await?;
    let user = roster.person(user_id).await?;
    let successor = match user.successor_id.filter(|_| !user.user.active) {
        Some(successor_id) => {
            Some(roster.person(successor_id).await?).filter(|successor| successor.user.active)
        }
        None => None,
    };
    let mut report = GetHandoverResponse::default();
    for (client_id, task_count) in handover::count_by_client(store, caller, user_id).await? {
        if successor.as_ref().is_some_and(|successor| successor.sees(client_id)) {
            continue;
        }
        report.remaining_task_count += task_count;
        match client_id {
            Some(client_id) => report.clients.push(ClientTaskCount { client_id, task_count }),
            None => report.private_task_count = task_count,
        }
    }
    let page = Page::first(MAX_REPORTED_TASKS);
    let client_ids = report.clients.iter().map(|count| count.client_id).collect();
    let tasks = handover::list_remaining(store, caller, user_id, client_ids, page).await?;
    let (tasks, next_page_token) = page.cut(view::rows(roster, tasks).await?, |task| task.id);
    let successor = successor.map(|successor| successor.user.email.clone());
    Ok(GetHandoverResponse { tasks, truncated: next_page_token.is_some(), successor, ..report })
}
