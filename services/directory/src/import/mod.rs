//! Merges a client list into the existing clients. An import adds and overwrites, and never removes.

mod diff;
mod matching;
mod plan;

use std::collections::HashMap;

use chancery_proto::directory::{ImportClientsRequest, ImportClientsResponse};
use chancery_runtime::{Error, Result, store::Transaction};
use tonic::Code;

use self::plan::{PlannedClient, TeamMembers};
use crate::{
    store::{clients, users},
    user,
};

/// Writes nothing if any row is invalid, or in a dry run.
pub async fn import_clients(
    transaction: &Transaction,
    request: ImportClientsRequest,
) -> Result<ImportClientsResponse> {
    let mut members = TeamMembers::new();
    for reference in request.rows.iter().flat_map(|row| &row.client).flat_map(|client| &client.team)
    {
        if !members.contains_key(reference) {
            let member = users::find_active(transaction, reference).await;
            members.insert(
                reference.clone(),
                member.and_then(|user| user::require_active(&user).map(|()| user)),
            );
        }
    }
    let planned = plan::plan_import(clients::all(transaction).await?, request.rows, &members)?;

    let mut response = ImportClientsResponse::default();
    let mut changed_clients = Vec::new();
    for client in planned {
        let Some(change) = diff::describe_change(&client) else {
            response.unchanged += 1;
            continue;
        };
        *if change.is_new { &mut response.added } else { &mut response.updated } += 1;
        response.changes.push(change);
        changed_clients.push(client);
    }
    response.digest = diff::compute_digest(&response.changes);
    if request.expected_digest.is_some_and(|expected| expected != response.digest) {
        let message = "Nothing was imported: the changes no longer match `expected_digest`, because the clients or the file changed after the preview. Preview the import again.";
        return Err(Error::new(Code::Aborted, "VERSION_CONFLICT", message));
    }
    if !request.dry_run {
        let user_ids = members.into_values().flatten().map(|user| (user.email, user.id)).collect();
        for (client, change) in changed_clients.into_iter().zip(&mut response.changes) {
            change.client_id = Some(save_client(transaction, client, &user_ids).await?);
        }
    }
    Ok(response)
}

/// Returns the client's id. `user_ids` maps the e-mail addresses of the listed team members.
async fn save_client(
    transaction: &Transaction,
    PlannedClient { before, after: mut client, .. }: PlannedClient,
    user_ids: &HashMap<String, i64>,
) -> Result<i64> {
    match before {
        Some(_) => clients::update(transaction, &mut client).await?,
        None => client = clients::insert(transaction, client).await?,
    }
    for user_id in client.team.iter().filter_map(|email| user_ids.get(email)) {
        clients::set_on_team(transaction, client.id, *user_id, true).await?;
    }
    Ok(client.id)
}
