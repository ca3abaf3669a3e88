//! The layers that every call passes, whichever way it came in.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use bytes::Bytes;
use chancery_proto::audit::Outcome;
use futures_util::FutureExt;
use http::{HeaderMap, request::Parts};
use http_body_util::{BodyExt, Full};
use prost_reflect::DynamicMessage;
use tokio::time::{Instant, timeout_at};
use tonic::{Code, Status, body::Body};

use crate::{
    Call, Error, Node, Result, Store,
    access::Identity,
    audit::Draft,
    call::Recording,
    contract::{Rpc, contract},
    limiter::CURRENT_USER_ID,
    metrics,
    store::{RequestKey, guard_writes},
    transport::{
        Request, Response, Transport, first_message, followed_by, frame, read_body, unframe,
        unknown_rpc,
    },
};

/// The limit for messages between services, unless `limits.request_bytes` is higher.
const INTERNAL_REQUEST_BYTES: usize = 16 << 20;

/// A stream of requests is checked by its first message, and may go on for this long.
const LONGEST_STREAM: Duration = Duration::from_secs(3600);

pub(crate) struct Stack {
    pub node: Arc<Node>,
    pub store: Store,
    pub handlers: Transport,
}

/// A request's message, as sent and as read.
struct Message {
    encoded: Bytes,
    fields: DynamicMessage,
    /// The messages that follow it in a stream.
    rest: Option<Body>,
}

impl Stack {
    pub async fn serve(self: Arc<Self>, request: Request) -> Response {
        let Some(rpc) = contract().at(request.uri().path()) else { return unknown_rpc() };
        let (head, body) = request.into_parts();

        // Deadline: kept here, because a call within the process has no transport to keep it.
        let limit = if rpc.descriptor.is_client_streaming() {
            LONGEST_STREAM
        } else {
            self.node.limits.call_time
        };
        let deadline = Instant::now() + time_allowed(&head.headers, limit);

        // Caller: a token or a signed statement. Being on the network grants nothing.
        let mut identity = match self.node.identify(&self.store, &head, "grpc", &rpc.action).await {
            Ok(identity) => identity,
            Err(error) => return Status::from(error).into_http(),
        };
        let (nested, from_service, started) =
            (identity.nested, identity.from_service, Instant::now());

        // Trace: Chancery's own errands, such as following the roster, would drown the calls.
        let mut span = (!nested || !identity.traceparent.is_empty())
            .then(|| identity.span(&rpc.action, &head.headers));

        // Audit: the event is drafted before anything can refuse the call, so refusals count too.
        let message = within(deadline, self.read(rpc, body, from_service)).await;
        let call = self.open_call(
            rpc,
            identity,
            &head.headers,
            message.as_ref().ok().map(|it| &it.fields),
        );

        // Fairness: every bounded queue that the call or its event enters charges this user.
        let user_id = (!call.caller().is_system()).then(|| call.caller().id());

        let handled = within(deadline, async {
            // Rate limit: a nested call was counted with its parent.
            if !nested {
                self.node.throttle(call.caller())?;
            }
            authorize_call(&call, from_service)?;
            let message = message?;
            rpc.validate(&message.fields)?;

            // Handler: a read cannot open a write transaction.
            let read_only_action = (!call.is_write()).then_some(rpc.action.as_str());
            let handler = guard_writes(read_only_action, self.handle(&call, head, message));
            let response = CURRENT_USER_ID.scope(user_id, handler).await?;
            record_reply_clients(&call, response).await
        });
        let result = handled.await;

        // No audit, no answer.
        let recorded =
            CURRENT_USER_ID.scope(user_id, self.record(&call, result.as_ref().err())).await;
        let result = recorded.and(result);
        span.iter_mut().zip(result.as_ref().err()).for_each(|(span, error)| span.fail(error));
        if !nested {
            metrics::count_call(&rpc.action, result.as_ref().err(), started.elapsed());
        }
        match result {
            Ok(response) => response,
            Err(error) if from_service => error.into_nested_status().into_http(),
            Err(error) => {
                if let Some(cause) = error.cause() {
                    tracing::error!(action = rpc.action, cause, "a call failed");
                }
                Status::from(error).into_http()
            }
        }
    }

    async fn read(&self, rpc: &Rpc, body: Body, from_service: bool) -> Result<Message> {
        let mut limit = self.node.limits.request_bytes;
        if from_service {
            // A service may pass on a whole request, with fields of its own.
            limit = limit.saturating_mul(2).max(INTERNAL_REQUEST_BYTES);
        }
        let (encoded, rest) = if rpc.descriptor.is_client_streaming() {
            first_message(body, limit).await.map(|(first, rest)| (first, Some(rest)))?
        } else {
            (unframe(read_body(body, limit).await?)?, None)
        };
        let descriptor = &rpc.request.descriptor;
        let fields =
            DynamicMessage::decode(descriptor.clone(), encoded.clone()).map_err(|error| {
                Error::invalid(format!("The message is not a {}: {error}.", descriptor.name()))
            })?;
        Ok(Message { encoded, fields, rest })
    }

    fn open_call(
        &self,
        rpc: &'static Rpc,
        identity: Identity,
        headers: &HeaderMap,
        fields: Option<&DynamicMessage>,
    ) -> Call {
        let mut draft = Draft::new(&identity, &rpc.action);
        draft.entry.is_write = Some(fields.map_or(!rpc.read_only, |fields| rpc.is_write(fields)));
        let mut request_key = None;
        if let Some(fields) = fields.filter(|_| !identity.nested) {
            draft.describe(rpc, fields, &self.node.key);
            request_key = RequestKey::of(rpc, &identity.caller, fields, headers);
        }
        Call::new(rpc, identity, self.node.clone(), self.store.clone(), request_key, draft)
    }

    async fn handle(&self, call: &Call, mut head: Parts, message: Message) -> Result<Response> {
        head.extensions.insert(call.clone());
        let first = frame(&[&call.rpc().defaults, &message.encoded]);
        let request = Request::from_parts(head, message.rest.into_iter().fold(first, followed_by));
        let handled = AssertUnwindSafe(self.handlers.send(request)).catch_unwind().await;
        let mut response = handled.map_err(|_| Error::internal("the handler panicked"))?;
        response
            .extensions_mut()
            .remove::<Status>()
            .map_or(Ok(response), |status| Err(status.into()))
    }

    /// Records the event, unless a write has taken it into its own transaction.
    async fn record(&self, call: &Call, error: Option<&Error>) -> Result<()> {
        if !call.claim_recording() {
            return Ok(());
        }
        call.set_recording(Recording::Done);
        if error.is_some_and(|error| {
            call.with_draft(|draft| self.node.refusals.try_count(&self.store, draft, error))
        }) {
            return Ok(());
        }
        let entry = call.with_draft(|draft| match error {
            Some(error) => draft.fail(error),
            None => draft.finish(Outcome::Ok),
        });
        self.store.record(entry).await
    }
}

fn authorize_call(call: &Call, from_service: bool) -> Result<()> {
    let (caller, rpc) = (call.caller(), call.rpc());
    if from_service {
        // The token's limits were applied to the parent call, but a role holds for every step.
        return if rpc.is_internal() { Ok(()) } else { caller.authorize_role(rpc) };
    }
    caller.admit(rpc)?;
    if rpc.read_only && call.is_write() {
        caller.admit_token(&rpc.rules.toolset, &rpc.name_write_variant(), false)?;
    }
    Ok(())
}

/// Lists in the event every client that a read's reply names. A write's reply is scanned in its transaction.
async fn record_reply_clients(call: &Call, response: Response) -> Result<Response> {
    let rpc = call.rpc();
    if rpc.reply_client_ids.is_empty()
        || rpc.descriptor.is_server_streaming()
        || !call.is_recording_open()
    {
        return Ok(response);
    }
    let (parts, body) = response.into_parts();
    let body = body.collect().await?;
    let (trailers, framed) = (body.trailers().cloned(), body.to_bytes());
    if !framed.is_empty() {
        call.record_encoded_clients(&rpc.reply_client_ids, &unframe(framed.clone())?)?;
    }
    let body = Full::new(framed).with_trailers(std::future::ready(trailers.map(Ok)));
    Ok(Response::from_parts(parts, Body::new(body)))
}

async fn within<T>(deadline: Instant, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout_at(deadline, work).await.unwrap_or_else(|_| {
        let message = "The call ran out of time. Try again or ask for less; repeat a write with the same request_id.";
        Err(Error::new(Code::DeadlineExceeded, "DEADLINE_EXCEEDED", message))
    })
}

/// The caller's `grpc-timeout`, if it is shorter than the limit.
fn time_allowed(headers: &HeaderMap, limit: Duration) -> Duration {
    let asked = headers.get("grpc-timeout").and_then(|value| {
        let (amount, unit) = value.to_str().ok()?.split_at_checked(value.len().checked_sub(1)?)?;
        let unit = match unit {
            "H" => Duration::from_secs(3600),
            "M" => Duration::from_secs(60),
            "S" => Duration::from_secs(1),
            "m" => Duration::from_millis(1),
            "u" => Duration::from_micros(1),
            "n" => Duration::from_nanos(1),
            _ => return None,
        };
        unit.checked_mul(amount.parse().ok()?)
    });
    asked.map_or(limit, |asked| asked.min(limit))
}
