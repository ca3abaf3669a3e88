use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use http::StatusCode;
use serde_json::{Value, json};

use crate::{
    documents::Desk,
    support::{Folder, assert_says},
};

const INVOICE: &str = "INVOICE\nInvoice No: A-1\nDate: 2026-03-04\nTotal\t$1,080.00\n\nWe hope to hear by 2nd May 2026, and recall 9th June 2026.";

/// The arrival time and the model of each request.
type RequestLog = Arc<Mutex<Vec<(Instant, Value)>>>;

/// Serves `responses` in order and repeats the last. Returns the `[intake.claude]` settings.
async fn start_mock_api(responses: Vec<(u16, Value)>) -> (String, RequestLog) {
    let (responses, requests) =
        (Arc::new(Mutex::new(VecDeque::from(responses))), RequestLog::default());
    let request_log = requests.clone();
    let respond = async move |body: String| {
        let model = serde_json::from_str::<Value>(&body).unwrap()["model"].take();
        request_log.lock().unwrap().push((Instant::now(), model));
        let mut responses = responses.lock().unwrap();
        let (status, body) =
            if responses.len() > 1 { responses.pop_front().unwrap() } else { responses[0].clone() };
        (
            StatusCode::from_u16(status).unwrap(),
            [("retry-after", if status == 429 { "2" } else { "0" })],
            body.to_string(),
        )
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let settings = format!(
        "[intake.claude]\napi_key = 'secret-key'\nurl = 'http://{}'",
        listener.local_addr().unwrap()
    );
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(respond)).into_future());
    (settings, requests)
}

fn build_error(status: u16, message: &str) -> (u16, Value) {
    (status, json!({ "type": "error", "error": { "type": "api_error", "message": message } }))
}

fn build_message(stop_reason: &str, due_date: &str) -> (u16, Value) {
    let tool_use = json!({ "type": "tool_use", "name": "record_fields", "input": { "due_date": due_date, "sure": true } });
    (200, json!({ "stop_reason": stop_reason, "content": [tool_use] }))
}

#[tokio::test]
async fn transient_errors_are_retried_and_truncated_responses_discarded() {
    let (settings, requests) = start_mock_api(vec![
        build_error(429, "Rate limited"),
        build_error(529, "Overloaded"),
        build_message("max_tokens", "2026-06-09"),
        build_message("tool_use", "2026-05-02"),
    ])
    .await;
    let desk = Desk::open(&settings).await;
    let document_id = desk.ingest(INVOICE, &[]).await["document_id"].take();
    let extraction = desk.pat.call("extract_document", json!({ "document_id": document_id })).await;
    let due_date =
        extraction["fields"].as_array().unwrap().iter().find(|field| field["name"] == "due_date");
    assert_eq!(due_date.unwrap()["value"], "2026-05-02");

    let (times, models): (Vec<_>, Vec<_>) = requests.lock().unwrap().iter().cloned().unzip();
    assert_eq!(
        models,
        ["claude-haiku-5-5", "claude-haiku-5-5", "claude-haiku-5-5", "claude-sonnet-5-6"]
    );
    assert!(times[1] - times[0] >= Duration::from_secs(2), "retry-after was ignored");
}

#[tokio::test]
async fn doctor_reports_the_error_of_the_claude_api() {
    let (settings, _) =
        start_mock_api(vec![build_error(400, "The credit balance of secret-key is too low")]).await;
    let output = Folder::new(&settings).command(&["doctor"]).output().await.unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(!output.status.success());
    assert_says(&report, "FAULT Claude");
    assert_says(&report, "HTTP 400: The credit balance of [api_key] is too low");
}
