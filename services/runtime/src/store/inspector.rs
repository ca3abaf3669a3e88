//! Reads any service's store without creating or migrating it.

use std::collections::BTreeMap;

use super::{Database, Row, Sql, Transaction, postgres::schema_name, registry, sql, sqlite};
use crate::Result;

/// Has one connection on Postgres, and one for each file on SQLite.
pub struct Inspector {
    database: Database,
    connections: BTreeMap<&'static str, Transaction>,
}

impl Database {
    pub fn inspect(&self) -> Inspector {
        Inspector { database: self.clone(), connections: BTreeMap::new() }
    }

    /// Returns `None` if SQLite's file is missing or empty.
    pub fn connect_existing(&self, service: &'static str) -> Result<Option<Transaction>> {
        let Self::Sqlite(directory) = self else { return self.writer(service).map(Some) };
        let connection = sqlite::connect_existing(&sqlite::get_path(directory, service))?;
        Ok(connection.map(|connection| Transaction::from_sqlite(connection, service)))
    }

    /// The store's file or schema, for messages.
    pub fn describe_location(&self, service: &str) -> String {
        match self {
            Self::Sqlite(directory) => sqlite::get_path(directory, service).display().to_string(),
            Self::Postgres(_) => format!("schema {}", schema_name(service)),
        }
    }
}

impl Inspector {
    pub(super) fn is_sqlite(&self) -> bool {
        matches!(self.database, Database::Sqlite(_))
    }

    pub(super) fn connect(&mut self, service: &'static str) -> Result<Option<&Transaction>> {
        let key = if self.is_sqlite() { service } else { registry::NAME };
        if !self.connections.contains_key(key) {
            let Some(connection) = self.database.connect_existing(key)? else { return Ok(None) };
            self.connections.insert(key, connection);
        }
        Ok(self.connections.get(key))
    }

    pub(super) async fn has_table(&mut self, service: &'static str, table: &str) -> Result<bool> {
        let query = if self.is_sqlite() {
            sql("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?").bind(table)
        } else {
            sql("SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = ?")
                .bind(schema_name(service))
                .bind(table)
        };
        let Some(connection) = self.connect(service)? else { return Ok(false) };
        Ok(connection.lookup(query, |_| Ok(())).await?.is_some())
    }

    /// Runs `SELECT {columns} FROM {table} {clauses}`. Returns `None` if the table does not exist.
    pub(super) async fn select(
        &mut self,
        service: &'static str,
        columns: &'static str,
        table: &'static str,
        clauses: Sql,
    ) -> Result<Option<Vec<Row>>> {
        if !self.has_table(service, table).await? {
            return Ok(None);
        }
        let schema = if self.is_sqlite() { "main".to_owned() } else { schema_name(service) };
        let query = Sql::unchecked(format!("SELECT {columns} FROM {schema}.{table} "));
        let Some(connection) = self.connect(service)? else { return Ok(None) };
        connection.rows(query.append(clauses), |row| Ok(std::mem::take(row))).await.map(Some)
    }

    /// False also if the store or the table does not exist.
    pub async fn has_row(
        &mut self,
        service: &'static str,
        table: &'static str,
        condition: Sql,
    ) -> Result<bool> {
        let clauses = sql("WHERE ").append(condition).push(" LIMIT 1");
        Ok(self.select(service, "1", table, clauses).await?.is_some_and(|rows| !rows.is_empty()))
    }

    /// Reads every page of SQLite's file, and returns the first problem. Postgres has no such check.
    pub async fn find_corruption(&mut self, service: &'static str) -> Result<Option<String>> {
        if !self.is_sqlite() {
            return Ok(None);
        }
        let Some(connection) = self.connect(service)? else { return Ok(None) };
        let problems = connection.rows(sql("PRAGMA quick_check(1)"), Row::take::<String>).await?;
        Ok(problems.into_iter().find(|problem| problem != "ok"))
    }
}
