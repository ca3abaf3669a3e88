//! Amounts, quoted phrases and corrected values.

use serde_json::json;

use super::{files_found, models::Embeddings, search};
use crate::{
    documents::{ACME, Desk, invoice},
    support::assert_says,
};

#[tokio::test]
async fn an_amount_finds_only_documents_that_contain_it() {
    let provider = Embeddings::start().await;
    for settings in [String::new(), provider.settings("one")] {
        let desk = Desk::open(&settings).await;
        desk.file(ACME, "a.txt", "Payment to 696 Main Street on May 15: 1,999.15 and 20.00").await;
        desk.file(ACME, "b.txt", "Payment of $418 for parts, and 7,50 € for postage").await;
        for query in [
            "999.15",
            "696.00",
            "$696",
            "\"999.15\"",
            "15,999",
            "payment of 696.00",
            "What about 999.15?",
            "696 777",
        ] {
            assert!(files_found(&desk.sam, query).await.is_empty(), "{query}");
        }
        for (query, expected) in [
            ("1999.15", "a.txt"),
            ("20.00", "a.txt"),
            ("418.00", "b.txt"),
            ("payment of $7.50", "b.txt"),
            ("payment for parts over $100.00", "b.txt"),
        ] {
            assert_eq!(files_found(&desk.sam, query).await[0], expected, "{query}");
        }
    }
}

#[tokio::test]
async fn a_quoted_phrase_matches_exactly() {
    let desk = Desk::open("").await;
    desk.file(
        ACME,
        "other.txt",
        "Notice period. Written notices, period of notice.\u{c}".repeat(150),
    )
    .await;
    let filler = "The tenant keeps the premises in good repair and condition\n".repeat(21);
    let lease = format!(
        "{filler}and may end the lease of the workshop by a Written\nnotice of termination, as it is."
    );
    desk.file(ACME, "lease.txt", lease).await;
    for query in [
        "\"written notice\"",
        "“WRITTEN NOTICE of” period",
        "\"as it is\"",
        "\"good repair\" \"the premises\"",
    ] {
        assert_eq!(files_found(&desk.sam, query).await, ["lease.txt"], "{query}");
    }
    let results = search(&desk.sam, "\"written notice\"").await;
    assert_says(results["passages"][0]["excerpt"].as_str().unwrap(), "Written\nnotice");
    for query in ["\"notice written\"", "\"good repairs\"", "tenant \"good repair\" \"late fee\""] {
        assert!(files_found(&desk.sam, query).await.is_empty(), "{query}");
    }
}

#[tokio::test]
async fn search_follows_corrections() {
    let desk = Desk::open("").await;
    let document_id = desk.file(ACME, "a.pdf", invoice(ACME, "INV-55120")).await.to_string();
    for (field, value) in
        [("number", "INV-77431"), ("issuer", "Quillfeather Stationers"), ("doc_type", "receipt")]
    {
        desk.firm.run(&["document", "correct", &document_id, field, value]).await;
    }
    for query in ["INV-77431", "Quillfeather", "\"Quillfeather Stationers\""] {
        let results = desk
            .sam
            .call("search_documents", json!({ "query": query, "doc_type": "receipt" }))
            .await;
        assert_eq!(results["passages"][0]["filename"], "a.pdf", "{query}");
    }
    desk.firm.run(&["document", "correct", &document_id, "number", "INV-90002"]).await;
    assert!(files_found(&desk.sam, "INV-77431").await.is_empty());
}
