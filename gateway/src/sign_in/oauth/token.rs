//! The token and revocation endpoints.

use std::{sync::Arc, time::Duration};

use axum::body::Body;
use base64::{Engine, prelude::BASE64_STANDARD};
use chancery_proto::directory::{ConnectAppRequest, RefreshAppRequest};
use http::{StatusCode, request::Parts};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Answer, Fault,
    authorize::{CODE, Code, fingerprint},
    challenge_of, covers,
};
use crate::{
    Gateway,
    web::{self, Form},
};

/// Each is both a token's prefix and the purpose that it is sealed for.
pub const ACCESS: &str = "cha_";
const REFRESH: &str = "chr_";
/// The directory ends an unused one sooner.
const REFRESH_SECONDS: i64 = 365 * 86_400;

/// Added to `refresh_grace_seconds`. If that is 0, the response is also delayed this long, so that a
/// request accepted in the window was sent before its client could know the new token.
const CONCURRENT_REFRESH_WINDOW: Duration = Duration::from_millis(500);

/// What both of an app's tokens hold.
#[derive(Deserialize, Serialize)]
pub struct Access {
    #[serde(rename = "u")]
    pub user_id: i64,
    #[serde(rename = "t")]
    pub token_id: i64,
    #[serde(rename = "a")]
    pub resource: String,
    #[serde(rename = "c")]
    client: String,
    #[serde(rename = "g")]
    generation: i64,
    #[serde(rename = "r")]
    read_only: bool,
}

fn invalid_grant(description: &str) -> Fault {
    Fault::new("invalid_grant", description)
}

/// The fingerprint of the client that is asking, once it has shown its secret if it has one.
fn client_of(gateway: &Gateway, head: &Parts, form: &Form) -> Result<String, Fault> {
    let basic = web::header_text(head, "authorization")
        .strip_prefix("Basic ")
        .and_then(|it| String::from_utf8(BASE64_STANDARD.decode(it).ok()?).ok());
    let (id, secret) = basic
        .as_ref()
        .and_then(|it| it.rsplit_once(':'))
        .unwrap_or((form.get("client_id"), form.get("client_secret")));
    let id = if basic.is_some() { percent_decode_str(id).decode_utf8_lossy() } else { id.into() };
    let is_proven = match gateway.registered(&id) {
        Some(app) => {
            !app.has_secret
                || blake3::Hash::from_hex(secret).is_ok_and(|it| it == gateway.secret_of(&id))
        }
        None => id.starts_with("https://"),
    };
    is_proven.then(|| fingerprint(&id)).ok_or_else(|| {
        Fault::new("invalid_client", "The client_id is not known here, or its secret is wrong.")
    })
}

pub async fn issue(gateway: Arc<Gateway>, head: Parts, body: Body) -> Answer {
    gateway.require_own_issuer()?;
    let form = Form::of_body(body).await?;
    if !["authorization_code", "refresh_token"].contains(&form.get("grant_type")) {
        return Err(Fault::new(
            "unsupported_grant_type",
            "Send a form whose grant_type is authorization_code or refresh_token.",
        ));
    }
    let client = client_of(&gateway, &head, &form)?;
    let access = if form.get("grant_type") == "authorization_code" {
        by_code(&gateway, &form, client).await?
    } else {
        by_refresh_token(&gateway, &form, &client).await?
    };
    let seconds = gateway.config.sign_in.access_token_seconds;
    let tokens = json!({
        "access_token": format!("{ACCESS}{}", gateway.seal(ACCESS, &access, seconds.into())),
        "token_type": "Bearer",
        "expires_in": seconds,
        "refresh_token": format!("{REFRESH}{}", gateway.seal(REFRESH, &access, REFRESH_SECONDS)),
        "scope": if access.read_only { "read" } else { "read write" },
    });
    Ok((StatusCode::OK, tokens))
}

async fn by_code(gateway: &Gateway, form: &Form, client: String) -> Result<Access, Fault> {
    let code = gateway.unseal::<Code>(CODE, form.get("code")).filter(|code| code.client == client);
    let Code { login_id, name, redirect_uri, challenge, resource, read_only, unique, .. } =
        code.ok_or_else(|| invalid_grant("The code has expired, or is not this client's."))?;
    if form.get("code_verifier").len() < 43 || challenge_of(form.get("code_verifier")) != challenge
    {
        return Err(invalid_grant("The code_verifier is missing or wrong."));
    } else if form.all("redirect_uri").any(|given| fingerprint(given) != redirect_uri) {
        return Err(invalid_grant("The redirect_uri is not the one that the code was sent to."));
    }
    check_resource(form, &resource)?;
    let code_hash = gateway.node.key.sign("used code", unique.as_bytes()).as_bytes().to_vec();
    let app = gateway
        .directory()
        .connect_app(ConnectAppRequest { login_id, code_hash, name, read_only })
        .await?
        .into_inner();
    Ok(Access {
        user_id: app.user_id,
        token_id: app.token_id,
        resource,
        client,
        generation: 0,
        read_only,
    })
}

async fn by_refresh_token(gateway: &Gateway, form: &Form, client: &str) -> Result<Access, Fault> {
    let access = gateway
        .opened(REFRESH, form.get("refresh_token"), client)
        .ok_or_else(|| invalid_grant("The refresh token is not this client's."))?;
    check_resource(form, &access.resource)?;
    let grace = Duration::from_secs(gateway.config.sign_in.refresh_grace_seconds.into());
    let request = RefreshAppRequest {
        token_id: access.token_id,
        generation: access.generation,
        disconnect: false,
        grace_micros: (grace + CONCURRENT_REFRESH_WINDOW).as_micros() as i64,
    };
    let generation = gateway.directory().refresh_app(request).await?.into_inner().generation;
    if grace.is_zero() {
        tokio::time::sleep(CONCURRENT_REFRESH_WINDOW).await;
    }
    Ok(Access { generation, ..access })
}

fn check_resource(form: &Form, granted: &str) -> Result<(), Fault> {
    let asked = form.get("resource");
    if asked.is_empty() || covers(granted, asked) {
        return Ok(());
    }
    Err(Fault::new("invalid_target", "The resource is not the one that the person agreed to."))
}

/// Either token ends both. An unknown one is no error (RFC 7009).
pub async fn revoke(gateway: Arc<Gateway>, head: Parts, body: Body) -> Answer {
    let form = Form::of_body(body).await?;
    let client = client_of(&gateway, &head, &form)?;
    if let Some(Access { token_id, .. }) = [ACCESS, REFRESH]
        .into_iter()
        .find_map(|kind| gateway.opened(kind, form.get("token"), &client))
    {
        match gateway
            .directory()
            .refresh_app(RefreshAppRequest { token_id, disconnect: true, ..Default::default() })
            .await
        {
            Err(status) if status.code() != tonic::Code::Unauthenticated => {
                return Err(status.into());
            }
            _ => {}
        }
    }
    Ok((StatusCode::OK, json!({})))
}

impl Gateway {
    fn opened(&self, kind: &str, token: &str, client: &str) -> Option<Access> {
        self.unseal::<Access>(kind, token.strip_prefix(kind)?)
            .filter(|access| access.client == client)
    }
}
