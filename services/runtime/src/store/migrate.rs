//! Brings a store to this version's tables, in one transaction, while other replicas wait.

use super::{Db, Row, Schema, Transaction, registry, sql};
use crate::{Error, Result, clock};

const RUNTIME_MIGRATIONS: &[&str] = &[include_str!("runtime.sql")];

/// How many of the runtime's migrations have run, and how many of the service's.
pub type Versions = [usize; 2];

pub async fn migrate(transaction: &Transaction, schema: &Schema) -> Result<()> {
    transaction.begin_maintenance().await?;
    advance(transaction, schema, None).await?;
    transaction.commit().await
}

pub async fn versions(db: &Db, service: &'static str) -> Result<Versions> {
    let of = async |part: &str| {
        db.lookup(sql("SELECT version FROM versions WHERE part = ?").bind(part), Row::take::<i64>)
            .await
    };
    Ok([of("runtime").await?, of(service).await?].map(|it| it.unwrap_or_default() as usize))
}

/// To `target`, or as far as this version goes.
pub async fn advance(
    transaction: &Transaction,
    schema: &Schema,
    target: Option<Versions>,
) -> Result<()> {
    transaction.create_schema().await?;
    transaction.define("CREATE TABLE IF NOT EXISTS versions (part TEXT PRIMARY KEY, version BIGINT NOT NULL, synced_at BIGINT NOT NULL)").await?;
    registry::assign_store_id(transaction).await?;
    let (applied, target) = (
        versions(transaction, schema.service).await?,
        target.unwrap_or([RUNTIME_MIGRATIONS.len(), schema.migrations.len()]),
    );
    for (index, (part, migrations)) in
        [("runtime", RUNTIME_MIGRATIONS), (schema.service, schema.migrations)]
            .into_iter()
            .enumerate()
    {
        let Some(pending) = migrations.get(applied[index]..target[index]) else {
            return Err(Error::precondition(
                "STORE_TOO_NEW",
                format!(
                    "The {} store was written by a newer Chancery. Upgrade this one.",
                    schema.service
                ),
            ));
        };
        for migration in pending {
            transaction.define(migration).await?;
        }
        if !pending.is_empty() {
            let note = sql(
                "INSERT INTO versions VALUES (?, ?, ?) ON CONFLICT (part) DO UPDATE SET version = excluded.version",
            );
            transaction
                .execute(note.bind(part).bind(target[index] as i64).bind(clock::now()))
                .await?;
        }
    }
    Ok(())
}
