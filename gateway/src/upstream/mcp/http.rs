//! Streamable HTTP, from the client's side.

use std::sync::{
    OnceLock,
    atomic::{AtomicBool, Ordering},
};

use chancery_runtime::{Error, Result, https, transport::read_body};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use reqwest::{Certificate, Client, Identity, RequestBuilder, Response, Url, redirect::Policy};
use serde_json::Value;
use sse_stream::SseStream;

use super::session::Messages;
use crate::{
    client::{BOTH_ANSWERS, headers},
    upstream::{
        Config,
        call::{not_delivered, too_long, unreachable},
    },
};

const SESSION: &str = "mcp-session-id";

pub struct Endpoint {
    client: Client,
    url: Url,
    reply_bytes: usize,
    session_id: OnceLock<HeaderValue>,
    is_forgotten: AtomicBool,
}

/// A redirect would carry the upstream's credentials to another host.
pub fn client(config: &Config) -> Result<Client> {
    let unusable = |error: reqwest::Error| {
        Error::invalid("Cannot use an upstream's TLS files.").because(error)
    };
    let mut builder = https::builder()
        .redirect(Policy::none())
        .default_headers(config.own_headers()?)
        .connect_timeout(std::time::Duration::from_secs(3));
    let [authority, certificate, key] = config.tls_files()?;
    if let Some(pem) = authority {
        builder = builder.tls_certs_only(Certificate::from_pem_bundle(&pem).map_err(unusable)?);
    }
    if let Some((certificate, key)) = certificate.zip(key) {
        builder = builder
            .identity(Identity::from_pem(&[certificate, key].join(&b'\n')).map_err(unusable)?);
    }
    builder.build().map_err(unusable)
}

impl Endpoint {
    pub fn new(client: Client, url: Url, reply_bytes: usize) -> Self {
        Self {
            client,
            url,
            reply_bytes,
            session_id: OnceLock::new(),
            is_forgotten: AtomicBool::new(false),
        }
    }

    pub fn is_alive(&self) -> bool {
        !self.is_forgotten.load(Ordering::Relaxed)
    }

    pub async fn post(
        &self,
        message: &Value,
        revision: Option<&str>,
        more: HeaderMap,
    ) -> Result<Messages> {
        let params = &message["params"];
        let revision =
            params["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str().or(revision);
        let routing = headers([
            ("mcp-protocol-version", revision),
            ("mcp-method", message["method"].as_str()),
            ("mcp-name", params["name"].as_str().or(params["uri"].as_str())),
        ]);
        let request = self
            .client
            .post(self.url.clone())
            .headers(routing)
            .headers(more)
            .header(header::CONTENT_TYPE, "application/json")
            .body(message.to_string());
        let response = self.send(request).await?;
        let (status, limit) = (response.status(), self.reply_bytes);
        if response
            .headers()
            .get(header::CONTENT_TYPE)
            .is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"))
        {
            return Ok(events(response, limit));
        }
        let body = read_body(reqwest::Body::from(response), limit).await;
        let body = body.map_err(|error| {
            if error.reason() == "REQUEST_TOO_LARGE" {
                too_long(limit)
            } else {
                unreachable("its reply broke off")
            }
        })?;
        match serde_json::from_slice::<Value>(&body) {
            Ok(reply)
                if reply.get("jsonrpc").is_some() && !matches!(status.as_u16(), 401 | 403) =>
            {
                Ok(stream::iter([Ok(reply)]).boxed())
            }
            _ if status.is_success() => Ok(stream::empty().boxed()),
            _ if status.is_client_error() || status.is_redirection() => {
                Err(not_delivered(format!("it answered HTTP {status}")))
            }
            _ => Err(unreachable(format!("it answered HTTP {status}"))),
        }
    }

    /// The stream on which a server of the older revisions says what has changed.
    pub async fn notifications(&self, revision: Option<&str>) -> Result<Messages> {
        let response = self
            .send(
                self.client
                    .get(self.url.clone())
                    .headers(headers([("mcp-protocol-version", revision)])),
            )
            .await?;
        Ok(events(
            response.error_for_status().map_err(|it| unreachable(it.without_url()))?,
            self.reply_bytes,
        ))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let request = self
            .session_id
            .get()
            .into_iter()
            .fold(request, |request, id| request.header(SESSION, id))
            .header(header::ACCEPT, BOTH_ANSWERS);
        let response = request.send().await.map_err(|error| {
            let error = error.without_url();
            if error.is_connect() {
                not_delivered(Chain(&error))
            } else {
                unreachable(Chain(&error))
            }
        })?;
        // The specification says 404, and servers that follow the SDK's examples say 400.
        if matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST)
            && self.session_id.get().is_some()
        {
            self.is_forgotten.store(true, Ordering::Relaxed);
            return Err(not_delivered("it has forgotten the session"));
        }
        if let Some(id) = response.headers().get(SESSION) {
            let _ = self.session_id.set(id.clone());
        }
        Ok(response)
    }
}

/// An error with its causes, the last of which is the one worth knowing.
struct Chain<'a>(&'a dyn std::error::Error);

impl std::fmt::Display for Chain<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.0)?;
        self.0.source().map_or(Ok(()), |cause| write!(f, ": {}", Chain(cause)))
    }
}

fn events(response: Response, limit: usize) -> Messages {
    let mut received = 0;
    let bytes = response.bytes_stream().map(move |part| {
        let part = part.map_err(|error| unreachable(error.without_url()))?;
        received += part.len();
        if received > limit { Err(too_long(limit)) } else { Ok(part) }
    });
    let events = SseStream::from_bytes_stream(bytes).map_err(|error| {
        std::error::Error::source(&error)
            .and_then(|it| it.downcast_ref::<Error>())
            .cloned()
            .unwrap_or_else(|| unreachable(&error))
    });
    events
        .try_filter_map(async |event| {
            Ok(event.data.and_then(|data| serde_json::from_str(&data).ok()))
        })
        .boxed()
}
