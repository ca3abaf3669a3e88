//! The tasks service while the directory does not answer.

use std::{process::Command, time::Duration};

use serde_json::json;

use crate::support::{Firm, Shape, assert_says};

fn send_signal(signal: &str, process_id: u32) {
    assert!(
        Command::new("kill").args([signal, &process_id.to_string()]).status().unwrap().success()
    );
}

#[tokio::test]
#[ignore = "needs separate processes; the team suite runs it"]
async fn a_call_that_waits_for_the_directory_delays_no_other() {
    let firm = Firm::start().await;
    assert!(firm.shape == Shape::Team, "set CHANCERY_TEST_SHAPE=team");
    let pat = firm.person("pat", "partner").await;
    firm.person("sam", "assistant").await;
    let project_id = firm.project("Hidden", Some(firm.client("Hidden", &[]).await)).await;
    pat.call("create_new_case", json!({ "project_id": project_id, "title": "Hidden" })).await;
    let task_id = pat.task(json!({ "title": "Assigned", "assignee": "sam" })).await;
    firm.rights_spread().await;

    send_signal("-STOP", firm.get_process_id("directory"));
    let waiting =
        pat.fail("update_task", json!({ "task_id": task_id, "expected_version": 1, "case_id": 1 }));
    let others = async {
        // Nothing observable marks the start of the wait, which lasts at least five seconds.
        tokio::time::sleep(Duration::from_secs(1)).await;
        pat.try_call("get_task", json!({ "task_id": task_id })).await?;
        pat.try_call("create_task", json!({ "title": "Other" })).await
    };
    let mut waiting = Box::pin(waiting);
    let first_result = tokio::select! {
        biased;
        refusal = &mut waiting => Err(format!("the other calls had not finished before {refusal}")),
        result = others => result,
    };
    send_signal("-CONT", firm.get_process_id("directory"));
    assert_eq!(first_result.unwrap()["task"]["version"], 1);
    assert_says(&waiting.await, "ASSIGNEE_LACKS_ACCESS");
}
