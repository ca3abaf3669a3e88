//! Projects, cases and tasks.

use askama::Template;
use axum::response::Response;
use chancery_proto::{
    cases::{
        Case, CaseHistoryResponse, FileUpload, GetCaseResponse, GetProjectSummaryResponse,
        ListCasesResponse, ListProjectsResponse, Project,
    },
    directory::User,
    intake::ListDocumentsResponse,
    tasks::{GetTaskResponse, ListTasksResponse, Task, TaskHistoryResponse},
};
use chancery_runtime::Result;
use serde_json::json;

use super::{
    Viewer,
    history::History,
    labels::{Amount, Label},
    viewer::{MAX_PAGE_SIZE, Names},
};
use crate::web::html;

#[derive(Template)]
#[template(path = "projects.html")]
struct Projects {
    v: Viewer,
    projects: ListProjectsResponse,
    cases: ListCasesResponse,
    names: Names,
}

/// Adds the project that the page is filtered by, if it is not on this page of `projects`.
async fn include_selected_project(v: &Viewer, projects: &mut Vec<Project>) -> Result<()> {
    let Ok(id) = v.param("project_id").trim().parse::<i64>() else { return Ok(()) };
    if projects.iter().all(|project| project.id != id) {
        let GetProjectSummaryResponse { name, client_id, .. } =
            v.ask(json!({ "project_id": id })).await?;
        projects.insert(0, Project { id, name, client_id, ..Default::default() });
    }
    Ok(())
}

/// Every project, as the options of a picker.
pub async fn list_project_options(v: Viewer) -> Result<Response> {
    #[derive(Template)]
    #[template(path = "project_options.html")]
    struct ProjectOptions {
        projects: Vec<Project>,
        names: Names,
    }
    let (mut projects, mut page_token) = (Vec::new(), Some(String::new()));
    while let Some(token) = page_token {
        let page: ListProjectsResponse =
            v.look_up(json!({ "limit": MAX_PAGE_SIZE, "page_token": token })).await?;
        projects.extend(page.projects);
        page_token = page.next_page_token;
    }
    let client_ids: Vec<_> = projects.iter().map(|project| project.client_id).collect();
    let names = v.names(client_ids).await?;
    projects.sort_by_cached_key(|project| {
        (project.client_id.map(|id| names.of(id).to_lowercase()), project.name.to_lowercase())
    });
    html(ProjectOptions { projects, names })
}

pub async fn projects(v: Viewer) -> Result<Response> {
    let (mut projects, cases) = tokio::try_join!(
        v.ask::<ListProjectsResponse>(json!({ "client": v.param("client"), "page_token": v.param("more_projects"), "limit": 30 })),
        v.ask::<ListCasesResponse>(v.filters(&["project_id", "client", "status", "search"], json!({}))),
    )?;
    include_selected_project(&v, &mut projects.projects).await?;
    let ids: Vec<_> = projects
        .projects
        .iter()
        .map(|it| it.client_id)
        .chain(cases.cases.iter().map(|it| it.client_id))
        .collect();
    html(Projects { names: v.names(ids).await?, v, projects, cases })
}

#[derive(Template)]
#[template(path = "case.html")]
struct OneCase {
    v: Viewer,
    case: Case,
    tasks: ListTasksResponse,
    documents: ListDocumentsResponse,
    history: History,
    names: Names,
    people: Vec<User>,
}

impl OneCase {
    fn list_unreceived_files(&self) -> Vec<&FileUpload> {
        self.case.files.iter().filter(|file| !file.received).collect()
    }
}

pub async fn case(v: Viewer) -> Result<Response> {
    let id = v.id()?;
    let found: GetCaseResponse = v.ask(json!({ "case_id": id, "limit": MAX_PAGE_SIZE })).await?;
    let case = found.case.unwrap_or_default();
    let (tasks, documents, history, names, people) = tokio::try_join!(
        v.ask(json!({ "case_id": id })),
        v.ask(v.filters(&[], json!({ "case_id": id }))),
        v.ask::<CaseHistoryResponse>(
            json!({ "case_id": id, "page_token": v.param("history_page"), "limit": 20 })
        ),
        v.names([case.client_id]),
        v.colleagues()
    )?;
    html(OneCase { v, case, tasks, documents, history: history.into(), names, people })
}

#[derive(Template)]
#[template(path = "tasks.html")]
struct Tasks {
    v: Viewer,
    found: ListTasksResponse,
    names: Names,
    people: Vec<User>,
}

pub async fn tasks(v: Viewer) -> Result<Response> {
    let mut filters = v.filters(&["search", "priority", "assignee", "client"], json!({}));
    match v.param("show") {
        "" => filters["unfinished"] = true.into(),
        "overdue" => filters["overdue"] = true.into(),
        "everything" => filters["include_archived"] = true.into(),
        status => filters["status"] = status.into(),
    }
    let (found, people) = tokio::try_join!(v.ask::<ListTasksResponse>(filters), v.colleagues())?;
    html(Tasks {
        names: v.names(found.tasks.iter().map(|it| it.client_id).collect::<Vec<_>>()).await?,
        v,
        found,
        people,
    })
}

#[derive(Template)]
#[template(path = "task.html")]
struct OneTask {
    v: Viewer,
    task: Task,
    history: History,
    names: Names,
    people: Vec<User>,
}

pub async fn task(v: Viewer) -> Result<Response> {
    let id = v.id()?;
    let task = v.ask::<GetTaskResponse>(json!({ "task_id": id })).await?.task.unwrap_or_default();
    let (history, names, people) = tokio::try_join!(
        v.ask::<TaskHistoryResponse>(
            json!({ "task_id": id, "page_token": v.param("history_page") })
        ),
        v.names([task.client_id]),
        v.colleagues()
    )?;
    html(OneTask { v, task, history: history.into(), names, people })
}
