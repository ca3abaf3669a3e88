//! The built-in source: a database made for one query, from what the tasks service shows the caller.

use std::sync::Arc;

use chancery_proto::tasks::{ExportTasksRequest, Task, task_service_client::TaskServiceClient};
use chancery_runtime::{Call, Error, Result, actor::off_thread, text::word};
use jiff::{Timestamp, tz::TimeZone};
use rusqlite::{Connection, params};
use tonic::Code;

use crate::{
    catalog::Catalog,
    config::SourceConfig,
    rows::Answer,
    source::{Query, Turn},
    sqlite::{Lineage, Session},
};

pub const SOURCE: &str = "tasks";
const MOST_TASKS: usize = 50_000;
/// A page of tasks whose descriptions are all as long as they can be.
const LARGEST_PAGE: usize = 128 << 20;

const TABLE: &str = "tasks (
    id INTEGER PRIMARY KEY, title TEXT NOT NULL, description TEXT NOT NULL, status TEXT NOT NULL,
    priority TEXT NOT NULL, due_date TEXT, assignee TEXT, client_id INTEGER, case_id INTEGER,
    archived INTEGER NOT NULL, version INTEGER NOT NULL, created_by TEXT NOT NULL,
    created_at TEXT NOT NULL, updated_at TEXT NOT NULL, completed_at TEXT)";
const COMMENT: &str = "The tasks that you see. Archived ones are included: add `archived = 0` to leave them out. \
    status is todo, in_progress or done; priority is low, medium or high; times are UTC.";

pub fn catalog(config: &SourceConfig, time_zone: &TimeZone) -> Result<Arc<Catalog>> {
    let session =
        Session::in_memory(config, time_zone, |connection, schema| fill(connection, schema, &[]))?;
    let mut offered = session.catalog.offered.clone();
    offered.iter_mut().for_each(|table| table.comment = Some(COMMENT.into()));
    Ok(Arc::new(Catalog { offered, remarks: Vec::new() }))
}

pub async fn run(
    call: &Call,
    config: &Arc<SourceConfig>,
    time_zone: &TimeZone,
    query: Query,
    turn: Turn,
) -> Result<Answer> {
    let tasks = fetch(call, may_read_descriptions(&query.sql)).await?;
    let (config, time_zone) = (config.clone(), time_zone.clone());
    let (result, client_ids) = off_thread(move || {
        let lineage = Lineage::new(SOURCE, "client_id");
        let mut session = Session::in_memory(&config, &time_zone, |connection, schema| {
            lineage.register_function(connection)?;
            fill(connection, schema, &tasks)
        })?;
        session.lineage = Some(lineage.clone());
        let result = session.run(&query, &turn);
        let list_all_clients = || tasks.iter().filter_map(|task| task.client_id).collect();
        Ok((result, lineage.take_keys().unwrap_or_else(list_all_clients)))
    })
    .await?;
    // A timeout returns no data.
    if !result.as_ref().is_err_and(|error| error.code() == Code::DeadlineExceeded) {
        call.record_clients(client_ids);
    }
    result
}

/// Descriptions are most of the bytes, and few questions are about them.
fn may_read_descriptions(sql: &str) -> bool {
    let sql = sql.to_ascii_lowercase();
    ["description", "natural", "*"].iter().any(|sign| sql.replace("count(*)", "").contains(sign))
}

async fn fetch(call: &Call, with_descriptions: bool) -> Result<Vec<Task>> {
    let mut service = TaskServiceClient::new(call.nested()).max_decoding_message_size(LARGEST_PAGE);
    let mut tasks: Vec<Task> = Vec::new();
    loop {
        let after_id = tasks.last().map_or(0, |task| task.id);
        let page = service
            .export_tasks(ExportTasksRequest { after_id, with_descriptions })
            .await?
            .into_inner();
        tasks.extend(page.tasks);
        if tasks.len() + usize::from(page.truncated) > MOST_TASKS {
            return Err(Error::precondition(
                "TOO_MANY_TASKS",
                format!(
                    "You see more than {MOST_TASKS} tasks, the limit of this source. Use list_tasks, whose `total` counts them."
                ),
            ));
        }
        if !page.truncated {
            return Ok(tasks);
        }
    }
}

fn fill(connection: &Connection, schema: &str, tasks: &[Task]) -> rusqlite::Result<()> {
    connection.execute_batch(&format!("BEGIN; CREATE TABLE {schema}.{TABLE}"))?;
    let mut insert = connection
        .prepare("INSERT INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for task in tasks {
        let [created_at, updated_at, completed_at] =
            [task.created_at, task.updated_at, task.completed_at].map(|time| {
                let time = time.and_then(|time| Timestamp::new(time.seconds, time.nanos).ok());
                time.map(|time| format!("{time:.6}"))
            });
        insert.execute(params![
            task.id,
            task.title,
            task.description,
            word(task.status().as_str_name()),
            word(task.priority().as_str_name()),
            task.due_date,
            task.assignee,
            task.client_id,
            task.case_id,
            task.archived,
            task.version,
            task.created_by,
            created_at,
            updated_at,
            completed_at,
        ])?;
    }
    connection.execute_batch("COMMIT")
}
