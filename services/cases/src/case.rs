//! The rules for a case.

use chancery_proto::cases::{Case, CreateNewCaseRequest, Project, Status, UpdateCaseRequest};
use chancery_runtime::{Error, Result, clock, text::word};
use serde_json::{Map, Value};

pub fn open(project: &Project, request: CreateNewCaseRequest) -> Case {
    let now = Some(clock::timestamp(clock::now()));
    Case {
        project_id: project.id,
        client_id: project.client_id,
        title: request.title,
        description: request.description,
        status: Status::Open.into(),
        version: 1,
        created_at: now,
        updated_at: now,
        ..Case::default()
    }
}

/// The case's next version. `project` is the one that `request.project_id` names.
pub fn edit(case: Case, request: UpdateCaseRequest, project: Option<&Project>) -> Result<Case> {
    let has_status = request.status() != Status::Unspecified;
    if request.title.is_none() && request.description.is_none() && !has_status && project.is_none()
    {
        return Err(Error::invalid(
            "Nothing to change. Give `title`, `description`, `status` or `project_id`.",
        ));
    }
    if request.expected_version != case.version {
        return Err(Error::version_conflict("case", request.expected_version, case.version));
    }
    Ok(Case {
        project_id: project.map_or(case.project_id, |project| project.id),
        client_id: project.map_or(case.client_id, |project| project.client_id),
        title: request.title.unwrap_or(case.title),
        description: request.description.unwrap_or(case.description),
        status: if has_status { request.status } else { case.status },
        version: case.version + 1,
        updated_at: Some(clock::timestamp(clock::now())),
        ..case
    })
}

/// The old and new values of the fields that differ, as JSON objects. Without `before`, the fields that are set.
pub fn diff_fields(before: Option<&Case>, after: &Case) -> (String, String) {
    let (mut old_values, mut new_values) = (Map::new(), Map::new());
    let old_fields = get_history_fields(before.unwrap_or(&Case::default()));
    for ((name, old), (_, new)) in old_fields.into_iter().zip(get_history_fields(after)) {
        if old != new {
            old_values.extend(before.map(|_| (name.to_owned(), old)));
            new_values.insert(name.to_owned(), new);
        }
    }
    (Value::Object(old_values).to_string(), Value::Object(new_values).to_string())
}

fn get_history_fields(case: &Case) -> [(&'static str, Value); 5] {
    [
        ("title", case.title.as_str().into()),
        ("description", case.description.as_str().into()),
        ("status", word(case.status().as_str_name()).into()),
        ("project_id", case.project_id.into()),
        ("client_id", case.client_id.into()),
    ]
}
