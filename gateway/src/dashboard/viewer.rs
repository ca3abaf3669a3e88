//! The person looking at a page: their calls, their address bar, and their time zone.

use std::{
    borrow::Borrow,
    collections::{BTreeSet, HashMap},
    ops::Deref,
    sync::{Arc, LazyLock},
};

use axum::response::{IntoResponse, Response};
use chancery_proto::directory::{ListClientProfilesResponse, ListPeopleResponse, Role, User};
use chancery_runtime::{
    Error, Result,
    access::Identity,
    clock,
    contract::{Rpc, contract},
    transport::Transport,
};
use http::request::Parts;
use prost::{Message, Name};
use prost_types::Timestamp;
use rmcp::model::JsonObject;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    Gateway,
    dispatch::Visit,
    sign_in::Login,
    web::{self, Form},
};

pub const MAX_PAGE_SIZE: usize = 1000;

#[derive(Clone)]
pub struct Viewer {
    state: Arc<State>,
    /// The idempotency key of this viewer's writes, from the submitted form's `request_id`.
    idempotency_key: Option<blake3::Hash>,
}

pub struct State {
    pub gateway: Arc<Gateway>,
    pub login: Login,
    pub head: Parts,
    pub query: Form,
}

impl Deref for Viewer {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

/// Clients' names by id.
pub struct Names(HashMap<i64, String>);

impl Names {
    pub fn of(&self, id: impl Borrow<i64>) -> &str {
        self.0.get(id.borrow()).map_or("Client", String::as_str)
    }
}

/// Whether a script asked, which wants a part of a page or a bare message.
pub fn is_scripted(head: &Parts) -> bool {
    head.headers.contains_key("hx-request") || head.headers.contains_key("x-csrf")
}

fn rpc_giving<T: Name>() -> Result<&'static Rpc> {
    static BY_RESPONSE: LazyLock<HashMap<&str, &Rpc>> = LazyLock::new(|| {
        contract().rpcs().iter().map(|rpc| (rpc.response.descriptor.name(), rpc)).collect()
    });
    let rpc = BY_RESPONSE.get(T::NAME).copied();
    rpc.ok_or_else(|| Error::internal(format!("no RPC gives {}", T::NAME)))
}

impl Viewer {
    pub fn new(gateway: Arc<Gateway>, login: Login, head: Parts) -> Self {
        let state = Arc::new(State { gateway, login, query: Form::of_query(&head), head });
        Self { state, idempotency_key: None }
    }

    pub fn with_request_id(&self, request_id: &str) -> Self {
        Self { idempotency_key: Some(blake3::hash(request_id.as_bytes())), ..self.clone() }
    }

    /// For a form that calls one RPC several times: each `item` gets its own idempotency key.
    pub fn for_item(&self, item: &str) -> Self {
        let derive_key = |key: blake3::Hash| blake3::keyed_hash(key.as_bytes(), item.as_bytes());
        Self { idempotency_key: self.idempotency_key.map(derive_key), ..self.clone() }
    }

    pub fn create_request_id(&self) -> String {
        Uuid::now_v7().to_string()
    }

    /// For one call.
    pub fn visit(&self) -> Visit {
        let identity = Identity { call_id: Uuid::now_v7(), ..self.login.identity.clone() };
        let retry_key = self.idempotency_key.and_then(|key| key.to_hex().parse().ok());
        Visit { retry_key, ..Visit::of(identity) }
    }

    pub fn transport(&self) -> Transport {
        self.gateway.node.transport(self.gateway.statement_for(&self.visit().identity))
    }

    /// Calls the RPC that gives a `T`, with arguments as a tool takes them.
    pub async fn ask<T: Name + Default>(&self, arguments: Value) -> Result<T> {
        self.call(self.visit(), arguments).await
    }

    /// The same without an audit event: for names, pickers and polling only. Any other client data
    /// must come from `ask`, so that the client's audit trail shows the read.
    pub async fn look_up<T: Name + Default>(&self, arguments: Value) -> Result<T> {
        let mut visit = self.visit();
        visit.identity.nested = true;
        self.call(visit, arguments).await
    }

    async fn call<T: Name + Default>(&self, visit: Visit, arguments: Value) -> Result<T> {
        let arguments: JsonObject = serde_json::from_value(arguments).map_err(Error::internal)?;
        Ok(Message::decode(
            self.gateway.call_encoded(&visit, rpc_giving::<T>()?, arguments).await?,
        )?)
    }

    /// `fixed`, and the page's token and the named filters from the address.
    pub fn filters(&self, names: &[&str], mut fixed: Value) -> Value {
        for name in names.iter().chain(&["page_token"]).filter(|name| !self.param(name).is_empty())
        {
            fixed[name] = self.param(name).into();
        }
        fixed
    }

    pub async fn names(&self, ids: impl IntoIterator<Item = Option<i64>>) -> Result<Names> {
        let ids: BTreeSet<_> = ids.into_iter().flatten().collect();
        let mut names = HashMap::new();
        for chunk in Vec::from_iter(ids).chunks(MAX_PAGE_SIZE) {
            let arguments =
                json!({ "only_ids": chunk, "include_archived": true, "limit": MAX_PAGE_SIZE });
            let found: ListClientProfilesResponse = self.look_up(arguments).await?;
            names.extend(found.clients.into_iter().map(|client| (client.id, client.name)));
        }
        Ok(Names(names))
    }

    pub async fn colleagues(&self) -> Result<Vec<User>> {
        let (mut people, mut token) = (Vec::new(), String::new());
        loop {
            let page: ListPeopleResponse =
                self.look_up(json!({ "limit": 1000, "page_token": token })).await?;
            people.extend(page.people.into_iter().filter(|person| !person.service_account));
            let Some(next) = page.next_page_token else { return Ok(people) };
            token = next;
        }
    }

    pub fn param(&self, name: &str) -> &str {
        self.query.get(name)
    }

    pub fn is_filtered(&self) -> bool {
        self.query.0.iter().any(|(_, value)| !value.is_empty())
    }

    /// The record's id in the path.
    pub fn id(&self) -> Result<i64> {
        self.head
            .uri
            .path()
            .split('/')
            .find_map(|part| part.parse().ok())
            .ok_or_else(|| Error::not_found("There is no such page."))
    }

    /// `path` with this page's filters, and `name` changed.
    pub fn link(&self, path: &str, name: &str, value: &str) -> String {
        let kept = self.query.0.iter().filter(|(given, _)| given != name && given != "page_token");
        web::address(path, kept.map(|(name, value)| (&**name, &**value)).chain([(name, value)]))
    }

    pub fn with(&self, name: &str, value: &str) -> String {
        self.link(self.head.uri.path(), name, value)
    }

    pub fn here(&self) -> &str {
        self.head.uri.path_and_query().map_or("/dashboard", |it| it.as_str())
    }

    /// Whether the page is under one of these first parts of a path.
    pub fn is_in(&self, sections: &str) -> bool {
        let section = self.head.uri.path().split('/').nth(2).unwrap_or_default();
        sections.split(' ').any(|it| it == section)
    }

    pub fn go_to(&self, path: &str) -> Response {
        if is_scripted(&self.head) {
            [("hx-redirect", path)].into_response()
        } else {
            web::redirect(path)
        }
    }

    pub fn user(&self) -> &User {
        &self.login.identity.caller.person.user
    }

    pub fn is_admin(&self) -> bool {
        self.user().role() == Role::Admin
    }

    pub fn sees_everything(&self) -> bool {
        self.login.identity.caller.person.sees_everything()
    }

    /// For a page that makes no call which would refuse others.
    pub fn require_admin(&self) -> Result<()> {
        self.is_admin().then_some(()).ok_or_else(|| Error::denied("This page is for admins only."))
    }

    /// The RPC by which they revoke a token.
    pub fn revocation(&self) -> &'static str {
        if self.is_admin() { "revoke_token" } else { "revoke_own_token" }
    }

    pub fn today(&self) -> String {
        self.gateway.node.today().to_string()
    }

    pub fn time_as(&self, time: &Option<Timestamp>, format: &str) -> String {
        let time =
            time.as_ref().and_then(|it| jiff::Timestamp::from_microsecond(clock::micros(it)).ok());
        time.map(|it| self.gateway.node.time_zone.to_datetime(it).strftime(format).to_string())
            .unwrap_or_default()
    }

    pub fn time(&self, time: &Option<Timestamp>) -> String {
        self.time_as(time, "%-d %b %Y, %H:%M")
    }
}
