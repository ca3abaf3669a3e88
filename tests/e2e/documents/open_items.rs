//! Which document closes which open item.

use serde_json::{Value, json};

use super::{ACME, Desk, invoice};
use crate::support::{assert_says, column};

fn build_statement(bank: &str, month: &str) -> String {
    format!(
        "{bank}\nAccount Statement\nAccount holder: {ACME}\nStatement period: {month} 1, 2026 to {month} 30, 2026\n\nOpening balance\t$10.00\nClosing balance\t$9.00"
    )
}

impl Desk {
    async fn add_open_item(&self, body: &str, doc_type: &str, tax_year: Option<i32>) {
        let item = json!({ "client": ACME, "kind": "open_item", "body": body, "doc_type": doc_type, "tax_year": tax_year });
        self.sam.call("add_crm_note", item).await;
    }

    /// One field of each item, oldest first.
    async fn list_item_values(&self, field: &str) -> Value {
        let items =
            self.sam.call("list_open_items", json!({ "client": ACME })).await["items"].take();
        column(&items, field).into_iter().rev().collect()
    }
}

#[tokio::test]
async fn a_document_that_disagrees_with_an_item_is_only_suggested() {
    let desk = Desk::open("").await;
    desk.add_open_item("November 2026 bank statement from Summit", "bank_statement", None).await;
    desk.add_open_item("Form 1098", "tax_form", None).await;
    let wage_form =
        format!("Form W-2 Wage and Tax Statement 2026\nOMB No. 1545-0008\nEmployee: {ACME}");
    for text in [
        build_statement("Summit Bank", "June"),
        build_statement("Harbor Bank", "November"),
        wage_form,
    ] {
        assert_eq!(desk.ingest(text, &[]).await["status"], "filed");
    }
    assert_eq!(desk.list_item_values("status").await, json!(["open", "open"]));
    assert_eq!(desk.list_item_values("suggested_document_ids").await, json!([[2, 1], [3]]));

    desk.firm.run(&["document", "reject", "2"]).await;
    let mut update =
        json!({ "item_id": 2, "status": "received", "document_id": 3, "expected_version": 1 });
    desk.sam.call("update_open_item", update.clone()).await;
    assert_eq!(desk.list_item_values("suggested_document_ids").await, json!([[1], []]));
    update["status"] = "waived".into();
    assert_says(&desk.sam.fail("update_open_item", update).await, "VERSION_CONFLICT");
    desk.ingest(build_statement("Summit Bank", "November"), &[]).await;
    assert_eq!(desk.list_item_values("document_id").await, json!([4, 3]));
}

#[tokio::test]
async fn each_statement_closes_its_own_item() {
    let desk = Desk::open("").await;
    for body in ["March bank statement", "December bank statement", "Any bank statement"] {
        desk.add_open_item(body, "bank_statement", Some(2026)).await;
    }
    for month in ["December", "March"] {
        desk.ingest(build_statement("Summit Bank", month), &[]).await;
    }
    assert_eq!(desk.list_item_values("document_id").await, json!([2, 1, null]));
}

#[tokio::test]
async fn items_and_filters_follow_a_corrected_type_or_year() {
    let desk = Desk::open("").await;
    desk.add_open_item("Invoice", "invoice", Some(2026)).await;
    desk.add_open_item("Receipt", "receipt", Some(2026)).await;
    desk.add_open_item("Receipt", "receipt", Some(2025)).await;
    desk.ingest(invoice(ACME, "A-1"), &[]).await;
    assert_eq!(desk.list_item_values("document_id").await, json!([1, null, null]));
    desk.firm.run(&["document", "correct", "1", "doc_type", "receipt"]).await;
    assert_eq!(desk.list_item_values("document_id").await, json!([null, 1, null]));
    desk.firm.run(&["document", "correct", "1", "tax_year", "2025"]).await;
    assert_eq!(desk.list_item_values("document_id").await, json!([null, null, 1]));
    let search = json!({ "query": "Paper Mill", "doc_type": "receipt", "tax_year": 2025 });
    assert_eq!(
        column(&desk.sam.call("search_documents", search).await["passages"], "document_id"),
        [1]
    );
}

/// Asserts for each `(body, tax_year, is_closed)` whether `text` closes that item or is suggested
/// for it. Each row has its own client, whose name replaces `{client}`.
async fn assert_closes(doc_type: &str, text: &str, rows: &[(&str, Option<i32>, bool)]) {
    let desk = Desk::open("").await;
    let mut failures = Vec::new();
    for (index, (body, tax_year, is_closed)) in rows.iter().enumerate() {
        let client = format!("Kestrel{index} Works LLC");
        let client_id = desk.firm.client(&client, &[]).await;
        let item = json!({ "client": client_id, "kind": "open_item", "body": body, "doc_type": doc_type, "tax_year": tax_year });
        desk.pat.call("add_crm_note", item).await;
        let flags = ["--client", &client_id.to_string()];
        let document = desk.ingest(text.replace("{client}", &client), &flags).await;
        assert_eq!(document["status"], "filed", "{body}");
        let open = desk
            .pat
            .call("list_open_items", json!({ "client": client_id, "status": "open" }))
            .await;
        let expected = if *is_closed { json!([]) } else { json!([[document["document_id"]]]) };
        if json!(column(&open["items"], "suggested_document_ids")) != expected {
            failures.push(body);
        }
    }
    assert!(failures.is_empty(), "items in the wrong state: {failures:#?}");
}

fn build_statement_template(start: &str, end: &str) -> String {
    format!(
        "First Lakes Bank\nAccount Statement\nBusiness Checking\nAccount holder: {{client}}\nAccount number: 99887766\nStatement period: {start} to {end}\nOpening balance\t$1,000.00\nTransfer to Chase card\nand savings\nClosing balance\t$1,250.00"
    )
}

#[tokio::test]
async fn request_wording_does_not_restrict_a_statement() {
    let rows = [
        "March bank statement (all pages)",
        "Latest bank statement",
        "Bank statement for March 2026. Thanks!",
        "Could you dig out the March statement when you get a chance?",
        "March statement, so we can finish the quarter",
        "March statement for the VAT return, due Friday, April 10",
        "We have not yet received your March statement",
        "March Checking Statement",
        "First Lakes statement by the end of next week",
        "Statement ending 31 March 2026",
        "Statement for March 1-31",
        "Bank statement March '26",
        "Bank statement March 26",
        "March statements",
    ];
    let text = build_statement_template("March 1, 2026", "March 31, 2026");
    assert_closes("bank_statement", &text, &rows.map(|body| (body, None, true))).await;
}

#[tokio::test]
async fn a_statement_of_another_bank_account_or_period_is_only_suggested() {
    let rows = [
        "Chase statement for March 2024",
        "March statement (savings)",
        "March statement, we need the chase one",
        "Statement from March Bank",
        "Statement from Clear Bank",
        "US Bank statement",
        "Monthly bank statements for 2024",
        "Bank statement for year ending 2024",
        "Year-end bank statement",
        "Bank statement March '26",
        "Bank statement March 26",
        "Statement ending 14 March 2024",
        "Last month's statement",
        "Bank statement, not March",
        "Bank statement (we already have March)",
        "February statement by March 31",
    ];
    let text = build_statement_template("March 1, 2024", "March 31, 2024");
    assert_closes("bank_statement", &text, &rows.map(|body| (body, None, false))).await;
}

#[tokio::test]
async fn a_december_statement_closes_a_year_end_item_but_not_a_full_year() {
    let rows = [
        ("Year-end bank statement", Some(2025), true),
        ("Statement ending 2 January 2026", None, true),
        ("Statement ending 2 January 2025", None, false),
        ("Bank statements", Some(2026), false),
    ];
    let text = build_statement_template("December 3, 2025", "January 2, 2026");
    assert_closes("bank_statement", &text, &rows).await;
}

#[tokio::test]
async fn an_invoice_must_have_the_stated_number_issuer_and_subject() {
    let rows = [
        ("Invoice N-1", None, true),
        ("Invoice from Norland for May, please", None, true),
        ("Invoice from May 2026", None, true),
        ("Invoice due June 3", None, true),
        ("Invoice due May 31", None, false),
        ("Invoice 2026-05", None, false),
        ("Invoice from May & Co", None, false),
        ("May invoices", None, false),
        ("The invoice. We need it for the laptop", None, false),
    ];
    let text = "Norland Supply Co\n3 Forge Lane\nErie, PA 16501\n\nINVOICE\nInvoice No: N-1\nDate: May 4, 2026\nDue date: June 3, 2026\n\nBill To:\n{client}\n\nRope\t$410.00\nTotal\t$410.00";
    assert_closes("invoice", text, &rows).await;
}

#[tokio::test]
async fn a_deadline_is_not_the_period_of_a_tax_form() {
    let rows = [
        ("1099-INT from First Lakes, by January 31", Some(2025), true),
        ("Form 1099-INT for your tax return (deadline: Feb. 15, 2026)", Some(2025), true),
        ("1099-INT from Summit, by January 31", Some(2025), false),
        ("Corrected 1099-INT", None, false),
    ];
    let text = "Form 1099-INT\n2025\nOMB No. 1545-0112\nPAYER'S name\nFirst Lakes Bank\n\nRECIPIENT'S name\n{client}\n1 Interest income $412.00";
    assert_closes("tax_form", text, &rows).await;
}

#[tokio::test]
async fn items_follow_a_period_corrected_in_two_steps() {
    let desk = Desk::open("").await;
    for body in ["March 2026 bank statement", "April 2026 bank statement"] {
        desk.add_open_item(body, "bank_statement", None).await;
    }
    desk.ingest(build_statement("Summit Bank", "March"), &[]).await;
    desk.firm.run(&["document", "correct", "1", "period_end", "2026-04-30"]).await;
    desk.firm.run(&["document", "correct", "1", "period_start", "2026-04-01"]).await;
    assert_eq!(desk.list_item_values("document_id").await, json!([null, 1]));

    // An unrelated correction does not close an item that a person reopened.
    desk.sam.call("update_open_item", json!({ "item_id": 2, "status": "open" })).await;
    desk.firm.run(&["document", "correct", "1", "closing_balance", "8.00"]).await;
    assert_eq!(desk.list_item_values("status").await, json!(["open", "open"]));
}

#[tokio::test]
async fn a_confirmed_item_reopens_only_when_a_correction_contradicts_it() {
    let desk = Desk::open("").await;
    desk.add_open_item("March statement from Harbor", "bank_statement", None).await;
    desk.ingest(build_statement("Summit Bank", "March"), &[]).await;
    let confirmation = json!({ "item_id": 1, "status": "received", "document_id": 1 });
    for (field, value, expected) in [
        ("closing_balance", "8.00", "received"),
        ("period_end", "2026-02-28", "open"),
        ("doc_type", "invoice", "open"),
    ] {
        desk.sam.call("update_open_item", confirmation.clone()).await;
        desk.firm.run(&["document", "correct", "1", field, value]).await;
        assert_eq!(desk.list_item_values("status").await, json!([expected]), "{field}");
    }
}

#[tokio::test]
async fn a_reopened_item_suggests_another_filed_document() {
    let desk = Desk::open("").await;
    desk.add_open_item("March 2026 bank statement", "bank_statement", None).await;
    for (bank, month) in
        [("Summit Bank", "March"), ("Harbor Bank", "March"), ("Harbor Bank", "June")]
    {
        desk.ingest(build_statement(bank, month), &[]).await;
    }
    desk.firm.run(&["document", "reject", "1"]).await;
    assert_eq!(desk.list_item_values("suggested_document_ids").await, json!([[2]]));
}
