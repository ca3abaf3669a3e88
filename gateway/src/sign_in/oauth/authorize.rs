//! The consent page, which ends in a code for the app.

use std::sync::Arc;

use askama::Template;
use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use chancery_runtime::{Error, Result, access::new_secret};
use http::{header::CONTENT_SECURITY_POLICY, request::Parts};
use serde::{Deserialize, Serialize};
use url::Url;

use super::covers;
use crate::{
    Gateway,
    origin::is_loopback,
    web::{self, Form},
};

pub const CODE: &str = "authorization code";
const CODE_SECONDS: i64 = 120;

#[derive(Deserialize, Serialize)]
pub struct Code {
    pub login_id: i64,
    pub client: String,
    pub name: String,
    pub redirect_uri: String,
    pub challenge: String,
    pub resource: String,
    pub read_only: bool,
    pub unique: String,
}

#[derive(Template)]
#[template(path = "public/consent.html")]
struct Consent<'a> {
    app: &'a str,
    /// The host that vouches for the name, if any does.
    publisher: Option<String>,
    destination: String,
    email: &'a str,
    csrf: &'a str,
    may_write: bool,
}

/// Stands for a client's id in what is sealed for it.
pub fn fingerprint(client_id: &str) -> String {
    blake3::hash(client_id.as_bytes()).to_hex()[..32].to_owned()
}

/// OAuth's code for what is wrong with the request, and a description.
fn problem(query: &Form, resource: &str, origin: &str) -> Option<(&'static str, &'static str)> {
    if query.get("response_type") != "code" {
        Some(("unsupported_response_type", "The response_type must be code."))
    } else if query.get("code_challenge_method") != "S256"
        || query.get("code_challenge").len() != 43
    {
        Some(("invalid_request", "The app must use PKCE, with the method S256."))
    } else if !(covers(resource, origin) && covers(origin, resource)
        || covers(&format!("{origin}/mcp"), resource))
        || resource.len() > 300
    {
        Some(("invalid_target", "The app asks for a resource that is not this server."))
    } else {
        None
    }
}

pub async fn authorize(gateway: Arc<Gateway>, head: Parts, body: Body) -> Result<Response> {
    gateway.require_own_issuer()?;
    let (origin, query) = (gateway.origin_for(&head)?, Form::of_query(&head));
    let resource = Some(query.get("resource").to_owned())
        .filter(|it| !it.is_empty())
        .unwrap_or_else(|| format!("{origin}/mcp"));
    let (login, problem) = (gateway.login(&head).await?, problem(&query, &resource, &origin));
    // Anyone may name an address, so nothing is fetched from one, and nobody sent to one, before someone has signed in.
    let is_unfetched = login.is_none() && query.get("client_id").contains("://");
    let app = if is_unfetched { None } else { Some(gateway.app(query.get("client_id")).await?) };
    let unregistered = || Error::invalid("The app's redirect_uri is not one that it registered.");
    let redirect_uri = app
        .as_ref()
        .map(|it| it.redirect_for(query.get("redirect_uri")).ok_or_else(unregistered))
        .transpose()?;
    let Some(((login, app), redirect_uri)) = login.zip(app).zip(redirect_uri) else {
        return match problem {
            Some((_, description)) => Err(Error::invalid(description)),
            None => Ok(web::redirect_to_sign_in(&head)),
        };
    };
    let back = |pairs: [(&str, &str); 2]| {
        web::redirect(&web::address(
            &redirect_uri,
            pairs.into_iter().chain([("state", query.get("state")), ("iss", &origin)]),
        ))
    };
    if let Some((code, description)) = problem {
        return Ok(back([("error", code), ("error_description", description)]));
    }
    let scopes: Vec<_> = query.get("scope").split(' ').collect();
    let may_write = (scopes.contains(&"write") || !scopes.contains(&"read"))
        && !resource.trim_end_matches('/').ends_with("/readonly");
    if head.method.is_safe() {
        let host = |url: &str| {
            Url::parse(url)
                .ok()
                .filter(|url| url.scheme().starts_with("http"))?
                .host_str()
                .map(str::to_owned)
        };
        let destination = host(&redirect_uri)
            .filter(|host| !is_loopback(host))
            .unwrap_or_else(|| format!("a program on this computer ({redirect_uri})"));
        let page = Consent {
            app: &app.name,
            publisher: host(query.get("client_id")),
            destination,
            email: login.identity.caller.email(),
            csrf: &login.csrf,
            may_write,
        };
        // Browsers hold a form's redirect to `form-action` too, and this one leads to the app.
        return Ok((
            [(CONTENT_SECURITY_POLICY, web::POLICY.trim_end_matches("; form-action 'self'"))],
            web::html(page)?,
        )
            .into_response());
    }
    let form = Form::of_body(body).await?;
    login.check_form(form.get("csrf"))?;
    if form.get("decision") != "allow" {
        return Ok(back([
            ("error", "access_denied"),
            ("error_description", "The person declined."),
        ]));
    }
    let code = Code {
        login_id: login.id,
        client: fingerprint(query.get("client_id")),
        name: app.name,
        redirect_uri: fingerprint(&redirect_uri),
        challenge: query.get("code_challenge").into(),
        resource,
        read_only: !may_write || form.get("access") != "write",
        unique: new_secret()[..16].into(),
    };
    Ok(back([("code", &gateway.seal(CODE, &code, CODE_SECONDS)), ("", "")]))
}
