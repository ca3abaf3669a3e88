//! A service's tables, on SQLite or Postgres. Reads go straight to the database; changes and
//! audit events go through the writer.

pub mod archive;
mod batching;
mod connection;
mod db;
mod inspector;
mod intent;
mod migrate;
mod outbox_table;
mod pending;
mod postgres;
mod read_only;
pub mod registry;
mod relocate;
mod replay;
mod row;
mod sql;
mod sqlite;
mod transaction;
mod writer;

use std::{ops::Deref, sync::Arc, time::Duration};

use futures_util::FutureExt;
use parking_lot::Mutex;
use prost::Name;
use tokio::sync::oneshot;

use self::writer::{Applied, Job, Writer, apply_change};
pub use self::{
    db::{Database, Db},
    inspector::Inspector,
    intent::{Ending, Leftover},
    pending::Pending,
    postgres::{PooledConnection, PostgresEndpoint, PostgresPool, parse_postgres_url},
    replay::RETRY_KEY,
    row::Row,
    sql::{IdList, Sql, sql},
    transaction::Transaction,
};
pub(crate) use self::{outbox_table::OutboxTable, read_only::guard_writes, replay::RequestKey};
use crate::{
    Call, Caller, Error, Result,
    actor::{Chore, Mailbox, Supervisor},
    audit::outbox,
    call::Recording,
    clock,
};

const WAITING_JOBS: usize = 4096;
/// Half of the second within which a read's event must be on disk.
const SYNC_LINGER: Duration = Duration::from_millis(500);
/// For an event or a probe, which no call's deadline covers.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const TIDY_EVERY: Duration = Duration::from_secs(600);

pub struct Schema {
    pub service: &'static str,
    /// Scripts in Postgres's dialect, run in order. A released one is never edited.
    pub migrations: &'static [&'static str],
    /// A query that gives a row if the caller sees a record now, for replaying a `request_id`.
    /// Needed only where that depends on more than the client the record had when written.
    pub still_visible: Option<fn(&Caller, i64) -> Sql>,
}

#[derive(Clone)]
pub struct Store(Arc<Handles>);

struct Handles {
    schema: &'static Schema,
    readers: Arc<Db>,
    writer: Mailbox<Job>,
    relay: Chore,
    syncer: Chore,
}

impl Deref for Store {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.0.readers
    }
}

impl Store {
    pub(crate) async fn open(
        database: &Database,
        schema: &'static Schema,
        actors: &Supervisor,
    ) -> Result<Self> {
        let service = schema.service;
        let connection = database.writer(service)?;
        migrate::migrate(&connection, schema).await?;

        let name = format!("{service} writer");
        let (mailbox, inbox) = actors.mailbox(&name, WAITING_JOBS);
        let relay = actors.chore(&format!("{service} relay"), outbox::LINGER, outbox::SWEEP_EVERY);
        let syncer = actors.chore(&format!("{service} syncer"), SYNC_LINGER, TIDY_EVERY);
        let readers = Arc::new(database.readers(service)?);
        readers.share(&connection);
        let writer = Writer {
            readers: readers.clone(),
            database: database.clone(),
            service,
            inbox,
            relay: relay.clone(),
            syncer: syncer.clone(),
        };
        let connection = Mutex::new(Some(connection));
        actors.spawn(&name, move || writer.clone().run(connection.lock().take()));

        // An earlier run may have left events behind.
        relay.nudge();
        let store = Self(Arc::new(Handles { schema, readers, writer: mailbox, relay, syncer }));
        let synced = store.clone();
        actors.spawn_chore(store.syncer(), move || synced.clone().sync());
        Ok(store)
    }

    /// Makes a call's change. It commits together with the call's event and is on disk before
    /// this returns, so nothing that can fail may follow it in a handler.
    pub async fn write<T: Name + Default + 'static>(
        &self,
        call: &Call,
        change: impl AsyncFnOnce(&Transaction, &Call) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if !call.is_write() {
            return Err(read_only::write_refused(&call.rpc().action));
        }
        let (call, schema) = (call.clone(), self.0.schema);
        let job = |reply: oneshot::Sender<Result<T>>| {
            let audited = call.claim_recording();
            Job::Change(Box::new(move |transaction| {
                let apply = async move {
                    let (result, batch_result) = apply_change(transaction, |transaction| {
                        replay::once(transaction, schema, &call, change)
                    })
                    .await;
                    let entry = call.with_draft(|draft| match &result {
                        Ok((_, outcome)) => draft.finish(*outcome),
                        Err(error) => draft.fail(error),
                    });
                    let acknowledge = Box::new(move |committed: Result<()>| {
                        if committed.is_ok() {
                            call.set_recording(Recording::Done);
                        }
                        let _ = reply.send(committed.and(result).map(|(value, _)| value));
                    });
                    let entries = audited.then_some(entry).into_iter().collect();
                    Applied { entries, acknowledge, batch_result }
                };
                apply.boxed_local()
            }))
        };
        self.0.writer.ask(job).await
    }

    /// Makes a change that no caller asked for and that needs no event.
    pub async fn maintain(
        &self,
        change: impl AsyncFnOnce(&Transaction) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.write_as_system(async move |transaction| {
            change(transaction).await.map(|()| Vec::new())
        })
        .await
    }

    /// Makes a change that no caller asked for. It gives the events that commit with it.
    pub async fn write_as_system(
        &self,
        change: impl AsyncFnOnce(&Transaction) -> Result<Vec<Vec<u8>>> + Send + 'static,
    ) -> Result<()> {
        read_only::check_task_may_write()?;
        let job = |reply: oneshot::Sender<Result<()>>| {
            Job::Change(Box::new(move |transaction| {
                let apply = async move {
                    let (result, batch_result) =
                        apply_change(transaction, |transaction| change(transaction)).await;
                    let (entries, result) = match result {
                        Ok(entries) => (entries, Ok(())),
                        Err(error) => (Vec::new(), Err(error)),
                    };
                    let acknowledge = Box::new(move |committed: Result<()>| {
                        drop(reply.send(committed.and(result)))
                    });
                    Applied { entries, acknowledge, batch_result }
                };
                apply.boxed_local()
            }))
        };
        self.0.writer.ask(job).await
    }

    /// Keeps the event of a call that changed nothing. It survives the process once this returns.
    pub async fn record(&self, entry: Vec<u8>) -> Result<()> {
        within(
            LONGEST_WAIT,
            self.0
                .writer
                .ask(|reply| Job::Event(entry, Box::new(|written| drop(reply.send(written))))),
        )
        .await
    }

    pub(crate) fn record_unawaited(&self, entry: Vec<u8>) {
        let _ = self.0.writer.send(|| Job::Event(entry, Box::new(drop)));
    }

    /// Any synced commit also syncs the events written before it; the timestamp makes sure that there is one.
    async fn sync(self) -> Result<()> {
        self.maintain(async |transaction| {
            replay::forget_old(transaction).await?;
            transaction.execute(sql("UPDATE versions SET synced_at = ?").bind(clock::now())).await
        })
        .await
    }

    pub(crate) async fn ping(&self) -> Result<()> {
        within(LONGEST_WAIT, self.lookup(sql("SELECT 1 FROM versions LIMIT 1"), |_| Ok(())))
            .await
            .map(drop)
    }

    pub(crate) fn service(&self) -> &'static str {
        self.0.schema.service
    }

    pub(crate) fn relay(&self) -> &Chore {
        &self.0.relay
    }

    pub(crate) fn syncer(&self) -> &Chore {
        &self.0.syncer
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, work)
        .await
        .unwrap_or_else(|_| Err(storage_fault("the database did not answer in time")))
}

impl Database {
    pub fn from_postgres_url(url: &str) -> Result<Self> {
        let options = parse_postgres_url("database_url", url)?.application_name("chancery");
        Ok(Self::Postgres(PostgresEndpoint::new(options)))
    }

    pub(crate) async fn transact(
        &self,
        service: &'static str,
        change: impl AsyncFnOnce(&Transaction) -> Result<()>,
    ) -> Result<()> {
        let transaction = self.writer(service)?;
        transaction.begin_maintenance().await?;
        change(&transaction).await?;
        transaction.commit().await
    }

    /// Until Postgres takes connections, so that processes can start in any order.
    pub async fn wait(&self) -> Result<()> {
        let Self::Postgres(_) = self else { return Ok(()) };
        for attempt in 0.. {
            match self.writer("runtime")?.execute(sql("SELECT 1")).await {
                Err(error) if error.code() == tonic::Code::Unavailable => {
                    if attempt % 8 == 0 {
                        tracing::warn!(cause = error.cause(), "waiting for the database");
                    }
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
                result => return result,
            }
        }
        Ok(())
    }
}

fn storage_fault(cause: impl std::fmt::Display) -> Error {
    let message = "The database is unreachable or busy. Try again shortly; repeat a write with the same request_id.";
    Error::unavailable(message).because(cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOTES: &str = "CREATE TABLE notes (id BIGSERIAL PRIMARY KEY, body TEXT NOT NULL)";
    static FIRST: Schema = Schema { service: "notes", migrations: &[NOTES], still_visible: None };
    static SECOND: Schema =
        Schema { migrations: &[NOTES, "ALTER TABLE notes ADD COLUMN size BIGINT"], ..FIRST };

    async fn add_note(store: &Store, body: &'static str) -> Result<()> {
        let change = async move |transaction: &Transaction| {
            transaction.insert(sql("INSERT INTO notes (body) VALUES (?)").bind(body)).await?;
            assert_ne!(body, "panics");
            if body == "fails" { Err(Error::invalid("no")) } else { Ok(()) }
        };
        store.maintain(change).await
    }

    async fn notes(store: &Store) -> Vec<String> {
        store.rows(sql("SELECT body FROM notes ORDER BY id"), Row::take).await.unwrap()
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_failing_change_undoes_only_itself() {
        let (folder, actors) = (tempfile::tempdir().unwrap(), Supervisor::default());
        let store =
            Store::open(&Database::Sqlite(folder.path().into()), &FIRST, &actors).await.unwrap();
        let batch = ["first", "fails", "panics", "last"].map(|body| add_note(&store, body));
        let results = futures_util::future::join_all(batch).await;
        assert_eq!(
            results.iter().map(Result::is_ok).collect::<Vec<_>>(),
            [true, false, false, true]
        );
        assert_eq!(notes(&store).await, ["first", "last"]);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_read_only_call_cannot_write() {
        let (directory, actors) = (tempfile::tempdir().unwrap(), Supervisor::default());
        let store =
            Store::open(&Database::Sqlite(directory.path().into()), &FIRST, &actors).await.unwrap();
        let error = guard_writes(Some("get_note"), add_note(&store, "refused")).await.unwrap_err();
        assert!(error.cause().unwrap().contains("get_note"));
        guard_writes(None, add_note(&store, "allowed")).await.unwrap();
        assert_eq!(notes(&store).await, ["allowed"]);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn deferred_rows_are_seen_by_later_changes_and_undone_with_their_own() {
        let (folder, actors) = (tempfile::tempdir().unwrap(), Supervisor::default());
        let store =
            Store::open(&Database::Sqlite(folder.path().into()), &FIRST, &actors).await.unwrap();
        // Every order of three changes, each of which may read, and may fail.
        let ways: Vec<_> = (0..64).flat_map(|ways| [ways & 3, ways >> 2 & 3, ways >> 4]).collect();
        let changes = ways.iter().enumerate().map(|(number, way)| {
            let (reads, fails) = (way & 1 == 1, way & 2 == 2);
            let kept_before = ways[..number].iter().filter(|it| *it & 2 == 0).count();
            store.maintain(async move |transaction| {
                let insert = sql("INSERT INTO notes VALUES (?, ?)")
                    .bind(transaction.next_id("notes").await?);
                transaction.defer(insert.bind(number.to_string())).await;
                if reads {
                    let seen: i64 =
                        transaction.summary(sql("SELECT count(*) FROM notes"), Row::take).await?;
                    assert_eq!(seen as usize, kept_before + 1);
                }
                if fails { Err(Error::invalid("no")) } else { Ok(()) }
            })
        });
        futures_util::future::join_all(changes).await;
        let kept = (0..ways.len()).filter(|number| ways[*number] & 2 == 0);
        assert_eq!(notes(&store).await, Vec::from_iter(kept.map(|it| it.to_string())));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn an_older_store_is_migrated_and_a_newer_one_refused() {
        let (folder, actors) = (tempfile::tempdir().unwrap(), Supervisor::default());
        let database = Database::Sqlite(folder.path().into());
        add_note(&Store::open(&database, &FIRST, &actors).await.unwrap(), "kept").await.unwrap();
        assert_eq!(notes(&Store::open(&database, &SECOND, &actors).await.unwrap()).await, ["kept"]);
        assert_eq!(
            Store::open(&database, &FIRST, &actors).await.err().unwrap().reason(),
            "STORE_TOO_NEW"
        );
    }
}
