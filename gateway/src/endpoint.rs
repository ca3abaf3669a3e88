//! `/mcp`: the checks that a request passes before rmcp reads it. No session is kept, so any
//! replica can answer any request, in every revision of the protocol.

use std::sync::{Arc, atomic::Ordering};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::any,
};
use bytes::Bytes;
use chancery_runtime::{Error, Result, store::RETRY_KEY, transport::read_body};
use http::{
    HeaderName, HeaderValue, Method, StatusCode,
    header::{
        ACCEPT, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_ORIGIN,
        ACCESS_CONTROL_EXPOSE_HEADERS, AUTHORIZATION, CONTENT_TYPE, ORIGIN, WWW_AUTHENTICATE,
    },
    request::Parts,
};
use http_body_util::Full;
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};
use serde_json::{Value, json};
use tokio::time::timeout;
use tonic::Code;

use crate::{
    Gateway,
    client::BOTH_ANSWERS,
    direct::DirectCall,
    dispatch::Visit,
    handler::{Handler, protocol_error},
    selection::Selection,
};

const JSON: [(HeaderName, HeaderValue); 1] =
    [(CONTENT_TYPE, HeaderValue::from_static("application/json"))];

const FOR_PAGES: [(HeaderName, HeaderValue); 2] = [
    (ACCESS_CONTROL_ALLOW_HEADERS, HeaderValue::from_static("authorization, *")),
    (ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("www-authenticate")),
];

/// For diagnostics and tests. In a request, `rmcp` bypasses `direct.rs`; with any value, the
/// response names the dispatcher that answered.
const DISPATCH: &str = "chancery-dispatch";

struct Endpoint {
    gateway: Arc<Gateway>,
    mcp: StreamableHttpService<Handler, NeverSessionManager>,
}

pub fn routes(gateway: Arc<Gateway>) -> Router {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(gateway.node.limits.request_bytes)
        // `TrustedNames` checks these, ahead of the token.
        .disable_allowed_hosts()
        .disable_allowed_origins();
    let handler = Handler(gateway.clone());
    let mcp = StreamableHttpService::new(move || Ok(handler.clone()), Arc::default(), config);
    let serve = any(async |State(endpoint): State<Arc<Endpoint>>, request: Request| {
        let page = request.headers().get(ORIGIN).cloned();
        let mut response = endpoint.serve(request).await.unwrap_or_else(refusal);
        // A page that is not allowed has been refused by now.
        if let Some(page) = page.filter(|_| response.status() != StatusCode::FORBIDDEN) {
            response
                .headers_mut()
                .extend([(ACCESS_CONTROL_ALLOW_ORIGIN, page)].into_iter().chain(FOR_PAGES));
        }
        response
    });
    let paths = ["/mcp", "/mcp/", "/mcp/{*selection}"].into_iter();
    paths
        .fold(Router::new(), |router, path| router.route(path, serve.clone()))
        .with_state(Arc::new(Endpoint { gateway, mcp }))
}

impl Endpoint {
    async fn serve(&self, request: Request) -> Result<Response> {
        let (gateway, (mut head, body)) = (&self.gateway, request.into_parts());
        gateway.config.trusted.check(&head)?;
        if head.method == Method::OPTIONS && head.headers.contains_key(ORIGIN) {
            return Ok(StatusCode::NO_CONTENT.into_response());
        }
        let mut identity = match gateway.identify(&head).await {
            Err(error) if error.code() == Code::Unauthenticated => {
                return build_challenge(gateway, &head, error);
            }
            identified => identified?,
        };
        let _span = identity.span("mcp", &head.headers);
        let (selection, body) = match self.read(head.uri.path(), body).await {
            Ok(read) => read,
            Err(error) => return Err(gateway.refuse(&identity, json!({}), error).await),
        };

        let retry_key = head.headers.get(RETRY_KEY).cloned();
        let visit = Visit { identity, selection, retry_key, handled: Arc::default() };
        let dispatch = head.headers.get(DISPATCH).cloned();
        let report = |dispatcher| dispatch.as_ref().map(|_| [(DISPATCH, dispatcher)]);
        if dispatch.as_ref().is_none_or(|dispatcher| dispatcher != "rmcp")
            && let Some(call) = DirectCall::read(&head, &body)
            && let Some((status, reply)) = gateway.answer_directly(&visit, call).await
        {
            return Ok((status, JSON, report("direct"), reply).into_response());
        }

        head.extensions.insert(visit.clone());
        // Answers are plain JSON, so a client that did not ask for event streams is served too.
        head.headers.insert(ACCEPT, BOTH_ANSWERS);
        let response =
            Box::pin(self.mcp.handle(http::Request::from_parts(head, Full::new(body.clone()))))
                .await;
        let is_unreadable = matches!(
            response.status(),
            StatusCode::BAD_REQUEST | StatusCode::UNSUPPORTED_MEDIA_TYPE
        );
        if !visit.handled.load(Ordering::Relaxed) && (is_unreadable || is_a_call(&body)) {
            gateway
                .refuse(
                    &visit.identity,
                    json!({}),
                    Error::new(Code::InvalidArgument, "MALFORMED_REQUEST", ""),
                )
                .await;
        }
        Ok((report("rmcp"), response).into_response())
    }

    async fn read(&self, path: &str, body: Body) -> Result<(Selection, Bytes)> {
        let (selection, limits) =
            (Selection::from_path(path, self.gateway.upstreams.names())?, self.gateway.node.limits);
        let body = timeout(limits.call_time, read_body(body, limits.request_bytes)).await;
        let body =
            body.map_err(|_| Error::invalid("The request's body did not arrive in time."))??;
        let limit = self.gateway.config.nesting_depth;
        if nesting_depth(&body) > limit {
            return Err(Error::invalid(format!(
                "The request's nesting is over the limit of {limit} levels (limits.nesting_depth)."
            )));
        }
        Ok((selection, body))
    }
}

fn is_a_call(message: &[u8]) -> bool {
    let message: Value = serde_json::from_slice(message).unwrap_or_default();
    matches!(message["method"].as_str(), Some("tools/call" | "resources/read" | "prompts/get"))
}

/// Counted on the bytes, so that nothing is built from a request that will be refused.
fn nesting_depth(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_text) = (0_usize, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (byte, in_text) {
            (b'\\', true) => drop(bytes.next()),
            (b'"', _) => in_text = !in_text,
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

pub fn status_of(error: &Error) -> StatusCode {
    match error.code() {
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::PermissionDenied => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::InvalidArgument | Code::DataLoss | Code::Cancelled => StatusCode::BAD_REQUEST,
        Code::ResourceExhausted if error.reason() == "REQUEST_TOO_LARGE" => {
            StatusCode::PAYLOAD_TOO_LARGE
        }
        Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
        Code::FailedPrecondition | Code::AlreadyExists | Code::Aborted => StatusCode::CONFLICT,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Code::Unimplemented => StatusCode::NOT_IMPLEMENTED,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

fn refusal(error: Error) -> Response {
    (status_of(&error), JSON, error_message(&Value::Null, error).to_string()).into_response()
}

/// Tells a client where to learn how to sign in, and which scopes to request.
fn build_challenge(gateway: &Gateway, parts: &Parts, error: Error) -> Result<Response> {
    let (origin, path) = (gateway.origin_for(parts)?, parts.uri.path());
    let mut challenge = format!(
        r#"Bearer resource_metadata="{origin}/.well-known/oauth-protected-resource{}""#,
        path.replace('"', "%22")
    );
    let is_read_only = Selection::from_path(path, gateway.upstreams.names())
        .is_ok_and(|selection| selection.read_only);
    let scope = match &gateway.config.sign_in.outside_tokens {
        Some(outside) => outside.scopes.join(" "),
        None if is_read_only => "read".to_owned(),
        None => "read write".to_owned(),
    };
    if !scope.is_empty() {
        challenge += &format!(r#", scope="{scope}""#);
    }
    if parts.headers.contains_key(AUTHORIZATION) {
        challenge += r#", error="invalid_token""#;
    }
    Ok(([(WWW_AUTHENTICATE, challenge)], refusal(error)).into_response())
}

pub fn error_message(id: &Value, error: Error) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": protocol_error(error) })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn brackets_in_text_are_not_nesting(text in r#"[\[\]{}"\\a]{0,12}"#, depth in 0..80_usize) {
            let json = (0..depth).fold(json!(text), |inner, level| if level % 2 == 0 { json!([text, inner]) } else { json!({ &text: inner }) });
            prop_assert_eq!(nesting_depth(json.to_string().as_bytes()), depth);
        }
    }
}
