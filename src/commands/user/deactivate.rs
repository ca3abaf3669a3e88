//! `chancery user deactivate`, which also reports the tasks that nobody took over.

use anyhow::Result;
use chancery_proto::{
    directory::{DeactivateUserRequest, ListClientProfilesRequest},
    tasks::{GetHandoverRequest, GetHandoverResponse, task_service_client::TaskServiceClient},
};
use chancery_runtime::contract::json::render_response;

use crate::{
    commands::Desk,
    output::{self, explain, printable},
};

const MAX_LISTED_CLIENTS: usize = 50;

pub async fn deactivate_user(
    desk: &Desk,
    email: String,
    reassign_to: Option<String>,
) -> Result<()> {
    let request = DeactivateUserRequest { email: email.clone(), reassign_to, ..Default::default() };
    let mut response = render_response(desk.directory().deactivate_user(request).await?.get_ref())?;
    let report = async {
        let request = GetHandoverRequest { email: email.clone() };
        let handover = TaskServiceClient::new(desk.transport.clone())
            .get_handover(request)
            .await?
            .into_inner();
        if desk.output.json {
            response["handover"] = render_response(&handover)?;
        } else {
            for line in format_handover(desk, &email, &handover).await? {
                eprintln!("{}", printable(&line));
            }
        }
        anyhow::Ok(())
    };
    // The deactivation has committed, so a failed report does not fail the command.
    if let Err(error) = report.await {
        eprintln!(
            "Deactivated {email}, but could not count their remaining tasks. Repeat the command to see them. {}",
            explain(error)
        );
    }
    if desk.output.json { output::line(response) } else { Ok(()) }
}

async fn format_handover(
    desk: &Desk,
    email: &str,
    handover: &GetHandoverResponse,
) -> Result<Vec<String>> {
    let remaining_count = handover.remaining_task_count;
    let summary = match (&handover.successor, remaining_count) {
        (None, 0) => "They have no unfinished tasks.".to_owned(),
        (None, _) => format!("Unfinished tasks that nobody took over: {remaining_count}."),
        (Some(successor), 0) => format!("{successor} takes over their teams and unfinished tasks."),
        (Some(successor), _) => format!(
            "{successor} takes over their teams, but does not see every client. Unfinished tasks left unassigned: {remaining_count}."
        ),
    };
    let mut lines = vec![format!("Deactivated {email}. {summary}")];
    if remaining_count == 0 {
        return Ok(lines);
    }
    let listed_counts = &handover.clients[..handover.clients.len().min(MAX_LISTED_CLIENTS)];
    if !listed_counts.is_empty() {
        let request = ListClientProfilesRequest {
            only_ids: listed_counts.iter().map(|count| count.client_id).collect(),
            include_archived: true,
            limit: crate::commands::LARGEST_PAGE,
            ..Default::default()
        };
        let clients = desk.directory().list_client_profiles(request).await?.into_inner().clients;
        lines.extend(listed_counts.iter().map(|count| {
            let client = clients.iter().find(|client| client.id == count.client_id);
            let name = client.map_or("Client", |client| &client.name);
            format!("  {name} (id {}): {}", count.client_id, count.task_count)
        }));
    }
    if handover.clients.len() > MAX_LISTED_CLIENTS {
        lines.push(format!(
            "  and {} more clients, which --json lists",
            handover.clients.len() - MAX_LISTED_CLIENTS
        ));
    }
    if handover.private_task_count > 0 {
        lines.push(format!("  Without a client: {}", handover.private_task_count));
    }
    let alternative = handover
        .successor
        .as_ref()
        .map(|successor| format!(", or `chancery client assign CLIENT {successor}`"))
        .unwrap_or_default();
    lines.push(format!("To hand them over, run `chancery user deactivate {email} --reassign-to EMAIL` with someone who sees those clients{alternative}."));
    Ok(lines)
}
