//! The one-time page check of documents that an earlier release filed.

use rusqlite::Connection;
use serde_json::json;

use crate::support::{Folder, Mcp, assert_says, column, eventually};

const RELEASED_DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/releases/v1/sqlite.tar.gz");

#[tokio::test]
async fn filed_documents_with_another_clients_page_go_to_review_once() {
    let directory = Folder::new("");
    let mut tar = std::process::Command::new("tar");
    tar.args(["--no-same-owner", "--strip-components=1", "-xzf", RELEASED_DATA, "data"]);
    assert!(tar.current_dir(directory.path()).status().unwrap().success());
    // Document 1 is Larkspur's. Its new second page is a copy of document 2, which is Ternwood's.
    Connection::open(directory.path().join("store/intake.db"))
        .unwrap()
        .execute_batch(
            "INSERT INTO pages SELECT 1, 2, text FROM pages WHERE document_id = 2;
             UPDATE documents SET page_count = 2 WHERE id = 1",
        )
        .unwrap();
    let start_server = async || {
        let (server, addresses) = directory.serve(&["--listen", "127.0.0.1:0"]).await;
        let address = addresses["http"].as_str().unwrap().trim_start_matches("http://");
        let partner =
            Mcp::new(address, &directory.run(&["token", "create", "pat@firm.example"]).await);
        (server, partner)
    };

    let (mut server, partner) = start_server().await;
    let inbox = eventually("document 1 is in review", async || {
        let inbox = partner.call("list_inbox", json!({})).await["documents"].take();
        inbox.get(1).is_some().then_some(inbox)
    })
    .await;
    assert_eq!(column(&inbox, "document_id"), [5, 1]);
    assert_says(inbox[1]["reason"].as_str().unwrap(), "Check page 2.");
    let read = ["call", "read_document", r#"{"document_id": 1}"#, "--user", "ash@firm.example"];
    directory.try_run(&read).await.unwrap_err();
    assert_eq!(column(&partner.call("list_open_items", json!({})).await["items"], "id"), [3, 2]);

    // A person's decision to file it anyway survives a restart and a later correction.
    directory.run(&["document", "file", "1", "Larkspur Bakery Ltd"]).await;
    server.kill().await.unwrap();
    let (_server, partner) = start_server().await;
    directory.run(&["document", "correct", "1", "total", "1.00"]).await;
    let filed = partner.call("list_documents", json!({})).await;
    assert_eq!(column(&filed["documents"], "document_id"), [4, 3, 2, 1]);
}
