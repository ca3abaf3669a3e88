//! People's decisions on documents, and what is derived from them.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::{ACME, Desk, HIDDEN, invoice};
use crate::support::{assert_has, assert_says, column, eventually};

impl Desk {
    async fn list_inbox_ids(&self, arguments: Value) -> Vec<Value> {
        column(&self.pat.call("list_inbox", arguments).await["documents"], "document_id")
    }
}

#[tokio::test]
async fn an_assistants_token_cannot_take_a_persons_decision() {
    let desk = Desk::open("").await;
    desk.ingest(invoice("Sprocket Direct", "A-1"), &["--client", ACME, "--hold"]).await;
    let server = format!("http://{}", desk.firm.address);
    for arguments in [
        &["file", "1", ACME][..],
        &["correct", "1", "recipient", ACME],
        &["reject", "1"],
        &["restore", "1"],
        &["remove-alias", "1"],
    ] {
        let mut command =
            desk.firm.command(&[&["document"], arguments, &["--server", &server]].concat());
        let output = command.env("CHANCERY_TOKEN", &desk.sam.token).output().await.unwrap();
        assert_says(&String::from_utf8_lossy(&output.stderr), "--allow-review");
    }
    assert_eq!(desk.list_inbox_ids(json!({})).await, [1]);
}

#[tokio::test]
async fn refiling_is_logged_under_both_clients() {
    let desk = Desk::open("").await;
    desk.ingest(invoice(ACME, "A-1"), &[]).await;
    desk.firm.run(&["document", "file", "1", HIDDEN]).await;
    desk.firm.events_where(1, |event| event["action"] == "place_document").await;
    for client in [ACME, HIDDEN] {
        let filter = json!({ "client": client, "action": "place_document" });
        let found = desk.pat.call("search_audit_log", filter).await;
        assert_eq!(column(&found["events"], "record_id"), [1], "{client}");
    }
}

#[tokio::test]
async fn a_decision_on_a_stale_version_is_refused() {
    let desk = Desk::open("").await;
    desk.ingest(invoice("Sprocket Direct", "A-1"), &[]).await;
    let version = desk.pat.call("list_inbox", json!({})).await["documents"][0]["version"].take();
    // A rematch that changes no decision keeps the version.
    desk.firm.client("Birch Inc", &[]).await;
    let flag = format!("--expected-version={version}");
    desk.firm.run(&["document", "file", "1", ACME, &flag]).await;
    for arguments in [
        &["reject", "1"][..],
        &["file", "1", HIDDEN],
        &["correct", "1", "total", "1"],
        &["delete", "1"],
    ] {
        let result = desk.firm.try_run(&[&["document"], arguments, &[&flag]].concat()).await;
        assert_says(&result.unwrap_err(), "current version");
    }
    let stale = json!({ "document_id": 1, "reason": "Unsure", "expected_version": version });
    assert_says(&desk.sam.fail("send_to_review", stale).await, "VERSION_CONFLICT");
}

#[tokio::test]
async fn withdrawing_a_learned_alias_sends_what_it_filed_to_review() {
    let desk = Desk::open("").await;
    desk.ingest(invoice("Sprocket Direct", "A-1"), &[]).await;
    desk.firm.run(&["document", "file", "1", ACME]).await;
    for (number, flags) in [("A-2", &[][..]), ("A-3", &[]), ("A-4", &["--client", ACME])] {
        assert_eq!(desk.ingest(invoice("Sprocket Direct", number), flags).await["client"], ACME);
    }
    // Neither a stated nor a confirmed filing depends on the alias.
    desk.firm.run(&["document", "file", "3", ACME]).await;
    desk.firm.run(&["document", "file", "1", HIDDEN]).await;
    assert_eq!(desk.list_inbox_ids(json!({})).await, [2]);
    assert_says(&desk.sam.fail("read_document", json!({ "document_id": 2 })).await, "NOT_FOUND");

    assert_eq!(desk.ingest(invoice("Sprocket Direct", "A-5"), &[]).await["client"], HIDDEN);
    let listed = desk.firm.run(&["document", "aliases"]).await;
    assert!(listed.contains("Sprocket Direct") && listed.contains(HIDDEN), "{listed}");
    let for_sam = desk.firm.grpc(Some(&desk.sam.token), "list_learned_aliases", &json!({})).await;
    assert_eq!(for_sam.unwrap()["aliases"], json!([]));
    assert_has(
        &desk.firm.json(&["document", "remove-alias", "2"]).await,
        json!({ "unfiled_document_ids": [5] }),
    );
    assert_eq!(desk.list_inbox_ids(json!({})).await, [5, 2]);
    assert_eq!(desk.ingest(invoice("Sprocket Direct", "A-6"), &[]).await["status"], "review");
}

#[tokio::test]
async fn a_rejected_document_returns_to_review_when_resent_or_restored() {
    let desk = Desk::open("").await;
    let bytes = invoice("Sprocket Direct", "A-1");
    desk.ingest(&bytes, &[]).await;
    for flags in [&[][..], &["--client", ACME]] {
        desk.firm.run(&["document", "reject", "1", "--reason", "Illegible"]).await;
        let resent = desk.ingest(&bytes, flags).await;
        assert_has(&resent, json!({ "document_id": 1, "status": "review" }));
        assert_says(resent["reason"].as_str().unwrap(), "Illegible");
    }
    desk.firm.run(&["document", "reject", "1"]).await;
    assert!(desk.list_inbox_ids(json!({})).await.is_empty());
    assert_eq!(desk.list_inbox_ids(json!({ "rejected": true })).await, [1]);
    desk.firm.run(&["document", "restore", "1"]).await;
    assert_eq!(desk.list_inbox_ids(json!({})).await, [1]);
    let filing = json!({ "document_id": 1, "client_id": 1 });
    assert_says(&desk.sam.fail("file_document", filing).await, "BELOW_FILING_RULE");
}

#[tokio::test]
async fn waiting_documents_are_matched_again_when_clients_change() {
    let desk = Desk::open("").await;
    for (number, flags) in [("A-1", &[][..]), ("A-2", &["--hold"]), ("A-3", &[])] {
        desk.ingest(invoice("Sprocket Direct", number), flags).await;
    }
    desk.pat.call("send_to_review", json!({ "document_id": 3, "reason": "Check the total" })).await;
    desk.firm.client("Sprocket Direct", &[]).await;
    let inbox = desk.pat.call("list_inbox", json!({})).await["documents"].take();
    assert_eq!(
        column(&inbox, "reason"),
        ["Check the total", "It was held on arrival, and may be filed."]
    );
    let filed = desk.pat.call("list_documents", json!({ "client": "Sprocket Direct" })).await;
    assert_eq!(column(&filed["documents"], "document_id"), [1]);
    desk.firm.events_where(1, |event| event["action"] == "file_on_recheck").await;
}

#[tokio::test]
async fn the_match_follows_a_corrected_recipient() {
    let desk = Desk::open("").await;
    for number in ["A-1", "A-2", "A-3"] {
        desk.ingest(invoice(ACME, number), &[]).await;
    }
    desk.firm.run(&["document", "correct", "1", "recipient", HIDDEN]).await;
    desk.firm.run(&["document", "correct", "2", "recipient", "Birch Inc"]).await;
    desk.firm.run(&["document", "correct", "3", "total", "1.00"]).await;
    assert_eq!(desk.list_inbox_ids(json!({})).await, [2, 1]);
    let matched = desk.pat.call("match_client", json!({ "document_id": 1 })).await;
    assert_eq!(matched["candidates"][0]["name"], HIDDEN);
    desk.sam.fail("read_document", json!({ "document_id": 1 })).await;

    // A misread number made it a possible duplicate.
    desk.firm.run(&["document", "correct", "3", "total", "1080.00"]).await;
    let copy = desk.ingest(super::invoice_text(ACME, "A-3"), &[]).await;
    assert_says(copy["reason"].as_str().unwrap(), "duplicate of document 3");
    desk.firm.run(&["document", "correct", "4", "number", "A-8"]).await;
    desk.sam.call("file_document", json!({ "document_id": 4, "client_id": 1 })).await;
}

#[tokio::test]
async fn a_case_lists_its_unfiled_documents() {
    let desk = Desk::open("").await;
    let project_id = desk.firm.project("Prospects", None).await;
    desk.sam.call("create_new_case", json!({ "project_id": project_id, "title": "Pitch" })).await;
    let upload = json!({ "filename": "brief.txt", "data": "YQ==", "case_id": 1 });
    desk.firm.grpc(Some(&desk.sam.token), "upload_document", &upload).await.unwrap();
    let listed = desk.sam.call("list_documents", json!({ "case_id": 1 })).await;
    assert_eq!(column(&listed["documents"], "filename"), ["brief.txt"]);
}

#[tokio::test]
async fn renaming_a_client_does_not_release_their_waiting_document() {
    let desk = Desk::open("").await;
    desk.ingest(invoice(HIDDEN, "Z-1"), &["--client", ACME]).await;
    // The second rename checks that the restriction outlasts a further rematch.
    for name in ["Tasmania Herb Company", "Madeira Tea Company"] {
        desk.firm.run(&["client", "update", "2", "--name", name]).await;
        assert_eq!(desk.list_inbox_ids(json!({})).await, [1]);
        let error = desk.sam.fail("read_document", json!({ "document_id": 1 })).await;
        assert_says(&error, "DOCUMENT_RESTRICTED");
        let filing = json!({ "document_id": 1, "client_id": 1 });
        assert_says(&desk.pat.fail("file_document", filing).await, "BELOW_FILING_RULE");
    }
}

#[tokio::test]
async fn a_case_move_leaves_documents_that_name_the_old_client_or_that_a_person_filed() {
    let desk = Desk::open("").await;
    let old_project_id = desk.firm.project("Old", Some(1)).await;
    let new_project_id = desk.firm.project("New", Some(2)).await;
    desk.pat.call("create_new_case", json!({ "project_id": old_project_id, "title": "VAT" })).await;
    for text in [&format!("Notes on the sales of {ACME}."), "Confirmed notes.", "Other notes."] {
        let upload =
            json!({ "filename": "notes.txt", "data": BASE64_STANDARD.encode(text), "case_id": 1 });
        desk.firm.grpc(Some(&desk.pat.token), "upload_document", &upload).await.unwrap();
    }
    let list_filed_ids = async |client: &str| {
        let listed = desk.pat.call("list_documents", json!({ "client": client })).await;
        column(&listed["documents"], "document_id")
    };
    eventually("all three are filed", async || {
        (list_filed_ids(ACME).await.len() == 3).then_some(())
    })
    .await;
    desk.firm.run(&["document", "file", "2", ACME]).await;
    desk.firm.run(&["document", "correct", "2", "tax_year", "2025"]).await;

    let update = json!({ "case_id": 1, "expected_version": 1, "project_id": new_project_id });
    assert_has(&desk.pat.call("update_case", update).await, json!({ "move_pending": false }));
    assert_eq!(list_filed_ids(ACME).await, [2, 1]);
    assert_eq!(list_filed_ids(HIDDEN).await, [3]);
}
