use std::time::Duration;

use serde_json::json;

use super::*;
use crate::{
    documents::{ACME, Desk, invoice},
    support::{assert_has, assert_says},
};

#[tokio::test]
async fn small_documents_pass_long_scans() {
    let tesseract = MockTesseract::new();
    let Desk { firm, pat, .. } = Desk::open(&tesseract.get_settings()).await;
    let mut long_scan_ids = Vec::new();
    for _ in 0..8 {
        long_scan_ids
            .push(upload_document(&firm, &pat, build_scan(30, BLOCKING_WIDTH)).await.unwrap());
    }
    for bytes in [b"A short note".to_vec(), build_scan(1, NONBLOCKING_WIDTH)] {
        wait_until_read(&pat, &upload_document(&firm, &pat, bytes).await.unwrap()).await;
    }
    assert!(is_being_read(&pat, &long_scan_ids[0]).await);
    tesseract.set_flag("unblock");
    wait_until_read(&pat, &long_scan_ids[0]).await;
    assert_eq!(read_text(&pat, &long_scan_ids[0]).await.matches("Scanned").count(), 30);
}

#[tokio::test]
async fn users_are_served_in_round_robin_order() {
    let tesseract = MockTesseract::new();
    let Desk { firm, sam, pat } = Desk::open(&tesseract.get_settings()).await;
    for _ in 0..10 {
        upload_document(&firm, &sam, build_scan(1, BLOCKING_WIDTH)).await.unwrap();
    }
    let scan_id = upload_document(&firm, &pat, build_scan(1, NONBLOCKING_WIDTH)).await.unwrap();
    wait_until_read(&pat, &upload_document(&firm, &pat, "A short note").await.unwrap()).await;
    (1..=4).for_each(|number| tesseract.set_flag(&format!("permit{number}")));
    wait_until_read(&pat, &scan_id).await;
    assert!(is_being_read(&pat, &json!(10)).await);
}

#[tokio::test]
async fn a_full_queue_refuses_only_its_own_user() {
    let tesseract = MockTesseract::new();
    let Desk { firm, sam, pat } =
        Desk::open(&(tesseract.get_settings() + "[intake.queue]\ndocuments_per_user = 1")).await;
    let scan_id = upload_document(&firm, &sam, build_scan(1, BLOCKING_WIDTH)).await.unwrap();
    let error = upload_document(&firm, &sam, "A note").await.unwrap_err();
    assert_eq!(error.reason(), "RESOURCE_EXHAUSTED");
    assert_says(error.message(), "intake.queue.documents_per_user");
    upload_document(&firm, &pat, "Another note").await.unwrap();
    tesseract.set_flag("unblock");
    wait_until_read(&pat, &scan_id).await;
    upload_document(&firm, &sam, "A note").await.unwrap();
}

#[tokio::test]
async fn only_a_token_that_may_write_can_refresh() {
    let desk = Desk::open("").await;
    let document_id = desk.ingest(invoice(ACME, "A-1"), &[]).await["document_id"].take();
    let read_only = desk.firm.connect("sam@firm.example", &["--read-only"]).await;
    let refresh = json!({ "document_id": document_id, "refresh": true });
    assert_says(&read_only.fail("extract_document", refresh.clone()).await, "PERMISSION_DENIED");
    let extraction =
        read_only.call("extract_document", json!({ "document_id": document_id })).await;
    assert_has(&extraction, json!({ "doc_type": "invoice", "refreshing": false }));

    assert_eq!(desk.sam.call("extract_document", refresh).await["fields"], extraction["fields"]);
    let events = desk.firm.events_where(1, |event| event["action"] == "refresh_document").await;
    assert_eq!(events.len(), 1);
    assert_has(&events[0], json!({ "outcome": "ok", "client_ids": [1] }));
}

#[tokio::test]
async fn a_refresh_outlives_its_call_and_a_restart() {
    let tesseract = MockTesseract::new();
    tesseract.set_flag("fail");
    let mut desk = Desk::open(&(tesseract.get_settings() + "[limits]\ncall_seconds = 10")).await;
    let document_id = desk.ingest(build_scan(30, BLOCKING_WIDTH), &[]).await["document_id"].take();
    let (plain, refresh) = (
        json!({ "document_id": document_id }),
        json!({ "document_id": document_id, "refresh": true }),
    );
    assert_says(&desk.pat.fail("read_document", plain.clone()).await, "Tesseract failed");

    tesseract.clear_flag("fail");
    assert_eq!(desk.pat.call("extract_document", refresh.clone()).await["refreshing"], true);
    desk.firm.kill("intake").await;
    tesseract.set_flag("unblock");
    desk.firm.restart("intake").await;
    let wait_for_refresh = async || {
        let get_result = async || {
            let extraction = desk.pat.try_call("extract_document", plain.clone()).await.ok();
            extraction.filter(|extraction| extraction["refreshing"] == false)
        };
        eventually("the refresh ends", get_result).await
    };
    assert!(wait_for_refresh().await["note"].is_null());
    assert_eq!(read_text(&desk.pat, &document_id).await.matches("Scanned").count(), 30);

    tesseract.set_flag("fail");
    let _ = desk.pat.try_call("extract_document", refresh).await;
    assert_says(wait_for_refresh().await["note"].as_str().unwrap(), "the earlier reading stands");
    assert_eq!(read_text(&desk.pat, &document_id).await.matches("Scanned").count(), 30);
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn the_page_limit_counts_cpu_time_and_not_waiting() {
    let tesseract = MockTesseract::new();
    let desk = Desk::open(&(tesseract.get_settings() + "page_cpu_seconds = 1")).await;
    let scan_id =
        upload_document(&desk.firm, &desk.pat, build_scan(1, BLOCKING_WIDTH)).await.unwrap();
    // The elapsed time is the input under test.
    tokio::time::sleep(Duration::from_secs(4)).await;
    tesseract.set_flag("unblock");
    wait_until_read(&desk.pat, &scan_id).await;
    assert_says(&read_text(&desk.pat, &scan_id).await, "Scanned");

    tesseract.set_flag("spin");
    let result = desk.ingest(build_scan(1, BLOCKING_WIDTH), &[]).await;
    assert_says(result["reason"].as_str().unwrap(), "over 1 s of CPU time");
}
