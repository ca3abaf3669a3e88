//! Failures of the embeddings provider and of the model download.

use axum::response::IntoResponse;
use http::StatusCode;
use serde_json::{Value, json};

use super::search;
use crate::{
    documents::{ACME, Desk},
    support::{Folder, assert_says, backing::free_port, eventually},
};

/// Starts a provider that fails a request if `get_failure` returns a status for its inputs.
async fn start_mock_provider(get_failure: fn(&[Value]) -> Option<StatusCode>) -> String {
    let respond = async move |body: String| {
        let request: Value = serde_json::from_str(&body).unwrap();
        let inputs = request["input"].as_array().unwrap();
        match get_failure(inputs) {
            Some(status) => {
                (status, json!({ "detail": format!("No quota for {}.", request["model"].as_str().unwrap()) }).to_string()).into_response()
            }
            None => json!({ "data": vec![json!({ "embedding": [1, 2] }); inputs.len()] })
                .to_string()
                .into_response(),
        }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let settings = format!(
        "[search]\nembeddings = 'voyage'\nurl = 'http://{}'",
        listener.local_addr().unwrap()
    );
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(respond)).into_future());
    settings
}

#[tokio::test]
async fn neither_a_quota_nor_a_failing_passage_blocks_the_backlog() {
    let settings = start_mock_provider(|inputs| {
        let has_poison = inputs.iter().any(|text| text.as_str().unwrap().contains("Poison"));
        (inputs.len() > 5)
            .then_some(StatusCode::TOO_MANY_REQUESTS)
            .or(has_poison.then_some(StatusCode::INTERNAL_SERVER_ERROR))
    })
    .await;
    let desk = Desk::open(&settings).await;
    desk.file(ACME, "long.txt", "A red truck.\u{c}".repeat(40) + "Poison ivy.\u{c}Blue paint.")
        .await;
    let is_embedded = async || search(&desk.sam, "paint").await["note"].is_null().then_some(());
    eventually("the document is embedded", is_embedded).await;
    assert_eq!(search(&desk.sam, "ivy").await["passages"][0]["page"], 41);
}

#[tokio::test]
async fn the_note_gives_the_providers_reason() {
    let desk =
        Desk::open(&start_mock_provider(|_| Some(StatusCode::TOO_MANY_REQUESTS)).await).await;
    desk.file(ACME, "note.txt", "A red truck.").await;
    assert_says(
        search(&desk.sam, "truck").await["note"].as_str().unwrap(),
        "No quota for voyage-4.",
    );
}

#[tokio::test]
async fn a_failed_model_download_logs_its_root_cause() {
    let data_directory = Folder::new(&format!(
        "[search]\nurl = 'https://127.0.0.1:{}'\ncache_folder = 'cache'",
        free_port()
    ));
    let path = data_directory.path().join("note.txt");
    std::fs::write(&path, "A red truck.").unwrap();
    data_directory.run(&["client", "add", ACME]).await;
    let output = data_directory
        .command(&["ingest", path.to_str().unwrap(), "--client", ACME])
        .output()
        .await
        .unwrap();
    assert_says(&String::from_utf8(output.stderr).unwrap(), "Connection refused");
}
