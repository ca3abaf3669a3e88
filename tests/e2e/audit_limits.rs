//! The log is complete when it is exported, and bounded under a flood.

use serde_json::{Value, json};

use crate::support::{Firm, Folder, Shape, assert_has, assert_says, column};

#[tokio::test]
async fn the_first_call_on_the_demo_is_the_last_line_of_the_export() {
    let directory = Folder::new("");
    directory
        .run(&[
            "call",
            "list_tasks",
            r#"{"overdue": true}"#,
            "--demo",
            "--user",
            "assistant@demo.example",
        ])
        .await;
    let events = directory.events().await;
    assert_has(
        events.last().unwrap(),
        json!({ "action": "list_tasks", "actor": "assistant@demo.example" }),
    );
}

#[tokio::test]
async fn an_export_has_every_call_that_returned_before_it() {
    let mut firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    let pat = firm.person("pat", "partner").await;
    let count_reads = async |firm: &Firm| {
        let mut log = firm.grpc(Some(&pat.token), "export_audit_log", &json!({})).await.unwrap();
        column(&log["events"].take(), "action")
            .iter()
            .filter(|action| **action == "list_tasks")
            .count()
    };
    sam.call("list_tasks", json!({})).await;
    assert_eq!(count_reads(&firm).await, 1);

    if firm.shape == Shape::Team {
        firm.lose_nats();
        sam.call("list_tasks", json!({})).await;
        firm.kill("tasks").await;
        assert_eq!(count_reads(&firm).await, 2, "with NATS and the service down");
    }
}

#[tokio::test]
async fn refused_arguments_are_shortened_and_pages_are_bounded() {
    let firm = Firm::start().await;
    let (sam, pat) = (firm.person("sam", "assistant").await, firm.person("pat", "partner").await);
    let long_sql = format!("SELECT '{}'", "\u{1}".repeat(99_000));
    sam.fail("query_database", json!({ "source": "tasks", "sql_query": long_sql })).await;
    sam.fail(&"x".repeat(100_000), json!({})).await;
    let events = firm.events_where(2, |event| event["actor"] == "sam@firm.example").await;
    for event in &events {
        assert!(event["inputs"].to_string().len() <= 4096, "{}", event["action"]);
    }
    let query = events.iter().find(|event| event["action"] == "query_database").unwrap();
    assert_has(&query["inputs"], json!({ "source": "tasks", "sql_query": { "length": 99_009 } }));
    assert_says(query["inputs"]["sql_query"]["start"].as_str().unwrap(), "SELECT '");

    let valid_sql = format!("SELECT length('{}')", "\u{1}".repeat(9_900));
    for _ in 0..30 {
        sam.call("query_database", json!({ "source": "tasks", "sql_query": valid_sql })).await;
    }
    firm.events().await;
    for (action, arguments) in
        [("search_audit_log", json!({ "limit": 1000 })), ("export_audit_log", json!({}))]
    {
        let page = firm.grpc(Some(&pat.token), action, &arguments).await.unwrap();
        assert!(page["truncated"] == true && page.to_string().len() < 1_200_000, "{action}");
    }
}

#[tokio::test]
async fn a_flood_of_refusals_is_counted() {
    let mut firm = Firm::with_settings("rate_limit = 20").await;
    let sam = firm.person("sam", "assistant").await;
    let mut refusal_count = 0;
    while refusal_count < 300 {
        let calls = (0..50).map(|_| sam.try_call("list_tasks", json!({})));
        let results = futures_util::future::join_all(calls).await;
        refusal_count += results.iter().filter(|result| result.is_err()).count() as i64;
    }
    // A process writes its counts every 30 seconds, and when it stops.
    assert!(firm.stop("tasks").await.success());
    let events: Vec<Value> = firm.events_where(1, |event| event["reason"] == "RATE_LIMITED").await;
    assert!(events.len() < 10, "{} events", events.len());
    let counted = events.iter().map(|event| event["repeat_count"].as_i64().unwrap_or(1));
    assert_eq!(counted.sum::<i64>(), refusal_count);
}
