//! Who sees what, beyond the table in `every_rpc`.

use serde_json::json;

use crate::support::{Firm, assert_has, assert_says, column, eventually};

#[tokio::test]
async fn a_task_without_a_client_is_its_creators_and_its_assignees_alone() {
    let firm = Firm::start().await;
    let (sam, kim, pat) = (
        firm.person("sam", "assistant").await,
        firm.person("kim", "assistant").await,
        firm.person("pat", "partner").await,
    );
    let get =
        json!({ "task_id": sam.task(json!({ "title": "Private", "assignee": "Kim" })).await });
    assert_eq!(kim.call("get_task", get.clone()).await["task"]["assignee"], "kim@firm.example");
    assert_says(&pat.fail("get_task", get.clone()).await, "NOT_FOUND");
    assert_eq!(pat.call("list_tasks", json!({})).await["total"], 0);

    sam.call("update_task", json!({ "task_id": 1, "expected_version": 1, "clear_assignee": true }))
        .await;
    assert_says(&kim.fail("get_task", get).await, "NOT_FOUND");
}

#[tokio::test]
async fn a_task_has_its_cases_client_and_its_assignee_must_see_it() {
    let firm = Firm::start().await;
    let (pat, _) = (firm.person("pat", "partner").await, firm.person("sam", "assistant").await);
    let (ours, other) = (firm.client("Ours", &["sam"]).await, firm.client("Other", &[]).await);
    pat.call(
        "create_new_case",
        json!({ "project_id": firm.project("P", Some(ours)).await, "title": "C" }),
    )
    .await;

    let task = pat
        .call("create_task", json!({ "title": "T", "case_id": 1, "assignee": "SAM@firm.example" }))
        .await;
    assert_eq!(task["task"]["client_id"], ours);
    assert_says(
        &pat.fail("create_task", json!({ "title": "T", "case_id": 1, "client": other })).await,
        "its case's client",
    );
    assert_says(
        &pat.fail("create_task", json!({ "title": "T", "client": other, "assignee": "sam" })).await,
        "ASSIGNEE_LACKS_ACCESS",
    );
    let mut to_other = json!({ "task_id": 1, "expected_version": 1, "client": other });
    assert_says(&pat.fail("update_task", to_other.clone()).await, "its case's client");
    to_other["clear_case"] = true.into();
    assert_says(&pat.fail("update_task", to_other.clone()).await, "ASSIGNEE_LACKS_ACCESS");
    to_other["clear_assignee"] = true.into();
    assert_has(
        &pat.call("update_task", to_other).await["task"],
        json!({ "client_id": other, "case_id": null, "assignee": null }),
    );
    assert_eq!(
        column(&pat.call("list_people", json!({ "client": other })).await["people"], "name"),
        ["Owner", "pat"]
    );
}

#[tokio::test]
async fn a_moved_task_neither_brings_a_hidden_past_nor_loses_its_client() {
    let firm = Firm::start().await;
    let (pat, sam) = (firm.person("pat", "partner").await, firm.person("sam", "assistant").await);
    let (ours, hidden) = (firm.client("Ours", &["sam"]).await, firm.client("Hidden", &[]).await);
    pat.task(json!({ "title": "Takeover", "client": hidden })).await;
    pat.call(
        "update_task",
        json!({ "task_id": 1, "expected_version": 1, "title": "Neutral", "client": ours }),
    )
    .await;

    assert!(
        pat.call("task_history", json!({ "task_id": 1 })).await.to_string().contains("Takeover")
    );
    let history = &sam.call("task_history", json!({ "task_id": 1 })).await["events"];
    assert_eq!((column(history, "version"), &history[0]["before"]), (vec![json!(2)], &json!({})));

    sam.call(
        "create_new_case",
        json!({ "project_id": firm.project("Office", None).await, "title": "C" }),
    )
    .await;
    assert_says(
        &sam.fail("update_task", json!({ "task_id": 1, "expected_version": 2, "case_id": 1 }))
            .await,
        "has no client",
    );
}

#[tokio::test]
async fn a_name_means_one_visible_client_or_lists_the_candidates() {
    let firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    firm.client("Harbor Lane", &[]).await;
    let bakery = firm.client("Harbor Lane Bakery, L.L.C.", &["sam"]).await;
    let for_client = |name: &str| json!({ "title": "T", "client": name });

    // The hidden client's full name is part of a visible one's, which must not be taken for it.
    assert_says(&sam.fail("create_task", for_client("Harbor Lane")).await, "NOT_FOUND");
    assert_eq!(
        sam.call("create_task", for_client("harbor lane bakery llc")).await["task"]["client_id"],
        bakery
    );
    firm.run(&["client", "update", &bakery.to_string(), "--alias", "HLB"]).await;
    assert_eq!(sam.call("create_task", for_client("hlb")).await["task"]["client_id"], bakery);

    firm.client("Harbor Lane Builders", &["sam"]).await;
    let ambiguous = sam.fail("create_task", for_client("Harbor")).await;
    assert_says(
        &ambiguous,
        "AMBIGUOUS_CLIENT: Client \"Harbor\" could be \"Harbor Lane Bakery, L.L.C.\" (id 2), \"Harbor Lane Builders\" (id 3).",
    );
}

#[tokio::test]
async fn a_lost_right_takes_effect_within_two_seconds() {
    let firm = Firm::start().await;
    let (sam, pat, kim) = (
        firm.person("sam", "assistant").await,
        firm.person("pat", "partner").await,
        firm.person("kim", "partner").await,
    );
    let (revoked, expiring) = (
        firm.connect("pat@firm.example", &[]).await,
        firm.connect("pat@firm.example", &["--expires", "1s"]).await,
    );
    let get = json!({ "task_id": sam.task(json!({ "title": "T", "client": firm.client("Acme", &["sam"]).await })).await });
    for caller in [&sam, &pat, &kim, &revoked] {
        caller.call("get_task", get.clone()).await;
    }
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;

    firm.run(&["client", "unassign", "Acme", "sam@firm.example"]).await;
    firm.run(&["user", "update", "pat@firm.example", "--role", "assistant"]).await;
    firm.run(&["user", "deactivate", "kim@firm.example"]).await;
    firm.run(&["token", "revoke", "4"]).await;
    firm.rights_spread().await;
    for (caller, expected) in [
        (&sam, "NOT_FOUND"),
        (&pat, "NOT_FOUND"),
        (&kim, "deactivated"),
        (&revoked, "revoked"),
        (&expiring, "expired"),
    ] {
        assert_says(&caller.fail("get_task", get.clone()).await, expected);
        assert_says(
            &firm.grpc(Some(&caller.token), "get_task", &get).await.unwrap_err().to_string(),
            expected,
        );
    }
    firm.run(&["user", "update", "kim@firm.example", "--reactivate"]).await;
    firm.rights_spread().await;
    assert_says(&kim.fail("whoami", json!({})).await, "revoked");
}

#[tokio::test]
async fn a_leavers_teams_and_unfinished_tasks_go_to_their_successor() {
    let firm = Firm::start().await;
    let (sam, kim) = (firm.person("sam", "assistant").await, firm.person("kim", "assistant").await);
    let client = firm.client("Acme", &["sam"]).await;
    for title in ["done", "open"] {
        sam.task(json!({ "title": title, "client": client, "assignee": "me" })).await;
    }
    sam.task(json!({ "title": "private" })).await;
    sam.call("update_task", json!({ "task_id": 1, "expected_version": 1, "status": "done" })).await;

    firm.run(&["user", "deactivate", "sam@firm.example", "--reassign-to", "kim@firm.example"])
        .await;
    let mine = async || {
        Some(kim.call("list_tasks", json!({ "assignee": "me" })).await)
            .filter(|list| list["total"] == 2)
    };
    assert_eq!(
        column(&eventually("the tasks are handed over", mine).await["tasks"], "title"),
        ["private", "open"]
    );
    let change = &kim.call("task_history", json!({ "task_id": 2 })).await["events"][0];
    assert_has(
        change,
        json!({ "action": "reassigned", "before": { "assignee": "sam@firm.example" } }),
    );
    firm.events_where(2, |event| event["action"] == "reassign_task").await;
    let by_system = firm.json(&["call", "search_audit_log", r#"{"actor": "system"}"#]).await;
    assert_eq!(column(&by_system["events"], "action"), ["reassign_task"; 2]);
    assert_says(
        &kim.fail("create_task", json!({ "title": "T", "assignee": "sam" })).await,
        "USER_DEACTIVATED",
    );
    assert_says(
        &firm.try_run(&["user", "deactivate", "owner@localhost"]).await.unwrap_err(),
        "OWNER_PROTECTED",
    );
}

#[tokio::test]
async fn the_rate_limit_is_for_each_user() {
    let firm = Firm::with_settings("rate_limit = 5").await;
    let (sam, kim) = (firm.person("sam", "assistant").await, firm.person("kim", "assistant").await);
    let burst =
        futures_util::future::join_all((0..60).map(|_| sam.try_call("whoami", json!({})))).await;
    assert!(burst.iter().any(Result::is_ok));
    assert_says(
        &burst.into_iter().find_map(Result::err).unwrap(),
        "RATE_LIMITED: You are over the limit of 5 calls a second",
    );
    kim.call("whoami", json!({})).await;
}
