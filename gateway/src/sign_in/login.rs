//! The sign-in pages, and the cookie that they leave.

use std::sync::Arc;

use askama::Template;
use axum::{
    Router,
    body::Body,
    response::{IntoResponse, Response},
    routing::MethodFilter,
};
use chancery_proto::{
    directory::{GetInvitationRequest, SignInRequest, User, sign_in_request::Proof},
    runtime::{Statement, statement::Subject},
};
use chancery_runtime::{Error, Result, access::Identity};
use http::request::Parts;
use tonic::Code;

use super::page;
use crate::{
    Gateway,
    endpoint::status_of,
    web::{self, Form},
};

const LOGIN: &str = "login";
/// The directory ends a login sooner.
const COOKIE_SECONDS: i64 = 86_400;

/// Someone who is signed in.
#[derive(Clone)]
pub struct Login {
    pub identity: Identity,
    pub id: i64,
    /// Goes into each form, where only this server's own pages can read it.
    pub csrf: String,
}

#[derive(Template)]
#[template(path = "public/sign_in.html")]
struct SignIn<'a> {
    next: &'a str,
    email: &'a str,
    problem: &'a str,
    passwords: bool,
    provider: Option<&'a str>,
}

#[derive(Template)]
#[template(path = "public/invitation.html")]
struct Invitation<'a> {
    name: &'a str,
    email: &'a str,
    problem: &'a str,
}

#[derive(Template)]
#[template(path = "public/sign_in_link.html")]
struct SignInLink<'a> {
    name: &'a str,
    email: &'a str,
}

pub fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/sign-in", page(MethodFilter::GET.or(MethodFilter::POST), by_password))
        .route("/sign-in/link/{secret}", page(MethodFilter::GET.or(MethodFilter::POST), by_link))
        .route(
            "/invitation/{secret}",
            page(MethodFilter::GET.or(MethodFilter::POST), by_invitation),
        )
}

fn secret_of(head: &Parts) -> String {
    head.uri.path().rsplit('/').next().unwrap_or_default().to_owned()
}

async fn by_password(gateway: Arc<Gateway>, head: Parts, body: Body) -> Result<Response> {
    let (config, form) = (
        &gateway.config.sign_in,
        if head.method.is_safe() { Form::of_query(&head) } else { Form::of_body(body).await? },
    );
    let provider =
        config.oidc.as_ref().map(|it| it.name.as_deref().unwrap_or("your firm's account"));
    let page = SignIn {
        next: form.get("next"),
        email: form.get("email"),
        problem: "",
        passwords: config.passwords,
        provider,
    };
    if head.method.is_safe() || !config.passwords {
        return web::html(page);
    }
    match gateway
        .sign_in(&head, Proof::Email(page.email.into()), form.get("password"), page.next)
        .await
    {
        Err(error) => {
            Ok((status_of(&error), web::html(SignIn { problem: error.message(), ..page })?)
                .into_response())
        }
        done => done,
    }
}

/// The user whom the link in the request's path is for. The link stays unused.
async fn get_link_user(gateway: &Gateway, parts: &Parts, sign_in_link: bool) -> Result<User> {
    let request = GetInvitationRequest { secret: secret_of(parts), sign_in_link };
    Ok(gateway.directory().get_invitation(request).await?.into_inner().user.unwrap_or_default())
}

/// Only a POST consumes the link, since mail scanners and link previews send GET requests.
async fn by_link(gateway: Arc<Gateway>, head: Parts, _: Body) -> Result<Response> {
    if head.method.is_safe() {
        let user = get_link_user(&gateway, &head, true).await?;
        return web::html(SignInLink { name: &user.name, email: &user.email });
    }
    gateway.sign_in(&head, Proof::Link(secret_of(&head)), "", "").await
}

/// Opening it uses nothing up, since mail scanners open links too.
async fn by_invitation(gateway: Arc<Gateway>, head: Parts, body: Body) -> Result<Response> {
    if !gateway.config.sign_in.passwords {
        return Ok(web::redirect("/sign-in"));
    }
    let user = get_link_user(&gateway, &head, false).await?;
    let page = Invitation { name: &user.name, email: &user.email, problem: "" };
    if head.method.is_safe() {
        return web::html(page);
    }
    match gateway
        .sign_in(
            &head,
            Proof::Invitation(secret_of(&head)),
            Form::of_body(body).await?.get("password"),
            "",
        )
        .await
    {
        Err(error) => {
            Ok((status_of(&error), web::html(Invitation { problem: error.message(), ..page })?)
                .into_response())
        }
        done => done,
    }
}

impl Login {
    pub fn check_form(&self, token: &str) -> Result<()> {
        // Hashes compare in constant time.
        let is_same = blake3::hash(token.as_bytes()) == blake3::hash(self.csrf.as_bytes());
        is_same.then_some(()).ok_or_else(|| {
            Error::denied("This page is out of date. Load it again, and repeat what you did.")
        })
    }
}

impl Gateway {
    pub(super) async fn sign_in(
        &self,
        head: &Parts,
        proof: Proof,
        password: &str,
        next: &str,
    ) -> Result<Response> {
        let agent = web::header_text(head, "user-agent");
        let browser = ["Edg", "Firefox", "Chrome", "Safari"]
            .into_iter()
            .find(|name| agent.contains(name))
            .unwrap_or("Browser")
            .replace("Edg", "Edge");
        let login = self
            .directory()
            .sign_in(SignInRequest { proof: Some(proof), password: password.into(), browser })
            .await?
            .into_inner();
        let mut response = web::redirect(web::local(next).unwrap_or("/dashboard"));
        self.seal_cookie(&mut response, LOGIN, &(login.user_id, login.token_id), COOKIE_SECONDS)?;
        Ok(response)
    }

    /// Nothing if the browser has no login that still counts.
    pub(crate) async fn login(&self, head: &Parts) -> Result<Option<Login>> {
        let Some((user_id, id)) = self.sealed_cookie::<(i64, i64)>(head, LOGIN) else {
            return Ok(None);
        };
        let statement = Statement {
            subject: Some(Subject::UserId(user_id)),
            token_id: Some(id),
            via: "dashboard".into(),
            ..Statement::default()
        };
        match self.node.roster.vouch(statement).await {
            Ok(identity) => Ok(Some(Login {
                identity,
                id,
                csrf: self.node.key.sign("form", &id.to_be_bytes()).to_hex().to_string(),
            })),
            Err(refusal) if refusal.error.code() == Code::Unauthenticated => Ok(None),
            Err(refusal) => Err(refusal.error),
        }
    }

    pub(crate) fn forget_login(&self, response: &mut Response) -> Result<()> {
        self.forget_cookie(response, LOGIN)
    }
}
