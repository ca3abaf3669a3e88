//! What a client reads to find its way in (RFC 9728 and RFC 8414).

use std::sync::Arc;

use axum::body::Body;
use chancery_runtime::Error;
use http::{StatusCode, request::Parts};
use serde_json::json;

use super::{Answer, client::AUTH_METHODS};
use crate::Gateway;

const SCOPES: [&str; 2] = ["read", "write"];

pub async fn of_resource(gateway: Arc<Gateway>, head: Parts, _: Body) -> Answer {
    let origin = gateway.origin_for(&head)?;
    let path = Some(head.uri.path().trim_start_matches("/.well-known/oauth-protected-resource"))
        .filter(|it| !it.is_empty())
        .unwrap_or("/mcp");
    if path != "/mcp" && !path.starts_with("/mcp/") {
        return Err(Error::not_found(
            "Only /mcp and the addresses under it are protected resources.",
        )
        .into());
    }
    let mut metadata = json!({ "resource": format!("{origin}{path}"), "resource_name": "Chancery", "bearer_methods_supported": ["header"] });
    match &gateway.config.sign_in.outside_tokens {
        Some(outside) if outside.scopes.is_empty() => {
            metadata["authorization_servers"] = json!([outside.issuer])
        }
        Some(outside) => {
            (metadata["authorization_servers"], metadata["scopes_supported"]) =
                (json!([outside.issuer]), json!(outside.scopes))
        }
        None => {
            (metadata["authorization_servers"], metadata["scopes_supported"]) =
                (json!([origin]), json!(SCOPES))
        }
    }
    Ok((StatusCode::OK, metadata))
}

pub async fn of_server(gateway: Arc<Gateway>, head: Parts, _: Body) -> Answer {
    let origin = gateway.safe_origin_for(&head)?;
    gateway.require_own_issuer()?;
    let metadata = json!({
        "issuer": origin,
        "authorization_endpoint": format!("{origin}/oauth/authorize"),
        "token_endpoint": format!("{origin}/oauth/token"),
        "registration_endpoint": format!("{origin}/oauth/register"),
        "revocation_endpoint": format!("{origin}/oauth/revoke"),
        "scopes_supported": SCOPES,
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "token_endpoint_auth_methods_supported": AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
        "code_challenge_methods_supported": ["S256"],
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    });
    Ok((StatusCode::OK, metadata))
}

impl Gateway {
    pub(super) fn require_own_issuer(&self) -> Result<(), Error> {
        match &self.config.sign_in.outside_tokens {
            Some(outside) => {
                Err(Error::not_found(format!("Apps get their tokens from {}.", outside.issuer)))
            }
            None => Ok(()),
        }
    }
}
