//! People, their tokens and their connected apps.

use askama::Template;
use axum::response::Response;
use chancery_proto::{directory::*, tasks::GetHandoverResponse};
use chancery_runtime::{Error, Result, clock, contract::contract};
use serde_json::json;

use super::{
    Viewer,
    labels::Label,
    viewer::{MAX_PAGE_SIZE, Names},
};
use crate::web::{Form, html};

#[derive(Template)]
#[template(path = "people.html")]
struct List {
    v: Viewer,
    found: ListUsersResponse,
    invitations: Vec<Invitation>,
}

impl List {
    /// Why `user` cannot sign in yet, if so.
    fn describe_missing_credential(&self, user: &User) -> Option<&'static str> {
        let status = self.found.credentials.iter().find(|status| status.user_id == user.id)?;
        if user.service_account || status.has_password || status.has_provider_identity {
            None
        } else if status.invitation_expired {
            Some("Invitation expired")
        } else if status.invitation_expires_at.is_some() {
            Some("Invited")
        } else {
            let owners = self.v.gateway.node.roster.people_where(|person| person.is_owner);
            let is_owner = owners.iter().any(|owner| owner.user.id == user.id);
            (!is_owner && self.v.gateway.config.sign_in.oidc.is_none()).then_some("No password")
        }
    }
}

pub async fn list(v: Viewer) -> Result<Response> {
    let (found, open) = tokio::try_join!(
        v.ask(v.filters(&[], json!({ "limit": 200 }))),
        v.ask::<ListInvitationsResponse>(json!({ "limit": MAX_PAGE_SIZE })),
    )?;
    html(List { v, found, invitations: open.invitations })
}

#[derive(Template)]
#[template(path = "person.html")]
struct One {
    v: Viewer,
    user: User,
    credential: CredentialStatus,
    tokens: Vec<Token>,
    clients: Option<usize>,
    people: Vec<User>,
    /// The tasks that an offboarded person still holds.
    handover: Option<GetHandoverResponse>,
    names: Names,
}

fn live(tokens: Vec<Token>) -> Vec<Token> {
    tokens
        .into_iter()
        .filter(|it| {
            !it.revoked && it.expires_at.as_ref().is_none_or(|it| clock::micros(it) > clock::now())
        })
        .collect()
}

pub async fn one(v: Viewer) -> Result<Response> {
    v.require_admin()?;
    let id = v.id()?;
    let mut found: ListUsersResponse = v.ask(json!({ "only_id": id })).await?;
    let user = found.users.pop().ok_or_else(|| Error::not_found("There is no such person."))?;
    v.gateway.node.roster.refresh().await?;
    let person = v.gateway.node.roster.people_where(|person| person.user.id == id).pop();
    let (tokens, people) = tokio::try_join!(
        v.ask::<ListTokensResponse>(json!({ "email": user.email, "limit": MAX_PAGE_SIZE })),
        v.colleagues()
    )?;
    let handover: Option<GetHandoverResponse> =
        if user.active { None } else { Some(v.ask(json!({ "email": user.email })).await?) };
    let counts = handover.iter().flat_map(|handover| &handover.clients);
    let client_ids: Vec<_> = counts.map(|count| Some(count.client_id)).collect();
    html(One {
        names: v.names(client_ids).await?,
        v,
        user,
        credential: found.credentials.pop().unwrap_or_default(),
        tokens: live(tokens.tokens),
        clients: person.and_then(|person| person.client_ids().map(<[_]>::len)),
        people,
        handover,
    })
}

/// Something that is shown once, to be copied.
#[derive(Template)]
#[template(path = "secret.html")]
struct Secret {
    heading: String,
    advice: &'static str,
    secret: String,
}

async fn add(v: &Viewer, form: &Form, role: &str) -> Result<AddUserResponse> {
    let name = Some(form.get("name")).filter(|it| !it.trim().is_empty());
    v.ask(json!({ "email": form.get("email").trim(), "name": name, "role": role, "service_account": form.get("service_account") })).await
}

/// With a role, the person is added first.
pub async fn invite(v: Viewer, form: Form) -> Result<Response> {
    let email = form.get("email").trim();
    if !form.get("role").is_empty() {
        add(&v, &form, form.get("role")).await?;
    }
    if !form.get("service_account").is_empty() || !v.gateway.config.sign_in.passwords {
        return Ok(v.go_to("/dashboard/people"));
    }
    let InviteUserResponse { url, .. } = v.ask(json!({ "email": email })).await?;
    html(Secret {
        heading: format!("Invitation for {email}"),
        advice: "Send them this link. It lets them choose a password, works once, and ends after seven days.",
        secret: url,
    })
}

/// The local owner is nobody in particular, so the first person gets an account of their own.
pub async fn become_admin(v: Viewer, form: Form) -> Result<Response> {
    add(&v, &form, "admin").await?;
    let InviteUserResponse { url, .. } =
        v.ask(json!({ "email": form.get("email").trim() })).await?;
    Ok(v.go_to(&url[url.rfind("/invitation/").unwrap_or_default()..]))
}

#[derive(Template)]
#[template(path = "tokens.html")]
struct Tokens {
    v: Viewer,
    tokens: Vec<Token>,
    next_page_token: Option<String>,
    people: Vec<User>,
    toolsets: Vec<String>,
}

pub async fn tokens(v: Viewer) -> Result<Response> {
    let (tokens, next_page_token) = if v.is_admin() {
        let found: ListTokensResponse = v.ask(v.filters(&[], json!({ "limit": 300 }))).await?;
        (found.tokens, found.next_page_token)
    } else {
        (v.ask::<ListOwnTokensResponse>(json!({})).await?.tokens, None)
    };
    let toolsets =
        v.gateway.upstreams.names().chain(contract().toolsets()).map(str::to_owned).collect();
    html(Tokens {
        people: v.colleagues().await?,
        v,
        tokens: live(tokens),
        next_page_token,
        toolsets,
    })
}

pub async fn create_token(v: Viewer, form: Form) -> Result<Response> {
    let mut request = json!({ "toolsets": form.all("toolsets").collect::<Vec<_>>() });
    for name in ["email", "label", "read_only", "allow_review", "lifetime_seconds"] {
        request[name] = form.get(name).into();
    }
    let CreateTokenResponse { secret, .. } = v.ask(request).await?;
    html(Secret {
        heading: format!("Token for {}", form.get("email")),
        advice: "Copy it now. It cannot be shown again.",
        secret,
    })
}

pub async fn sign_out(v: Viewer, _: Form) -> Result<Response> {
    v.ask::<RevokeOwnTokenResponse>(json!({ "token_id": v.login.id })).await?;
    let mut response = v.go_to("/sign-in");
    v.gateway.forget_login(&mut response)?;
    Ok(response)
}
