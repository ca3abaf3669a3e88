//! The built-in OAuth 2.1 authorization server, as the MCP specification profiles it.

mod authorize;
mod client;
mod metadata;
mod token;

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::{MethodFilter, MethodRouter, on},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chancery_runtime::Error;
use http::{StatusCode, header, request::Parts};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tonic::Code;

pub use self::{
    client::Documents,
    token::{ACCESS, Access},
};
use super::page;
use crate::{Gateway, endpoint::status_of};

/// These endpoints use no cookie, so any page may call them.
const OPEN: [(header::HeaderName, &str); 4] = [
    (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
    (header::ACCESS_CONTROL_ALLOW_HEADERS, "authorization, content-type, mcp-protocol-version"),
    (header::CACHE_CONTROL, "no-store"),
    (header::CONTENT_TYPE, "application/json"),
];

/// OAuth's error code, and a description.
struct Fault(&'static str, Error);

type Answer = Result<(StatusCode, Value), Fault>;

impl Fault {
    fn new(code: &'static str, description: impl Into<String>) -> Self {
        Self(code, Error::invalid(description))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error.code() {
            Code::Unauthenticated => Self::new("invalid_grant", error.message()),
            Code::Unavailable | Code::Internal | Code::DeadlineExceeded => {
                Self("temporarily_unavailable", error)
            }
            _ => Self("invalid_request", error),
        }
    }
}

impl From<tonic::Status> for Fault {
    fn from(status: tonic::Status) -> Self {
        Error::from(status).into()
    }
}

pub fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route(
            "/.well-known/oauth-protected-resource",
            api(MethodFilter::GET, metadata::of_resource),
        )
        .route(
            "/.well-known/oauth-protected-resource/{*path}",
            api(MethodFilter::GET, metadata::of_resource),
        )
        .route(
            "/.well-known/oauth-authorization-server",
            api(MethodFilter::GET, metadata::of_server),
        )
        .route("/oauth/register", api(MethodFilter::POST, client::register))
        .route(
            "/oauth/authorize",
            page(MethodFilter::GET.or(MethodFilter::POST), authorize::authorize),
        )
        .route("/oauth/token", api(MethodFilter::POST, token::issue))
        .route("/oauth/revoke", api(MethodFilter::POST, token::revoke))
}

fn api<Reply>(
    method: MethodFilter,
    handler: fn(Arc<Gateway>, Parts, Body) -> Reply,
) -> MethodRouter<Arc<Gateway>>
where
    Reply: Future<Output = Answer> + Send + 'static,
{
    let serve = async move |State(gateway): State<Arc<Gateway>>, request: Request| -> Response {
        let (head, body) = request.into_parts();
        let (status, body) =
            handler(gateway, head, body).await.unwrap_or_else(|Fault(code, error)| {
                let status = if code == "invalid_client" {
                    StatusCode::UNAUTHORIZED
                } else {
                    status_of(&error)
                };
                (status, json!({ "error": code, "error_description": error.message() }))
            });
        (status, OPEN, body.to_string()).into_response()
    };
    on(method, serve).options(async || (StatusCode::NO_CONTENT, OPEN))
}

/// PKCE's S256.
pub fn challenge_of(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier))
}

/// Whether a token for `resource` may be used at `address`: there, or under it, where less is offered.
pub fn covers(resource: &str, address: &str) -> bool {
    let plain = |url: &str| {
        url.split('?')
            .next()
            .unwrap_or_default()
            .trim_end_matches('/')
            .to_ascii_lowercase()
            .replace("%2b", "+")
    };
    match plain(address).strip_prefix(&plain(resource)) {
        // A further part could name a further toolset.
        Some(rest)
            if plain(resource).contains("/mcp/") && !plain(resource).ends_with("/mcp/readonly") =>
        {
            rest.is_empty() || rest == "/readonly"
        }
        Some(rest) => rest.is_empty() || rest.starts_with('/'),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn a_token_never_reaches_more_than_its_resource_offers() {
        for (resource, address, expected) in [
            ("https://a.example", "https://a.example/mcp", true),
            ("https://a.example/mcp/", "https://a.example/mcp/tasks", true),
            (
                "https://a.example/mcp/tasks+cases",
                "https://a.example/mcp/tasks%2Bcases/readonly",
                true,
            ),
            ("https://a.example/mcp/tasks", "https://a.example/mcp/tasks/cases", false),
            ("https://a.example/mcp/readonly", "https://a.example/mcp", false),
            ("https://a.example", "https://a.example.org/mcp", false),
        ] {
            assert_eq!(covers(resource, address), expected, "{resource} at {address}");
        }
    }
}
