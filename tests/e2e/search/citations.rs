use chancery_paper::samples::pdf;
use serde_json::json;

use super::{files_found, search};
use crate::{
    documents::{ACME, Desk, HIDDEN, invoice},
    support::{Mcp, assert_has, assert_says, column},
};

const LEASE: [&str; 3] = [
    "Lease of the workshop",
    "Rent\nThe tenant pays the rent monthly.",
    "Repairs\nThe landlord repairs the roof.",
];

#[tokio::test]
async fn a_passage_names_its_page_and_links_to_it() {
    let desk = Desk::open("").await;
    let id = desk.file(ACME, "lease.pdf", pdf(&LEASE)).await;
    desk.file(ACME, "notes.txt", "Minutes\u{c}The <b>boiler</b> was replaced.").await;

    let found = search(&desk.sam, "Who is repairing roofs?").await;
    let passage = &found["passages"][0];
    assert_has(
        passage,
        json!({ "document_id": id, "filename": "lease.pdf", "client_name": ACME, "page": 3, "excerpt": LEASE[2] }),
    );
    assert_says(found["note"].as_str().unwrap(), "Only words were searched");
    let (address, fragment) = passage["link"].as_str().unwrap().split_once('#').unwrap();
    let (status, head, _) = Mcp::of_link(&address.into()).exchange("GET", &[], b"").await.unwrap();
    assert_eq!((status, fragment), (200, "page=3"));
    assert_says(&head, "application/pdf");

    let link = search(&desk.sam, "boiler").await["passages"][0]["link"].take();
    let (_, head, text) = Mcp::of_link(&link).exchange("GET", &[], b"").await.unwrap();
    assert_says(&head, "content-type: text/plain");
    assert_says(&text, "notes.txt, page 2 of 2\n\nThe <b>boiler</b> was replaced.");
}

#[tokio::test]
async fn an_identifier_ranks_first_however_it_is_punctuated() {
    let desk = Desk::open("").await;
    desk.file(ACME, "a.pdf", invoice(ACME, "INV-2026-0417")).await;
    desk.file(
        ACME,
        "b.txt",
        "Pay 7.431,20 € to DE89 3704 0044 0532 0130 00. Our tax id is 12-3456789.",
    )
    .await;
    desk.file(
        ACME,
        "c.txt",
        "Which invoice, which payment? An invoice for 2026, the invoice 0417 times paid.",
    )
    .await;
    for (query, file) in [
        ("which invoice is inv20260417?", "a.pdf"),
        ("invoice INV 2026/0417", "a.pdf"),
        ("which invoice was for 1080", "a.pdf"),
        ("invoice payment of $7,431.20", "b.txt"),
        ("DE89370400440532013000", "b.txt"),
        ("123456789", "b.txt"),
    ] {
        assert_eq!(files_found(&desk.sam, query).await[0], file, "{query}");
    }
    assert!(files_found(&desk.sam, "invoice INV-2026-9999").await.is_empty());
}

#[tokio::test]
async fn a_clients_name_and_a_documents_type_and_year_are_context() {
    let desk = Desk::open("").await;
    desk.file(ACME, "ours.pdf", pdf(&LEASE)).await;
    desk.file(HIDDEN, "theirs.pdf", pdf(&[LEASE[1]])).await;
    desk.file(HIDDEN, "scan.pdf", invoice(HIDDEN, "7")).await;
    assert_eq!(files_found(&desk.pat, "What rent does Acme Widgets pay?").await, ["ours.pdf"]);
    desk.firm.run(&["client", "update", HIDDEN, "--alias", "Clove House"]).await;
    assert_eq!(files_found(&desk.pat, "clove house rent").await, ["theirs.pdf"]);
    assert!(files_found(&desk.pat, "Does Zanzibar Spice own a yacht?").await.is_empty());
    for (filter, count) in [
        (json!({ "doc_type": "invoice", "tax_year": 2026 }), 1),
        (json!({ "tax_year": 2025 }), 0),
        (json!({ "doc_type": "receipt" }), 0),
        (json!({ "client": ACME }), 0),
    ] {
        let mut arguments = filter.clone();
        arguments["query"] = "subtotal".into();
        assert_eq!(
            column(&desk.pat.call("search_documents", arguments).await["passages"], "page").len(),
            count,
            "{filter}"
        );
    }
}

#[tokio::test]
async fn any_text_is_a_query() {
    let desk = Desk::open("").await;
    assert!(files_found(&desk.sam, "roof").await.is_empty());
    desk.file(ACME, "lease.txt", "The landlord repairs the roof of the café. 屋根の修理").await;
    for query in [
        "",
        " ",
        "the",
        "*",
        "\"(",
        "a:b AND NOT [x TO",
        "\\",
        "🏠",
        "%_'--",
        &"9 ".repeat(5000),
        &"x".repeat(10_000),
    ] {
        assert!(files_found(&desk.sam, query).await.is_empty(), "{query}");
    }
    for query in ["\"roof", "ROOF* AND (", "-roof", "cafe\u{301}", "修理"] {
        assert_eq!(files_found(&desk.sam, query).await, ["lease.txt"], "{query}");
    }
}

#[tokio::test]
async fn the_research_endpoint_offers_search_and_fetch_alone() {
    let desk = Desk::open("").await;
    let id = desk.file(ACME, "lease.pdf", pdf(&LEASE)).await;
    let research = desk.sam.at("/mcp/research");
    assert_eq!(column(&research.tools().await, "name"), ["fetch", "search"]);
    assert_says(
        &desk.sam.fail("search", json!({ "query": "roof" })).await,
        "only at /mcp/research",
    );
    assert_says(&research.fail("list_tasks", json!({})).await, "PERMISSION_DENIED");

    let result = research.call("search", json!({ "query": "roof" })).await["results"][0].take();
    assert_has(
        &result,
        json!({ "id": format!("{id}:3"), "title": format!("lease.pdf ({ACME}), page 3") }),
    );
    let fetched = research.call("fetch", json!({ "id": result["id"] })).await;
    assert_eq!(fetched["id"], result["id"]);
    assert!(LEASE.iter().all(|page| fetched["text"].as_str().unwrap().contains(page)));
    assert!(fetched["url"].as_str().unwrap().ends_with("#page=3"));
    assert_says(&research.fail("fetch", json!({ "id": "lease" })).await, "such as 12:3");
    let hidden = desk.file(HIDDEN, "theirs.txt", "Cloves").await;
    assert_says(&research.fail("fetch", json!({ "id": format!("{hidden}:1") })).await, "NOT_FOUND");
}
