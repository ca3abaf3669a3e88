use serde_json::{Value, json};

use crate::support::{Firm, Mcp, assert_has};

#[tokio::test]
async fn an_upload_links_reply_has_the_size_and_hash_of_the_received_bytes() {
    let app = Firm::start().await;
    let link = app.person("pat", "partner").await.call("create_upload_link", json!({})).await;
    let url = link["url"].as_str().unwrap();
    let uploader = Mcp::new(&app.address, "").at(&url[url.find("/upload/").unwrap()..]);
    let (status, _, body) = uploader.exchange("PUT", &[], b"abc").await.unwrap();
    assert_eq!(status, 200, "{body}");
    let sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_has(
        &serde_json::from_str::<Value>(&body).unwrap(),
        json!({ "document_id": 1, "document_ids": [1], "size": 3, "sha256": sha256 }),
    );
}
