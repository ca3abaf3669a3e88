use serde_json::json;

use super::{call_rpc, set_password};
use crate::support::{Firm, assert_has, assert_says, eventually};

#[tokio::test]
async fn a_stale_change_to_a_person_is_a_version_conflict() {
    let app = Firm::start().await;
    let (admin, email) = (app.person("ada", "admin").await, "pat@firm.example");
    app.run(&["user", "add", email, "--role", "partner"]).await;
    let call = async |action, arguments| call_rpc(&app, &admin, action, arguments).await;

    let demotion = json!({ "email": email, "role": "ROLE_ASSISTANT", "expected_version": 1 });
    call("update_user", demotion).await.unwrap();
    let stale =
        json!({ "email": email, "name": "Pat", "role": "ROLE_PARTNER", "expected_version": 1 });
    assert_eq!(call("update_user", stale).await.unwrap_err(), "VERSION_CONFLICT");
    let stale = json!({ "email": email, "expected_version": 1 });
    assert_eq!(call("deactivate_user", stale).await.unwrap_err(), "VERSION_CONFLICT");

    let unversioned = call("update_user", json!({ "email": email, "name": "Pat" })).await.unwrap();
    assert_has(&unversioned["user"], json!({ "role": "assistant", "active": true, "version": 3 }));
}

#[tokio::test]
async fn the_last_admin_who_can_sign_in_is_removed_only_by_the_local_owner() {
    let app = Firm::start().await;
    let (ada, bob) = ("ada@firm.example", "bob@firm.example");
    for email in [ada, bob] {
        app.run(&["user", "add", email, "--role", "admin"]).await;
    }
    set_password(&app, ada).await;
    for caller in [ada, bob] {
        let demotion =
            app.try_run(&["user", "update", ada, "--role", "partner", "--user", caller]).await;
        assert_says(&demotion.unwrap_err(), "LAST_ADMIN");
        let deactivation = app.try_run(&["user", "deactivate", ada, "--user", caller]).await;
        assert_says(&deactivation.unwrap_err(), "LAST_ADMIN");
    }
    app.run(&["user", "update", ada, "--name", "Ada", "--role", "admin", "--user", ada]).await;

    set_password(&app, bob).await;
    app.run(&["user", "update", ada, "--role", "partner", "--user", ada]).await;
    app.run(&["user", "deactivate", bob]).await;
}

#[tokio::test]
async fn deactivation_reports_the_tasks_left_until_they_are_handed_over() {
    let app = Firm::start().await;
    let (leaver, partner) =
        (app.person("pat", "partner").await, app.person("kim", "partner").await);
    app.person("sam", "assistant").await;
    let (visible, hidden) = (app.client("Acme", &["sam"]).await, app.client("Birch", &[]).await);
    for client in [visible, hidden, hidden] {
        leaver
            .task(json!({ "title": "File the return", "client": client, "assignee": "me" }))
            .await;
    }

    let arguments = ["user", "deactivate", "pat@firm.example", "--reassign-to", "sam@firm.example"];
    let message =
        String::from_utf8(app.command(&arguments).output().await.unwrap().stderr).unwrap();
    assert_says(
        &message,
        "Unfinished tasks left unassigned: 2.\n  Birch (id 2): 2\nTo hand them over",
    );
    assert_has(
        &app.json(&arguments).await,
        json!({ "user": { "active": false }, "handover": { "remaining_task_count": 2 } }),
    );
    let wait_for_task_count = async |assignee: &str, expected: i64| {
        let check_count = async || {
            let tasks = partner.call("list_tasks", json!({ "assignee": assignee })).await;
            (tasks["total"] == expected).then_some(())
        };
        eventually("the tasks are reassigned", check_count).await;
    };
    wait_for_task_count("sam", 1).await;

    let reply = app
        .json(&["user", "deactivate", "pat@firm.example", "--reassign-to", "kim@firm.example"])
        .await;
    assert_eq!(reply["handover"]["remaining_task_count"], 0);
    wait_for_task_count("kim", 2).await;
}
