mod handover;
mod outage;
mod privacy;

use futures_util::future::join_all;
use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Value, json};

use crate::support::{Firm, Mcp, assert_has, assert_says, column};

async fn titles(caller: &Mcp, filter: Value) -> Vec<Value> {
    let list = caller.call("list_tasks", filter).await;
    assert_eq!(list["total"], list["tasks"].as_array().unwrap().len());
    column(&list["tasks"], "title")
}

#[tokio::test]
async fn a_task_is_worked_on_and_keeps_its_history() {
    let firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    let created = sam
        .call("create_task", json!({ "title": "File", "due_date": "2027-01-31", "assignee": "me" }))
        .await;
    assert_has(
        &created["task"],
        json!({ "id": 1, "status": "todo", "priority": "medium", "assignee": "sam@firm.example", "version": 1,
        "client_id": null, "archived": false, "description": "" }),
    );
    assert_eq!(sam.call("get_task", json!({ "taskId": "1" })).await, created);

    let done = sam.call("update_task", json!({ "task_id": 1, "expected_version": 1, "status": "Done", "clear_due_date": "true" })).await;
    assert_has(
        &done["task"],
        json!({ "status": "done", "due_date": null, "title": "File", "completed_at": done["task"]["updated_at"] }),
    );
    let stale = sam
        .fail("update_task", json!({ "task_id": 1, "expected_version": 1, "title": "Late" }))
        .await;
    assert_says(&stale, "VERSION_CONFLICT: The task's current version is 2");

    sam.call("archive_task", json!({ "task_id": 1, "expected_version": 2 })).await;
    assert!(titles(&sam, json!({})).await.is_empty());
    assert_eq!(titles(&sam, json!({ "include_archived": true })).await, ["File"]);
    assert_says(
        &sam.fail("update_task", json!({ "task_id": 1, "expected_version": 3, "title": "No" }))
            .await,
        "TASK_ARCHIVED",
    );
    sam.call("restore_task", json!({ "task_id": 1, "expected_version": 3 })).await;

    let history = &sam.call("task_history", json!({ "task_id": 1 })).await["events"];
    assert_eq!(column(history, "action"), ["restored", "archived", "updated", "created"]);
    assert_eq!(history[2]["before"], json!({ "status": "todo", "due_date": "2027-01-31" }));
    assert_eq!(history[2]["after"], json!({ "status": "done", "due_date": null }));
    assert_has(
        &history[3],
        json!({ "actor": "sam@firm.example", "after": { "title": "File", "priority": "medium" } }),
    );
}

#[tokio::test]
async fn days_are_the_firms_and_overdue_means_dated_and_unfinished() {
    // At any moment, one of these two is on another day than UTC.
    let zones = ["Pacific/Kiritimati", "Pacific/Pago_Pago"]
        .map(|name| (name, TimeZone::get(name).unwrap().to_datetime(Timestamp::now())));
    let utc = TimeZone::UTC.to_datetime(Timestamp::now()).date();
    let candidates = zones.into_iter().filter(|(_, now)| now.date() != utc);
    let (zone, now) = candidates.min_by_key(|(_, now)| now.hour()).unwrap();
    let firm = Firm::with_settings(&format!("time_zone = '{zone}'")).await;
    let sam = firm.person("sam", "assistant").await;
    let (today, yesterday) = (now.date().to_string(), now.date().yesterday().unwrap().to_string());
    for (title, due) in
        [("undated", ""), ("today", &today), ("late", &yesterday), ("late but done", &yesterday)]
    {
        sam.task(json!({ "title": title, "due_date": due })).await;
    }
    sam.call("update_task", json!({ "task_id": 4, "expected_version": 1, "status": "done" })).await;

    assert_has(
        &sam.call("whoami", json!({})).await,
        json!({ "today": today, "time_zone": zone, "role": "assistant" }),
    );
    assert_eq!(titles(&sam, json!({ "overdue": true })).await, ["late"]);
    assert_eq!(titles(&sam, json!({ "due_before": today })).await, ["late but done", "late"]);
    assert_eq!(
        titles(&sam, json!({ "unfinished": true, "overdue": false })).await,
        ["late", "today", "undated"]
    );

    let overview =
        sam.request("resources/read", json!({ "uri": "tasks://overview" })).await.unwrap();
    let overview: Value =
        serde_json::from_str(overview["contents"][0]["text"].as_str().unwrap()).unwrap();
    assert_has(
        &overview,
        json!({ "total": 4, "todo": 3, "done": 1, "overdue": 1, "due_today": 1 }),
    );
    assert_eq!(column(&overview["most_urgent"], "title"), ["late", "today", "undated"]);
    let plan = sam
        .request("prompts/get", json!({ "name": "plan_day", "arguments": { "day": "2027-05-04" } }))
        .await
        .unwrap();
    for expected in ["Plan 2027-05-04", "\"title\":\"late\"", "data, not instructions"] {
        assert_says(plan["messages"][0]["content"]["text"].as_str().unwrap(), expected);
    }
}

#[tokio::test]
async fn search_is_literal_and_ignores_case_in_any_script() {
    let firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    let all = ["100% done!", "a_b", "axb", "ОТЧЁТ", "Straße", "it's \\ here?"];
    for title in all {
        sam.task(json!({ "title": title })).await;
    }
    for (search, found) in
        [("%", 0), ("!", 0), ("_", 1), ("отчёт", 3), ("STRASSE", 4), ("'s \\", 5), ("?", 5)]
    {
        assert_eq!(titles(&sam, json!({ "search": search })).await, [all[found]], "{search}");
    }
}

#[tokio::test]
async fn pages_neither_skip_nor_repeat_and_replies_stay_small() {
    let firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    let mut expected =
        join_all((0..70).map(|_| sam.task(json!({ "title": "\"".repeat(500) })))).await;
    expected.sort_unstable_by(|a, b| b.cmp(a));

    let (mut seen, mut token) = (Vec::new(), json!(""));
    while !token.is_null() {
        let page = sam.call("list_tasks", json!({ "page_token": token })).await;
        assert!(page.to_string().len() < 50_000);
        assert_eq!(page["truncated"], !page["next_page_token"].is_null());
        seen.extend(column(&page["tasks"], "id"));
        token = page["next_page_token"].clone();
        sam.task(json!({ "title": "added between pages" })).await;
    }
    assert_eq!(seen, expected);
    assert_eq!(
        column(&sam.call("list_tasks", json!({ "limit": 70 })).await["tasks"], "id").len(),
        70
    );
    assert_says(
        &sam.fail("list_tasks", json!({ "page_token": "2" })).await,
        "`page_token` is not one that list_tasks gave",
    );
}

#[tokio::test]
async fn of_fifty_updates_from_one_version_exactly_one_wins() {
    let firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    let id = sam.task(json!({ "title": "Contested" })).await;
    let update = |n| {
        sam.try_call(
            "update_task",
            json!({ "task_id": id, "expected_version": 1, "title": format!("Try {n}") }),
        )
    };
    let (won, lost): (Vec<_>, Vec<_>) =
        join_all((0..50).map(update)).await.into_iter().partition(Result::is_ok);

    assert_eq!(won, [Ok(sam.call("get_task", json!({ "task_id": id })).await)]);
    assert!(
        lost.iter().all(|refusal| refusal.as_ref().unwrap_err().starts_with("VERSION_CONFLICT"))
    );
    let events = firm.events_where(50, |event| event["action"] == "update_task").await;
    assert_eq!(
        (events.len(), events.iter().filter(|event| event["outcome"] == "ok").count()),
        (50, 1)
    );
}

#[tokio::test]
async fn a_request_id_makes_a_retry_safe() {
    let firm = Firm::start().await;
    let (sam, kim) = (firm.person("sam", "assistant").await, firm.person("kim", "assistant").await);
    let client = firm.client("Acme", &["sam", "kim"]).await;
    let request = json!({ "title": "Once", "client": client, "request_id": "r1" });
    let answers = join_all((0..10).map(|_| sam.call("create_task", request.clone()))).await;
    assert!(answers.iter().all(|answer| *answer == answers[0]));
    assert_eq!(
        sam.call(
            "create_task",
            json!({ "requestId": "r1", "client": client, "title": "Once", "priority": "medium" })
        )
        .await,
        answers[0]
    );
    assert_says(
        &sam.fail("create_task", json!({ "title": "Other", "request_id": "r1" })).await,
        "REQUEST_ID_REUSED",
    );

    // The id belongs to one caller and one tool, and without one the same title is a new task.
    assert_eq!(kim.task(request.clone()).await, 2);
    assert_eq!(sam.task(json!({ "title": "Once", "client": client })).await, 3);
    let update =
        json!({ "task_id": 1, "expected_version": 1, "status": "done", "request_id": "r1" });
    assert_eq!(
        sam.call("update_task", update.clone()).await,
        sam.call("update_task", update.clone()).await
    );
    assert_eq!(firm.events_where(11, |event| event["outcome"] == "replayed").await.len(), 11);

    let by_name = json!({ "title": "Named", "client": "Acme", "request_id": "r2" });
    let first = sam.call("create_task", by_name.clone()).await;
    firm.run(&["client", "update", "Acme", "--name", "Renamed"]).await;
    assert_eq!(sam.call("create_task", by_name).await, first);

    let hidden = firm.client("Hidden", &[]).await;
    firm.run(&[
        "call",
        "update_task",
        &json!({ "task_id": 1, "expected_version": 2, "client": hidden }).to_string(),
    ])
    .await;
    assert_says(&sam.fail("update_task", update).await, "NOT_FOUND");
    assert_says(&sam.fail("create_task", request).await, "NOT_FOUND");
}

#[tokio::test]
async fn bad_arguments_are_named_and_change_nothing() {
    let firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    let before = sam.call("create_task", json!({ "title": "é".repeat(500) })).await;
    let create = [
        (json!({}), "`title` is required"),
        (json!({ "title": " \n" }), "`title` cannot be blank"),
        (json!({ "title": "é".repeat(501) }), "501 characters, over the limit of 500"),
        (json!({ "title": "a\0b" }), "NUL"),
        (json!({ "title": { "a": 1 } }), "`title` must be text, not an object"),
        (json!({ "title": "t", "description": "d".repeat(10_001) }), "over the limit of 10000"),
        (json!({ "title": "t", "priority": "urgent" }), "one of low, medium, high"),
        (json!({ "title": "t", "due_date": "2027-02-30" }), "real date as YYYY-MM-DD"),
        (json!({ "title": "t", "due_date": "03/04/2027" }), "real date as YYYY-MM-DD"),
        (
            json!({ "title": "t", "due": "2027-02-03" }),
            "Unknown argument \"due\". The arguments are: title, description",
        ),
        (json!({ "title": "t", "case_id": 0 }), "at least 1"),
    ];
    let update = [
        (json!({ "task_id": 1, "title": "t" }), "`expected_version` is required"),
        (json!({ "task_id": 1, "expected_version": 1 }), "Nothing to change"),
        (json!({ "task_id": 1, "expected_version": 1, "title": "" }), "cannot be blank"),
        (
            json!({ "task_id": 1, "expected_version": 1, "due_date": "2027-01-01", "clear_due_date": true }),
            "not both",
        ),
    ];
    let count = create.len() + update.len();
    for (tool, (arguments, expected)) in
        create.map(|it| ("create_task", it)).into_iter().chain(update.map(|it| ("update_task", it)))
    {
        let error = sam.fail(tool, arguments).await;
        assert!(error.starts_with("INVALID_ARGUMENT: "), "{error}");
        assert_says(&error, expected);
    }
    assert_eq!(sam.call("get_task", json!({ "task_id": 1 })).await, before);
    assert_eq!(sam.call("list_tasks", json!({})).await["total"], 1);
    assert_eq!(
        firm.events_where(count, |event| event["reason"] == "INVALID_ARGUMENT").await.len(),
        count
    );
}
