//! The event of a call that is carried out elsewhere, such as by an upstream. However the call
//! ends, even with the process, it leaves one event.

use std::time::Duration;

use chancery_proto::audit::Outcome;
use tonic::Code;

use super::{Ending, Store, Transaction, sql};
use crate::{Error, Result, audit::Draft, clock};

/// After its deadline, for the process that made an intent to conclude it.
const GRACE: Duration = Duration::from_secs(60);

pub struct Pending {
    store: Store,
    /// Taken once the event is on its way.
    draft: Option<Draft>,
    /// The scope of its intent, if it has one: when it runs out, and the call's id.
    intent: Option<String>,
    /// The row in `replies` that marks the change as sent.
    idempotency_key: Option<Vec<u8>>,
}

impl Pending {
    pub fn new(store: &Store, draft: Draft) -> Self {
        Self { store: store.clone(), draft: Some(draft), intent: None, idempotency_key: None }
    }

    /// Stores the intent before a change is sent. Fails if a change with the same
    /// `idempotency_key` was sent in the last day.
    pub async fn intend(
        &mut self,
        timeout: Duration,
        idempotency_key: Option<Vec<u8>>,
    ) -> Result<()> {
        let Some(draft) = &mut self.draft else { return Ok(()) };
        let scope = format!(
            "{:020} {:x}",
            clock::now() + (timeout + GRACE).as_micros() as i64,
            draft.entry.call_id
        );
        let insert = sql(
            "INSERT INTO intents (scope, entry, evidence, request, arguments, reply) VALUES (?, ?, ?, ?, ?, ?)",
        );
        let insert = (0..4)
            .fold(insert.bind(&scope).bind(draft.finish(Outcome::Ok)), |insert, _| {
                insert.bind(Vec::new())
            });
        self.intent = Some(scope);
        let key = idempotency_key.clone();
        let stored = self.store.maintain(async move |transaction| {
            if let Some(key) = key {
                reserve_key(transaction, key).await?;
            }
            transaction.execute(insert).await
        });
        stored.await.inspect(|()| self.idempotency_key = idempotency_key)
    }

    pub async fn conclude(mut self, failure: Option<&Error>) -> Result<()> {
        self.keep(failure).await
    }

    fn keep(&mut self, failure: Option<&Error>) -> impl Future<Output = Result<()>> + use<> {
        let (store, intent) = (self.store.clone(), self.intent.take());
        let is_unknown = failure.is_some_and(|error| {
            error.is_unanswered()
                || matches!(error.code(), Code::Cancelled | Code::DeadlineExceeded)
        });
        // A change that failed in the upstream may have been made in part, so it keeps its key.
        let is_rejected = failure.is_some_and(|error| {
            matches!(error.code(), Code::Unavailable | Code::ResourceExhausted)
        });
        let released_key = self.idempotency_key.take().filter(|_| is_rejected && !is_unknown);
        let entry = self.draft.take().map(|mut draft| {
            draft.entry.provisional = is_unknown && intent.is_some();
            failure.map(|error| draft.fail(error)).unwrap_or_else(|| draft.finish(Outcome::Ok))
        });
        async move {
            match (entry, intent) {
                (None, _) => Ok(()),
                (Some(entry), None) => store.record(entry).await,
                (Some(entry), Some(scope)) => {
                    let delete = sql("DELETE FROM intents WHERE scope = ?").bind(scope);
                    store
                        .write_as_system(async move |transaction| {
                            if let Some(key) = released_key {
                                let release = sql("DELETE FROM replies WHERE request = ?");
                                transaction.execute(release.bind(key)).await?;
                            }
                            transaction.execute(delete).await.map(|()| vec![entry])
                        })
                        .await
                }
            }
        }
    }
}

/// Results of external changes are not stored, so the row holds only the key.
async fn reserve_key(transaction: &Transaction, key: Vec<u8>) -> Result<()> {
    let existing = sql("SELECT 1 FROM replies WHERE request = ?").bind(key.clone());
    if transaction.lookup(existing, |_| Ok(())).await?.is_some() {
        let message = "This call was already sent to the upstream and was not sent again. \
            The change may have been made: check the upstream before repeating it.";
        return Err(Error::new(Code::AlreadyExists, "ALREADY_SENT", message));
    }
    let insert =
        sql("INSERT INTO replies (request, arguments, created_at, reply) VALUES (?, ?, ?, ?)");
    let empty = Vec::<u8>::new;
    transaction.execute(insert.bind(key).bind(empty()).bind(clock::now()).bind(empty())).await
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let (Some(_), Ok(runtime)) = (&self.draft, tokio::runtime::Handle::try_current()) {
            runtime.spawn(self.keep(Some(&Error::interrupted())));
        }
    }
}

impl Store {
    /// Turns the intents of dead processes into events: all of them, or those that have run out.
    pub async fn conclude_abandoned(&self, all: bool) -> Result<()> {
        let now = format!("{:020}", clock::now());
        for scope in self.scopes_with_leftovers().await?.iter().filter(|scope| all || **scope < now)
        {
            if let Some(leftover) = self.leftover(scope).await? {
                self.settle(leftover.id, Ending::Unknown).await?;
            }
        }
        Ok(())
    }
}
