//! The outboxes that this process can read.

use super::{Row, Sql, Store, postgres::schema_name, sql};
use crate::Result;

pub(crate) struct OutboxTable {
    /// The connection to read it through.
    pub store: Store,
    qualified_name: String,
}

impl OutboxTable {
    /// On SQLite, the outboxes of `stores`. On Postgres, every service's, whichever process runs it.
    pub async fn list(stores: Vec<Store>, is_sqlite: bool) -> Result<Vec<Self>> {
        let Some(store) = stores.first().filter(|_| !is_sqlite) else {
            return Ok(stores
                .into_iter()
                .map(|store| Self { store, qualified_name: "outbox".into() })
                .collect());
        };
        let query = sql(
            "SELECT quote_ident(nspname) || '.outbox' FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace \
             WHERE relname = 'outbox' AND starts_with(nspname::text, ?) \
             AND has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(pg_class.oid, 'SELECT')",
        );
        let names = store.rows(query.bind(schema_name("")), Row::take).await?;
        Ok(names
            .into_iter()
            .map(|qualified_name| Self { store: store.clone(), qualified_name })
            .collect())
    }

    pub fn select(&self, columns: &'static str) -> Sql {
        Sql::unchecked(format!("SELECT {columns} FROM {}", self.qualified_name))
    }
}
