use futures_util::future::join_all;
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::support::{Firm, Mcp};

/// Many are in flight at once, so that they share transactions, and many are refused.
#[tokio::test]
async fn a_total_is_the_length_of_the_whole_list_after_any_changes() {
    let (firm, mut random) = (Firm::start().await, SmallRng::seed_from_u64(10));
    let people = [firm.person("sam", "assistant").await, firm.person("pat", "partner").await];
    let clients = [
        json!(firm.client("Own", &["sam"]).await),
        json!(firm.client("Other", &[]).await),
        Value::Null,
    ];
    let assignees = [json!("sam@firm.example"), json!("pat@firm.example"), Value::Null];
    for _ in 0..6 {
        let calls = (0..40).map(|_| {
            let mut pick = |choices: &[Value]| choices.choose(&mut random).unwrap().clone();
            let mut change = json!({ "client": pick(&clients), "assignee": pick(&assignees),
                "title": pick(&[json!("Rent"), json!("Tax")]), "priority": pick(&[json!("low"), json!("high")]) });
            let (task_id, version) = (random.random_range(1..30), random.random_range(1..3));
            let target = json!({ "task_id": task_id, "expected_version": version });
            let (tool, arguments) = match random.random_range(0..5) {
                0 => ("archive_task", target),
                1 | 2 => {
                    (change["task_id"], change["expected_version"]) = (task_id.into(), version.into());
                    change["status"] = "done".into();
                    ("update_task", change)
                }
                _ => ("create_task", change),
            };
            people.choose(&mut random).unwrap().try_call(tool, arguments)
        });
        join_all(calls).await;
    }

    let filters = [
        json!({}),
        json!({ "include_archived": true }),
        json!({ "status": "done" }),
        json!({ "unfinished": true, "priority": "high" }),
        json!({ "assignee": "sam@firm.example" }),
        json!({ "search": "rEnT" }),
    ];
    for caller in &people {
        for filter in &filters {
            let (totals, listed) = page_through(caller, filter.clone()).await;
            assert!(
                listed > 3 && totals.iter().all(|total| *total == listed),
                "{filter}: {listed}, {totals:?}"
            );
        }
    }
}

/// Each page's total, and how many rows they had in all.
async fn page_through(caller: &Mcp, mut filter: Value) -> (Vec<Value>, usize) {
    let (mut totals, mut listed) = (Vec::new(), 0);
    filter["limit"] = 2.into();
    loop {
        let mut page = caller.call("list_tasks", filter.clone()).await;
        listed += page["tasks"].as_array().unwrap().len();
        totals.push(page["total"].take());
        filter["page_token"] = page["next_page_token"].take();
        if filter["page_token"].is_null() {
            return (totals, listed);
        }
    }
}
