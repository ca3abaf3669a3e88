//! The unfinished tasks of deactivated users.

use chancery_runtime::{
    Caller, Result,
    paging::Page,
    store::{Db, IdList, Row, Sql, Transaction, sql},
};

use super::{BATCH_LIMIT, COLUMNS, UNFINISHED, read, read_whole, visible};
use crate::task::Record;

/// Tasks assigned to these users, and those that only they see.
fn match_owned(user_ids: IdList) -> Sql {
    sql("(assignee_id IN ? OR (client_id IS NULL AND assignee_id IS NULL AND creator_id IN ?))")
        .bind(user_ids.clone())
        .bind(user_ids)
}

fn match_pending(user_id: i64) -> Sql {
    sql("id IN (SELECT task_id FROM pending_handovers WHERE user_id = ?)").bind(user_id)
}

fn match_unfinished(user_id: i64) -> Sql {
    let owned = match_owned(IdList::from_iter([user_id]));
    sql("(").append(owned).push(" OR ").append(match_pending(user_id)).push(")").and(UNFINISHED)
}

/// One of `user_ids` who owns an unfinished task.
pub async fn find_owner(db: &Db, user_ids: IdList) -> Result<Option<i64>> {
    let query = sql("SELECT coalesce(assignee_id, creator_id) FROM tasks WHERE ")
        .append(match_owned(user_ids));
    Ok(db.rows(query.and(UNFINISHED).push(" LIMIT 1"), Row::take).await?.pop())
}

/// The distinct former assignees and clients of the unfinished tasks that wait for a successor.
pub async fn list_pending(db: &Db) -> Result<Vec<(i64, i64)>> {
    let query = sql(
        "SELECT DISTINCT user_id, client_id FROM pending_handovers JOIN tasks ON id = task_id WHERE ",
    );
    db.rows(query.push(UNFINISHED), |row| Ok((row.take()?, row.take()?))).await
}

/// A batch of the tasks that `user_id` owns or, with `pending_client_id`, of that client's that wait for their successor.
pub async fn list_batch(
    db: &Db,
    user_id: i64,
    pending_client_id: Option<i64>,
) -> Result<Vec<Record>> {
    let condition = match pending_client_id {
        Some(client_id) => match_pending(user_id).and("client_id = ?").bind(client_id),
        None => match_owned(IdList::from_iter([user_id])),
    };
    let query = sql(COLUMNS).push(", description FROM tasks WHERE ").append(condition);
    db.rows(query.and(UNFINISHED).push(BATCH_LIMIT), read_whole).await
}

pub async fn insert_pending(transaction: &Transaction, task_id: i64, user_id: i64) -> Result<()> {
    let upsert = sql(
        "INSERT INTO pending_handovers VALUES (?, ?) ON CONFLICT (task_id) DO UPDATE SET user_id = excluded.user_id",
    );
    transaction.execute(upsert.bind(task_id).bind(user_id)).await
}

pub(super) async fn delete_pending(transaction: &Transaction, task_id: i64) -> Result<()> {
    transaction.execute(sql("DELETE FROM pending_handovers WHERE task_id = ?").bind(task_id)).await
}

/// The number of unfinished, unarchived tasks of `user_id` for each client, and for `None`.
pub async fn count_by_client(
    db: &Db,
    caller: &Caller,
    user_id: i64,
) -> Result<Vec<(Option<i64>, i64)>> {
    let query = sql("SELECT client_id, count(*) FROM tasks WHERE ")
        .append(caller.sees_client_or_none_in("client_id"))
        .and("archived = 0 AND ")
        .append(match_unfinished(user_id))
        .push(" GROUP BY client_id ORDER BY client_id");
    db.rows(query, |row| Ok((row.take()?, row.take()?))).await
}

/// The tasks that `count_by_client` counts for `client_ids`, without their descriptions.
pub async fn list_remaining(
    db: &Db,
    caller: &Caller,
    user_id: i64,
    client_ids: IdList,
    page: Page,
) -> Result<Vec<Record>> {
    let query = sql(COLUMNS)
        .append(visible(caller))
        .and("client_id IN ? AND archived = 0 AND ")
        .bind(client_ids);
    db.rows(page.descending(query.append(match_unfinished(user_id)), "id"), read).await
}
