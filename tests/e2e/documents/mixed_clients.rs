//! A document that holds, or names, a client whom the caller cannot access.

use chancery_paper::samples::pdf;
use serde_json::{Value, json};

use super::{ACME, Desk, HIDDEN, id_of, invoice, invoice_text};
use crate::support::{Mcp, assert_has, assert_says, column};

const AS_SAM: [&str; 2] = ["--user", "sam@firm.example"];

fn build_tax_form(recipient: &str) -> String {
    format!(
        "Form 1099-NEC\nOMB No. 1545-0116\nPAYER'S name\nBirch Inc\n\nRECIPIENT'S name\n{recipient}\n\nRECIPIENT'S TIN\n31-4159265"
    )
}

async fn assert_content_is_restricted(desk: &Desk, caller: &Mcp, document: &Value) {
    for tool in ["read_document", "extract_document"] {
        caller.fail(tool, id_of(document)).await;
    }
    let id = &document["document_id"];
    caller.at("/mcp/research").fail("fetch", json!({ "id": id.to_string() })).await;
    let page = json!({ "document_id": id, "page": 1 });
    let error = desk.firm.grpc(Some(&caller.token), "draw_page", &page).await.unwrap_err();
    assert!(["DOCUMENT_RESTRICTED", "NOT_FOUND"].contains(&error.reason()), "{error}");
}

#[tokio::test]
async fn a_file_with_another_clients_page_is_open_only_to_those_who_see_both() {
    let desk = Desk::open("").await;
    let both = desk.firm.person("bo", "assistant").await;
    for client in [ACME, HIDDEN] {
        desk.firm.run(&["client", "assign", client, "bo@firm.example"]).await;
    }
    desk.firm.rights_spread().await;
    let contract = format!(
        "LEASE AGREEMENT\n\nThis Agreement is made between Birch Estates LLC (\"Landlord\") and\n{HIDDEN} (\"Tenant\")."
    );
    let inputs: [(String, usize, usize, &[&str]); 5] = [
        (build_tax_form(HIDDEN), 2, 2, &[]),
        (contract, 2, 2, &AS_SAM),
        (invoice_text(HIDDEN, "Z-1"), 2, 2, &["--client", ACME]),
        (invoice_text(HIDDEN, "Z-2"), 16, 31, &[]),
        (build_tax_form(HIDDEN), 16, 31, &["--client", ACME, "--hold"]),
    ];
    for (index, (other_page, page_number, page_count, flags)) in inputs.iter().enumerate() {
        let bill = invoice_text(ACME, &format!("A-{index}"));
        let mut pages = vec!["Paper and toner"; *page_count];
        (pages[0], pages[page_number - 1]) = (&bill, other_page);
        let document = desk.ingest(pdf(&pages), flags).await;
        assert_ne!(document["status"], "filed", "input {index}");
        assert_content_is_restricted(&desk, &desk.sam, &document).await;
        assert_says(
            both.call("match_client", id_of(&document)).await["reason"].as_str().unwrap(),
            &format!("more than one client. Check page {page_number}."),
        );
        let arguments = json!({ "document_id": document["document_id"], "client_id": 1 });
        assert_says(&desk.pat.fail("file_document", arguments).await, "BELOW_FILING_RULE");
    }
    let inbox = desk.sam.call("list_inbox", json!({})).await["documents"].take();
    assert_eq!(column(&inbox, "document_id"), [5, 3, 2]);
    assert!(column(&inbox, "link").iter().all(Value::is_null), "{inbox}");
    assert_eq!(desk.sam.call("list_documents", json!({})).await["documents"], json!([]));

    // A supplier who is also a client, and a client who is merely mentioned, own no page.
    let bill = invoice_text(ACME, "A-9").replace("Paper Mill Inc", HIDDEN);
    let terms = format!("{HIDDEN}\n1 Mill Road\nPayment is due in 30 days.");
    assert_has(&desk.ingest(pdf(&[&bill, &terms]), &[]).await, json!({ "client": ACME }));
}

#[tokio::test]
async fn the_stated_clients_team_sees_only_the_name_of_another_clients_invoice() {
    let desk = Desk::open("").await;
    let document = desk.ingest(invoice(HIDDEN, "Z-1"), &["--client", ACME]).await;
    assert_has(
        &desk.sam.call("list_inbox", json!({})).await["documents"][0],
        json!({ "filename": "scan", "status": "review", "reason": null, "doc_type": null, "link": null }),
    );
    assert_content_is_restricted(&desk, &desk.sam, &document).await;
    assert_says(&desk.sam.fail("match_client", id_of(&document)).await, "DOCUMENT_RESTRICTED");
    let found = desk.sam.call("search_documents", json!({ "query": "Paper Mill" })).await;
    assert_eq!(found["passages"], json!([]));

    // A link that was issued while the team had access stops working.
    desk.firm.run(&["document", "file", "1", ACME]).await;
    let link = desk.sam.call("list_documents", json!({})).await["documents"][0]["link"].take();
    desk.pat.call("send_to_review", json!({ "document_id": 1, "reason": "Whose?" })).await;
    assert_eq!(Mcp::of_link(&link).exchange("GET", &[], b"").await.unwrap().0, 403);
    let path = desk.firm.path().join("acme.zip");
    desk.firm
        .run(&[&["client", "export", ACME, path.to_str().unwrap()], &AS_SAM[..]].concat())
        .await;
    assert_eq!(zip::ZipArchive::new(std::fs::File::open(path).unwrap()).unwrap().len(), 1);
}

#[tokio::test]
async fn an_uploader_gets_the_same_replies_for_a_hidden_client_as_for_a_stranger() {
    let desk = Desk::open("").await;
    let templates = [
        invoice_text("NAME", "A-1"),
        invoice_text("Birch Inc", "A-2").replace("Paper Mill Inc", "NAME"),
        invoice_text("Birch Inc", "A-3") + "\nDelivered to NAME last week.",
        invoice_text("NAME", "A-4").replace("Paper Mill Inc", ACME),
        invoice_text("NAME Holdings", "A-5"),
    ];
    for (template, flags) in templates.iter().zip([&[][..], &["--hold"]].into_iter().cycle()) {
        let mut replies = Vec::new();
        for name in [HIDDEN, "Tasmania Herb Company"] {
            let line =
                desk.ingest(template.replace("NAME", name), &[&AS_SAM, flags].concat()).await;
            let listed = desk.sam.call("list_inbox", json!({})).await["documents"][0].take();
            let filing = json!({ "document_id": line["document_id"], "client_id": 1 });
            replies.push(json!([
                line["status"],
                line["reason"],
                listed["status"],
                listed["reason"],
                desk.sam.try_call("match_client", id_of(&line)).await,
                desk.sam.fail("file_document", filing).await,
            ]));
        }
        assert_eq!(replies[0], replies[1], "{template}");
    }
    // The hidden client's own people can file it with a tool.
    desk.pat.call("file_document", json!({ "document_id": 1, "client_id": 2 })).await;
}

const BAKERY: &str = "Pinecrest Bakery Inc|88 Elm Avenue|Boise, ID 83702";

/// Adds three clients with identifiers, whom `sam` cannot access.
async fn open_desk_with_identifiers() -> Desk {
    let desk = Desk::open("").await;
    for arguments in [
        "Pinecrest Bakery Inc|--tax-id=27-9988776|--address=88 Elm Avenue, Boise|--account=4400123987",
        "Maria Okafor|--tax-id=512-44-9081|--address=7 Cedar Court, Tampa",
        "Brightwater",
    ] {
        let arguments: Vec<_> = ["client", "add"].into_iter().chain(arguments.split('|')).collect();
        desk.firm.run(&arguments).await;
    }
    desk
}

/// Uploads a PDF for `ACME`. In `pages`, a bar is a line break and the capitalized placeholders are expanded.
async fn ingest_template(desk: &Desk, index: usize, pages: &[&str]) -> Value {
    let bill = invoice_text(ACME, &format!("A-{index}"));
    let expand_page = |page: &&str| {
        page.replace("SUPPLIER_BILL", &bill.replace("Paper Mill Inc\n1 Mill Road\nDayton, OH 45402", BAKERY))
            .replace("BILL", &bill)
            .replace("STATEMENT", "Summit Bank|Account Statement|Account holder: ACME|Opening balance\t$1.00|Closing balance\t$2.00")
            .replace("ACME", ACME)
            .replace("BAKERY", BAKERY)
            .replace('|', "\n")
    };
    let pages: Vec<_> = pages.iter().map(expand_page).collect();
    let bytes = pdf(&pages.iter().map(String::as_str).collect::<Vec<_>>());
    desk.ingest(bytes, &["--client", ACME]).await
}

#[tokio::test]
async fn another_clients_content_is_not_filed_to_the_stated_client() {
    let desk = open_desk_with_identifiers().await;
    let sales_invoice = invoice_text("Some Cafe Ltd", "P-1").replace("Paper Mill Inc", "BAKERY");
    let similar_name = invoice_text("Pinecrest Bakeries Inc", "P-2");
    let initial_and_address = invoice_text("M. Okafor|7 Cedar Court|Tampa, FL 33602", "P-3");
    let inputs: &[&[&str]] = &[
        &["Pinecrest Bakery Inc|Balance sheet|Cash\t$40,000.00"],
        &["Pinecrest Bakery Inc|Price list|Bagels\t$4.00"],
        &["BAKERY|Receivables aging|ACME\t$40.00"],
        &[
            "BAKERY|EIN 27-9988776|Staff list|J. Doe\t$4,000.00",
            "Pinecrest Bakery Inc|K. Roe\t$3.00",
        ],
        &[&sales_invoice],
        &[&similar_name],
        &[&initial_and_address],
        &[
            "BILL|||Form W-2 Wage and Tax Statement 2025|Employee's social security number 512-44-9081|Employee's name|Maria Okafor",
        ],
        &[
            "BILL|||Engagement letter||Maria Okafor|7 Cedar Court|Tampa, FL 33602||Dear Ms Okafor,|SSN 512-44-9081.",
        ],
        &[
            "client\tein|ACME\t45-1122334|Pinecrest Bakery Inc\t27-9988776|Maria Okafor\t512-44-9081",
        ],
        &["SUPPLIER_BILL", "Pinecrest Bakery Inc|Payroll register March 2026|J. Doe\t$4,000.00"],
        &[
            "BILL",
            "Gulf Clinics|Earnings|Pay date 03/15/2026|Employee name: Maria Okafor|Net pay\t$2,100.00",
        ],
        &[
            "BILL",
            "Internal Revenue Service|Notice CP14||Dear Maria Okafor,||You owe $8,112.00 for 2025.",
        ],
        &["BILL", "Summit Bank|Page 2 of 3|Account 4400123987|03/04\tPayroll\t$8,000.00"],
        &["BILL", "Brightwater|Assets at 31 December 2025|Cash\t$40,000.00"],
    ];
    for (index, pages) in inputs.iter().enumerate() {
        let document = ingest_template(&desk, index, pages).await;
        assert_eq!(document["status"], "review", "{pages:?}");
        desk.sam.fail("read_document", id_of(&document)).await;
    }
}

#[tokio::test]
async fn a_client_in_a_third_party_role_does_not_prevent_filing() {
    let desk = open_desk_with_identifiers().await;
    let receipt = "BAKERY|RECEIPT|Date: March 4, 2026|Bagels\t$12.00|Total\t$12.00";
    let inputs: &[&[&str]] = &[
        &[
            "STATEMENT",
            "Page 2|05/02 Wire transfer\t$300.00|Pinecrest Bakery Inc|Ref 8891|05/03 Card\t$12.00",
        ],
        &["STATEMENT", "Page 2|05/02\tTransfer to 4400123987\t$300.00"],
        &["STATEMENT", "Check images|Check 1041|Pay to the order of: Pinecrest Bakery Inc|$300.00"],
        &["BILL", "Delivery note|Ship To:|BAKERY"],
        &["SUPPLIER_BILL|EIN 27-9988776", "BAKERY|EIN 27-9988776|Account 4400123987|Page 2 of 2"],
        &[
            "Engagement letter||ACME||Dear Ms Okafor,|Our fee is $900.",
            "Accepted and agreed:||Maria Okafor|Managing Member",
        ],
        &[
            "SERVICES AGREEMENT||This Agreement is made between Birch Estates LLC (\"Provider\") and|ACME (\"Customer\").",
            "IN WITNESS WHEREOF the parties have executed this Agreement.||By:|Maria Okafor|Managing Member",
        ],
        &["Expense report March|ACME", receipt],
        &[receipt],
        &["ACME|Payables aging|Pinecrest Bakery Inc\t$40.00"],
    ];
    for (index, pages) in inputs.iter().enumerate() {
        assert_eq!(ingest_template(&desk, index, pages).await["status"], "filed", "{pages:?}");
    }
}
