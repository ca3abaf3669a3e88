//! Carries one MCP call to its service, and records it if it never got there.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::{Duration, Instant},
};

use chancery_proto::runtime::Statement;
use chancery_runtime::{
    Error, Result,
    access::Identity,
    audit::Draft,
    contract::{Rpc, json},
    metrics,
    store::RETRY_KEY,
};
use http::{HeaderMap, HeaderValue};
use prost::Message;
use prost_reflect::DynamicMessage;
use rmcp::model::{JsonObject, Tool};
use serde_json::{Value, json};
use tokio::time::timeout;
use tonic::Status;

use crate::{
    Gateway, arguments,
    selection::Selection,
    upstream::{Asker, Merged},
};

/// The action of an event for a request that named no known tool.
pub const MCP_REQUEST: &str = "mcp_request";
/// Lets a service report its own deadline before the gateway gives up on it.
const GRACE: Duration = Duration::from_secs(1);

/// What is known of a request before its body is read.
#[derive(Clone)]
pub struct Visit {
    pub identity: Identity,
    pub selection: Selection,
    pub retry_key: Option<HeaderValue>,
    /// Set once rmcp has passed the request on to the handler.
    pub handled: Arc<AtomicBool>,
}

impl Visit {
    /// With the whole catalog on offer.
    pub fn of(identity: Identity) -> Self {
        Self { identity, selection: Selection::default(), retry_key: None, handled: Arc::default() }
    }

    pub fn offers(&self, rpc: &Rpc) -> bool {
        self.selection.admit(rpc).is_ok() && self.identity.caller.admit(rpc).is_ok()
    }
}

impl Gateway {
    /// The result is JSON text.
    pub async fn call(
        &self,
        visit: &Visit,
        rpc: &'static Rpc,
        arguments: JsonObject,
    ) -> Result<String> {
        json::render(&rpc.response, self.call_encoded(visit, rpc, arguments).await?)
    }

    pub fn tools(&self, visit: &Visit) -> Vec<Tool> {
        [
            self.catalog.tools.list(|rpc| visit.offers(rpc)),
            Merged::list(&self.upstreams.now().tools, visit),
        ]
        .concat()
    }

    /// An upstream may have the name of a tool that Chancery offers only at an address of its own.
    pub fn own_tool(&self, name: &str, visit: &Visit, upstreams: &Merged) -> Option<&'static Rpc> {
        self.catalog.tools.get(name).filter(|rpc| {
            rpc.endpoint().is_empty()
                || visit.selection.admit(rpc).is_ok()
                || !upstreams.tools.contains_key(name)
        })
    }

    /// The result as a person would want to read it.
    pub async fn call_named(
        &self,
        visit: &Visit,
        tool: &str,
        arguments: JsonObject,
    ) -> Result<Value> {
        let upstreams = self.upstreams.now();
        if let Some(rpc) = self.own_tool(tool, visit, &upstreams) {
            return serde_json::from_str(&self.call(visit, rpc, arguments).await?)
                .map_err(Error::internal);
        }
        let (upstream, entry) =
            upstreams.tools.get(tool).ok_or_else(|| Error::not_found("There is no such tool."))?;
        let failed = |text: &str| Error::precondition("UPSTREAM_ERROR", text);
        let result = self
            .call_upstream_tool(
                visit,
                upstream,
                entry,
                json!({ "arguments": arguments }),
                &Asker::default(),
            )
            .await?
            .map_err(|it| failed(&it.message))?;
        if result["isError"] == true {
            return Err(failed(result["content"][0]["text"].as_str().unwrap_or_default()));
        }
        Ok(result.get("structuredContent").unwrap_or(&result["content"]).clone())
    }

    /// The event of a call that no service of Chancery's sees.
    pub fn draft(&self, visit: &Visit, action: &str, arguments: &Value) -> Draft {
        let mut draft = Draft::new(&visit.identity, action);
        draft.describe_json(arguments, &self.node.key);
        draft
    }

    pub async fn call_encoded(
        &self,
        visit: &Visit,
        rpc: &'static Rpc,
        arguments: JsonObject,
    ) -> Result<bytes::Bytes> {
        let mut request = DynamicMessage::new(rpc.request.descriptor.clone());
        let readable = arguments::read(&rpc.request, arguments, &mut request);
        let (mut draft, started) = (Draft::new(&visit.identity, &rpc.action), Instant::now());
        let mut admitted = visit.selection.admit(rpc);
        if admitted.is_ok() && rpc.read_only && rpc.is_write(&request) {
            admitted =
                visit.selection.admit_to(&rpc.rules.toolset, &rpc.name_write_variant(), false);
        }
        let error = match admitted.and(readable) {
            Err(refusal) => self.node.throttle(&visit.identity.caller).err().unwrap_or(refusal),
            Ok(()) => match self.send(visit, rpc, &request).await {
                Ok(response) => return Ok(response),
                Err(error) if error.is_unanswered() => error,
                Err(error) => return Err(error),
            },
        };
        metrics::count_call(&rpc.action, Some(&error), started.elapsed());
        // Without an answer the service may still have run the call, and then its own event counts.
        draft.entry.provisional = error.is_unanswered();
        draft.describe(rpc, &request, &self.node.key);
        self.node.record_failure(&self.store, draft, &error).await?;
        Err(error)
    }

    /// Records a request that is refused before it names anything in the catalog.
    pub async fn refuse(&self, identity: &Identity, inputs: Value, error: Error) -> Error {
        let error = self.node.throttle(&identity.caller).err().unwrap_or(error);
        let mut draft = Draft::new(identity, MCP_REQUEST);
        draft.entry.inputs = inputs.to_string();
        self.node.record_failure(&self.store, draft, &error).await.err().unwrap_or(error)
    }

    pub fn statement_for(
        &self,
        Identity { caller, via, call_id, nested, traceparent, .. }: &Identity,
    ) -> Statement {
        let (via, call_id, origin) =
            (via.clone(), call_id.as_bytes().to_vec(), self.node.origin().to_owned());
        // Only the dashboard's own steps go unaudited, whatever a signed request to /mcp says of itself.
        Statement {
            nested: *nested && via == "dashboard",
            via,
            call_id,
            origin,
            traceparent: traceparent.clone(),
            ..caller.statement()
        }
    }

    async fn send(
        &self,
        visit: &Visit,
        rpc: &Rpc,
        request: &DynamicMessage,
    ) -> Result<bytes::Bytes> {
        let statement = self.statement_for(&visit.identity);
        let mut headers = HeaderMap::new();
        if let Some(key) = &visit.retry_key {
            headers.insert(RETRY_KEY, key.clone());
        }
        let (service, message) = (self.node.transport(statement), request.encode_to_vec());
        let answer =
            timeout(self.node.limits.call_time + GRACE, service.unary(rpc, &message, headers))
                .await;
        answer.unwrap_or_else(|_| Err(Status::deadline_exceeded("no answer in time").into()))
    }
}
