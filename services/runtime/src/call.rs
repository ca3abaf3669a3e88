//! One call, as a handler sees it.

use std::sync::Arc;

use chancery_proto::directory::{
    ResolveClientRequest, ResolveUserRequest, directory_service_client::DirectoryServiceClient,
};
use chancery_proto::runtime::Statement;
use parking_lot::Mutex;
use prost::Name;
use tonic::{Request, Response, Status};

use crate::{
    Caller, Error, Node, Result, Store,
    access::Identity,
    audit::Draft,
    contract::{ClientIdFields, Rpc, contract},
    store::RequestKey,
    transport::Transport,
};

pub type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub struct Call(Arc<State>);

struct State {
    rpc: &'static Rpc,
    is_write: bool,
    caller: Caller,
    origin: String,
    node: Arc<Node>,
    store: Store,
    request_key: Option<RequestKey>,
    event: Mutex<(Draft, Recording)>,
}

/// Who records the call's one event.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Recording {
    /// The stack will, when the handler returns.
    Open,
    /// The writer will, in the transaction of the change.
    WithWriter,
    Done,
}

impl Call {
    pub(crate) fn new(
        rpc: &'static Rpc,
        Identity { caller, origin, nested, .. }: Identity,
        node: Arc<Node>,
        store: Store,
        request_key: Option<RequestKey>,
        draft: Draft,
    ) -> Self {
        let recording = if nested { Recording::Done } else { Recording::Open };
        Self(Arc::new(State {
            rpc,
            is_write: draft.entry.is_write.unwrap_or(!rpc.read_only),
            caller,
            origin,
            node,
            store,
            request_key,
            event: Mutex::new((draft, recording)),
        }))
    }

    /// A handler's first line. It fails unless the request came through the stack.
    pub fn of<T>(request: Request<T>) -> Result<(Self, T)> {
        let (_, mut extensions, message) = request.into_parts();
        let call = extensions
            .remove()
            .ok_or_else(|| Error::internal("a handler was reached around the stack"))?;
        Ok((call, message))
    }

    pub fn caller(&self) -> &Caller {
        &self.0.caller
    }

    pub fn rpc(&self) -> &'static Rpc {
        self.0.rpc
    }

    /// Whether the call was authorized as a write.
    pub fn is_write(&self) -> bool {
        self.0.is_write
    }

    /// Names the record and its client in the audit event. A client named earlier stays in `client_ids`.
    pub fn concerns(&self, record_id: i64, client_id: Option<i64>) {
        self.0.event.lock().0.entry.record_id = Some(record_id);
        self.concerns_client(client_id);
    }

    pub fn concerns_client(&self, client_id: Option<i64>) {
        let entry = &mut self.0.event.lock().0.entry;
        if entry.client_id != client_id {
            entry.client_ids.extend(std::mem::replace(&mut entry.client_id, client_id));
        }
    }

    /// Lists clients whose data the call read or changed. Those that the reply names by id are listed without this.
    pub fn record_clients(&self, client_ids: impl IntoIterator<Item = i64>) {
        let client_ids = Vec::from_iter(client_ids);
        self.0.event.lock().0.entry.client_ids.extend(client_ids);
    }

    pub(crate) fn record_reply_clients<T: Name>(&self, reply: &T) -> Result<()> {
        match contract().get_client_id_fields(&T::full_name()) {
            Some(fields) => self.record_encoded_clients(fields, &reply.encode_to_vec()),
            None => Ok(()),
        }
    }

    pub(crate) fn record_encoded_clients(
        &self,
        fields: &ClientIdFields,
        reply: &[u8],
    ) -> Result<()> {
        let mut client_ids = Vec::new();
        fields.collect_ids(reply, &mut client_ids)?;
        self.record_clients(client_ids.into_iter().filter(|id| *id > 0));
        Ok(())
    }

    pub(crate) fn is_recording_open(&self) -> bool {
        self.0.event.lock().1 == Recording::Open
    }

    /// Reaches other services as the same caller, without further events.
    pub fn nested(&self) -> Transport {
        let traceparent = self.0.event.lock().0.entry.traceparent.clone();
        self.0.node.transport(Statement { traceparent, ..self.caller().nested_statement() })
    }

    /// The id for a `client` argument, which the event then names. An empty one means none.
    pub async fn resolve_client(&self, client: &str) -> Result<Option<i64>> {
        if client.trim().is_empty() {
            return Ok(None);
        }
        let request = ResolveClientRequest { client: client.to_owned() };
        let client_id = DirectoryServiceClient::new(self.nested())
            .resolve_client(request)
            .await?
            .get_ref()
            .client_id;
        self.concerns_client(Some(client_id));
        Ok(Some(client_id))
    }

    /// The id for an e-mail address, a name or `me`. An empty one means none.
    pub async fn resolve_user(&self, user: &str) -> Result<Option<i64>> {
        if user.trim().is_empty() {
            return Ok(None);
        }
        let request = ResolveUserRequest { user: user.to_owned() };
        Ok(Some(
            DirectoryServiceClient::new(self.nested())
                .resolve_user(request)
                .await?
                .get_ref()
                .user_id,
        ))
    }

    pub(crate) fn node(&self) -> &Node {
        &self.0.node
    }

    /// The gateway's address, for links.
    pub fn origin(&self) -> &str {
        if self.0.origin.is_empty() { self.0.node.origin() } else { &self.0.origin }
    }

    pub(crate) fn request_key(&self) -> Option<&RequestKey> {
        self.0.request_key.as_ref()
    }

    pub(crate) fn with_draft<T>(&self, edit: impl FnOnce(&mut Draft) -> T) -> T {
        edit(&mut self.0.event.lock().0)
    }

    /// Takes the recording on, unless someone else has.
    pub(crate) fn claim_recording(&self) -> bool {
        let recording = &mut self.0.event.lock().1;
        let is_open = *recording == Recording::Open;
        if is_open {
            *recording = Recording::WithWriter;
        }
        is_open
    }

    pub(crate) fn set_recording(&self, recording: Recording) {
        self.0.event.lock().1 = recording;
    }
}

impl Drop for State {
    /// A call that was cancelled, or whose commit failed, still leaves its event.
    fn drop(&mut self) {
        let (draft, recording) = self.event.get_mut();
        if *recording != Recording::Done {
            // A commit that lost its connection may have gone through, event and all.
            draft.entry.provisional = *recording == Recording::WithWriter;
            self.store.record_unawaited(draft.fail(&Error::interrupted()));
        }
    }
}
