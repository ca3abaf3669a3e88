//! People, tokens, invitations and client profiles.

mod clients;
mod credentials;
mod links;
mod users;

use serde_json::{Value, json};

use crate::support::{Firm, Mcp};

const PASSWORD: &str = "plum-ledger-harbour";

/// Sends a browser's request to `url`, and returns the HTTP status. `form` makes it a POST.
async fn fetch_status(app: &Firm, url: &str, form: Option<&str>) -> u16 {
    // In the team topology, a service does not know the gateway's address.
    let path = url.trim_start_matches("http://").split_once('/').unwrap().1;
    let headers = [("authorization", ""), ("content-type", "application/x-www-form-urlencoded")];
    let method = if form.is_some() { "POST" } else { "GET" };
    let browser = Mcp::new(&app.address, "").at(&format!("/{path}"));
    browser.exchange(method, &headers, form.unwrap_or_default().as_bytes()).await.unwrap().0
}

async fn set_password(app: &Firm, email: &str) {
    let url = app.run(&["user", "invite", email]).await;
    assert_eq!(fetch_status(app, &url, Some(&format!("password={PASSWORD}"))).await, 303);
}

/// Calls `action` over gRPC. The error is the reason.
async fn call_rpc(
    app: &Firm,
    caller: &Mcp,
    action: &str,
    arguments: Value,
) -> Result<Value, String> {
    app.grpc(Some(&caller.token), action, &arguments)
        .await
        .map_err(|error| error.reason().to_owned())
}

async fn list_invited_emails(app: &Firm) -> Value {
    json!(crate::support::column(&app.json(&["user", "invitations"]).await, "email"))
}
