//! A task's changes.

use chancery_proto::tasks::{Task, TaskEvent};
use chancery_runtime::{
    Call, Result,
    paging::Page,
    store::{Db, IdList, Row, Transaction, sql},
};

use super::{HistoryAction, NO_USER};
use crate::{
    history::{Assignee, Revision, get_visible_versions},
    task::Record,
    view,
};

pub(super) async fn insert_event(
    transaction: &Transaction,
    (action, actor): HistoryAction<'_>,
    before: Option<&Task>,
    after: &Task,
    assignee_id: Option<i64>,
) {
    let (old_values, new_values) = view::differences(before, after);
    let insert = sql("INSERT INTO task_history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")
        .bind(after.id)
        .bind(after.version)
        .bind(action)
        .bind(actor)
        .bind(after.updated_at)
        .bind(before.and_then(|task| task.client_id))
        .bind(after.client_id)
        .bind(old_values)
        .bind(new_values)
        .bind(assignee_id.unwrap_or(NO_USER));
    transaction.defer(insert).await;
}

/// Returns a page and the next page's token. Values of versions hidden from the caller are omitted.
pub async fn list_events(
    db: &Db,
    call: &Call,
    task: &Record,
    page: Page,
) -> Result<(Vec<TaskEvent>, Option<String>)> {
    let visible = get_visible_versions(
        &call.caller().person,
        task.creator_id,
        list_revisions(db, task.id).await?,
    );
    let query = sql("SELECT version, action, actor, changed_at, old_values, new_values FROM task_history WHERE task_id = ? AND version IN ?")
        .bind(task.id)
        .bind(visible.keys().copied().collect::<IdList>());
    let read_event = |row: &mut Row| {
        let mut event = TaskEvent {
            version: row.take()?,
            action: row.take()?,
            actor: row.take()?,
            time: row.take()?,
            before: row.take()?,
            after: row.take()?,
        };
        if !visible.contains_key(&(event.version - 1)) {
            event.before = "{}".into();
        }
        Ok(event)
    };
    let events = db.rows(page.descending(query, "version"), read_event).await?;
    let (events, next_page_token) = page.cut(events, |event| event.version);
    let versions = events.iter().flat_map(|event| [event.version - 1, event.version]);
    call.record_clients(versions.filter_map(|version| *visible.get(&version)?));
    Ok((events, next_page_token))
}

async fn list_revisions(db: &Db, task_id: i64) -> Result<Vec<Revision>> {
    let query = sql(
        "SELECT version, new_client_id, assignee_id, CASE WHEN assignee_id IS NULL AND strpos(new_values, '\"assignee\"') > 0 THEN new_values END
        FROM task_history WHERE task_id = ? ORDER BY version",
    );
    let read_revision = |row: &mut Row| {
        let (version, client_id) = (row.take()?, row.take()?);
        let assignee = match row.take()? {
            Some(user_id) => Assignee::UserId(user_id),
            None => Assignee::Legacy(row.take()?),
        };
        Ok(Revision { version, client_id, assignee })
    };
    db.rows(query.bind(task_id), read_revision).await
}
