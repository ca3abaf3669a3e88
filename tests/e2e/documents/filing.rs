use chancery_paper::samples::pdf;
use serde_json::json;

use super::{ACME, Desk, HIDDEN, id_of, invoice, invoice_text};
use crate::support::{assert_has, assert_says, column};

#[tokio::test]
async fn a_held_document_is_read_matched_and_filed_and_closes_its_item() {
    let desk = Desk::open("").await;
    let sam = &desk.sam;
    sam.call("add_crm_note", json!({ "client": ACME, "body": "The paper bill", "kind": "open_item", "doc_type": "invoice", "tax_year": 2026 })).await;
    let held = desk.ingest(invoice("ACME WIDGETS LIMITED", "A-1"), &["--hold"]).await;
    assert_eq!(column(&sam.call("list_inbox", json!({})).await["documents"], "status"), ["inbox"]);
    assert_has(
        &desk.field(&held, "total").await,
        json!({ "value": "1080.00", "confidence": 0.98, "page": 1 }),
    );
    assert_eq!(desk.field(&held, "date").await["value"], "2026-03-04");
    let matched = sam.call("match_client", id_of(&held)).await;
    assert_eq!(
        (&matched["recommendation"], &matched["candidates"][0]["name"]),
        (&json!("file"), &json!(ACME))
    );
    assert_says(
        &desk.pat.fail("file_document", json!({ "document_id": 1, "client_id": 2 })).await,
        "BELOW_FILING_RULE",
    );
    assert_has(
        &sam.call("file_document", json!({ "document_id": 1, "client_id": 1 })).await,
        json!({ "closed_item_id": 1, "document": { "status": "filed", "tax_year": 2026 } }),
    );
    assert_eq!(sam.call("list_open_items", json!({})).await["items"], json!([]));
    assert_eq!(
        column(
            &sam.call("get_client", json!({ "client": 1 })).await["client"]["recent_documents"],
            "doc_type"
        ),
        ["invoice"]
    );

    desk.firm.run(&["document", "file", "1", HIDDEN]).await;
    assert_eq!(
        column(&sam.call("list_open_items", json!({})).await["items"], "id"),
        [1],
        "refiling opens the item again"
    );
    assert_says(&sam.fail("read_document", id_of(&held)).await, "NOT_FOUND");
    desk.firm.run(&["document", "delete", "1"]).await;
    assert_eq!(
        walkdir::WalkDir::new(desk.firm.path().join("store/documents"))
            .into_iter()
            .flatten()
            .filter(|it| it.file_type().is_file())
            .count(),
        0
    );
}

#[tokio::test]
async fn what_is_in_doubt_goes_to_review() {
    let desk = Desk::open("").await;
    let contract = format!(
        "SUPPLY AGREEMENT\n\nThis Agreement is made between {ACME} (\"Seller\") and\n{HIDDEN} (\"Buyer\"). The parties hereby agree."
    );
    let doubtful = [
        (pdf(&[&contract]), "more than one client"),
        (
            pdf(&[&invoice_text("Stranger Inc", "A-2").replace("Paper Mill Inc", ACME)]),
            "A client sent it",
        ),
        (invoice("Ltd", "A-3"), "No client matches it."),
        (pdf(&[&invoice_text(ACME, "A-4"), &invoice_text(HIDDEN, "A-5")]), "more than one client"),
    ];
    for (bytes, reason) in doubtful {
        let line = desk.ingest(bytes, &["--user", "sam@firm.example"]).await;
        let for_partner = desk.pat.call("match_client", id_of(&line)).await;
        assert_says(for_partner["reason"].as_str().unwrap(), reason);
        let matched = desk.sam.call("match_client", id_of(&line)).await;
        assert!(
            matched["recommendation"] == "review" && !matched.to_string().contains("Zanzibar"),
            "{matched}"
        );
        assert_says(
            &desk
                .sam
                .fail(
                    "file_document",
                    json!({ "document_id": line["document_id"], "client_id": 1 }),
                )
                .await,
            "BELOW_FILING_RULE",
        );
    }
    assert_has(
        &desk.ingest(invoice(HIDDEN, "A-6"), &["--client", ACME]).await,
        json!({ "status": "review" }),
    );
    assert_has(
        &desk.ingest(invoice("Stranger Inc", "A-7"), &["--client", ACME]).await,
        json!({ "status": "filed", "client": ACME }),
    );
}

#[tokio::test]
async fn an_uploader_learns_nothing_of_a_hidden_client() {
    let desk = Desk::open("").await;
    let (bytes, as_sam) = (invoice(HIDDEN, "A-1"), ["--user", "sam@firm.example"]);
    let first = desk.ingest(&bytes, &[]).await;
    let second = desk.ingest(&bytes, &as_sam).await;
    assert_has(&second, json!({ "status": "review", "reason": "No client matches it." }));
    assert_ne!(first["document_id"], second["document_id"]);

    let held = desk.ingest(invoice(HIDDEN, "A-2"), &[&as_sam[..], &["--hold"]].concat()).await;
    assert_has(
        &desk.sam.call("list_inbox", json!({})).await["documents"][0],
        json!({ "filename": "scan", "status": "inbox", "doc_type": null, "link": null }),
    );
    for tool in ["read_document", "extract_document"] {
        assert_says(&desk.sam.fail(tool, id_of(&held)).await, "only its name and status");
    }
}

#[tokio::test]
async fn copies_are_told_from_next_months_bill() {
    let desk = Desk::open("").await;
    let first = desk.ingest(invoice(ACME, "A-1"), &[]).await;
    assert_has(
        &desk.ingest(invoice(ACME, "A-1"), &[]).await,
        json!({ "status": "duplicate", "document_id": first["document_id"] }),
    );
    let as_text = desk.ingest(invoice_text(ACME, "A-1"), &[]).await;
    assert!(
        as_text["status"] == "review"
            && as_text["reason"].as_str().unwrap().contains("duplicate of document 1"),
        "{as_text}"
    );
    assert_has(
        &desk.ingest(invoice(ACME, "A-2"), &[]).await,
        json!({ "status": "filed", "reason": null }),
    );
    let for_each = [
        desk.ingest("Terms", &["--client", ACME]).await,
        desk.ingest("Terms", &["--client", HIDDEN]).await,
    ];
    assert_eq!(column(&json!(for_each), "client"), [ACME, HIDDEN]);
}

#[tokio::test]
async fn corrections_last_and_teach_aliases() {
    let desk = Desk::open("").await;
    let first = desk.ingest(invoice("Sprocket Direct", "A-1"), &[]).await;
    assert_says(
        &desk.firm.try_run(&["document", "correct", "1", "total", "a lot"]).await.unwrap_err(),
        "an amount",
    );
    desk.firm.run(&["document", "correct", "1", "total", "1000.80"]).await;
    desk.pat.call("extract_document", json!({ "document_id": 1, "refresh": true })).await;
    assert_has(
        &desk.field(&first, "total").await,
        json!({ "value": "1000.80", "confidence": 1.0 }),
    );

    desk.firm.run(&["document", "file", "1", ACME]).await;
    assert_eq!(desk.ingest(invoice("Sprocket Direct", "A-2"), &[]).await["client"], ACME);
    desk.firm.run(&["document", "reject", "1"]).await;
    assert_eq!(
        desk.ingest(invoice("Sprocket Direct", "A-3"), &[]).await["status"],
        "review",
        "the alias goes with the filing"
    );
    assert_eq!(
        column(&desk.pat.call("list_inbox", json!({})).await["documents"], "document_id"),
        [3, 2]
    );
}
