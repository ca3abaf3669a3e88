//! Runs a store's statements and transactions. A connection is held only while one is in progress.

use std::{fmt::Write, time::Duration};

use futures_util::TryStreamExt;
use sqlx::postgres::PgRow;
use tokio::time::timeout;

use super::{
    PooledConnection, PostgresPool, error,
    request::{Request, decode_row},
    watchdog::{Backend, Watchdog},
};
use crate::{
    Error, Result,
    store::{Row, Sql, sql::Repeated, storage_fault},
};

/// For each attempt at BEGIN behind a pooler, where the watchdog has no backend to ask about yet.
/// The second is longer, since the pooler may be queueing its clients.
const POOLER_BEGIN_TIMEOUTS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(15)];

pub struct Session {
    pool: PostgresPool,
    state: State,
}

enum State {
    Autocommit,
    InTransaction(Box<Lease>),
    /// The transaction's connection is lost. Its remaining statements must not run outside it.
    Failed(Error),
}

/// A connection, with the server process that currently serves it.
struct Lease {
    connection: PooledConnection,
    backend: Backend,
}

impl Session {
    pub fn new(pool: PostgresPool) -> Self {
        Self { pool, state: State::Autocommit }
    }

    /// `begin` is a BEGIN statement and any SET TRANSACTION; `script` runs after it.
    pub async fn begin(&mut self, begin: &str, script: &str) -> Result<()> {
        let (lease, _) =
            run_with_retry(&self.pool, Some(begin), &Request::from_script(script)).await?;
        self.state = State::InTransaction(Box::new(lease));
        Ok(())
    }

    /// `script` ends with COMMIT.
    pub async fn commit(&mut self, script: &str) -> Result<()> {
        self.run_script(script).await?;
        if let State::InTransaction(lease) = std::mem::replace(&mut self.state, State::Autocommit) {
            lease.connection.release();
        }
        Ok(())
    }

    pub async fn query(&mut self, statement: Sql) -> Result<Vec<Row>> {
        self.run(&Request::from_statement(statement)).await?.iter().map(decode_row).collect()
    }

    pub async fn execute_all(&mut self, statements: &[Repeated]) -> Result<()> {
        self.run(&Request::from_batch(statements)).await.map(drop)
    }

    pub async fn run_script(&mut self, script: &str) -> Result<()> {
        self.run(&Request::from_script(script)).await.map(drop)
    }

    /// Only inside a transaction.
    pub async fn for_each_row(
        &mut self,
        statement: Sql,
        mut visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let State::InTransaction(lease) = &mut self.state else {
            return Err(Error::internal("for_each_row needs an open transaction"));
        };
        let Lease { connection, backend } = &mut **lease;
        let watchdog = Watchdog { endpoint: self.pool.endpoint(), backend, request_bytes: 0 };
        let mut rows = Request::from_statement(statement).send(connection, false);
        while let Some(row) = watchdog.guard(rows.try_next()).await? {
            visit(decode_row(&row)?)?;
        }
        Ok(())
    }

    async fn run(&mut self, request: &Request<'_>) -> Result<Vec<PgRow>> {
        let lease = match &mut self.state {
            State::InTransaction(lease) => lease,
            State::Failed(error) => return Err(error.clone()),
            State::Autocommit => {
                let (lease, rows) = run_with_retry(&self.pool, None, request).await?;
                lease.connection.release();
                return Ok(rows);
            }
        };
        match lease.fetch_all(&self.pool, request).await {
            Err(cause) if error::is_connection_lost(&cause) => {
                let error = storage_fault(cause);
                let state = std::mem::replace(&mut self.state, State::Failed(error.clone()));
                if let State::InTransaction(lease) = state {
                    lease.connection.discard();
                }
                Err(error)
            }
            result => Ok(result?),
        }
    }
}

/// Runs `request` on its own, or as the start of the transaction that `begin` opens. Either is safe
/// to repeat: outside a transaction stores only read, or add events, which the log de-duplicates.
async fn run_with_retry(
    pool: &PostgresPool,
    begin: Option<&str>,
    request: &Request<'_>,
) -> Result<(Lease, Vec<PgRow>)> {
    let [first_timeout, second_timeout] = POOLER_BEGIN_TIMEOUTS;
    let result = match run_once(pool, pool.acquire().await?, begin, request, first_timeout).await {
        Err(cause) if error::is_connection_lost(&cause) || error::is_read_only(&cause) => {
            let connection = pool.acquire().await?;
            Box::pin(run_once(pool, connection, begin, request, second_timeout)).await
        }
        result => result,
    };
    Ok(result?)
}

async fn run_once(
    pool: &PostgresPool,
    connection: PooledConnection,
    begin: Option<&str>,
    request: &Request<'_>,
    begin_timeout: Duration,
) -> sqlx::Result<(Lease, Vec<PgRow>)> {
    let is_direct = connection.backend().is_some();
    let mut lease = match connection.backend().cloned() {
        Some(backend) => Lease { connection, backend },
        None => {
            let begin = begin.unwrap_or("BEGIN");
            Box::pin(begin_behind_pooler(pool, connection, begin, begin_timeout)).await?
        }
    };
    let result = match (begin, is_direct) {
        (Some(begin), true) => lease.fetch_all(pool, &request.with_prefix(begin)).await,
        _ => lease.fetch_all(pool, request).await,
    };
    let result = match result {
        Ok(rows) if begin.is_none() && !is_direct => {
            lease.fetch_all(pool, &Request::from_script("COMMIT")).await.map(|_| rows)
        }
        result => result,
    };
    match result {
        Ok(rows) => Ok((lease, rows)),
        Err(cause) => {
            if error::is_connection_lost(&cause) {
                lease.connection.discard();
            }
            Err(cause)
        }
    }
}

/// Only a transaction pins a server connection, so the settings are applied in each one.
async fn begin_behind_pooler(
    pool: &PostgresPool,
    mut connection: PooledConnection,
    begin: &str,
    begin_timeout: Duration,
) -> sqlx::Result<Lease> {
    let mut script = begin.to_owned();
    for (name, value) in pool.settings() {
        let _ = write!(script, "; SET LOCAL {name} = '{value}'");
    }
    script.push_str("; SELECT pg_backend_pid(), now()::text");
    let rows = Request::from_script(&script).send(&mut connection, false).try_collect::<Vec<_>>();
    let backend = timeout(begin_timeout, rows)
        .await
        .unwrap_or_else(|_| Err(error::timed_out("waiting for the connection pooler")))
        .and_then(|rows| Backend::from_transaction(rows.first().ok_or(sqlx::Error::RowNotFound)?));
    match backend {
        Ok(backend) => Ok(Lease { connection, backend }),
        Err(cause) => {
            connection.discard();
            pool.endpoint().invalidate_connections();
            Err(cause)
        }
    }
}

impl Lease {
    async fn fetch_all(
        &mut self,
        pool: &PostgresPool,
        request: &Request<'_>,
    ) -> sqlx::Result<Vec<PgRow>> {
        let (endpoint, is_direct) = (pool.endpoint(), self.connection.backend().is_some());
        let watchdog =
            Watchdog { endpoint, backend: &self.backend, request_bytes: request.count_bytes() };
        let (mut stream, mut rows) = (request.send(&mut self.connection, is_direct), Vec::new());
        loop {
            match watchdog.guard(stream.try_next()).await {
                Ok(Some(row)) => rows.push(row),
                Ok(None) => return Ok(rows),
                Err(cause) => {
                    if error::is_connection_lost(&cause) || error::is_read_only(&cause) {
                        endpoint.invalidate_connections();
                    }
                    return Err(cause);
                }
            }
        }
    }
}
