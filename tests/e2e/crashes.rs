//! What survives when processes die.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use serde_json::{Value, json};

use crate::support::{Firm, Mcp, Shape, assert_has, assert_says, column, eventually};

/// Every task's id by its title.
async fn all_tasks(caller: &Mcp) -> BTreeMap<String, Value> {
    let (mut tasks, mut token) = (BTreeMap::new(), json!(""));
    while !token.is_null() {
        let mut page =
            caller.call("list_tasks", json!({ "limit": 1000, "page_token": token })).await;
        for task in page["tasks"].as_array().unwrap() {
            assert!(
                tasks
                    .insert(task["title"].as_str().unwrap().to_owned(), task["id"].clone())
                    .is_none(),
                "doubled: {task}"
            );
        }
        token = page["next_page_token"].take();
    }
    tasks
}

#[tokio::test(flavor = "multi_thread")]
async fn after_kill_9_under_load_writes_and_events_agree() {
    let mut firm = Firm::with_settings("rate_limit = 0").await;
    let sam = firm.person("sam", "assistant").await;
    // The log keeps a title readable only if its task has a client.
    let client_id = firm.client("Acme", &["sam"]).await;
    let (acknowledged, stop) = (Arc::new(Mutex::new(Vec::new())), Arc::new(AtomicBool::new(false)));
    let writers = (0..16).map(|writer| {
        let (sam, acknowledged, stop) = (sam.clone(), acknowledged.clone(), stop.clone());
        tokio::spawn(async move {
            for n in (0..5000).take_while(|_| !stop.load(Ordering::Relaxed)) {
                let title = format!("{writer}-{n}");
                match sam
                    .try_call("create_task", json!({ "title": title, "client": client_id }))
                    .await
                {
                    Ok(_) => acknowledged.lock().unwrap().push(title),
                    Err(_) => tokio::time::sleep(Duration::from_millis(30)).await,
                }
            }
        })
    });
    let writers: Vec<_> = writers.collect();
    for victim in ["tasks", "audit", "gateway", "tasks"] {
        let before = acknowledged.lock().unwrap().len();
        eventually("writes go through", async || {
            (acknowledged.lock().unwrap().len() > before + 150).then_some(())
        })
        .await;
        firm.kill(victim).await;
        firm.restart(victim).await;
    }
    stop.store(true, Ordering::Relaxed);
    futures_util::future::try_join_all(writers).await.unwrap();

    let tasks = all_tasks(&sam).await;
    let events = firm
        .events_where(tasks.len(), |event| {
            event["action"] == "create_task" && event["outcome"] == "ok"
        })
        .await;
    assert!(
        acknowledged.lock().unwrap().iter().all(|title| tasks.contains_key(title)),
        "an acknowledged write is lost"
    );
    assert_eq!(events.len(), tasks.len());
    let recorded = events.iter().map(|event| {
        (event["inputs"]["title"].as_str().unwrap().to_owned(), event["record_id"].clone())
    });
    assert_eq!(recorded.collect::<BTreeMap<_, _>>(), tasks);

    let acknowledged: BTreeSet<_> = acknowledged.lock().unwrap().iter().cloned().collect();
    let of_acknowledged = |event: &Value| {
        event["inputs"]["title"].as_str().is_some_and(|title| acknowledged.contains(title))
    };
    assert_eq!(firm.events_where(0, of_acknowledged).await.len(), acknowledged.len());
}

#[tokio::test]
async fn a_reads_event_survives_a_kill_right_after_the_reply() {
    let mut firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    sam.call("list_tasks", json!({})).await;
    firm.kill("tasks").await;
    firm.restart("tasks").await;
    assert_eq!(firm.events_where(1, |event| event["action"] == "list_tasks").await.len(), 1);
}

#[tokio::test]
async fn sigterm_ends_cleanly_and_loses_nothing() {
    let mut firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    sam.task(json!({ "title": "Kept" })).await;
    assert!(firm.stop("tasks").await.success());
    assert_eq!(firm.events_where(1, |event| event["action"] == "create_task").await.len(), 1);
}

#[tokio::test]
#[ignore = "needs separate processes, so it runs in the team suite"]
async fn team_an_outage_of_nats_or_the_audit_service_stops_nothing() {
    assert!(Shape::chosen() == Shape::Team, "set CHANCERY_TEST_SHAPE=team");
    let mut firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    firm.kill("audit").await;
    sam.task(json!({ "title": "No audit service" })).await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    // JetStream has that event by now, and loses it with its storage.
    firm.lose_nats();
    sam.task(json!({ "title": "No NATS" })).await;
    firm.restart("audit").await;
    firm.restore_nats().await;

    // An export would read the outboxes itself, so only a search shows that the relays delivered.
    let events = eventually("both events are delivered", async || {
        let mut found =
            sam.try_call("search_audit_log", json!({ "action": "create_task" })).await.ok()?;
        found["events"].get(1).is_some().then(|| found["events"].take())
    });
    assert_eq!(column(&events.await, "record_id"), [2, 1]);
}

#[tokio::test]
#[ignore = "needs separate processes, so it runs in the team suite"]
async fn team_a_dead_service_costs_only_its_own_tools() {
    assert!(Shape::chosen() == Shape::Team, "set CHANCERY_TEST_SHAPE=team");
    let mut firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    let tools = sam.tools().await;
    firm.kill("cases").await;
    assert_says(&sam.fail("list_cases", json!({})).await, "UNAVAILABLE");
    assert_eq!(sam.tools().await, tools);
    sam.task(json!({ "title": "Still works" })).await;
    let events = firm.events_where(1, |event| event["action"] == "list_cases").await;
    assert_has(
        &events[0],
        json!({ "outcome": "error", "reason": "UNAVAILABLE", "provisional": true }),
    );

    firm.restart("cases").await;
    eventually("it is back", async || sam.try_call("list_cases", json!({})).await.ok()).await;
}

#[tokio::test]
#[ignore = "needs Postgres, so it runs in the team suite"]
async fn team_connections_that_closed_while_idle_fail_no_call() {
    assert!(Shape::chosen() == Shape::Team, "set CHANCERY_TEST_SHAPE=team");
    let firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    sam.task(json!({ "title": "Before" })).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'chancery'";
    sqlx::raw_sql(cut)
        .execute(&sqlx::PgPool::connect(&firm.database_url).await.unwrap())
        .await
        .unwrap();
    tokio::time::sleep(Duration::from_secs(2)).await;

    sam.task(json!({ "title": "After" })).await;
    sam.call("list_cases", json!({})).await;
}
