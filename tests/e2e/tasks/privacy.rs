//! What history and the audit log disclose of a task.

use serde_json::{Value, json};

use crate::support::{Firm, Mcp, Shape, column, shop::on_postgres};

async fn update_task(caller: &Mcp, task_id: i64, mut changes: Value) {
    let version =
        caller.call("get_task", json!({ "task_id": task_id })).await["task"]["version"].take();
    (changes["task_id"], changes["expected_version"]) = (task_id.into(), version);
    caller.call("update_task", changes).await;
}

/// Makes the history rows equal to those that the first release stored.
async fn erase_assignee_ids(firm: &Firm) {
    const UPDATE: &str = "task_history SET assignee_id = NULL";
    if firm.shape == Shape::Team {
        on_postgres(&firm.database_url, &format!("UPDATE chancery_tasks.{UPDATE}")).await;
    } else {
        let store = rusqlite::Connection::open(firm.path().join("store/tasks.db")).unwrap();
        store.execute_batch(&format!("UPDATE {UPDATE}")).unwrap();
    }
}

#[tokio::test]
async fn history_shows_only_the_versions_that_the_reader_could_see() {
    let firm = Firm::start().await;
    let (sam, kim) = (firm.person("sam", "assistant").await, firm.person("kim", "assistant").await);
    let (lee, pat) = (firm.person("lee", "assistant").await, firm.person("pat", "partner").await);
    let client = firm.client("Acme", &["sam", "kim", "lee"]).await;
    let task_id = sam.task(json!({ "title": "SECRET-1", "description": "SECRET-1" })).await;
    for changes in [
        json!({ "title": "SECRET-2", "description": "", "assignee": "kim" }),
        json!({ "description": "SECRET-2" }),
        json!({ "title": "SECRET-3", "description": "\"assignee\":\"kim@firm.example\"", "clear_assignee": true }),
        json!({ "description": "SECRET-3" }),
        json!({ "title": "Shared", "description": "", "client": client }),
        json!({ "priority": "high" }),
    ] {
        update_task(&sam, task_id, changes).await;
    }

    let expectations = [
        (&sam, vec![7, 6, 5, 4, 3, 2, 1], [true, true, true]),
        (&kim, vec![7, 6, 3, 2], [false, true, false]),
        (&lee, vec![7, 6], [false; 3]),
        (&pat, vec![7, 6], [false; 3]),
    ];
    for is_legacy in [false, true] {
        if is_legacy {
            erase_assignee_ids(&firm).await;
        }
        for (reader, versions, secrets) in &expectations {
            let events =
                reader.call("task_history", json!({ "task_id": task_id })).await["events"].take();
            assert_eq!(&column(&events, "version"), versions, "legacy: {is_legacy}");
            assert_eq!(
                ["SECRET-1", "SECRET-2", "SECRET-3"]
                    .map(|secret| events.to_string().contains(secret)),
                *secrets
            );
            assert_eq!(events[0]["before"], json!({ "priority": "medium" }));
        }
    }
}

#[tokio::test]
async fn the_audit_log_hides_private_titles_from_partners_and_lists_each_client_read() {
    let firm = Firm::start().await;
    let pat = firm.person("pat", "partner").await;
    let (acme, bolt) = (firm.client("Acme", &[]).await, firm.client("Bolt", &[]).await);
    firm.client("Unread", &[]).await;
    let private_id = pat.task(json!({ "title": "SECRET" })).await;
    update_task(&pat, private_id, json!({ "title": "SECRET too" })).await;
    let stale = json!({ "task_id": private_id, "expected_version": 1, "title": "SECRET still", "client": acme });
    pat.fail("update_task", stale).await;
    pat.call("list_tasks", json!({ "search": "SECRET" })).await;

    let task_id = pat.task(json!({ "title": "Readable", "client": acme })).await;
    update_task(&pat, task_id, json!({ "client": bolt })).await;
    pat.call("task_history", json!({ "task_id": task_id })).await;
    pat.request("prompts/get", json!({ "name": "plan_day" })).await.unwrap();

    for (action, expected) in [("task_history", json!([acme, bolt])), ("plan_day", json!([bolt]))] {
        assert_eq!(
            firm.events_where(1, |event| event["action"] == action).await[0]["client_ids"],
            expected
        );
    }
    let other_partner = firm.person("quinn", "partner").await;
    let log = other_partner.call("search_audit_log", json!({})).await.to_string();
    assert!(log.contains("Readable") && !log.contains("SECRET"), "{log}");
}
