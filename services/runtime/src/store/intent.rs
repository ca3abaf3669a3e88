//! A change that cannot share a transaction with its event, such as one to a file. The intent is on
//! disk before the change begins, and becomes the event once it is known how the change ended.

use chancery_proto::audit::{Entry, Outcome};
use prost::{Message, Name};

use super::{Row, Store, Transaction, sql};
use crate::{Call, Error, Result, call::Recording, clock};

/// How a change turned out.
pub enum Ending {
    Made,
    Failed(Error),
    /// The process died, and what it left fits neither outcome.
    Unknown,
}

/// An intent that a dead process, or a failed store, left behind.
pub struct Leftover {
    pub id: i64,
    /// What its service needs to tell whether the change was made.
    pub evidence: Vec<u8>,
}

impl Store {
    /// The first result, if the call repeats a `request_id`. This then is the call's event.
    pub async fn replay<T: Name + Default + 'static>(&self, call: &Call) -> Result<Option<T>> {
        let Some(key) = call.request_key() else { return Ok(None) };
        let known = sql("SELECT 1 FROM replies WHERE request = ?").bind(key.request.clone());
        if self.lookup(known, |_| Ok(())).await?.is_none() {
            return Ok(None);
        }
        self.write(call, async |_, _| {
            Err(Error::unavailable("The first result has just expired. Try again."))
        })
        .await
        .map(Some)
    }

    /// Records the intent together with what `prepare` writes, runs `change`, and records how it
    /// ended. The caller keeps others out of `scope` meanwhile, and must not be cancelled.
    pub async fn change_outside(
        &self,
        call: &Call,
        (scope, evidence): (String, Vec<u8>),
        reply: &impl Message,
        prepare: impl AsyncFnOnce(&Transaction) -> Result<()> + Send + 'static,
        change: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        if !call.is_write() {
            return Err(super::read_only::write_refused(&call.rpc().action));
        }
        // A call that has run out of time while it waited has its event already.
        if !call.claim_recording() {
            return Err(Error::interrupted());
        }
        let (entry, client_id) =
            call.with_draft(|draft| (draft.finish(Outcome::Ok), draft.entry.client_id));
        let (request, arguments) = call
            .request_key()
            .map(|key| (key.request.clone(), key.arguments.clone()))
            .unwrap_or_default();
        let insert = sql("INSERT INTO intents (scope, evidence, entry, request, arguments, client_id, reply) VALUES (?, ?, ?, ?, ?, ?, ?)")
            .bind(scope)
            .bind(evidence)
            .bind(entry)
            .bind(request)
            .bind(arguments)
            .bind(client_id)
            .bind(reply.encode_to_vec());
        let (send_id, id) = tokio::sync::oneshot::channel();
        self.maintain(async move |transaction| {
            let _ = send_id.send(transaction.insert(insert).await?);
            prepare(transaction).await
        })
        .await?;

        let result = change.await;
        let ending = result.clone().map_or_else(Ending::Failed, |()| Ending::Made);
        self.settle(id.await.map_err(Error::internal)?, ending).await?;
        call.set_recording(Recording::Done);
        result
    }

    pub async fn scopes_with_leftovers(&self) -> Result<Vec<String>> {
        self.rows(sql("SELECT DISTINCT scope FROM intents"), Row::take).await
    }

    pub async fn leftover(&self, scope: &str) -> Result<Option<Leftover>> {
        let query = sql("SELECT id, evidence FROM intents WHERE scope = ? LIMIT 1").bind(scope);
        self.lookup(query, |row| Ok(Leftover { id: row.take()?, evidence: row.take()? })).await
    }

    /// Turns an intent into its event, and a change that was made into its `request_id`'s result.
    pub async fn settle(&self, id: i64, ending: Ending) -> Result<()> {
        self.write_as_system(async move |transaction| {
            let entry = transaction.lookup(sql("SELECT entry FROM intents WHERE id = ?").bind(id), Row::take::<Vec<u8>>);
            let Some(entry) = entry.await? else { return Ok(Vec::new()) };
            let mut entry = Entry::decode(entry.as_slice())?;
            entry.provisional = matches!(ending, Ending::Unknown);
            let failure = match ending {
                Ending::Made => None,
                Ending::Failed(error) => Some(error),
                Ending::Unknown => Some(Error::interrupted()),
            };
            if let Some(error) = failure {
                entry.set_outcome(Outcome::Error);
                error.reason().clone_into(&mut entry.reason);
            } else {
                entry.duration_micros = (clock::now() - entry.time_micros).max(entry.duration_micros);
                let keep = "INSERT INTO replies SELECT request, arguments, NULL, client_id, ?, reply FROM intents \
                    WHERE id = ? AND length(request) > 0 ON CONFLICT DO NOTHING";
                transaction.execute(sql(keep).bind(clock::now()).bind(id)).await?;
            }
            transaction.execute(sql("DELETE FROM intents WHERE id = ?").bind(id)).await?;
            Ok(vec![entry.encode_to_vec()])
        })
        .await
    }
}
