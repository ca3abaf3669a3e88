use serde_json::{Value, json};

use crate::support::{Firm, Folder, Mcp, assert_has, assert_says, column, eventually};

async fn search(caller: &Mcp, filter: Value, count: usize) -> Value {
    let found = async || {
        Some(caller.call("search_audit_log", filter.clone()).await["events"].take())
            .filter(|it| column(it, "seq").len() >= count)
    };
    let events = eventually("the search finds them", found).await;
    assert_eq!(column(&events, "seq").len(), count, "{filter}: {events}");
    events
}

#[tokio::test]
async fn an_event_says_what_happened_and_keeps_no_secret() {
    let firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    firm.run(&["client", "add", "Acme", "--tax-id", "98-7654321"]).await;
    sam.task(json!({ "title": "Readable", "description": "confidential" })).await;
    sam.fail(
        "create_task",
        json!({ "title": "Refused", "description": "confidential", "password": "hunter2" }),
    )
    .await;
    sam.fail("no_such_tool", json!({ "password": "hunter2" })).await;

    let events = firm.events_where(3, |event| event["actor"] == "sam@firm.example").await;
    let find = |outcome: &str, action: &str| {
        events.iter().find(|it| it["outcome"] == outcome && it["action"] == action).unwrap()
    };
    let (created, refused) = (find("ok", "create_task"), find("error", "create_task"));
    assert_has(
        created,
        json!({ "via": "mcp", "record_type": "task", "record_id": 1, "inputs": { "title": "Readable", "description": { "length": 12 } } }),
    );
    assert!(
        created["duration_ms"].as_f64().unwrap() > 0.0
            && created["time"].as_str().unwrap().ends_with('Z')
    );
    assert_eq!(refused["inputs"]["description"], created["inputs"]["description"]);
    assert_eq!(find("error", "mcp_request")["inputs"], json!({ "tool": "no_such_tool" }));

    firm.events_where(1, |event| event["action"] == "add_client").await;
    let log = Value::from(firm.events().await);
    assert_eq!(column(&log, "seq"), (1..=column(&log, "seq").len()).collect::<Vec<_>>());
    for secret in ["confidential", "hunter2", "98-7654321", &sam.token] {
        assert!(!log.to_string().contains(secret), "{secret}");
    }
}

#[tokio::test]
async fn a_partner_searches_by_any_field() {
    let firm = Firm::start().await;
    let (sam, pat) = (firm.person("sam", "assistant").await, firm.person("pat", "partner").await);
    let client = firm.client("Acme", &["sam"]).await;
    sam.task(json!({ "title": "T", "client": client })).await;
    sam.call("get_task", json!({ "task_id": 1 })).await;
    sam.fail("get_task", json!({ "task_id": 7 })).await;

    let all = search(&pat, json!({ "actor": "sam" }), 3).await;
    assert_eq!(column(&all, "action"), ["get_task", "get_task", "create_task"]);
    search(&pat, json!({ "record_type": "task", "record_id": 1 }), 2).await;
    search(&pat, json!({ "client": "Acme", "action": "get_task" }), 1).await;
    search(&pat, json!({ "outcome": "error" }), 1).await;
    search(&pat, json!({ "actor": "sam", "since": all[1]["time"], "until": all[1]["time"] }), 1)
        .await;
    search(&pat, json!({ "until": "2020-01-01" }), 0).await;
    let first = pat.call("search_audit_log", json!({ "actor": "sam", "limit": 2 })).await;
    assert_eq!(
        search(&pat, json!({ "actor": "sam", "page_token": first["next_page_token"] }), 1).await[0],
        all[2]
    );
    assert_says(
        &pat.fail("search_audit_log", json!({ "since": "yesterday" })).await,
        "`since` must be a day",
    );
}

#[tokio::test]
async fn an_assistants_own_log_gives_nothing_hidden_away() {
    let firm = Firm::start().await;
    let (sam, pat) = (firm.person("sam", "assistant").await, firm.person("pat", "partner").await);
    pat.task(json!({ "title": "Hidden", "client": firm.client("Hidden", &[]).await })).await;
    sam.task(json!({ "title": "Ours for now", "client": firm.client("Ours", &["sam"]).await }))
        .await;
    sam.fail("get_task", json!({ "task_id": 1 })).await;
    sam.fail("get_task", json!({ "task_id": 9 })).await;

    let events = search(&sam, json!({ "action": "get_task", "outcome": "error" }), 2).await;
    for field in ["outcome", "reason", "client_id", "record_type"] {
        assert_eq!(events[0][field], events[1][field], "{field}");
    }
    search(&sam, json!({ "outcome": "denied" }), 0).await;
    search(&sam, json!({ "actor": "pat" }), 0).await;
    assert_has(
        &search(&pat, json!({ "outcome": "denied" }), 1).await[0],
        json!({ "record_id": 1, "client_id": 1 }),
    );

    search(&sam, json!({ "action": "create_task" }), 1).await;
    firm.run(&["client", "unassign", "Ours", "sam@firm.example"]).await;
    firm.rights_spread().await;
    search(&sam, json!({ "action": "create_task" }), 0).await;
    assert_says(
        &firm.try_run(&["audit", "export", "--user", "sam@firm.example"]).await.unwrap_err(),
        "PERMISSION_DENIED",
    );
}

#[tokio::test]
async fn a_call_whose_event_cannot_be_stored_fails_and_changes_nothing() {
    let folder = Folder::new("");
    folder.run(&["call", "create_task", r#"{"title": "Before"}"#]).await;
    let tasks = rusqlite::Connection::open(folder.path().join("store/tasks.db")).unwrap();
    tasks
        .execute_batch(
            "CREATE TRIGGER jam BEFORE INSERT ON outbox BEGIN SELECT RAISE(ABORT, 'jammed'); END",
        )
        .unwrap();
    assert!(folder.try_run(&["call", "create_task", r#"{"title": "During"}"#]).await.is_err());
    assert!(
        !folder
            .try_run(&["call", "get_task", r#"{"task_id": 1}"#])
            .await
            .unwrap_err()
            .contains("Before")
    );

    tasks.execute_batch("DROP TRIGGER jam").unwrap();
    assert_eq!(column(&folder.json(&["call", "list_tasks"]).await["tasks"], "title"), ["Before"]);
}

#[tokio::test]
async fn an_event_that_is_delivered_twice_is_logged_once() {
    let folder = Folder::new("");
    folder.run(&["call", "create_task", r#"{"title": "Once"}"#]).await;
    let open =
        |name: &str| rusqlite::Connection::open(folder.path().join("store").join(name)).unwrap();
    let entry: Vec<u8> =
        open("audit.db").query_row("SELECT entry FROM events", [], |row| row.get(0)).unwrap();
    let again = chancery_proto::audit::AppendEventsRequest {
        entries: vec![entry.clone().into(), entry.into()],
    };
    open("tasks.db")
        .execute("INSERT INTO outbox (entries) VALUES (?)", [prost::Message::encode_to_vec(&again)])
        .unwrap();

    assert_eq!(column(&folder.events().await.into(), "action"), ["create_task"]);
    assert_eq!(
        open("tasks.db")
            .query_row("SELECT count(*) FROM outbox", [], |row| row.get::<_, i64>(0))
            .unwrap(),
        0
    );
}
