//! Failure responses and transport errors of model providers.

use std::time::Duration;

use chancery_runtime::transport::read_body;
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::{Response, StatusCode, header::HeaderMap};
use serde_json::Value;

const MAX_ERROR_BODY_BYTES: usize = 64 << 10;
const MAX_DETAIL_CHARACTERS: usize = 400;

pub struct ErrorResponse {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    /// The provider's own explanation, without the API key. It may quote the request.
    pub detail: String,
}

impl ErrorResponse {
    pub async fn read(response: Response, api_key: Option<&str>) -> Self {
        let (status, retry_after) = (response.status(), parse_retry_after(response.headers()));
        let body = read_body(reqwest::Body::from(response), MAX_ERROR_BODY_BYTES)
            .await
            .unwrap_or_default();
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        // Anthropic and OpenAI, Voyage, and Ollama, in that order.
        let message = [&json["error"]["message"], &json["detail"], &json["error"]]
            .into_iter()
            .find_map(Value::as_str);
        let mut detail =
            message.map_or_else(|| String::from_utf8_lossy(&body).into_owned(), str::to_owned);
        if let Some(api_key) = api_key.filter(|key| !key.is_empty()) {
            detail = detail.replace(api_key, "[api_key]");
        }
        let detail = detail
            .trim()
            .replace(char::is_control, " ")
            .chars()
            .take(MAX_DETAIL_CHARACTERS)
            .collect();
        Self { status, retry_after, detail }
    }
}

fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let get_header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let parse_seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    if let Some(delay) = get_header("retry-after-ms").and_then(parse_seconds) {
        return Some(delay / 1000);
    }
    let value = get_header("retry-after")?;
    parse_seconds(value).or_else(|| {
        let time = DateTimeParser::new().parse_timestamp(value).ok()?;
        time.duration_since(Timestamp::now()).try_into().ok()
    })
}

/// Joins an error with its sources: reqwest reports DNS, connection and certificate errors only there.
pub fn format_error_chain(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    // Some errors already include their source in their own message.
    let append_new = |text: String, cause: String| {
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    };
    chain.map(ToString::to_string).reduce(append_new).unwrap_or_default()
}
