//! What needs attention today.

use askama::Template;
use axum::response::Response;
use chancery_proto::{
    directory::{ListClientsResponse, Role},
    intake::{ListDocumentsResponse, ListInboxResponse, ListOpenItemsResponse},
    tasks::TaskOverviewResponse,
};
use chancery_runtime::Result;
use serde_json::json;

use super::{
    Viewer,
    labels::{Amount, Label},
    viewer::Names,
};
use crate::web::html;

#[derive(Template)]
#[template(path = "home.html")]
struct Home {
    v: Viewer,
    inbox: ListInboxResponse,
    owed: ListOpenItemsResponse,
    filed: ListDocumentsResponse,
    tasks: TaskOverviewResponse,
    names: Names,
    has_clients: bool,
    has_staff: bool,
    needs_first_admin: bool,
}

pub async fn overview(v: Viewer) -> Result<Response> {
    let (inbox, owed, filed, tasks, clients) = tokio::try_join!(
        v.ask::<ListInboxResponse>(json!({ "limit": 99 })),
        v.ask::<ListOpenItemsResponse>(json!({ "limit": 99 })),
        v.ask::<ListDocumentsResponse>(json!({ "limit": 6 })),
        v.ask::<TaskOverviewResponse>(json!({})),
        v.look_up::<ListClientsResponse>(json!({ "limit": 1 })),
    )?;
    let people = v.gateway.node.roster.people_where(|person| {
        person.user.active && !person.is_owner && !person.user.service_account
    });
    let needs_first_admin = v.login.identity.caller.person.is_owner
        && people.iter().all(|person| person.user.role() != Role::Admin);
    let names = v.names(tasks.most_urgent.iter().map(|task| task.client_id)).await?;
    html(Home {
        v,
        inbox,
        owed,
        filed,
        tasks,
        names,
        has_clients: !clients.clients.is_empty(),
        has_staff: people.len() > 1,
        needs_first_admin,
    })
}
