//! Traces that a store leaves elsewhere. They reveal a missing store where the registry cannot: in
//! data from before the registry existed, or when the registry was lost as well.

use std::fs;

use anyhow::Result;
use chancery_proto::audit::Outcome;
use chancery_runtime::{
    contract::contract,
    store::{Inspector, sql},
    transport::service_of,
};

use crate::host::Site;

/// A service, a table, and a condition for its rows that only an audited call creates.
const AUDITED_ROWS: [(&str, &str, &str); 6] = [
    ("directory", "users", "is_owner = 0"),
    ("directory", "tokens", "TRUE"),
    ("directory", "clients", "TRUE"),
    ("cases", "projects", "TRUE"),
    ("tasks", "tasks", "TRUE"),
    ("intake", "documents", "TRUE"),
];

pub async fn was_store_used(site: &Site, inspector: &mut Inspector, service: &str) -> Result<bool> {
    Ok(match service {
        "directory" => {
            has_id_keyed_workspace(site)
                || inspector.has_row("audit", "events", sql("actor_id > 0")).await?
                || has_audited_rows(inspector, false).await?
        }
        // An event leaves its outbox only once the log has stored it.
        "audit" => has_audited_rows(inspector, true).await?,
        "workspace" if has_id_keyed_workspace(site) => true,
        _ => has_successful_call(inspector, service).await?,
    })
}

/// Whether the audit log has a call that `service` answered.
pub async fn has_successful_call(inspector: &mut Inspector, service: &str) -> Result<bool> {
    let rpcs = contract().rpcs().iter().filter(|rpc| service_of(rpc.uri.path()) == service);
    let actions: Vec<_> = rpcs.map(|rpc| sql("?").bind(&rpc.action)).collect();
    if actions.is_empty() {
        return Ok(false);
    }
    let condition = sql("outcome = ? AND action IN (").bind(Outcome::Ok as i32);
    Ok(inspector.has_row("audit", "events", condition.list(actions).push(")")).await?)
}

async fn has_audited_rows(inspector: &mut Inspector, must_be_delivered: bool) -> Result<bool> {
    for (service, table, condition) in AUDITED_ROWS {
        if inspector.has_row(service, table, sql(condition)).await?
            && !(must_be_delivered && inspector.has_row(service, "outbox", sql("TRUE")).await?)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a workspace on this disk is named after a user's or a client's id.
fn has_id_keyed_workspace(site: &Site) -> bool {
    let entries = fs::read_dir(site.folder.get_workspaces_path()).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .any(|name| name.starts_with("personal-") || name.starts_with("client-"))
}
