//! An event while its call is still running.

use std::time::Instant;

use chancery_proto::{
    audit::{Entry, Outcome},
    directory::TokenKind,
};
use prost::Message;
use prost_reflect::DynamicMessage;
use tonic::Code;
use uuid::Uuid;

use super::inputs::{MaskedInputs, mask_json, shorten_inputs};
use crate::{
    Caller, Error,
    access::{Identity, InternalKey},
    clock,
    contract::{Rpc, contract},
};

const MAX_INPUT_BYTES: usize = 64 << 10;
/// A failed call costs its sender nothing, so it may add little to the log.
const MAX_FAILED_INPUT_BYTES: usize = 4 << 10;

#[derive(Clone)]
pub struct Draft {
    pub entry: Entry,
    /// Encoded into `entry` at the end, when it is known whether the event has a client.
    inputs: Option<MaskedInputs>,
    started: Instant,
}

impl Draft {
    pub fn new(identity: &Identity, action: &str) -> Self {
        let mut draft =
            Self::begin(identity.call_id, Some(&identity.caller), &identity.via, action);
        draft.entry.traceparent.clone_from(&identity.traceparent);
        draft
    }

    /// For a change that Chancery makes by itself.
    pub fn by_system(action: &str) -> Self {
        let mut draft = Self::begin(Uuid::now_v7(), Some(&Caller::system()), "system", action);
        draft.entry.is_write = Some(true);
        draft
    }

    pub(crate) fn begin(call_id: Uuid, caller: Option<&Caller>, via: &str, action: &str) -> Self {
        let token = caller.and_then(|caller| caller.token.as_deref());
        let app = token.filter(|token| token.kind() == TokenKind::App);
        let entry = Entry {
            call_id: call_id.as_bytes().to_vec().into(),
            time_micros: clock::now(),
            actor_id: caller.filter(|caller| !caller.is_system()).map(Caller::id),
            actor: caller.map_or("anonymous", Caller::email).to_owned(),
            token_id: token.map(|token| token.id),
            app: app.map(|token| token.label.clone()).unwrap_or_default(),
            via: via.to_owned(),
            action: action.to_owned(),
            ..Entry::default()
        };
        Self { entry, inputs: None, started: Instant::now() }
    }

    /// Notes what the request is about, and its arguments with the sensitive ones masked.
    pub fn describe(&mut self, rpc: &'static Rpc, request: &DynamicMessage, key: &InternalKey) {
        let record_id = request.get_field_by_name(&rpc.record_field).and_then(|id| id.as_i64());
        self.entry.record_id = record_id.filter(|id| *id > 0);
        self.entry.record_type.clone_from(&rpc.rules.record);
        self.entry.is_write = Some(rpc.is_write(request));
        self.inputs = Some(MaskedInputs::new(&rpc.request, request, key));
    }

    /// For arguments that no `.proto` of Chancery's describes.
    pub fn describe_json(&mut self, arguments: &serde_json::Value, key: &InternalKey) {
        self.entry.inputs = mask_json(arguments, key);
    }

    /// The event's bytes, which never change after this.
    pub fn finish(&mut self, outcome: Outcome) -> Vec<u8> {
        let entry = &mut self.entry;
        let is_failure = matches!(outcome, Outcome::Denied | Outcome::Error);
        if let Some(inputs) = self.inputs.take() {
            // A failed call may have named a client for a record that stays private.
            inputs.write_to(entry, is_failure || entry.client_id.is_none());
        }
        if entry.is_write.is_none() {
            entry.is_write =
                Some(contract().find_rpc(&entry.action).is_some_and(|rpc| !rpc.read_only));
        }
        shorten_inputs(
            &mut entry.inputs,
            if is_failure { MAX_FAILED_INPUT_BYTES } else { MAX_INPUT_BYTES },
        );
        entry.client_ids.extend(entry.client_id);
        entry.client_ids.sort_unstable();
        entry.client_ids.dedup();
        self.entry.set_outcome(outcome);
        self.entry.duration_micros = self.started.elapsed().as_micros() as i64;
        self.entry.encode_to_vec()
    }

    pub fn fail(&mut self, error: &Error) -> Vec<u8> {
        error.reason().clone_into(&mut self.entry.reason);
        if let Some(concealed) = error.concealed() {
            self.entry.concealed = true;
            self.entry.client_id = concealed.client_id;
            self.entry.client_ids.clear();
        } else if error.code() == Code::NotFound {
            // An assistant sees no client on a concealed event, so a true "not found" may not have one either.
            self.entry.client_id = None;
            self.entry.client_ids.clear();
        }
        let denied = self.entry.concealed
            || matches!(error.code(), Code::PermissionDenied | Code::Unauthenticated);
        self.finish(if denied { Outcome::Denied } else { Outcome::Error })
    }
}
