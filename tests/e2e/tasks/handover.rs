//! Tasks whose client a successor does not see.

use serde_json::json;

use crate::support::{Firm, assert_has, assert_says, column, eventually};

#[tokio::test]
async fn remaining_tasks_are_reported_and_can_be_handed_over_later() {
    let firm = Firm::start().await;
    let (pat, sam) = (firm.person("pat", "partner").await, firm.person("sam", "assistant").await);
    let (quinn, admin) = (firm.person("quinn", "partner").await, firm.person("ada", "admin").await);
    let acme = firm.client("Acme", &["sam"]).await;
    let (bolt, cog) = (firm.client("Bolt", &[]).await, firm.client("Cog", &[]).await);
    for (title, client) in [
        ("private", None),
        ("acme", Some(acme)),
        ("bolt", Some(bolt)),
        ("cog", Some(cog)),
        ("taken", Some(cog)),
    ] {
        pat.task(json!({ "title": title, "client": client, "assignee": "me" })).await;
    }
    let deactivate = async |flags: &[&str]| {
        firm.run(&[&["user", "deactivate", "pat@firm.example"], flags].concat()).await
    };
    let wait_for_tasks = async |assignee: &str, expected: &[&str]| {
        let reader = if assignee == "sam" { &sam } else { &quinn };
        eventually("the tasks are handed over", async || {
            let tasks =
                reader.call("list_tasks", json!({ "assignee": assignee })).await["tasks"].take();
            (column(&tasks, "title") == expected).then_some(())
        })
        .await;
    };
    let request = json!({ "email": "pat@firm.example" });
    let get_report =
        async || firm.grpc(Some(&admin.token), "get_handover", &request).await.unwrap();

    deactivate(&[]).await;
    let report = get_report().await;
    assert_has(&report, json!({ "remaining_task_count": 5, "private_task_count": 1 }));
    assert_eq!(column(&report["tasks"], "title"), ["taken", "cog", "bolt", "acme"]);

    deactivate(&["--reassign-to", "sam@firm.example"]).await;
    let clients =
        json!([{ "client_id": bolt, "task_count": 1 }, { "client_id": cog, "task_count": 2 }]);
    let expected =
        json!({ "remaining_task_count": 3, "clients": clients, "successor": "sam@firm.example" });
    assert_has(&get_report().await, expected.clone());
    wait_for_tasks("sam", &["acme", "private"]).await;
    assert_has(&get_report().await, expected);

    quinn
        .call("update_task", json!({ "task_id": 5, "expected_version": 2, "assignee": "ada" }))
        .await;
    firm.run(&["client", "assign", "Bolt", "sam@firm.example"]).await;
    wait_for_tasks("sam", &["bolt", "acme", "private"]).await;
    deactivate(&["--reassign-to", "quinn@firm.example"]).await;
    wait_for_tasks("quinn", &["cog"]).await;
    wait_for_tasks("ada", &["taken"]).await;
    assert_eq!(get_report().await["remaining_task_count"], 0);

    let refusal = firm.grpc(Some(&quinn.token), "get_handover", &request).await.unwrap_err();
    assert_says(&refusal.to_string(), "PERMISSION_DENIED");
}
