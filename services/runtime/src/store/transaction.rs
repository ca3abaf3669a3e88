//! Changing tables, on either engine.

use std::{ops::Deref, panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use tokio::sync::Mutex;

use super::{Db, Row, Sql, batching::Batching, connection::Connection, postgres, sql};
use crate::{Error, Result, actor::forbid_remote_calls};

/// The writer's connection. While a change holds it, no other writer of this store runs, in this
/// process or any other: what the change reads stays true until it commits.
pub struct Transaction {
    pub(super) db: Db,
    pub(super) writer: Arc<Mutex<Batching>>,
    pub(super) sqlite: Option<Arc<parking_lot::Mutex<rusqlite::Connection>>>,
    pub(super) service: &'static str,
}

impl Deref for Transaction {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.db
    }
}

impl Transaction {
    pub(super) fn new(connection: Connection, service: &'static str) -> Self {
        let sqlite = match &connection {
            Connection::Sqlite(shared) => Some(shared.clone()),
            Connection::Postgres(_) => None,
        };
        let writer = Arc::new(Mutex::new(Batching::new(connection)));
        Self { db: Db::from_writer(writer.clone()), writer, sqlite, service }
    }

    pub(super) fn from_sqlite(connection: rusqlite::Connection, service: &'static str) -> Self {
        Self::new(Connection::Sqlite(Arc::new(connection.into())), service)
    }

    pub async fn execute(&self, statement: Sql) -> Result<()> {
        self.writer.lock().await.caught_up().await?.query(statement).await.map(drop)
    }

    /// Runs an INSERT and gives the new row's `id`.
    pub async fn insert(&self, statement: Sql) -> Result<i64> {
        self.writer.lock().await.caught_up().await?.insert(statement).await
    }

    /// Runs a statement with one `VALUES (?, …)`, which only a fault of the database can make fail.
    /// It is sent before the next statement that is not deferred, in one go with the others, and does not see their rows.
    pub async fn defer(&self, statement: Sql) {
        self.writer.lock().await.defer(statement);
    }

    /// The `id` for a row that is about to be added with [`Transaction::defer`].
    pub async fn next_id(&self, table: &'static str) -> Result<i64> {
        self.writer.lock().await.next_id(table).await
    }

    /// Runs one change so that its failure, even a panic, undoes only itself. The outer error is the
    /// connection's, and fails the batch.
    pub(super) async fn isolated<T>(
        &self,
        change: impl Future<Output = Result<T>>,
    ) -> Result<Result<T>> {
        self.writer.lock().await.begin_change();
        let ended = AssertUnwindSafe(forbid_remote_calls(change)).catch_unwind().await;
        let result = ended.unwrap_or_else(|_| Err(Error::internal("a change panicked")));
        self.writer.lock().await.end_change(result.as_ref().err()).await.map(|()| result)
    }

    /// Outside a transaction. It survives the process once this returns, and is synced by the next commit.
    pub(super) async fn execute_unsynced(&self, statement: Sql) -> Result<()> {
        self.writer.lock().await.set_syncing(false).await?;
        self.execute(statement).await
    }

    /// Begins a transaction whose commit waits for the disk. On Postgres, a lock that dies with
    /// its holder gives replicas the turns that SQLite's write lock gives processes.
    pub(super) async fn begin_synced(&self) -> Result<()> {
        if self.is_sqlite() {
            self.writer.lock().await.set_syncing(true).await?;
            return self.execute(sql("BEGIN IMMEDIATE")).await;
        }
        let name = postgres::schema_name(self.service);
        let lock = format!("SELECT pg_advisory_xact_lock(hashtext('{name}'))");
        let script = format!("SET LOCAL synchronous_commit = on; {lock}");
        self.begin_on_postgres("BEGIN ISOLATION LEVEL READ COMMITTED", &script).await
    }

    /// Like `begin_synced`, for work that may compute for a while between statements.
    pub(super) async fn begin_maintenance(&self) -> Result<()> {
        self.begin_synced().await?;
        self.allow_long_computation().await
    }

    /// Postgres ends a writer that sends nothing for 5 seconds, as a frozen replica would. This allows a minute.
    pub async fn allow_long_computation(&self) -> Result<()> {
        if self.is_sqlite() {
            return Ok(());
        }
        self.run_script("SET LOCAL idle_in_transaction_session_timeout = '60s'").await
    }

    /// `begin` is a BEGIN statement and any SET TRANSACTION; `script` runs after it.
    pub(super) async fn begin_on_postgres(&self, begin: &str, script: &str) -> Result<()> {
        match self.writer.lock().await.caught_up().await? {
            Connection::Postgres(session) => session.begin(begin, script).await,
            Connection::Sqlite(_) => Err(Error::internal("begin_on_postgres was called on SQLite")),
        }
    }

    pub(super) async fn commit(&self) -> Result<()> {
        self.writer.lock().await.commit().await
    }

    /// Runs tables' definitions, which are written for Postgres. A line that starts with `-- sqlite: ` or `-- postgres: ` is for that engine alone.
    pub(super) async fn define(&self, script: &str) -> Result<()> {
        if !self.is_sqlite() {
            return self.run_script(&script.replace("-- postgres: ", "")).await;
        }
        let script = script
            .replace("-- sqlite: ", "")
            .replace("BIGSERIAL PRIMARY KEY", "INTEGER PRIMARY KEY AUTOINCREMENT")
            .replace("BIGINT", "INTEGER")
            .replace("BYTEA", "BLOB");
        self.run_script(&script).await
    }

    pub(super) async fn create_schema(&self) -> Result<()> {
        if self.is_sqlite() {
            return Ok(());
        }
        // IF NOT EXISTS would need the CREATE privilege even for a schema that exists.
        let name = postgres::schema_name(self.service);
        let query = sql("SELECT 1 FROM pg_namespace WHERE nspname = ?").bind(&name);
        if self.lookup(query, |_| Ok(())).await?.is_some() {
            return Ok(());
        }
        self.run_script(&format!("CREATE SCHEMA {name}")).await
    }

    /// Holds one row at a time.
    pub(super) async fn for_each_row(
        &self,
        query: Sql,
        visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        self.writer.lock().await.caught_up().await?.for_each_row(query, visit).await
    }

    pub(super) async fn run_script(&self, script: &str) -> Result<()> {
        self.writer.lock().await.caught_up().await?.run_script(script).await
    }

    pub(super) fn is_sqlite(&self) -> bool {
        self.sqlite.is_some()
    }
}
