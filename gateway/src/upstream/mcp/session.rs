//! A connection to an MCP server in whichever revision it speaks, and the exchanges on it.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use chancery_runtime::{Error, Result};
use futures_util::{StreamExt, stream::BoxStream};
use http::HeaderMap;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{http::Endpoint, program::Program};
use crate::{client::STATELESS, upstream::call::unreachable};

const WITH_HANDSHAKE: &str = "2025-11-25";
/// Some older programs meet an unknown first request with silence.
const PROBE_TIME: Duration = Duration::from_secs(3);

/// What the server sends in answer to one request.
pub type Messages = BoxStream<'static, Result<Value>>;

pub enum Wire {
    Http(Endpoint),
    Program(Program),
}

pub struct Session {
    pub wire: Wire,
    /// The revision and the server's capabilities.
    agreed: OnceLock<(String, Value)>,
    last_id: AtomicU64,
}

/// A request in flight. Dropping it before its response cancels it.
pub struct Exchange {
    pub session: Arc<Session>,
    messages: Messages,
    unanswered_id: Option<u64>,
}

pub enum Heard {
    Notification(Value),
    /// The server's own request, in the older revisions.
    Request(Value),
    Response(Value),
}

impl Session {
    pub async fn open(wire: Wire, may_probe: bool) -> Result<Arc<Self>> {
        let session = Arc::new(Self { wire, agreed: OnceLock::new(), last_id: AtomicU64::new(0) });
        let discover = async || {
            let found = session
                .ask("server/discover", json!({ "_meta": stateless_meta(json!({})) }))
                .await
                .ok()?;
            found["supportedVersions"]
                .as_array()?
                .contains(&json!(STATELESS))
                .then(|| (STATELESS.to_owned(), found["capabilities"].clone()))
        };
        if may_probe && let Ok(Some(agreed)) = timeout(PROBE_TIME, discover()).await {
            let _ = session.agreed.set(agreed);
            return Ok(session);
        }
        // Roots are left out: a shared server would take one caller's for everyone's.
        let hello = json!({ "protocolVersion": WITH_HANDSHAKE, "capabilities": { "elicitation": {}, "sampling": {} }, "clientInfo": own_name() });
        match session.ask("initialize", hello).await {
            Ok(reply) => {
                let _ = session.agreed.set((
                    reply["protocolVersion"].as_str().unwrap_or(WITH_HANDSHAKE).into(),
                    reply["capabilities"].clone(),
                ));
                session
                    .tell(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))
                    .await?;
            }
            // It may only have been slow to start.
            Err(error) => drop(session.agreed.set(discover().await.ok_or(error)?)),
        }
        Ok(session)
    }

    pub fn revision(&self) -> Option<&str> {
        self.agreed.get().map(|(revision, _)| &**revision)
    }

    pub fn is_stateless(&self) -> bool {
        self.revision() == Some(STATELESS)
    }

    pub fn can(&self, capability: &str) -> bool {
        self.agreed.get().is_some_and(|(_, capabilities)| !capabilities[capability].is_null())
    }

    pub fn is_alive(&self) -> bool {
        match &self.wire {
            Wire::Http(endpoint) => endpoint.is_alive(),
            Wire::Program(program) => program.is_alive(),
        }
    }

    /// `params` gets the `_meta` that the revision needs. A progress token in it becomes the request's id, which no other caller has.
    pub async fn begin(
        self: &Arc<Self>,
        method: &str,
        mut params: Value,
        headers: HeaderMap,
    ) -> Result<Exchange> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        if self.is_stateless() {
            params["_meta"] = stateless_meta(params["_meta"].take());
        }
        if let Some(token) = params.pointer_mut("/_meta/progressToken") {
            *token = id.into();
        }
        let mut exchange = Exchange {
            session: self.clone(),
            messages: futures_util::stream::empty().boxed(),
            unanswered_id: Some(id),
        };
        let message = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        exchange.messages = match &self.wire {
            Wire::Http(endpoint) => endpoint
                .post(&message, self.revision(), headers)
                .await
                .inspect_err(|_| exchange.unanswered_id = None)?,
            Wire::Program(program) => program.request(id, &message).await?,
        };
        Ok(exchange)
    }

    /// Sends a notification or a response.
    pub async fn tell(&self, message: Value) -> Result<()> {
        match &self.wire {
            Wire::Http(endpoint) => {
                endpoint.post(&message, self.revision(), HeaderMap::new()).await.map(drop)
            }
            Wire::Program(program) => program.send(&message).await,
        }
    }

    /// The result of one of the gateway's own requests.
    pub async fn ask(self: &Arc<Self>, method: &str, params: Value) -> Result<Value> {
        let mut exchange = self.begin(method, params, HeaderMap::new()).await?;
        loop {
            match exchange.next().await? {
                Heard::Response(mut response) if response["result"].is_object() => {
                    return Ok(response["result"].take());
                }
                Heard::Response(response) => {
                    return Err(Error::precondition(
                        "UPSTREAM_ERROR",
                        format!("It refused {method}: {}", response["error"]),
                    ));
                }
                Heard::Request(request) => self.tell(declined(&request)).await?,
                Heard::Notification(_) => {}
            }
        }
    }
}

fn own_name() -> Value {
    json!({ "name": "chancery", "version": env!("CARGO_PKG_VERSION") })
}

fn stateless_meta(mut meta: Value) -> Value {
    let capabilities = Some(meta["io.modelcontextprotocol/clientCapabilities"].take())
        .filter(Value::is_object)
        .unwrap_or_else(|| json!({}));
    meta["io.modelcontextprotocol/clientCapabilities"] = capabilities;
    meta["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
    meta["io.modelcontextprotocol/clientInfo"] = own_name();
    meta
}

/// The response to a server's request that no client can take.
pub fn declined(request: &Value) -> Value {
    match request["method"].as_str() {
        Some("ping") => json!({ "jsonrpc": "2.0", "id": request["id"], "result": {} }),
        _ => {
            json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": -32601, "message": "The calling client cannot be asked this." } })
        }
    }
}

impl Exchange {
    pub async fn next(&mut self) -> Result<Heard> {
        let message = self
            .messages
            .next()
            .await
            .ok_or_else(|| unreachable("it ended before its response"))??;
        Ok(match (message["method"].is_string(), message["id"].is_null()) {
            (true, true) => Heard::Notification(message),
            (true, false) => Heard::Request(message),
            (false, _) => {
                self.unanswered_id = None;
                Heard::Response(message)
            }
        })
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        // Over stateless HTTP, closing the stream says it all.
        let is_implied = matches!(self.session.wire, Wire::Http(_)) && self.session.is_stateless()
            || self.session.revision().is_none();
        if let (Some(id), false, Ok(runtime)) =
            (self.unanswered_id, is_implied, tokio::runtime::Handle::try_current())
        {
            let (session, notice) = (
                self.session.clone(),
                json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }),
            );
            runtime.spawn(async move { timeout(PROBE_TIME, session.tell(notice)).await });
        }
    }
}
