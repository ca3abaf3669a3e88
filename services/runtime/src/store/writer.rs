//! The actor that makes every change to a store. Whatever is waiting goes into one transaction,
//! so one sync serves many calls.

use std::{sync::Arc, time::Duration};

use futures_util::future::LocalBoxFuture;
use tokio::{runtime::Handle, task::block_in_place};

use super::{Database, Db, Transaction, within};
use crate::{
    Result,
    actor::{Chore, Inbox, off_thread},
    audit::outbox,
};

/// A batch that takes this long is rolled back.
const STALLED: Duration = Duration::from_secs(45);
/// While jobs come one at a time, every so many still wait for company.
const LOOK_AROUND_EVERY: usize = 16;

pub enum Job {
    /// An event alone. It is written before the reply, and synced a moment later.
    Event(Vec<u8>, Acknowledge),
    /// A change, which is synced together with its events before the reply.
    Change(Change),
}

/// If the batch has already failed, it gets that error to pass on to its caller.
pub type Change =
    Box<dyn for<'a> FnOnce(Result<&'a Transaction>) -> LocalBoxFuture<'a, Applied> + Send>;
/// Tells the sender whether the commit went through.
pub type Acknowledge = Box<dyn FnOnce(Result<()>) + Send>;

pub struct Applied {
    pub entries: Vec<Vec<u8>>,
    pub acknowledge: Acknowledge,
    /// An error here is the connection's, and fails every change in the batch.
    pub batch_result: Result<()>,
}

/// Returns the change's own result, and the batch's.
pub async fn apply_change<'a, T, Run: Future<Output = Result<T>>>(
    transaction: Result<&'a Transaction>,
    change: impl FnOnce(&'a Transaction) -> Run,
) -> (Result<T>, Result<()>) {
    let outcome = match transaction {
        Ok(transaction) => transaction.isolated(change(transaction)).await,
        Err(error) => Err(error),
    };
    match outcome {
        Ok(result) => (result, Ok(())),
        Err(error) => (Err(error.clone()), Err(error)),
    }
}

#[derive(Clone)]
pub struct Writer {
    pub database: Database,
    pub readers: Arc<Db>,
    pub service: &'static str,
    pub inbox: Inbox<Job>,
    pub relay: Chore,
    pub syncer: Chore,
}

impl Writer {
    /// A failed batch ends the actor. That closes the connection, which rolls the batch back.
    pub async fn run(self, mut connection: Option<Transaction>) -> Result<()> {
        let mut lone_jobs = 0;
        while let Some(first) = self.inbox.next().await {
            // Lets every call that is ready to run add its job first, at the cost of waking a thread.
            let is_quiet = lone_jobs >= 2;
            if !is_quiet || lone_jobs % LOOK_AROUND_EVERY == 0 {
                tokio::task::yield_now().await;
            }
            let (mut batch, others) = (Batch::default(), self.inbox.take_waiting().await);
            lone_jobs = if others.is_empty() { lone_jobs + 1 } else { 0 };
            std::iter::once(first).chain(others).for_each(|job| batch.add(job));

            let connected =
                connection.take().map_or_else(|| self.database.writer(self.service), Ok);
            let transaction =
                connected.inspect_err(|error| batch.acknowledge(&Err(error.clone())))?;
            self.readers.share(&transaction);
            connection = Some(self.write(batch, transaction, is_quiet).await?);
        }
        Ok(())
    }

    async fn write(
        &self,
        mut batch: Batch,
        transaction: Transaction,
        is_quiet: bool,
    ) -> Result<Transaction> {
        if batch.changes.is_empty() {
            // Events alone take microseconds, less than the hop to another thread.
            let put = async {
                for insert in outbox::inserts(std::mem::take(&mut batch.entries)) {
                    transaction.execute_unsynced(insert).await?;
                }
                Ok(())
            };
            let result = within(STALLED, put).await;
            self.syncer.nudge();
            self.relay.nudge();
            batch.acknowledge(&result);
            return result.map(|()| transaction);
        }
        let relay = self.relay.clone();
        let commit = move || {
            let result =
                Handle::current().block_on(within(STALLED, batch.commit(&transaction, &relay)));
            batch.acknowledge(&result);
            result.map(|()| transaction)
        };
        // A lone caller should not wait for a thread to wake. Under load, this one has more to do.
        if is_quiet { block_in_place(commit) } else { off_thread(commit).await }
    }
}

#[derive(Default)]
struct Batch {
    changes: Vec<Change>,
    entries: Vec<Vec<u8>>,
    waiting: Vec<Acknowledge>,
}

impl Batch {
    fn add(&mut self, job: Job) {
        match job {
            Job::Change(change) => self.changes.push(change),
            Job::Event(entry, acknowledge) => {
                self.entries.push(entry);
                self.waiting.push(acknowledge);
            }
        }
    }

    async fn commit(&mut self, transaction: &Transaction, relay: &Chore) -> Result<()> {
        let mut batch_result = transaction.begin_synced().await;
        for change in std::mem::take(&mut self.changes) {
            let applied = change(batch_result.map(|()| transaction)).await;
            batch_result = applied.batch_result;
            self.entries.extend(applied.entries);
            self.waiting.push(applied.acknowledge);
        }
        batch_result?;
        let has_events = !self.entries.is_empty();
        for insert in outbox::inserts(std::mem::take(&mut self.entries)) {
            transaction.defer(insert).await;
        }
        transaction.commit().await?;
        if has_events {
            relay.nudge();
        }
        Ok(())
    }

    fn acknowledge(&mut self, result: &Result<()>) {
        self.waiting.drain(..).for_each(|acknowledge| acknowledge(result.clone()));
    }
}
