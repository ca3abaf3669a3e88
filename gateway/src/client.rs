//! Speaks to an `/mcp` endpoint, in this process or another, for the command line and stdio.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use chancery_runtime::{Error, Result, transport::Transport};
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use http::{
    HeaderMap, HeaderValue, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use sse_stream::SseStream;
use tonic::{Status, body::Body};

pub use crate::selection::Selection;

/// The first revision without a handshake.
pub(crate) const STATELESS: &str = "2026-07-28";
pub(crate) const BOTH_ANSWERS: HeaderValue =
    HeaderValue::from_static("application/json, text/event-stream");

pub struct McpClient {
    transport: Transport,
    path: String,
}

impl McpClient {
    pub fn new(transport: Transport, selection: Selection) -> Self {
        Self { transport, path: selection.path() }
    }

    /// The request's `result`, or the text of its error.
    pub async fn request(&self, method: &str, params: Value) -> Result<Result<Value, String>> {
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let (_, answers) = self
            .post(
                message.to_string().into(),
                headers([("mcp-protocol-version", Some("2025-11-25"))]),
            )
            .await?;
        let last = answers.try_fold(Bytes::new(), async |_, message| Ok(message)).await?;
        let mut answer: Value = serde_json::from_slice(&last).map_err(Error::internal)?;
        Ok(answer["error"]["message"]
            .as_str()
            .map(str::to_owned)
            .map_or_else(|| Ok(answer["result"].take()), Err))
    }

    /// The answer is JSON-RPC messages, of which the last is the response. A notification gets none.
    pub(crate) async fn post(
        &self,
        message: Bytes,
        headers: HeaderMap,
    ) -> Result<(StatusCode, BoxStream<'static, Result<Bytes>>)> {
        let mut request = http::Request::post(&self.path)
            .body(Body::new(Full::new(message)))
            .map_err(Error::internal)?;
        *request.headers_mut() = headers;
        request.headers_mut().extend([
            (ACCEPT, BOTH_ANSWERS),
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
        ]);
        // A call within the process has no address of its own; a remote transport replaces this one.
        *request.uri_mut() =
            format!("http://localhost{}", self.path).parse().map_err(Error::internal)?;

        let (mut head, body) = self.transport.send(request).await.into_parts();
        if let Some(status) = head.extensions.remove::<Status>() {
            return Err(status.into());
        }
        if head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream") {
            let events = SseStream::new(body).map_err(|error| Error::interrupted().because(error));
            return Ok((
                head.status,
                events
                    .try_filter_map(async |event| {
                        Ok(event.data.filter(|it| !it.is_empty()).map(Bytes::from))
                    })
                    .boxed(),
            ));
        }
        let body = body.collect().await?.to_bytes();
        let is_json = head
            .headers
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
        if !is_json && head.status != StatusCode::ACCEPTED {
            let text = String::from_utf8_lossy(&body[..body.len().min(200)]).into_owned();
            return Err(Error::unavailable(format!(
                "The server gave no MCP answer ({}). Is this Chancery's HTTP address? {text}",
                head.status
            )));
        }
        Ok((head.status, stream::iter(Some(body).filter(|it| !it.is_empty()).map(Ok)).boxed()))
    }
}

pub(crate) fn headers<const N: usize>(pairs: [(&'static str, Option<&str>); N]) -> HeaderMap {
    pairs
        .into_iter()
        .filter_map(|(name, value)| {
            Some((http::HeaderName::from_static(name), header_value(value?)?))
        })
        .collect()
}

/// A value that a header cannot carry is wrapped as MCP prescribes.
pub(crate) fn header_value(value: &str) -> Option<HeaderValue> {
    let is_plain = value.bytes().all(|byte| byte.is_ascii_graphic()) && !value.starts_with("=?");
    if is_plain {
        value.parse().ok()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(value)).parse().ok()
    }
}
