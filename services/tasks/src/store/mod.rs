//! All of the service's SQL. Every way for a caller to reach a row starts from [`halves`].

pub mod case_moves;
mod counts;
pub mod handover;
pub mod history;
mod list;

use chancery_proto::tasks::{ExportTasksRequest, Status, Task};
use chancery_runtime::{
    Call, Caller, Error, Result,
    paging::Page,
    store::{Db, Row, Sql, Transaction, sql},
    text::fold,
};

pub use self::{counts::overview, list::list};
use crate::{people::People, task::Record, view};

/// What was done to a task, and by whom.
type HistoryAction<'a> = (&'a str, &'a str);

const COLUMNS: &str = "SELECT id, title, status, priority, due_date, assignee_id, client_id, case_id, archived, version,
    creator_id, created_at, updated_at, completed_at";
/// Part of the stored format.
const NO_USER: i64 = -1;
/// Keeps a background transaction short, since callers' writes wait behind it.
const BATCH_LIMIT: &str = " LIMIT 200";
const UNFINISHED: &str = "status <> 3";
const _: () = assert!(Status::Done as i32 == 3);

/// The access rule, in halves that do not overlap: a task with a client follows that client, and
/// one without is its creator's and its assignee's.
fn halves(caller: &Caller) -> [Sql; 2] {
    let own = sql("client_id IS NULL AND (creator_id = ? OR assignee_id = ?)")
        .bind(caller.id())
        .bind(caller.id());
    [caller.sees_client_in("client_id"), own]
}

fn visible(caller: &Caller) -> Sql {
    let [shared, own] = halves(caller);
    sql(" FROM tasks WHERE (").append(shared).push(" OR (").append(own).push("))")
}

pub fn visible_task(caller: &Caller, id: i64) -> Sql {
    sql(COLUMNS).push(", description").append(visible(caller)).and("id = ?").bind(id)
}

pub async fn find_task(db: &Db, caller: &Caller, id: i64) -> Result<Option<Record>> {
    db.lookup(visible_task(caller, id), read_whole).await
}

/// Also names the task in the call's event.
pub async fn get(db: &Db, call: &Call, id: i64) -> Result<Record> {
    let Some(task) = find_task(db, call.caller(), id).await? else {
        let error = Error::not_found(format!(
            "Task {id} was not found. list_tasks shows the ones you can see."
        ));
        return Err(db.missing_or_hidden("tasks", id, error).await);
    };
    call.concerns(id, task.client_id);
    Ok(task)
}

pub async fn export(
    db: &Db,
    caller: &Caller,
    request: &ExportTasksRequest,
    limit: usize,
) -> Result<Vec<Record>> {
    // As in `list`, each half stops at the page's end.
    let [shared, own] = halves(caller).map(|half| {
        let ids = sql("SELECT id FROM (SELECT id FROM tasks WHERE ").append(half);
        ids.and("id > ? ORDER BY id LIMIT ?) half").bind(request.after_id).bind(limit as i64)
    });
    let query = sql(COLUMNS).push(if request.with_descriptions { ", description" } else { ", ''" });
    let query =
        query.push(" FROM tasks WHERE id IN (").append(shared).push(" UNION ALL ").append(own);
    db.rows(query.push(") ORDER BY id LIMIT ?").bind(limit as i64), read_whole).await
}

/// Unfinished tasks by due day and then priority; with `only_own`, none that are someone else's.
pub async fn most_urgent(
    db: &Db,
    caller: &Caller,
    only_own: bool,
    page: Page,
) -> Result<Vec<Record>> {
    let query = sql(COLUMNS)
        .append(visible(caller))
        .and("archived = 0")
        .and(UNFINISHED)
        .and_some("(assignee_id IS NULL OR assignee_id = ?)", only_own.then(|| caller.id()));
    db.rows(page.limited(query.push(" ORDER BY due_date NULLS LAST, priority DESC, id")), read)
        .await
}

pub async fn insert(
    transaction: &Transaction,
    people: &People,
    creator: &Caller,
    mut task: Record,
) -> Result<Task> {
    task.id = transaction.next_id("tasks").await?;
    let insert = sql("INSERT INTO tasks (title, folded, description, status, priority, due_date, assignee_id, client_id, case_id,
        archived, version, updated_at, completed_at, creator_id, created_at, id) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
    let insert = bind_editable(insert, &task).bind(task.creator_id).bind(task.created_at);
    transaction.defer(insert.bind(task.id)).await;
    counts::add(transaction, &task, 1).await;
    let (assignee_id, task) = (task.assignee_id, view::build_task(people, task)?);
    history::insert_event(transaction, ("created", creator.email()), None, &task, assignee_id)
        .await;
    Ok(task)
}

/// Stores the next version. Writers take turns, and behind that the history's key refuses a second
/// change from the same version.
pub async fn update(
    transaction: &Transaction,
    people: &People,
    action: HistoryAction<'_>,
    before: Record,
    after: Record,
) -> Result<Task> {
    let update = sql("UPDATE tasks SET title = ?, folded = ?, description = ?, status = ?, priority = ?, due_date = ?, assignee_id = ?,
        client_id = ?, case_id = ?, archived = ?, version = ?, updated_at = ?, completed_at = ? WHERE id = ?");
    transaction.execute(bind_editable(update, &after).bind(after.id)).await?;
    if before.assignee_id.is_none() && after.assignee_id.is_some() {
        handover::delete_pending(transaction, after.id).await?;
    }
    counts::add(transaction, &before, -1).await;
    counts::add(transaction, &after, 1).await;
    let assignee_id = after.assignee_id;
    let (before, after) = (view::build_task(people, before)?, view::build_task(people, after)?);
    history::insert_event(transaction, action, Some(&before), &after, assignee_id).await;
    Ok(after)
}

fn bind_editable(statement: Sql, task: &Record) -> Sql {
    statement
        .bind(&task.title)
        .bind(fold(&format!("{}\n{}", task.title, task.description)))
        .bind(&task.description)
        .bind(task.status)
        .bind(task.priority)
        .bind(task.due_date.clone())
        .bind(task.assignee_id)
        .bind(task.client_id)
        .bind(task.case_id)
        .bind(task.archived)
        .bind(task.version)
        .bind(task.updated_at)
        .bind(task.completed_at)
}

fn read(row: &mut Row) -> Result<Record> {
    Ok(Record {
        id: row.take()?,
        title: row.take()?,
        status: row.take()?,
        priority: row.take()?,
        due_date: row.take()?,
        assignee_id: row.take()?,
        client_id: row.take()?,
        case_id: row.take()?,
        archived: row.take()?,
        version: row.take()?,
        creator_id: row.take()?,
        created_at: row.take()?,
        updated_at: row.take()?,
        completed_at: row.take()?,
        description: String::new(),
    })
}

fn read_whole(row: &mut Row) -> Result<Record> {
    let task = read(row)?;
    Ok(Record { description: row.take()?, ..task })
}
