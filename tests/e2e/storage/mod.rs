//! Stores and their connections under faults.

mod membership;
mod outage;
mod pooler;
pub mod proxy;

use serde_json::Value;
use tokio::process::Child;

use crate::support::{Folder, Mcp};

/// Starts one process with every service, and connects as the owner.
pub async fn serve_as_owner(directory: &Folder) -> (Child, Mcp) {
    let token = directory.run(&["token", "create", "owner@localhost"]).await;
    let (server, addresses) = directory.serve(&["--listen", "127.0.0.1:0"]).await;
    (server, Mcp::new(get_http_address(&addresses), &token))
}

fn get_http_address(addresses: &Value) -> &str {
    addresses["http"].as_str().unwrap().trim_start_matches("http://")
}

pub fn create_data_directory(database_url: &str) -> Folder {
    Folder::new(&format!("database_url = '{database_url}'"))
}

/// Runs `chancery doctor`, which must find a fault, and returns its report.
async fn run_failing_doctor(directory: &Folder) -> String {
    let output = directory.command(&["doctor"]).output().await.unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(!output.status.success(), "doctor passed: {report}");
    report
}
