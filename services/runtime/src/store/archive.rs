//! Every service's tables at one instant, as rows that either engine can take in again. This works
//! on the database itself, beside whichever processes are serving it.

use std::io::{BufRead, Write};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Database, Row, Schema, Transaction,
    migrate::{self, Versions},
    postgres::schema_name,
    registry,
    row::Cell,
    sql::{self, Sql},
};
use crate::{Error, Result};

const ROWS_AT_ONCE: usize = 200;
/// A statement ends at this size, however few its rows.
const STATEMENT_BYTES: usize = 4 << 20;
const MOST_TRIES: usize = 200;
const NO_TIMEOUTS: &str =
    "SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL statement_timeout = 0";
/// They describe the store itself, and a restore fills them anew.
const BOOKKEEPING_TABLES: [&str; 2] = ["versions", registry::IDENTITY_TABLE];

/// What is known of a service's store beside its rows.
#[derive(Deserialize, Serialize)]
pub struct Contents {
    pub service: String,
    versions: Versions,
    pub tables: Vec<Table>,
}

#[derive(Deserialize, Serialize)]
pub struct Table {
    pub name: String,
    pub columns: Vec<String>,
    /// The greatest id ever given, which must not be given again.
    last_id: Option<i64>,
    pub rows: u64,
}

/// Names come from the database's own catalog, or are checked against it.
pub(super) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// One connection for each service, all seeing the same instant.
pub struct Snapshot(Vec<(&'static Schema, Transaction)>);

impl Snapshot {
    /// `schemas` come in an order in which each refers only to later ones, and the audit log's is last.
    pub async fn take(database: &Database, schemas: &[&'static Schema]) -> Result<Self> {
        let mut stores = Vec::new();
        for schema in schemas {
            let Some(connection) = database.connect_existing(schema.service)? else { continue };
            stores.extend(connection.has_tables().await?.then_some((*schema, connection)));
        }
        let Some((_, log)) = stores.last() else {
            return Err(Error::not_found("There is nothing to back up here."));
        };
        if !log.is_sqlite() {
            let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
            log.begin_on_postgres(begin, NO_TIMEOUTS).await?;
            let id: String =
                log.summary(sql::sql("SELECT pg_export_snapshot()"), Row::take).await?;
            for (_, store) in &stores[..stores.len() - 1] {
                let begin = format!("{begin}; SET TRANSACTION SNAPSHOT '{id}'");
                store.begin_on_postgres(&begin, NO_TIMEOUTS).await?;
            }
            return Ok(Self(stores));
        }
        // Files are pinned one after another. A record is pinned before what it refers to, and if the log has not
        // changed meanwhile, each change's event is in its outbox or in the log, and the log knows no later change.
        let version = async || log.summary(sql::sql("PRAGMA data_version"), Row::take::<i64>).await;
        for _ in 0..MOST_TRIES {
            let before = version().await?;
            for (_, store) in &stores {
                store.run_script("BEGIN; SELECT count(*) FROM versions").await?;
            }
            if version().await? == before {
                return Ok(Self(stores));
            }
            for (_, store) in &stores {
                store.run_script("ROLLBACK").await?;
            }
        }
        Err(Error::unavailable("The audit log never stood still for an instant. Try again."))
    }

    pub fn stores(&self) -> impl Iterator<Item = (&'static str, &Transaction)> {
        self.0.iter().map(|(schema, store)| (schema.service, store))
    }
}

impl Transaction {
    /// In the order of their creation.
    pub(super) async fn table_names(&self) -> Result<Vec<String>> {
        let query = match self.is_sqlite() {
            true => sql::sql("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY rowid"),
            false => sql::sql("SELECT relname::text FROM pg_class WHERE relkind = 'r' AND relnamespace = to_regnamespace(?) ORDER BY oid").bind(schema_name(self.service)),
        };
        self.rows(query, Row::take).await
    }

    pub(super) async fn has_tables(&self) -> Result<bool> {
        Ok(!self.table_names().await?.is_empty())
    }

    async fn table(&self, name: String) -> Result<Table> {
        let (columns, last_id) = match self.is_sqlite() {
            true => (
                "SELECT name FROM pragma_table_info(?) ORDER BY cid",
                "SELECT seq FROM sqlite_sequence WHERE name = ?",
            ),
            false => (
                "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
                "SELECT last_value FROM pg_sequences WHERE schemaname = current_schema() AND sequencename = ? || '_id_seq'",
            ),
        };
        let last_id =
            self.lookup(sql::sql(last_id).bind(&name), Row::take::<Option<i64>>).await?.flatten();
        Ok(Table {
            columns: self.rows(sql::sql(columns).bind(&name), Row::take).await?,
            last_id,
            name,
            rows: 0,
        })
    }

    /// With no rows counted yet.
    pub async fn contents(&self) -> Result<Contents> {
        let mut tables = Vec::new();
        for name in self.table_names().await? {
            if !BOOKKEEPING_TABLES.contains(&name.as_str()) {
                tables.push(self.table(name).await?);
            }
        }
        Ok(Contents {
            service: self.service.into(),
            versions: migrate::versions(self, self.service).await?,
            tables,
        })
    }

    /// A line of JSON for each row, where bytes are base64 in a list of one.
    pub async fn write_rows(
        &self,
        table: &mut Table,
        output: &mut (impl Write + Send),
    ) -> Result<()> {
        // The first column is the key, and the audit log takes its events only in order.
        let query = Sql::unchecked(format!("SELECT * FROM {} ORDER BY 1", quoted(&table.name)));
        let write = |row: Row| {
            let cells = row.0.map(|cell| match cell {
                Cell::Null => Value::Null,
                Cell::Integer(number) => number.into(),
                Cell::Text(text) => text.into(),
                Cell::Bytes(bytes) => json!([BASE64_STANDARD.encode(bytes)]),
            });
            table.rows += 1;
            writeln!(output, "{}", Value::Array(cells.collect()))
                .map_err(|error| Error::unavailable(format!("Cannot write the backup: {error}.")))
        };
        self.for_each_row(query, write).await
    }

    /// Loads what [`Transaction::write_rows`] wrote.
    pub async fn load_rows(&self, table: &Table, input: impl BufRead) -> Result<()> {
        let damaged = |what: &dyn std::fmt::Display| {
            Error::invalid(format!("The backup is damaged, in the table {}: {what}.", table.name))
        };
        if self.table(table.name.clone()).await?.columns != table.columns {
            return Err(damaged(&"its columns are not those of its version"));
        }
        let name = quoted(&table.name);
        // A migration may have put a first row there.
        if self
            .lookup(Sql::unchecked(format!("SELECT 1 FROM {name} LIMIT 1")), |_| Ok(()))
            .await?
            .is_some()
        {
            self.run_script(&format!("DELETE FROM {name}")).await?;
        }
        let (mut lines, mut batch, mut bytes, mut count) =
            (input.lines().peekable(), Vec::new(), 0, 0);
        while let Some(line) = lines.next() {
            let line = line.map_err(|it| damaged(&it))?;
            let cells = serde_json::from_str::<Vec<Value>>(&line)
                .map_err(|it| damaged(&it))?
                .into_iter()
                .map(|cell| match cell {
                    // Postgres wants to know a NULL's type, unless it is spelled out.
                    Value::Null if !self.is_sqlite() => Some(sql::sql("NULL")),
                    Value::String(text) => Some(sql::sql("?").bind(if self.is_sqlite() {
                        text
                    } else {
                        text.replace('\0', "\u{fffd}")
                    })),
                    Value::Array(one) => Some(
                        sql::sql("?").bind(BASE64_STANDARD.decode(one.first()?.as_str()?).ok()?),
                    ),
                    number => Some(sql::sql("?").bind(number.as_i64())),
                });
            batch.push(
                sql::sql("(")
                    .list(
                        cells
                            .collect::<Option<Vec<_>>>()
                            .ok_or_else(|| damaged(&"a value is not base64"))?,
                    )
                    .push(")"),
            );
            (bytes, count) = (bytes + line.len(), count + 1);
            if batch.len() == ROWS_AT_ONCE || bytes > STATEMENT_BYTES || lines.peek().is_none() {
                self.execute(
                    Sql::unchecked(format!("INSERT INTO {name} VALUES "))
                        .list(std::mem::take(&mut batch)),
                )
                .await?;
                bytes = 0;
            }
        }
        if count != table.rows {
            return Err(damaged(&format!("it has {count} rows of {}", table.rows)));
        }
        let Some(last_id) = table.last_id else { return Ok(()) };
        if self.is_sqlite() {
            self.execute(sql::sql("DELETE FROM sqlite_sequence WHERE name = ?").bind(&table.name))
                .await?;
            return self
                .execute(
                    sql::sql("INSERT INTO sqlite_sequence VALUES (?, ?)")
                        .bind(&table.name)
                        .bind(last_id),
                )
                .await;
        }
        self.execute(
            sql::sql("SELECT setval(to_regclass(? || '_id_seq'), ?)")
                .bind(&table.name)
                .bind(last_id.max(1)),
        )
        .await
    }
}

/// Stores being filled. Nothing of them is there until [`Restoration::commit`].
pub struct Restoration(Vec<(&'static Schema, Transaction)>);

impl Restoration {
    /// Makes each store's tables as they were when the backup was taken.
    pub async fn begin(
        database: &Database,
        schemas: &[&'static Schema],
        contents: &[Contents],
    ) -> Result<Self> {
        let mut stores = Vec::new();
        if let Some(unknown) =
            contents.iter().find(|it| schemas.iter().all(|schema| schema.service != it.service))
        {
            return Err(Error::precondition(
                "STORE_TOO_NEW",
                format!(
                    "The backup has a {} store, so a newer Chancery made it. Upgrade this one.",
                    unknown.service
                ),
            ));
        }
        let not_empty = || {
            Error::precondition(
                "NOT_EMPTY",
                "There is data here already. Restore into a new data folder, or an empty database.",
            )
        };
        if database.inspect().has_misplaced_tables().await? {
            return Err(not_empty());
        }
        for schema in schemas {
            let store = database.writer(schema.service)?;
            store.begin_maintenance().await?;
            if store.has_tables().await? {
                return Err(not_empty());
            }
            migrate::advance(
                &store,
                schema,
                contents.iter().find(|it| it.service == schema.service).map(|it| it.versions),
            )
            .await?;
            // A row may refer to one that comes later, in its own table or in another.
            store
                .run_script(if store.is_sqlite() {
                    "PRAGMA defer_foreign_keys = ON"
                } else {
                    include_str!("defer.sql")
                })
                .await?;
            stores.push((*schema, store));
        }
        Ok(Self(stores))
    }

    pub fn store(&self, service: &str) -> Result<&Transaction> {
        self.0
            .iter()
            .find(|(schema, _)| schema.service == service)
            .map(|(_, store)| store)
            .ok_or_else(|| Error::internal(format!("no {service} store")))
    }

    /// Brings the loaded stores to this version's tables.
    pub async fn migrate(&self) -> Result<()> {
        for (schema, store) in &self.0 {
            if !store.is_sqlite() {
                store.run_script("SET CONSTRAINTS ALL IMMEDIATE").await?;
            }
            migrate::advance(store, schema, None).await?;
        }
        Ok(())
    }

    /// Registers the stores first, so that a crash between their commits leaves some of them
    /// registered and missing, which refuses the next start.
    pub async fn commit(self, database: &Database) -> Result<()> {
        let mut entries = Vec::new();
        for (schema, store) in &self.0 {
            let id = store.summary(sql::sql("SELECT id FROM store_identity"), Row::take).await?;
            entries.push((schema.service, id));
        }
        database.update_registry(registry::Update::ReplaceAll, &entries).await?;
        for (_, store) in &self.0 {
            store.commit().await?;
        }
        Ok(())
    }
}
