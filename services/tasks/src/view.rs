//! Stored tasks as callers see them, with people as e-mail addresses.

use chancery_proto::tasks::{Task, TaskRow};
use chancery_runtime::{Result, access::Roster, clock, text::word};
use serde_json::{Map, Value};

use crate::{people::People, task::Record};

/// May call the directory. Inside a write transaction, use [`build_task`].
pub async fn full(roster: &Roster, task: Record) -> Result<Task> {
    build_task(&People::load(roster, &[Some(task.creator_id), task.assignee_id]).await?, task)
}

pub fn build_task(people: &People, task: Record) -> Result<Task> {
    let get_email = |user_id| people.get(user_id).map(|person| person.user.email.clone());
    Ok(Task {
        id: task.id,
        title: task.title,
        description: task.description,
        status: task.status,
        priority: task.priority,
        due_date: task.due_date,
        assignee: task.assignee_id.map(get_email).transpose()?,
        client_id: task.client_id,
        case_id: task.case_id,
        archived: task.archived,
        version: task.version,
        created_by: get_email(task.creator_id)?,
        created_at: Some(clock::timestamp(task.created_at)),
        updated_at: Some(clock::timestamp(task.updated_at)),
        completed_at: task.completed_at.map(clock::timestamp),
    })
}

pub async fn rows(roster: &Roster, tasks: Vec<Record>) -> Result<Vec<TaskRow>> {
    let mut rows = Vec::with_capacity(tasks.len());
    for Record {
        id,
        title,
        status,
        priority,
        due_date,
        assignee_id,
        client_id,
        case_id,
        archived,
        version,
        ..
    } in tasks
    {
        let assignee = email(roster, assignee_id).await?;
        rows.push(TaskRow {
            id,
            title,
            status,
            priority,
            due_date,
            assignee,
            client_id,
            case_id,
            archived,
            version,
        });
    }
    Ok(rows)
}

async fn email(roster: &Roster, user_id: Option<i64>) -> Result<Option<String>> {
    let Some(user_id) = user_id else { return Ok(None) };
    Ok(Some(roster.person(user_id).await?.user.email.clone()))
}

/// The fields that differ, before and after, as JSON objects. For a new task, those that are set.
pub fn differences(before: Option<&Task>, after: &Task) -> (String, String) {
    let (mut old_values, mut new_values) = (Map::new(), Map::new());
    for ((name, old), (_, new)) in
        fields(before.unwrap_or(&Task::default())).into_iter().zip(fields(after))
    {
        if old != new {
            old_values.extend(before.map(|_| (name.to_owned(), old)));
            new_values.insert(name.to_owned(), new);
        }
    }
    (Value::Object(old_values).to_string(), Value::Object(new_values).to_string())
}

fn fields(task: &Task) -> [(&'static str, Value); 9] {
    [
        ("title", task.title.as_str().into()),
        ("description", task.description.as_str().into()),
        ("status", word(task.status().as_str_name()).into()),
        ("priority", word(task.priority().as_str_name()).into()),
        ("due_date", task.due_date.as_deref().into()),
        ("assignee", task.assignee.as_deref().into()),
        ("client_id", task.client_id.into()),
        ("case_id", task.case_id.into()),
        ("archived", task.archived.into()),
    ]
}
