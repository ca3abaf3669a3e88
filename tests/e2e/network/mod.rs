//! Message size limits and transport errors. Tests that freeze processes are in `tests/clients/faults`.

use chancery_runtime::{contract::contract, transport::service_of};
use http::{HeaderMap, header::AUTHORIZATION};
use prost::encoding::bytes::encode;

use crate::support::{Firm, Folder, assert_says};

#[tokio::test]
async fn request_bytes_is_the_only_size_limit() {
    let firm = Firm::with_settings("limits.request_bytes = 16777216").await;
    let admin = firm.person("admin", "admin").await;
    let authorization = format!("Bearer {}", admin.token).parse().unwrap();
    let headers = HeaderMap::from_iter([(AUTHORIZATION, authorization)]);
    let call_padded = async |action: &str, size: usize| {
        let rpc = contract().rpcs().iter().find(|rpc| rpc.action == action).unwrap();
        // An unknown field passes validation, so the message reaches the generated server.
        let mut message = Vec::new();
        encode(9999, &vec![0_u8; size], &mut message);
        firm.grpc_port(service_of(rpc.uri.path())).unary(rpc, &message, headers.clone()).await
    };
    for action in ["whoami", "list_tasks", "list_cases", "list_documents", "search_audit_log"] {
        call_padded(action, 5 << 20).await.unwrap_or_else(|error| panic!("{action}: {error}"));
    }
    let error = call_padded("whoami", 17 << 20).await.unwrap_err();
    assert_eq!(error.reason(), "REQUEST_TOO_LARGE");
    assert_says(error.message(), "16 MiB");

    let (path, address) = (firm.path().join("clients.csv"), "x".repeat(400));
    let rows: String = (0..12_000).map(|index| format!("Client {index},{address}\n")).collect();
    std::fs::write(&path, format!("Name,Address\n{rows}")).unwrap();
    let summary = firm.json(&["client", "import", path.to_str().unwrap(), "--dry-run"]).await;
    assert_eq!(summary["added"], 12_000);
}

#[tokio::test]
async fn only_a_transient_failure_advises_a_retry() {
    let directory = Folder::new("");
    let (mut server, addresses) = directory.serve(&["--listen", "0"]).await;
    let metrics_url = addresses["metrics"].as_str().unwrap().trim_end_matches("/metrics");
    let list_users = async || {
        let mut command = directory.command(&["user", "list", "--server", metrics_url]);
        let output = command.env("CHANCERY_TOKEN", "unused").output().await.unwrap();
        String::from_utf8(output.stderr).unwrap()
    };
    let permanent = list_users().await;
    assert!(
        permanent.starts_with("UNIMPLEMENTED") && !permanent.contains("Try again"),
        "{permanent}"
    );
    server.kill().await.unwrap();
    assert_says(&list_users().await, "UNAVAILABLE: The service did not answer. Try again");
}
