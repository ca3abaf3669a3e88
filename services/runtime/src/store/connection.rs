//! The writer's connection, to either engine.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{
    Row, Sql, postgres,
    sql::{Dialect, Repeated},
    sqlite,
};
use crate::Result;

pub enum Connection {
    /// Lookups borrow it between transactions.
    Sqlite(Arc<Mutex<rusqlite::Connection>>),
    Postgres(postgres::Session),
}

impl Connection {
    pub async fn query(&mut self, statement: Sql) -> Result<Vec<Row>> {
        match self {
            Self::Sqlite(shared) => sqlite::query(&shared.lock(), statement, Dialect::Sqlite),
            Self::Postgres(session) => session.query(statement).await,
        }
    }

    pub async fn look_up(&mut self, query: Sql) -> Result<Vec<Row>> {
        match self {
            Self::Sqlite(shared) => sqlite::query(&shared.lock(), query, Dialect::SqliteByKey),
            Self::Postgres(_) => self.query(query).await,
        }
    }

    /// Runs an INSERT and gives the new row's `id`.
    pub async fn insert(&mut self, statement: Sql) -> Result<i64> {
        let Self::Sqlite(shared) = self else {
            return self.number(statement.push(" RETURNING id")).await;
        };
        // RETURNING would cost SQLite a temporary table.
        let connection = shared.lock();
        sqlite::query(&connection, statement, Dialect::Sqlite)
            .map(|_| connection.last_insert_rowid())
    }

    pub async fn number(&mut self, query: Sql) -> Result<i64> {
        self.query(query).await?.pop().unwrap_or_default().take()
    }

    pub async fn execute_all(&mut self, all: &[Repeated]) -> Result<()> {
        match self {
            Self::Sqlite(shared) => {
                all.iter().try_for_each(|it| sqlite::execute_repeated(&shared.lock(), it))
            }
            Self::Postgres(session) => session.execute_all(all).await,
        }
    }

    pub async fn for_each_row(
        &mut self,
        query: Sql,
        visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Sqlite(shared) => {
                sqlite::for_each_row(&shared.lock(), query, Dialect::Sqlite, visit)
            }
            Self::Postgres(session) => session.for_each_row(query, visit).await,
        }
    }

    pub async fn run_script(&mut self, script: &str) -> Result<()> {
        match self {
            Self::Sqlite(shared) => Ok(shared.lock().execute_batch(script)?),
            Self::Postgres(session) => session.run_script(script).await,
        }
    }
}
