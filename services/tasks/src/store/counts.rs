//! How many tasks match. Running counts answer where they can, and the tasks are counted where they cannot.

use chancery_proto::tasks::{Status, TaskOverviewResponse};
use chancery_runtime::{
    Caller, Result,
    store::{Db, Row, Sql, Transaction, sql},
};

use super::{NO_USER, UNFINISHED, halves};
use crate::task::Record;

pub async fn add(transaction: &Transaction, task: &Record, tasks: i64) {
    let add = sql(
        "WITH new (has_client, creator_id, assignee_id, archived, status, priority, tasks) AS (VALUES (?, ?, ?, ?, ?, ?, ?))
        INSERT INTO counts SELECT has_client, creator_id, assignee_id, archived, status, priority, sum(tasks)
        FROM new GROUP BY 1, 2, 3, 4, 5, 6
        ON CONFLICT (has_client, creator_id, assignee_id, archived, status, priority) DO UPDATE SET tasks = counts.tasks + excluded.tasks",
    );
    let add = add
        .bind(task.client_id.is_some())
        .bind(if task.client_id.is_some() { NO_USER } else { task.creator_id })
        .bind(task.assignee_id.unwrap_or(NO_USER));
    transaction
        .defer(add.bind(task.archived).bind(task.status).bind(task.priority).bind(tasks))
        .await;
}

/// An expression. The conditions in `sort` are on columns that `counts` has, and `particulars` on the others.
pub fn total(caller: &Caller, sort: Sql, particulars: Sql) -> Sql {
    let [mut shared, mut own] = halves(caller).map(|half| {
        sql("(SELECT count(*) FROM tasks WHERE ").append(half).append(particulars.clone())
    });
    if particulars.is_empty() {
        let kept = sql("(SELECT CAST(coalesce(sum(tasks), 0) AS BIGINT) FROM counts WHERE ");
        if caller.person.sees_everything() {
            shared = kept.clone().push("has_client = 1");
        }
        own = kept
            .push("has_client = 0 AND (creator_id = ? OR assignee_id = ?)")
            .bind(caller.id())
            .bind(caller.id());
    }
    shared.append(sort.clone()).push(") + ").append(own).append(sort).push(")")
}

pub async fn overview(db: &Db, caller: &Caller, today: String) -> Result<TaskOverviewResponse> {
    let current = || sql("").and("archived = 0");
    let by_status = [Status::Todo, Status::InProgress, Status::Done]
        .map(|it| total(caller, current().and("status = ?").bind(it as i32), sql("")));
    let by_day = ["due_date < ?", "due_date = ?"]
        .map(|due| total(caller, current().and(UNFINISHED), sql("").and(due).bind(&today)));
    let counts = |row: &mut Row| {
        let (todo, in_progress, done): (i64, i64, i64) = (row.take()?, row.take()?, row.take()?);
        Ok(TaskOverviewResponse {
            total: todo + in_progress + done,
            todo,
            in_progress,
            done,
            overdue: row.take()?,
            due_today: row.take()?,
            today: today.clone(),
            ..TaskOverviewResponse::default()
        })
    };
    db.summary(sql("SELECT ").list(by_status.into_iter().chain(by_day)), counts).await
}
