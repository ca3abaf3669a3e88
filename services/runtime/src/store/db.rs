//! Where tables live, and reading from them on either engine.

use std::{path::PathBuf, sync::Arc, time::Duration};

use tokio::sync::Mutex;

use super::{
    Row, Sql, Transaction, batching::Batching, connection::Connection, postgres, sql, sql::Dialect,
    sqlite,
};
use crate::{ConcurrencyLimiter, Error, Result, actor::off_thread};

/// Fewer than Postgres's pool holds, so that lookups always find a connection.
const MAX_CONCURRENT_SCANS: usize = 6;
const SCAN_WAIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Where every service's tables live.
#[derive(Clone)]
pub enum Database {
    /// A folder with a file for each service.
    Sqlite(PathBuf),
    Postgres(postgres::PostgresEndpoint),
}

/// Something to read from: the store, or a transaction, which sees its own changes.
pub struct Db(Engine);

enum Engine {
    Sqlite(Arc<sqlite::Readers>, ConcurrencyLimiter),
    Postgres(postgres::PostgresPool, ConcurrencyLimiter),
    Writer(Arc<Mutex<Batching>>),
}

impl Database {
    pub(super) fn readers(&self, service: &str) -> Result<Db> {
        let scans = ConcurrencyLimiter::new(MAX_CONCURRENT_SCANS, SCAN_WAIT_TIMEOUT);
        Ok(Db(match self {
            Self::Sqlite(folder) => Engine::Sqlite(
                Arc::new(sqlite::Readers::new(sqlite::get_path(folder, service))),
                scans,
            ),
            Self::Postgres(endpoint) => {
                Engine::Postgres(postgres::create_read_pool(endpoint, service), scans)
            }
        }))
    }

    /// On Postgres this connects lazily.
    pub(super) fn writer(&self, service: &'static str) -> Result<Transaction> {
        Ok(match self {
            Self::Sqlite(directory) => Transaction::from_sqlite(
                sqlite::connect(&sqlite::get_path(directory, service))?,
                service,
            ),
            Self::Postgres(endpoint) => {
                let session = postgres::create_write_session(endpoint, service);
                Transaction::new(Connection::Postgres(session), service)
            }
        })
    }
}

impl Db {
    /// At most one row, by a key. Anything that may scan belongs in [`Db::rows`].
    pub async fn lookup<T>(
        &self,
        query: Sql,
        read: impl FnOnce(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut rows = match &self.0 {
            Engine::Sqlite(readers, _) => readers.look_up(query)?,
            Engine::Postgres(pool, _) => postgres::Session::new(pool.clone()).query(query).await?,
            Engine::Writer(writer) => writer.lock().await.caught_up().await?.look_up(query).await?,
        };
        rows.first_mut().map(read).transpose()
    }

    pub async fn rows<T>(
        &self,
        query: Sql,
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = match &self.0 {
            Engine::Sqlite(readers, scans) => {
                let (readers, permit) = (readers.clone(), scans.acquire_permit().await?);
                // On a thread of its own, so that a long scan holds up no other call.
                off_thread(move || (readers.query(query, Dialect::Sqlite), permit).0).await?
            }
            Engine::Postgres(pool, scans) => {
                let _permit = scans.acquire_permit().await?;
                postgres::Session::new(pool.clone()).query(query).await?
            }
            Engine::Writer(writer) => writer.lock().await.caught_up().await?.query(query).await?,
        };
        rows.iter_mut().map(read).collect()
    }

    /// The one row of a query that sums others up.
    pub async fn summary<T>(
        &self,
        query: Sql,
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<T> {
        self.rows(query, read).await?.pop().ok_or_else(|| Error::internal("a summary gave no row"))
    }

    /// For a row that the caller's query did not give: `not_found`, marked for the audit log if
    /// the row exists and was only hidden.
    pub async fn missing_or_hidden(&self, table: &'static str, id: i64, not_found: Error) -> Error {
        match self
            .lookup(
                sql("SELECT client_id FROM ").push(table).push(" WHERE id = ?").bind(id),
                Row::take,
            )
            .await
        {
            Ok(Some(client_id)) => not_found.concealing(client_id),
            Ok(None) => not_found,
            Err(fault) => fault,
        }
    }

    pub(super) fn from_writer(writer: Arc<Mutex<Batching>>) -> Self {
        Self(Engine::Writer(writer))
    }

    /// Lets lookups use the writer's connection while it is free.
    pub(super) fn share(&self, writer: &Transaction) {
        if let (Engine::Sqlite(readers, _), Some(connection)) = (&self.0, &writer.sqlite) {
            readers.share(connection);
        }
    }
}
