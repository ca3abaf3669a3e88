//! `request_id`: a write that is sent again gets its first result and changes nothing.

use chancery_proto::audit::Outcome;
use http::HeaderMap;
use prost::{Message, Name};
use prost_reflect::DynamicMessage;
use tonic::Code;

use super::{Schema, Transaction, sql};
use crate::{Call, Caller, Error, Result, clock, contract::Rpc};

/// Stands in for `request_id` when a program, rather than the caller, is the one that may retry.
pub const RETRY_KEY: &str = "idempotency-key";
const KEPT_FOR: i64 = clock::DAY;

pub(crate) struct RequestKey {
    /// The caller, the RPC and the id, hashed.
    pub(super) request: Vec<u8>,
    /// The other arguments, hashed.
    pub(super) arguments: Vec<u8>,
}

impl RequestKey {
    pub fn of(
        rpc: &Rpc,
        caller: &Caller,
        request: &DynamicMessage,
        headers: &HeaderMap,
    ) -> Option<Self> {
        let given = request.get_field_by_name("request_id")?;
        let id = given.as_str().filter(|id| !id.is_empty()).map(str::as_bytes);
        let id = id.or_else(|| headers.get(RETRY_KEY).map(|key| key.as_bytes()))?;
        let scope = format!("{} {} ", caller.id(), rpc.action);

        // Through the defaults, so that spelling one out is the same as leaving it out.
        let mut arguments =
            DynamicMessage::decode(rpc.request.descriptor.clone(), rpc.defaults.as_slice()).ok()?;
        arguments.merge(request.encode_to_vec().as_slice()).ok()?;
        Some(Self {
            request: blake3::Hasher::new()
                .update(scope.as_bytes())
                .update(id)
                .finalize()
                .as_bytes()
                .to_vec(),
            arguments: blake3::hash(&arguments.encode_to_vec()).as_bytes().to_vec(),
        })
    }
}

/// Runs `change`, unless the call repeats one that has already succeeded.
pub async fn once<T: Name + Default>(
    transaction: &Transaction,
    schema: &Schema,
    call: &Call,
    change: impl AsyncFnOnce(&Transaction, &Call) -> Result<T>,
) -> Result<(T, Outcome)> {
    let (reply, outcome) = run_or_replay(transaction, schema, call, change).await?;
    call.record_reply_clients(&reply)?;
    Ok((reply, outcome))
}

async fn run_or_replay<T: Message + Default>(
    transaction: &Transaction,
    schema: &Schema,
    call: &Call,
    change: impl AsyncFnOnce(&Transaction, &Call) -> Result<T>,
) -> Result<(T, Outcome)> {
    let Some(key) = call.request_key() else {
        return Ok((change(transaction, call).await?, Outcome::Ok));
    };
    if let Some(reply) = first_reply(transaction, schema, call, key).await? {
        return Ok((T::decode(reply.as_slice())?, Outcome::Replayed));
    }
    let reply = change(transaction, call).await?;
    let (record_id, client_id) =
        call.with_draft(|draft| (draft.entry.record_id, draft.entry.client_id));
    let keep = sql("INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?)")
        .bind(key.request.clone())
        .bind(key.arguments.clone());
    transaction
        .execute(
            keep.bind(record_id).bind(client_id).bind(clock::now()).bind(reply.encode_to_vec()),
        )
        .await?;
    Ok((reply, Outcome::Ok))
}

async fn first_reply(
    transaction: &Transaction,
    schema: &Schema,
    call: &Call,
    key: &RequestKey,
) -> Result<Option<Vec<u8>>> {
    let query = sql("SELECT arguments, record_id, client_id, reply FROM replies WHERE request = ?")
        .bind(key.request.clone());
    let found = transaction
        .lookup(query, |row| Ok((row.take::<Vec<u8>>()?, row.take()?, row.take()?, row.take()?)));
    let Some((arguments, record_id, client_id, reply)) = found.await? else { return Ok(None) };
    if arguments != key.arguments {
        let message =
            "This request_id was already used with other arguments. Use a new one for a new call.";
        return Err(Error::new(Code::AlreadyExists, "REQUEST_ID_REUSED", message));
    }

    let mut visible = call.caller().person.sees(client_id);
    if let Some((still_visible, record_id)) = schema.still_visible.zip(record_id) {
        visible &= transaction
            .lookup(still_visible(call.caller(), record_id), |_| Ok(()))
            .await?
            .is_some();
    }
    if !visible {
        return Err(Error::not_found("The record that this request_id concerns was not found.")
            .concealing(client_id));
    }
    call.with_draft(|draft| {
        (draft.entry.record_id, draft.entry.client_id) = (record_id, client_id)
    });
    Ok(Some(reply))
}

pub async fn forget_old(transaction: &Transaction) -> Result<()> {
    transaction
        .execute(sql("DELETE FROM replies WHERE created_at < ?").bind(clock::now() - KEPT_FOR))
        .await
}
