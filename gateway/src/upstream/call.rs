//! The one path of a call to an upstream: rights, the audit event, the breaker, the deadline.

use chancery_runtime::{Error, Result, audit::Draft, metrics, store::Pending, text::quote};
use rmcp::{
    ErrorData, Peer, RoleServer,
    model::{CustomNotification, JsonObject, ServerNotification, Tool},
};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use tonic::Code;

use super::{Backend, Entry, Target, Upstream};
use crate::{Gateway, dispatch::Visit};

/// What an upstream said: a result, or a JSON-RPC error of its own.
pub type Answer = Result<Value, ErrorData>;

/// The MCP client's side of a call.
#[derive(Default)]
pub struct Asker {
    /// The request's `_meta`.
    pub meta: JsonObject,
    /// Where notifications go.
    pub peer: Option<Peer<RoleServer>>,
    pub is_legacy: bool,
}

/// One call, as a backend needs to know it.
pub(super) struct Errand<'a> {
    pub asker: &'a Asker,
    pub user_id: i64,
    /// Given only to an upstream that is set up for it.
    pub email: Option<&'a str>,
    pub deadline: Instant,
}

enum Effect {
    Read,
    /// With a key, the write is sent at most once.
    Write {
        idempotency_key: Option<Vec<u8>>,
    },
}

/// Whether a result asks the client for more, in place of answering.
pub fn is_asking(result: &Value) -> bool {
    result["resultType"] == "input_required"
}

impl Asker {
    pub fn of(meta: &JsonObject) -> Self {
        Self {
            is_legacy: !meta.contains_key("io.modelcontextprotocol/protocolVersion"),
            meta: meta.clone(),
            peer: None,
        }
    }

    async fn notify(&self, method: &str, params: Value) {
        if let Some(peer) = &self.peer {
            let _ =
                peer.send_notification(ServerNotification::CustomNotification(
                    CustomNotification::new(method, Some(params)),
                ))
                .await;
        }
    }

    pub(super) async fn progress(&self, mut params: Value) {
        if let Some((token, fields)) = self.meta.get("progressToken").zip(params.as_object_mut()) {
            fields.insert("progressToken".into(), token.clone());
            self.notify("notifications/progress", params).await;
        }
    }

    /// The older revisions keep the level in a session, which there is none of here.
    pub(super) fn log_level(&self) -> Option<Value> {
        self.meta
            .get("io.modelcontextprotocol/logLevel")
            .cloned()
            .or(self.is_legacy.then(|| "info".into()))
    }

    pub(super) async fn log(&self, params: Value) {
        if self.log_level().is_some() {
            self.notify("notifications/message", params).await;
        }
    }
}

/// The request may have reached the upstream, so its outcome is unknown.
pub(super) fn unreachable(cause: impl std::fmt::Display) -> Error {
    Error::unavailable(
        "The upstream did not answer. A change may or may not have been made: check before repeating it.",
    )
    .because(cause)
    .mark_unanswered()
}

/// The upstream cannot have processed the request, so it is safe to repeat.
pub(super) fn not_delivered(cause: impl std::fmt::Display) -> Error {
    Error::unavailable("The upstream is unavailable and did not run the call. Try again shortly.")
        .because(cause)
}

pub(super) fn too_long(limit: usize) -> Error {
    Error::new(
        Code::ResourceExhausted,
        "REPLY_TOO_LARGE",
        format!(
            "The upstream's reply is over its limit of {limit} bytes (reply_bytes). Ask for less; a change may already have been made."
        ),
    )
    .mark_unanswered()
}

impl Upstream {
    pub fn admit(&self, visit: &Visit, action: &str, read_only: bool) -> Result<()> {
        let caller = &visit.identity.caller;
        if !self.config.admits(caller) {
            return Err(Error::denied(format!(
                "{action} is only for the roles {}.",
                self.config.roles.join(", ")
            )));
        }
        visit.selection.admit_to(&self.name, action, read_only)?;
        caller.admit_token(&self.name, action, read_only)
    }

    /// Whether a call may have anything to tell the client before its result.
    pub fn may_notify(&self, asker: &Asker) -> bool {
        asker.meta.contains_key("progressToken")
            || asker.log_level().is_some()
                && matches!(&self.backend, Backend::Mcp(client) if client.logs())
    }

    async fn guarded(
        &self,
        errand: &Errand<'_>,
        work: impl Future<Output = Result<Answer>>,
    ) -> Result<Answer> {
        let busy = |_| {
            Error::overloaded().reworded(format!(
                "{} has as many calls as it may (calls_at_once). Try again shortly.",
                self.name
            ))
        };
        let _permit = self.limiter.acquire_permit_for(Some(errand.user_id)).await.map_err(busy)?;
        if !self.breaker.lets_through() {
            return Err(Error::unavailable(format!(
                "{} keeps failing, so this call was not sent. Try again shortly.",
                self.name
            )));
        }
        let result = timeout_at(errand.deadline, work).await.unwrap_or_else(|_| {
            let message = format!("{} did not answer within {} s (timeout_seconds). A change may or may not have been made.", self.name, self.config.timeout_seconds);
            Err(Error::new(Code::DeadlineExceeded, "DEADLINE_EXCEEDED", message))
        });
        self.breaker.note(result.as_ref().is_err_and(|error| {
            matches!(error.code(), Code::Unavailable | Code::DeadlineExceeded)
        }));
        result
    }
}

impl Gateway {
    /// `params` are those of `tools/call`.
    pub(crate) async fn call_upstream_tool(
        &self,
        visit: &Visit,
        upstream: &Upstream,
        entry: &Entry<Tool>,
        mut params: Value,
        asker: &Asker,
    ) -> Result<Answer> {
        params["name"] = entry.original.clone().into();
        let draft = self.draft(visit, &entry.listing.name, &params["arguments"]);
        let errand = errand(visit, upstream, asker);
        let effect = match entry.read_only {
            true => Effect::Read,
            false => Effect::Write { idempotency_key: hash_retry_key(visit, entry, &params) },
        };
        let work = async {
            match (&upstream.backend, &entry.target) {
                (Backend::Grpc(client), Target::Method(method)) => {
                    client.call(method, params["arguments"].take(), &errand).await.map(Ok)
                }
                (Backend::Mcp(client), Target::Named(in_headers)) => {
                    client.request("tools/call", params, in_headers, &errand).await
                }
                _ => Err(Error::internal("a tool is not of its upstream's kind")),
            }
        };
        self.audited(visit, upstream, draft, effect, upstream.guarded(&errand, work)).await
    }

    /// For prompts, resources and completion, none of which changes anything.
    pub(crate) async fn ask_upstream(
        &self,
        visit: &Visit,
        upstream: &Upstream,
        method: &str,
        action: &str,
        params: Value,
        asker: &Asker,
    ) -> Result<Answer> {
        let Backend::Mcp(client) = &upstream.backend else {
            return Err(Error::not_found(format!("{} has no {}.", upstream.name, quote(method))));
        };
        let inputs = params
            .get("arguments")
            .cloned()
            .unwrap_or_else(|| json!({ "uri": params["uri"], "ref": params["ref"] }));
        let errand = errand(visit, upstream, asker);
        let work = upstream.guarded(&errand, client.request(method, params, &[], &errand));
        self.audited(visit, upstream, self.draft(visit, action, &inputs), Effect::Read, work).await
    }

    async fn audited(
        &self,
        visit: &Visit,
        upstream: &Upstream,
        mut draft: Draft,
        effect: Effect,
        work: impl Future<Output = Result<Answer>>,
    ) -> Result<Answer> {
        let action = &draft.entry.action.clone();
        let (started, read_only) = (Instant::now(), matches!(effect, Effect::Read));
        draft.entry.is_write = Some(!read_only);
        let admitted = self.node.throttle(&visit.identity.caller);
        if let Err(error) = admitted.and_then(|()| upstream.admit(visit, action, read_only)) {
            metrics::count_call(action, Some(&error), started.elapsed());
            return self.node.record_failure(&self.store, draft, &error).await.and(Err(error));
        }
        let mut event = Pending::new(&self.store, draft);
        let result = async {
            if let Effect::Write { idempotency_key } = effect {
                event.intend(upstream.config.timeout(), idempotency_key).await?;
            }
            work.await
        };
        let result = result.await;
        let reported = Error::new(Code::Unknown, "UPSTREAM_ERROR", "");
        let failure = match &result {
            Ok(Ok(result)) => (result["isError"] == true).then_some(&reported),
            Ok(Err(_)) => Some(&reported),
            Err(error) => Some(error),
        };
        metrics::count_call(action, failure, started.elapsed());
        event.conclude(failure).await.and(result)
    }
}

/// Scopes an `Idempotency-Key` to the caller, the tool, its arguments and the round of input.
fn hash_retry_key(visit: &Visit, entry: &Entry<Tool>, params: &Value) -> Option<Vec<u8>> {
    let key = visit.retry_key.as_ref()?;
    let mut scope = json!([
        visit.identity.caller.id(),
        entry.listing.name,
        params["arguments"].as_object().filter(|arguments| !arguments.is_empty()),
        params["inputResponses"],
        params["requestState"],
    ]);
    scope.sort_all_objects();
    let mut hasher = blake3::Hasher::new();
    hasher.update(scope.to_string().as_bytes()).update(key.as_bytes());
    Some(hasher.finalize().as_bytes().to_vec())
}

fn errand<'a>(visit: &'a Visit, upstream: &Upstream, asker: &'a Asker) -> Errand<'a> {
    let caller = &visit.identity.caller;
    Errand {
        asker,
        user_id: caller.id(),
        email: upstream.config.name_caller.then(|| caller.email()),
        deadline: Instant::now() + upstream.config.timeout(),
    }
}
