//! Moving a case to another project.

use serde_json::{Value, json};

use super::files::{list_files, upload_file};
use crate::{
    documents::{ACME, Desk, invoice},
    support::{Firm, Mcp, assert_has, assert_says, column, eventually},
};

async fn list_tasks(caller: &Mcp, filter: Value) -> Value {
    let mut list = caller.call("list_tasks", filter).await;
    assert_eq!(list["total"], list["tasks"].as_array().unwrap().len());
    list["tasks"].take()
}

async fn move_case(caller: &Mcp, expected_version: i64, project_id: i64) -> Result<Value, String> {
    caller
        .try_call(
            "update_case",
            json!({ "case_id": 1, "expected_version": expected_version, "project_id": project_id }),
        )
        .await
}

#[tokio::test]
async fn tasks_and_files_follow_a_case_and_nothing_leaks_to_either_team() {
    let desk = Desk::open("").await;
    let (firm, sam, pat) = (&desk.firm, &desk.sam, &desk.pat);
    let kim = firm.person("kim", "assistant").await;
    let bolt = firm.client("Bolt Fasteners GmbH", &["kim"]).await;
    let (old_project, new_project) =
        (firm.project("Acme", Some(1)).await, firm.project("Bolt", Some(bolt)).await);
    sam.call(
        "create_new_case",
        json!({ "project_id": old_project, "title": "VAT", "description": "ACME-ONLY" }),
    )
    .await;
    sam.call("update_case", json!({ "case_id": 1, "expected_version": 1, "description": "" }))
        .await;
    sam.task(json!({ "title": "ACME-ONLY", "case_id": 1, "assignee": "me" })).await;
    sam.call("update_task", json!({ "task_id": 1, "expected_version": 1, "title": "File" })).await;
    sam.call(
        "upload_file_metadata",
        json!({ "case_id": 1, "filename": "later.pdf", "file_size": 9 }),
    )
    .await;
    let notes_id = upload_file(&desk, sam, 1, "notes.txt", "Notes about the quarter.").await;
    let bolt_bill_id =
        upload_file(&desk, sam, 1, "bolt.pdf", invoice("Bolt Fasteners GmbH", "B-1")).await;
    let acme_bill_id = upload_file(&desk, sam, 1, "ACME-ONLY.pdf", invoice(ACME, "A-1")).await;

    assert_says(&move_case(sam, 2, new_project).await.unwrap_err(), "NOT_FOUND: Project");
    assert_says(&move_case(&kim, 2, new_project).await.unwrap_err(), "NOT_FOUND: Case");
    assert_says(&move_case(pat, 1, new_project).await.unwrap_err(), "VERSION_CONFLICT");
    assert_has(
        &move_case(pat, 2, new_project).await.unwrap(),
        json!({ "case": { "project_id": new_project, "client_id": bolt, "total_files": 3 }, "move_pending": false }),
    );

    assert_has(
        &list_tasks(&kim, json!({ "case_id": 1 })).await[0],
        json!({ "title": "File", "client_id": bolt, "assignee": null }),
    );
    assert_eq!(
        column(&list_files(&kim, 1).await, "filename"),
        ["bolt.pdf", "notes.txt", "later.pdf"]
    );
    let documents = kim.call("list_documents", json!({ "client": bolt })).await["documents"].take();
    assert_eq!(column(&documents, "document_id"), [bolt_bill_id, notes_id]);
    for (tool, request) in
        [("case_history", json!({ "case_id": 1 })), ("task_history", json!({ "task_id": 1 }))]
    {
        let events = kim.call(tool, request.clone()).await["events"].take();
        assert_eq!(
            (column(&events, "action"), column(&events, "before")),
            (vec![json!("moved")], vec![json!({})])
        );
        assert_eq!(events[0]["actor"], "pat@firm.example");
        assert_says(&pat.call(tool, request.clone()).await.to_string(), "ACME-ONLY");
        assert_says(&sam.fail(tool, request).await, "NOT_FOUND");
    }
    assert_says(
        &kim.fail("read_document", json!({ "document_id": acme_bill_id })).await,
        "NOT_FOUND",
    );

    assert_eq!(list_tasks(sam, json!({})).await, json!([]));
    assert_eq!(sam.call("list_recent_file_uploads", json!({})).await["uploads"], json!([]));
    let documents = sam.call("list_documents", json!({})).await["documents"].take();
    assert_eq!(
        (column(&documents, "document_id"), &documents[0]["case_id"]),
        (vec![json!(acme_bill_id)], &Value::Null)
    );

    for action in ["update_case", "move_task", "move_document"] {
        firm.events_where(1, |event| {
            event["action"] == action && event["client_ids"] == json!([1, bolt])
        })
        .await;
    }
}

#[tokio::test]
async fn a_move_discloses_nothing_that_the_mover_could_not_see() {
    let desk = Desk::open("").await;
    let (firm, sam, pat) = (&desk.firm, &desk.sam, &desk.pat);
    let (hidden, office) =
        (firm.project("Hidden", Some(2)).await, firm.project("Office", None).await);
    let acme = firm.project("Acme", Some(1)).await;
    pat.call("create_new_case", json!({ "project_id": hidden, "title": "Case" })).await;
    pat.task(json!({ "title": "of a hidden client", "case_id": 1 })).await;
    upload_file(&desk, pat, 1, "hidden.txt", "Notes about a hidden client.").await;

    move_case(pat, 1, office).await.unwrap();
    assert_has(&list_tasks(pat, json!({ "case_id": 1 })).await[0], json!({ "client_id": 2 }));
    assert_eq!(list_files(sam, 1).await, json!([]));
    pat.task(json!({ "title": "private to pat", "case_id": 1 })).await;
    sam.task(json!({ "title": "private to sam", "case_id": 1 })).await;
    upload_file(&desk, pat, 1, "pat.txt", "Notes that only partners can read.").await;
    let own_id = upload_file(&desk, sam, 1, "sam.txt", "Notes that their uploader can read.").await;

    move_case(sam, 2, acme).await.unwrap();
    let tasks = list_tasks(sam, json!({})).await;
    assert_eq!(
        (column(&tasks, "title"), column(&tasks, "client_id")),
        (vec![json!("private to sam")], vec![json!(1)])
    );
    assert_eq!(
        column(&list_tasks(pat, json!({})).await, "case_id"),
        [json!(1), Value::Null, Value::Null]
    );
    assert_eq!(column(&list_files(pat, 1).await, "document_id"), [own_id]);
    assert_eq!(
        column(&sam.call("list_documents", json!({})).await["documents"], "document_id"),
        [own_id]
    );
}

#[tokio::test]
async fn a_move_completes_after_a_crash() {
    const TASK_COUNT: usize = 450;
    let mut firm = Firm::start().await;
    let pat = firm.person("pat", "partner").await;
    let (acme, bolt) = (firm.client("Acme", &[]).await, firm.client("Bolt", &[]).await);
    let (old_project, new_project) =
        (firm.project("Acme", Some(acme)).await, firm.project("Bolt", Some(bolt)).await);
    pat.call("create_new_case", json!({ "project_id": old_project, "title": "Case" })).await;
    for _ in 0..TASK_COUNT / 30 {
        futures_util::future::join_all(
            (0..30).map(|_| pat.task(json!({ "title": "T", "case_id": 1 }))),
        )
        .await;
    }

    // The kill follows the case's commit, while its tasks wait for the next poll or are partly moved.
    let mover = pat.clone();
    tokio::spawn(async move { move_case(&mover, 1, new_project).await });
    eventually("the case has moved", async || {
        (pat.call("get_case", json!({ "case_id": 1 })).await["case"]["client_id"] == bolt)
            .then_some(())
    })
    .await;
    firm.kill("tasks").await;
    firm.restart("tasks").await;

    let tasks = eventually("every task has followed", async || {
        let mut list =
            pat.try_call("list_tasks", json!({ "client": bolt, "limit": 1000 })).await.ok()?;
        (list["total"] == TASK_COUNT).then(|| list["tasks"].take())
    })
    .await;
    assert_eq!(column(&tasks, "version"), [2; TASK_COUNT]);
    assert_eq!(
        firm.events_where(TASK_COUNT, |event| event["action"] == "move_task").await.len(),
        TASK_COUNT
    );
}
