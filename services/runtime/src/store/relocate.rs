//! Repairs a database that version 0.1 reached through a pooler that ignored `search_path`. All
//! services' tables are then in the role's default schema, and share one set of the runtime's tables.

use super::{
    Database, Inspector, Row, Schema, Sql, Transaction, archive::quoted, migrate,
    postgres::schema_name, registry, sql,
};
use crate::{Error, Result};

const SHARED_TABLES: [&str; 4] = ["versions", "outbox", "replies", "intents"];
/// The version of the runtime's tables in such a database.
const RUNTIME_VERSION: usize = 1;
/// The gateway's intents start with a deadline; all others are the workspace service's.
const IS_GATEWAY_INTENT: &str = "scope ~ '^[0-9]{20} '";

/// Returns its quoted name.
async fn find_shared_schema(connection: &Transaction) -> Result<Option<String>> {
    let query = sql(
        "SELECT quote_ident(nspname) FROM pg_namespace n JOIN pg_class c ON c.relnamespace = n.oid \
         JOIN pg_attribute a ON a.attrelid = c.oid \
         WHERE nspname IN ('public', current_user) AND pg_has_role(relowner, 'USAGE') \
         AND (relname::text, attname::text) IN \
         (('versions', 'synced_at'), ('outbox', 'entries'), ('replies', 'reply'), ('intents', 'evidence')) \
         AND NOT EXISTS (SELECT 1 FROM pg_tables WHERE tablename = 'versions' AND schemaname IN (?, ?)) \
         GROUP BY nspname HAVING count(*) = 4",
    );
    // If the services' schemas are in use, they are the firm's current data and stay as they are.
    connection
        .lookup(query.bind(schema_name("directory")).bind(schema_name("audit")), Row::take)
        .await
}

impl Inspector {
    pub async fn has_misplaced_tables(&mut self) -> Result<bool> {
        if self.is_sqlite() {
            return Ok(false);
        }
        let Some(connection) = self.connect(registry::NAME)? else { return Ok(false) };
        Ok(find_shared_schema(connection).await?.is_some())
    }
}

impl Database {
    /// Moves each service's tables to its own schema, in one transaction. Other tables are not touched.
    pub async fn relocate_tables(&self, schemas: &[&'static Schema]) -> Result<()> {
        let mut transaction = self.writer(registry::NAME)?;
        transaction.begin_maintenance().await?;
        // Another process may have finished while this one waited for the lock.
        let Some(source) = find_shared_schema(&transaction).await? else {
            return transaction.commit().await;
        };
        let shared_tables = SHARED_TABLES.map(|table| format!("{source}.{table}")).join(", ");
        transaction.run_script(&format!("LOCK TABLE {shared_tables}")).await?;
        for schema in schemas {
            let query = format!("SELECT version FROM {source}.versions WHERE part = ?");
            let query = Sql::unchecked(query).bind(schema.service);
            // A service without migrations has no row.
            let version = transaction.lookup(query, Row::take::<i64>).await?.unwrap_or(0);
            transaction.service = schema.service;
            relocate_store(&transaction, schema, version as usize, &source).await?;
        }
        transaction.run_script(&format!("DROP TABLE {shared_tables}")).await?;
        transaction.commit().await?;
        tracing::warn!(schema = source, "moved the services' tables to their own schemas");
        Ok(())
    }
}

async fn relocate_store(
    transaction: &Transaction,
    schema: &Schema,
    version: usize,
    source: &str,
) -> Result<()> {
    let target = schema_name(schema.service);
    transaction.run_script(&format!("SET LOCAL search_path = {target}")).await?;
    transaction.create_schema().await?;
    if transaction.has_tables().await? {
        return Err(Error::precondition(
            "STORE_MISMATCH",
            format!(
                "The {} store has tables in both {source} and {target}. Rename the schema {target}, \
                 and the next start moves those in {source} there.",
                schema.service
            ),
        ));
    }

    // Running the migrations shows which tables and functions are this service's.
    transaction.run_script("SAVEPOINT dry_run").await?;
    migrate::advance(transaction, schema, Some([0, version])).await?;
    let tables = transaction.table_names().await?;
    let query = sql("SELECT proname::text FROM pg_proc WHERE pronamespace = to_regnamespace(?)");
    let functions: Vec<String> = transaction.rows(query.bind(&target), Row::take).await?;
    transaction.run_script("ROLLBACK TO dry_run").await?;

    migrate::advance(transaction, schema, Some([RUNTIME_VERSION, 0])).await?;
    let existing_tables = transaction.table_names().await?;
    let tables = tables.iter().filter(|table| !existing_tables.contains(table));
    let objects = tables
        .map(|table| ("TABLE", table))
        .chain(functions.iter().map(|function| ("FUNCTION", function)));
    let mut statements: Vec<_> = objects
        .map(|(kind, name)| format!("ALTER {kind} {source}.{} SET SCHEMA {target}", quoted(name)))
        .collect();

    let service = schema.service;
    statements.extend([
        format!("INSERT INTO versions SELECT * FROM {source}.versions WHERE part = '{service}'"),
        // The key is a hash that does not show the service. Unused copies expire.
        format!("INSERT INTO replies SELECT * FROM {source}.replies"),
    ]);
    let intent_columns = "scope, evidence, entry, request, arguments, client_id, reply";
    let copy_intents = |condition: &str| {
        format!(
            "INSERT INTO intents ({intent_columns}) SELECT {intent_columns} FROM {source}.intents \
             WHERE {condition} ORDER BY id"
        )
    };
    statements.extend(match service {
        "gateway" => Some(copy_intents(IS_GATEWAY_INTENT)),
        "workspace" => Some(copy_intents(&format!("NOT {IS_GATEWAY_INTENT}"))),
        // Any store's relay can deliver an event.
        "directory" => Some(format!(
            "INSERT INTO outbox (entries) SELECT entries FROM {source}.outbox ORDER BY id"
        )),
        _ => None,
    });
    transaction.run_script(&statements.join("; ")).await
}
