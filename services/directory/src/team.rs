//! Joining and leaving a client's team.

use chancery_proto::directory::Client;
use chancery_runtime::{Call, Result, store::Transaction};

use crate::{
    store::{clients, users},
    user,
};

pub async fn change(
    transaction: &Transaction,
    call: &Call,
    client: &str,
    email: &str,
    on_team: bool,
) -> Result<Client> {
    let client_id = clients::resolve(transaction, call.caller(), client).await?;
    call.concerns(client_id, Some(client_id));
    let user = users::get(transaction, email).await?;
    if on_team {
        user::require_active(&user)?;
    }
    clients::set_on_team(transaction, client_id, user.id, on_team).await?;
    clients::get(transaction, call.caller(), &client_id.to_string()).await
}
