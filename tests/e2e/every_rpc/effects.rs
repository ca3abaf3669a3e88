//! What each RPC leaves behind: one event that lists its clients and, if it is a read, nothing else.

use std::{collections::BTreeMap, fs::File, io::Read};

use serde_json::json;

use super::{HIDDEN, SECRET, firm, rights::get_expected_rights, table::cases};
use crate::support::{Firm, assert_has, assert_says};

#[tokio::test]
async fn every_rpc_leaves_one_event_that_lists_the_clients_in_its_reply() {
    let (firm, admin, _) = firm().await;
    let last_setup_seq = firm.events().await.last().unwrap()["seq"].as_i64();
    let mut replies = Vec::new();
    for case in cases() {
        let result = firm.grpc(Some(&admin.token), case.action, &case.arguments).await;
        assert_eq!(result.is_ok(), case.event["outcome"].is_null(), "{}: {result:?}", case.action);
        replies.push(result.unwrap_or_default().to_string());
    }

    // A nested call's event would have an empty `via`, so only the test's exports and background work are left out.
    let mut events = firm.events().await;
    events.retain(|event| {
        let is_export = event["via"] == "cli" && event["action"] == "follow_audit_log";
        event["seq"].as_i64() > last_setup_seq && !is_export && event["via"] != "system"
    });
    assert_eq!(events.len(), cases().len(), "nested calls leave no event");

    for (case, reply) in cases().into_iter().zip(replies) {
        let action = case.action;
        let event = events.iter().find(|event| event["action"] == action).expect(action);
        let expected = json!({
            "actor": "admin@firm.example",
            "outcome": case.event["outcome"].as_str().unwrap_or("ok"),
            "token_id": 1,
            "is_write": !get_expected_rights(action).is_read,
        });
        assert_has(event, expected);
        if !case.event["client_id"].is_null() {
            assert_eq!(event["client_ids"], json!([case.event["client_id"]]), "{action}");
        }
        assert_has(event, case.event);

        // A stream's event is written before its first message, and this one carries the whole log.
        if action == "follow_audit_log" {
            continue;
        }
        for (marker, client_id) in [("Ours", 1), (SECRET, HIDDEN)] {
            let is_listed = event["client_ids"].as_array().unwrap().contains(&json!(client_id));
            assert!(
                is_listed || !reply.contains(marker),
                "{action} returns data of client {client_id} without listing it"
            );
        }
    }
}

/// Every table and file in a backup, except those that carry audit events.
async fn snapshot_stores(firm: &Firm, name: &str) -> BTreeMap<String, String> {
    let path = firm.path().join(name);
    firm.run(&["backup", path.to_str().unwrap()]).await;
    let mut archive = zip::ZipArchive::new(File::open(path).unwrap()).unwrap();
    let mut contents = BTreeMap::new();
    for index in 0..archive.len() {
        let (mut file, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
        file.read_to_end(&mut bytes).unwrap();
        let name = file.name().unwrap().to_string();
        let is_incidental = ["stores/audit/", "outbox.jsonl", "manifest.json", "/.service/"]
            .iter()
            .any(|part| name.contains(part));
        if !is_incidental && !bytes.is_empty() {
            contents.insert(name, String::from_utf8_lossy(&bytes).into_owned());
        }
    }
    contents
}

#[tokio::test]
async fn no_read_changes_a_store() {
    let (firm, admin, _) = firm().await;
    let read_only = firm.connect("admin@firm.example", &["--read-only"]).await;
    admin
        .call("write_file", json!({ "workspace": "client:1", "filename": "a", "content": "one" }))
        .await;
    admin.call("git_init", json!({ "workspace": "client:1" })).await;
    let before = snapshot_stores(&firm, "before.zip").await;
    assert!(before.contains_key("stores/intake/documents.jsonl"));

    for case in cases().into_iter().filter(|case| get_expected_rights(case.action).is_read) {
        for caller in [&read_only, &admin] {
            firm.grpc(Some(&caller.token), case.action, &case.arguments).await.expect(case.action);
        }
    }
    let refresh = json!({ "document_id": 1, "refresh": true });
    for caller in [read_only, admin.at("/mcp/readonly")] {
        assert_says(&caller.fail("extract_document", refresh.clone()).await, "PERMISSION_DENIED");
    }
    assert_eq!(snapshot_stores(&firm, "after.zip").await, before);
}
