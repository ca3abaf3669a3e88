use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use serde_json::json;

use super::{files_found, models::Embeddings, search};
use crate::{
    documents::{ACME, Desk, HIDDEN},
    support::{Mcp, column},
};

const WORDS: [&str; 10] = [
    "rent",
    "roof",
    "cloves",
    "Zanzibar Spice",
    "Acme",
    "INV-40417",
    "1,250.00",
    "2026",
    "\"",
    "other",
];

/// Documents move at random between a client that Sam sees, one that he does not, review and the bin.
#[tokio::test]
async fn no_query_filter_or_link_gives_anything_of_a_hidden_client() {
    let provider = Embeddings::start().await;
    let (desk, mut random) =
        (Desk::open(&provider.settings("one")).await, SmallRng::seed_from_u64(6));
    let phrase = |random: &mut SmallRng, most| {
        (0..random.random_range(1..=most))
            .map(|_| *WORDS.choose(random).unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let mut is_visible = Vec::new();
    for number in 0..10 {
        desk.file(
            [ACME, HIDDEN][number % 2],
            &format!("{number}.txt"),
            format!("{} {number}", phrase(&mut random, 6)),
        )
        .await;
        is_visible.push(Some(number % 2 == 0));
    }
    let (mut links, mut closed_links) = (Vec::<(usize, Mcp)>::new(), 0);
    for _ in 0..14 {
        let index = random.random_range(0..is_visible.len());
        let id = (index + 1).to_string();
        match random.random_range(0..7) {
            _ if is_visible[index].is_none() => continue,
            0 => {
                is_visible[index] =
                    desk.firm.try_run(&["document", "delete", &id]).await.map(|_| None).unwrap()
            }
            draw => {
                desk.firm.run(&["document", "file", &id, [ACME, HIDDEN][draw % 2]]).await;
                is_visible[index] = Some(draw % 2 == 0);
            }
        }
        for _ in 0..15 {
            let mut arguments = json!({ "query": phrase(&mut random, 3), "limit": 20 });
            let filters = [
                ("client", json!(ACME)),
                ("client", json!(2)),
                ("doc_type", json!("other")),
                ("limit", json!(1)),
                ("tax_year", json!(null)),
            ];
            let (name, value) = filters.choose(&mut random).unwrap();
            arguments[name] = value.clone();
            let Ok(found) = desk.sam.try_call("search_documents", arguments).await else {
                assert_eq!(*value, 2);
                continue;
            };
            for passage in found["passages"].as_array().unwrap() {
                let index = passage["document_id"].as_u64().unwrap() as usize - 1;
                assert_eq!(
                    (is_visible[index], &passage["client_name"]),
                    (Some(true), &json!(ACME))
                );
                links.retain(|(known, _)| *known != index);
                links.push((index, Mcp::of_link(&passage["link"])));
            }
        }
        for (index, link) in &links {
            let (status, ..) = link.exchange("GET", &[], b"").await.unwrap();
            assert_eq!(status, if is_visible[*index] == Some(true) { 200 } else { 404 });
            closed_links += usize::from(status == 404);
        }
    }
    assert!(links.len() > 3 && closed_links > 0);
}

#[tokio::test]
async fn one_client_among_many_better_matches_still_fills_the_page() {
    let provider = Embeddings::start().await;
    let desk = Desk::open(&provider.settings("one")).await;
    desk.file(HIDDEN, "theirs.txt", "rent rent rent\u{c}".repeat(4000)).await;
    desk.file(
        ACME,
        "ours.txt",
        "The rent is one of many things that this longer page speaks of.\u{c}".repeat(6),
    )
    .await;
    assert_eq!(files_found(&desk.sam, "rent").await, ["ours.txt"; 5]);
    assert_eq!(column(&search(&desk.pat, "rent").await["passages"], "client_name"), [HIDDEN; 5]);
}

#[tokio::test]
async fn only_filed_documents_are_searched() {
    let desk = Desk::open("").await;
    let held =
        desk.ingest("The roof leaks.", &["--client", ACME, "--hold"]).await["document_id"].take();
    assert!(files_found(&desk.pat, "roof").await.is_empty());
    desk.sam.call("file_document", json!({ "document_id": held, "client_id": 1 })).await;
    assert_eq!(files_found(&desk.sam, "roof").await, ["scan"]);
    desk.sam.call("send_to_review", json!({ "document_id": held, "reason": "Unsure" })).await;
    assert!(files_found(&desk.pat, "roof").await.is_empty());
}
