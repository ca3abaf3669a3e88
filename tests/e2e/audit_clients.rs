//! "Who looked": whom and which app an event names, and what it shows of a private record.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    documents::{ACME, Desk, HIDDEN, invoice},
    support::{Firm, Folder, Mcp, assert_has, assert_says, column, eventually},
};

/// Searches once the log holds every call so far.
async fn search_events(firm: &Firm, reader: &Mcp, filter: Value) -> Value {
    firm.events().await;
    reader.call("search_audit_log", filter).await["events"].take()
}

#[tokio::test]
async fn a_read_that_names_no_client_is_found_under_each_client_in_its_reply() {
    let desk = Desk::open("").await;
    let (firm, pat) = (&desk.firm, &desk.pat);
    let auditor = firm.person("ada", "partner").await;
    firm.client("Unread Ltd", &[]).await;
    for (client, number) in [(ACME, "4411"), (HIDDEN, "5522")] {
        desk.ingest(invoice(client, number), &[]).await;
        auditor
            .call(
                "add_crm_note",
                json!({ "client": client, "body": "Send it", "kind": "open_item" }),
            )
            .await;
        auditor.task(json!({ "title": "File it", "client": client })).await;
    }
    eventually("both invoices are indexed", async || {
        let found = auditor.call("search_documents", json!({ "query": "subtotal" })).await;
        found["passages"].get(1).map(drop)
    })
    .await;

    pat.call("search_documents", json!({ "query": "subtotal" })).await;
    pat.at("/mcp/research").call("search", json!({ "query": "subtotal" })).await;
    pat.call("list_open_items", json!({})).await;
    pat.call(
        "query_database",
        json!({ "source": "tasks", "sql_query": "SELECT title FROM tasks" }),
    )
    .await;
    let expected = ["list_open_items", "query_database", "search", "search_documents"];
    for client in [ACME, HIDDEN] {
        let events =
            search_events(firm, &auditor, json!({ "client": client, "actor": "pat" })).await;
        let mut actions = column(&events, "action");
        actions.sort_by_key(Value::to_string);
        assert_eq!(actions, expected, "{client}");
        assert_has(&events[0], json!({ "client_ids": [1, 2], "is_write": false }));
    }
    assert_eq!(
        search_events(firm, &auditor, json!({ "client": "Unread Ltd", "actor": "pat" })).await,
        json!([])
    );

    // Pages interleave the events that name the client with those that only list it.
    let all_events = search_events(firm, &auditor, json!({ "client": ACME, "limit": 1000 })).await;
    let mut filter = json!({ "client": ACME, "limit": 2, "until": all_events[0]["time"] });
    let mut paged_seqs = Vec::new();
    loop {
        let page = auditor.call("search_audit_log", filter.clone()).await;
        paged_seqs.extend(column(&page["events"], "seq"));
        let Some(token) = page["next_page_token"].as_str() else { break };
        filter["page_token"] = token.into();
    }
    assert_eq!(paged_seqs, column(&all_events, "seq"));
}

#[tokio::test]
async fn a_move_is_under_both_clients_and_shows_an_assistant_only_theirs() {
    let desk = Desk::open("").await;
    let (firm, sam, pat) = (&desk.firm, &desk.sam, &desk.pat);
    firm.run(&["client", "assign", HIDDEN, "sam@firm.example"]).await;
    firm.rights_spread().await;
    let task_id = sam.task(json!({ "title": "Moves", "client": HIDDEN })).await;
    sam.call("update_task", json!({ "task_id": task_id, "expected_version": 1, "client": ACME }))
        .await;
    for client in [ACME, HIDDEN] {
        let filter = json!({ "client": client, "record_type": "task", "record_id": task_id, "action": "update_task" });
        assert_has(
            &search_events(firm, pat, filter).await[0],
            json!({ "client_ids": [1, 2], "is_write": true }),
        );
    }

    firm.run(&["client", "unassign", HIDDEN, "sam@firm.example"]).await;
    firm.rights_spread().await;
    let own_events = search_events(firm, sam, json!({ "action": "update_task" })).await;
    assert_eq!(own_events[0]["client_ids"], json!([1]));
}

#[tokio::test]
async fn a_download_through_a_link_is_the_holders() {
    let desk = Desk::open("").await;
    desk.ingest(invoice(ACME, "4411"), &[]).await;
    let link = eventually("the invoice is indexed", async || {
        let found = desk.sam.call("search_documents", json!({ "query": "subtotal" })).await;
        Some(found["passages"].get(0)?["link"].clone())
    })
    .await;
    assert_eq!(Mcp::of_link(&link).exchange("GET", &[], b"").await.unwrap().0, 200);
    let events = search_events(
        &desk.firm,
        &desk.pat,
        json!({ "action": "download_document", "client": ACME }),
    )
    .await;
    assert_has(&events[0], json!({ "via": "link", "app": "link holder, for sam@firm.example" }));
}

#[tokio::test]
async fn a_private_title_is_readable_by_its_author_and_the_local_owner_only() {
    let firm = Firm::start().await;
    let (sam, pat) = (firm.person("sam", "assistant").await, firm.person("pat", "partner").await);
    let client = firm.client("Acme", &["sam"]).await;
    let task_id = sam.task(json!({ "title": "Resign in May" })).await;
    sam.fail("update_task", json!({ "task_id": task_id, "expected_version": 9, "title": "Resign in June", "client": client })).await;

    let filter = json!({ "record_type": "task" });
    let titles = |events: Value| column(&column(&events, "inputs").into(), "title");
    assert_eq!(
        titles(search_events(&firm, &sam, filter.clone()).await),
        ["Resign in June", "Resign in May"]
    );
    assert_eq!(
        titles(search_events(&firm, &pat, filter).await),
        [json!({ "length": 14 }), json!({ "length": 13 })]
    );
    for line in firm.run(&["audit", "export", "--user", "pat@firm.example"]).await.lines() {
        let entry = BASE64_STANDARD
            .decode(serde_json::from_str::<Value>(line).unwrap()["entry"].as_str().unwrap());
        assert!(!format!("{line}{}", String::from_utf8_lossy(&entry.unwrap())).contains("Resign"));
    }

    // The owner's export verifies without the internal key, and the revealed text cannot be edited.
    let checkpoint = firm.run(&["audit", "checkpoint"]).await;
    let export = firm.run(&["audit", "export"]).await;
    assert_says(&export, "Resign in May");
    let outsider = Folder::new("");
    let verify_export = async |export: &str| {
        let [export_path, checkpoint_path] =
            [("export", export), ("checkpoint", &checkpoint)].map(|(name, text)| {
                std::fs::write(outsider.path().join(name), text).unwrap();
                outsider.path().join(name).display().to_string()
            });
        outsider
            .try_run(&[
                "audit",
                "verify",
                "--export",
                &export_path,
                "--checkpoint",
                &checkpoint_path,
            ])
            .await
    };
    verify_export(&export).await.unwrap();
    assert_says(
        &verify_export(&export.replace("Resign in May", "Remain in May")).await.unwrap_err(),
        "`inputs`",
    );
}

#[tokio::test]
async fn removing_a_reader_from_the_client_index_fails_verification() {
    let directory = Folder::new("");
    directory.run(&["client", "add", "Acme"]).await;
    directory.run(&["call", "list_clients"]).await;
    let log = rusqlite::Connection::open(directory.path().join("store/audit.db")).unwrap();
    assert_says(
        &log.execute_batch("DELETE FROM event_clients").unwrap_err().to_string(),
        "append-only",
    );
    log.execute_batch("DROP TRIGGER event_clients_are_not_deleted; DELETE FROM event_clients")
        .unwrap();
    assert_says(&directory.try_run(&["audit", "verify"]).await.unwrap_err(), "does not verify");
}
