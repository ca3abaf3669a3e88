//! Loads the fictional firm through ordinary calls, so that it has a history and an audit trail.

pub mod databases;
mod documents;
mod firm;

use anyhow::{Context, Result, ensure};
use chancery_proto::{
    audit::{ExportAuditLogRequest, audit_service_client::AuditServiceClient},
    cases::{self, case_service_client::CaseServiceClient},
    directory::{self, directory_service_client::DirectoryServiceClient},
    intake::intake_service_client::IntakeServiceClient,
    tasks::{self, task_service_client::TaskServiceClient},
    workspace::{self, workspace_service_client::WorkspaceServiceClient},
};
use chancery_runtime::{Caller, access::signed, transport::Transport};
use jiff::{Timestamp, ToSpan, civil::Date};

pub use self::firm::{ADMIN, ASSISTANT};
use crate::{commands::acting_as, host::Site};

/// Added last, so its presence says that the whole firm is there.
const SERVICE_ACCOUNT: &str = "billing@demo.example";

pub async fn load(site: &Site, transport: Transport) -> Result<()> {
    let owner = acting_as(site, transport.clone(), None, "cli")?;
    let mut directory = DirectoryServiceClient::new(owner.clone());
    let users =
        directory.list_users(directory::ListUsersRequest::default()).await?.into_inner().users;
    let has = |email: &str| users.iter().any(|user| user.email == email);
    if has(SERVICE_ACCOUNT) {
        return Ok(());
    }
    ensure!(
        has(firm::ADMIN) || (users.len() == 1 && has_no_records(&owner).await?),
        "--demo needs an empty place, and this one holds real data. Give it a new folder with --data DIR."
    );

    // Each step has a request_id, so a load that was interrupted carries on where it stopped.
    for (email, name, role) in firm::PEOPLE {
        let (name, request_id) = (Some(name.into()), step(email));
        directory
            .add_user(directory::AddUserRequest {
                email: email.into(),
                name,
                role: role.into(),
                service_account: false,
                request_id,
            })
            .await?;
    }
    let admin = acting_as(site, transport.clone(), Some(firm::ADMIN), "cli")?;
    add_clients(DirectoryServiceClient::new(admin.clone())).await?;

    let partner = acting_as(site, transport.clone(), Some(firm::PARTNER), "cli")?;
    let today = site.settings.time_zone()?.to_datetime(Timestamp::now()).date();
    for firm::Project { name, client, description, cases } in firm::PROJECTS {
        let request = cases::CreateProjectRequest {
            name: name.into(),
            client: client.into(),
            description: description.into(),
            request_id: step(name),
        };
        let project = CaseServiceClient::new(admin.clone())
            .create_project(request)
            .await?
            .into_inner()
            .project
            .context("no project")?;
        for case in cases {
            let case_id =
                add_case(CaseServiceClient::new(partner.clone()), project.id, case).await?;
            for task in case.tasks {
                add_task(TaskServiceClient::new(partner.clone()), case_id, *task, today).await?;
            }
        }
    }

    documents::load(IntakeServiceClient::new(partner.clone()), today).await?;
    add_handoff(WorkspaceServiceClient::new(partner)).await?;
    databases::create(&site.folder, today).context("Cannot make the demo databases")?;

    let (email, role) = (SERVICE_ACCOUNT.into(), directory::Role::Assistant.into());
    let name = Some("Billing system".into());
    directory
        .add_user(directory::AddUserRequest {
            email,
            name,
            role,
            service_account: true,
            request_id: step(SERVICE_ACCOUNT),
        })
        .await?;
    flush_audit_events(site, transport).await
}

/// Puts the demo's events in the log ahead of the user's first call. An export flushes every outbox.
async fn flush_audit_events(site: &Site, transport: Transport) -> Result<()> {
    let (key, statement) = (site.key()?, Caller::system().nested_statement());
    let as_system =
        Transport::new(move |request| transport.send(signed(request, &key, &statement)));
    AuditServiceClient::new(as_system)
        .export_audit_log(ExportAuditLogRequest { after_seq: i64::MAX })
        .await?;
    Ok(())
}

/// With the ids that they get in an empty folder.
pub fn clients() -> Vec<chancery_paper::matching::Client> {
    let clients = firm::CLIENTS.into_iter().zip(1..).map(|((name, tax_id, address, _), id)| {
        chancery_paper::matching::Client {
            id,
            name: name.into(),
            tax_id: tax_id.into(),
            address: address.into(),
            ..Default::default()
        }
    });
    clients.collect()
}

fn step(name: &str) -> String {
    format!("demo: {name}")
}

async fn has_no_records(owner: &Transport) -> Result<bool> {
    let clients =
        directory::ListClientProfilesRequest { include_archived: true, ..Default::default() };
    let clients = DirectoryServiceClient::new(owner.clone())
        .list_client_profiles(clients)
        .await?
        .into_inner()
        .clients;
    let projects = CaseServiceClient::new(owner.clone())
        .list_projects(cases::ListProjectsRequest::default())
        .await?
        .into_inner()
        .projects;
    let tasks = tasks::ListTasksRequest { include_archived: true, ..Default::default() };
    let tasks = TaskServiceClient::new(owner.clone()).list_tasks(tasks).await?.into_inner().tasks;
    let inbox = IntakeServiceClient::new(owner.clone())
        .list_inbox(chancery_proto::intake::ListInboxRequest::default())
        .await?
        .into_inner()
        .documents;
    Ok(inbox.is_empty() && clients.is_empty() && projects.is_empty() && tasks.is_empty())
}

async fn add_clients(mut directory: DirectoryServiceClient<Transport>) -> Result<()> {
    for (name, tax_id, address, with_assistant) in firm::CLIENTS {
        let (tax_id, address) = (tax_id.into(), address.into());
        directory
            .add_client(directory::AddClientRequest {
                name: name.into(),
                tax_id,
                address,
                request_id: step(name),
                ..Default::default()
            })
            .await?;
        if with_assistant {
            directory
                .assign_client(directory::AssignClientRequest {
                    client: name.into(),
                    email: ASSISTANT.into(),
                    request_id: step(name),
                })
                .await?;
        }
    }
    Ok(())
}

async fn add_handoff(mut service: WorkspaceServiceClient<Transport>) -> Result<()> {
    for (note, entry) in firm::HANDOFF {
        let request = workspace::AppendHandoffRequest {
            doc_name: note.into(),
            entry: entry.into(),
            workspace: "shared".into(),
            request_id: step(note),
            ..Default::default()
        };
        service.append_handoff(request).await?;
    }
    Ok(())
}

async fn add_case(
    mut service: CaseServiceClient<Transport>,
    project_id: i64,
    case: &firm::Case,
) -> Result<i64> {
    let (title, description) = (case.title.into(), case.description.into());
    let request = cases::CreateNewCaseRequest {
        project_id,
        title,
        description,
        request_id: step(case.title),
    };
    let case_id = service.create_new_case(request).await?.into_inner().case_id;
    for &(filename, size) in case.files {
        let request = cases::UploadFileMetadataRequest {
            case_id,
            filename: filename.into(),
            file_size: Some(size),
            request_id: step(filename),
        };
        service.upload_file_metadata(request).await?;
    }
    if case.closed {
        let status = cases::Status::Closed.into();
        service
            .update_case(cases::UpdateCaseRequest {
                case_id,
                expected_version: 1,
                status,
                request_id: step(case.title),
                ..Default::default()
            })
            .await?;
    }
    Ok(case_id)
}

async fn add_task(
    mut service: TaskServiceClient<Transport>,
    case_id: i64,
    task: firm::Task,
    today: Date,
) -> Result<()> {
    let (title, assignee, priority, status, due_in) = task;
    let request = tasks::CreateTaskRequest {
        title: title.into(),
        assignee: assignee.into(),
        priority: priority.into(),
        due_date: due_in.map(|days| today.saturating_add(days.days()).to_string()),
        case_id: Some(case_id),
        request_id: step(title),
        ..Default::default()
    };
    let task_id = service.create_task(request).await?.into_inner().task.context("no task")?.id;
    if status != tasks::Status::Todo {
        let status = status.into();
        service
            .update_task(tasks::UpdateTaskRequest {
                task_id,
                expected_version: 1,
                status,
                request_id: step(title),
                ..Default::default()
            })
            .await?;
    }
    Ok(())
}
