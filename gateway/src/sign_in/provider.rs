//! Signing in through the firm's OpenID Connect provider.

use std::sync::Arc;

use axum::{Router, body::Body, response::Response, routing::MethodFilter};
use chancery_proto::directory::sign_in_request::Proof;
use chancery_runtime::{Error, Result, access::new_secret, https};
use http::request::Parts;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::form_urlencoded::byte_serialize;

use super::{
    claims::build_identity,
    config::Provider,
    issuer::{LARGEST_REPLY, unreachable},
    json_from,
    oauth::challenge_of,
    page,
};
use crate::{
    Gateway,
    web::{self, Form},
};

const CALLBACK: &str = "/sign-in/oidc/callback";
const TRIP: &str = "oidc";
const TRIP_SECONDS: i64 = 900;

/// Kept in a cookie while the browser is at the provider, which ties the answer to this browser.
#[derive(Deserialize, Serialize)]
struct Trip {
    state: String,
    nonce: String,
    verifier: String,
    next: String,
}

pub fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/sign-in/oidc", page(MethodFilter::GET, leave))
        .route(CALLBACK, page(MethodFilter::GET, come_back))
}

fn provider(gateway: &Gateway) -> Result<&Provider> {
    gateway
        .config
        .sign_in
        .oidc
        .as_ref()
        .ok_or_else(|| Error::not_found("No identity provider is set up."))
}

async fn leave(gateway: Arc<Gateway>, head: Parts, _: Body) -> Result<Response> {
    let provider = provider(&gateway)?;
    let issuer = gateway.caches.issuers.get(&provider.issuer, None, |_| true).await?;
    let trip = Trip {
        state: new_secret(),
        nonce: new_secret(),
        verifier: new_secret(),
        next: Form::of_query(&head).get("next").into(),
    };
    let pairs = [
        ("response_type", "code"),
        ("scope", "openid email profile"),
        ("client_id", &provider.client_id),
        ("redirect_uri", &(gateway.origin_for(&head)? + CALLBACK)),
        ("state", &trip.state),
        ("nonce", &trip.nonce),
        ("code_challenge", &challenge_of(&trip.verifier)),
        ("code_challenge_method", "S256"),
    ];
    let mut response =
        web::redirect(&web::address(&issuer.endpoints.authorization_endpoint, pairs));
    gateway.seal_cookie(&mut response, TRIP, &trip, TRIP_SECONDS)?;
    Ok(response)
}

async fn come_back(gateway: Arc<Gateway>, head: Parts, _: Body) -> Result<Response> {
    #[derive(Deserialize)]
    struct Tokens {
        id_token: String,
        #[serde(default)]
        access_token: String,
    }
    let (provider, query, issuers) =
        (provider(&gateway)?, Form::of_query(&head), &gateway.caches.issuers);
    let trip =
        gateway.sealed_cookie::<Trip>(&head, TRIP).filter(|trip| trip.state == query.get("state"));
    let trip = trip.ok_or_else(|| {
        Error::unauthenticated(
            "This sign-in did not start in this browser, or took too long. Start again.",
        )
    })?;
    if query.get("code").is_empty() {
        return Err(Error::unauthenticated("The identity provider did not sign you in.")
            .because(query.get("error")));
    }
    let (issuer, client, redirect_uri) = (
        issuers.get(&provider.issuer, None, |_| true).await?,
        https::client().await?,
        gateway.origin_for(&head)? + CALLBACK,
    );
    let mut form = vec![
        ("grant_type", "authorization_code"),
        ("code", query.get("code")),
        ("redirect_uri", &redirect_uri),
        ("code_verifier", &trip.verifier),
    ];
    let (mut request, methods) = (
        client.post(&issuer.endpoints.token_endpoint),
        &issuer.endpoints.token_endpoint_auth_methods_supported,
    );
    if methods.is_empty() || methods.iter().any(|it| it == "client_secret_basic") {
        let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
        request = request
            .basic_auth(encoded(&provider.client_id), Some(encoded(&provider.client_secret)));
    } else {
        form.extend([
            ("client_id", &*provider.client_id),
            ("client_secret", &provider.client_secret),
        ]);
    }
    let tokens: Tokens = json_from(request.form(&form), LARGEST_REPLY, unreachable).await?;

    let mut claims =
        issuers.verify(&provider.issuer, None, &provider.client_id, &tokens.id_token).await?;
    if claims["nonce"] != *trip.nonce {
        return Err(Error::unauthenticated(
            "The identity provider answered another sign-in. Start again.",
        ));
    }
    if claims["sub"].as_str().is_none_or(str::is_empty) {
        return Err(Error::unauthenticated("The identity provider's ID token has no `sub` claim."));
    }
    let email_claim = provider.email_claim.as_deref().unwrap_or("email");
    let mut identity = build_identity(&claims, &provider.client_id, Some(email_claim));
    if identity.emails.is_empty()
        && claims[email_claim].is_null()
        && let Some(url) = &issuer.endpoints.userinfo_endpoint
    {
        let request = client.get(url).bearer_auth(&tokens.access_token);
        let userinfo: Value = json_from(request, LARGEST_REPLY, unreachable).await?;
        if userinfo["sub"] == claims["sub"] {
            for name in [email_claim, "email", "email_verified", "hd"] {
                if !userinfo[name].is_null() {
                    claims[name] = userinfo[name].clone();
                }
            }
            identity = build_identity(&claims, &provider.client_id, Some(email_claim));
        }
    }
    let mut response = gateway.sign_in(&head, Proof::Identity(identity), "", &trip.next).await?;
    gateway.forget_cookie(&mut response, TRIP)?;
    Ok(response)
}
