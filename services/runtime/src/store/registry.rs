//! Records which stores belong together. Each store has a random id, and the registry, which is a
//! file or schema beside the stores, maps each service to that id.
//!
//! A store is registered after it is created and before it serves a call. So a crash during a first
//! start never leaves a registered store missing, and a missing one is lost data.

use std::collections::BTreeMap;

use super::{Database, Inspector, Row, Transaction, sql};
use crate::Result;

/// In place of a service's name.
pub const NAME: &str = "registry";
/// In place of an id: whichever store the service has next is accepted.
pub const ANY_ID: &str = "";
pub(super) const IDENTITY_TABLE: &str = "store_identity";

#[derive(Clone, Copy, PartialEq)]
pub enum Update {
    /// Keeps an entry that exists, unless it is `ANY_ID`.
    InsertNew,
    Overwrite,
    ReplaceAll,
}

#[derive(PartialEq)]
pub enum StoreState {
    Absent,
    /// Last opened by a version without a registry.
    Unidentified,
    Identified(String),
}

pub(super) async fn assign_store_id(transaction: &Transaction) -> Result<()> {
    transaction.define("CREATE TABLE IF NOT EXISTS store_identity (id TEXT NOT NULL)").await?;
    let insert =
        sql("INSERT INTO store_identity SELECT ? WHERE NOT EXISTS (SELECT 1 FROM store_identity)");
    transaction.execute(insert.bind(uuid::Uuid::now_v7().to_string())).await
}

impl Inspector {
    pub async fn read_registry(&mut self) -> Result<BTreeMap<String, String>> {
        let mut rows = self.select(NAME, "name, id", "members", sql("")).await?.unwrap_or_default();
        rows.iter_mut().map(|row| Ok((row.take()?, row.take()?))).collect()
    }

    pub async fn get_store_state(&mut self, service: &'static str) -> Result<StoreState> {
        if !self.has_table(service, "versions").await? {
            return Ok(StoreState::Absent);
        }
        let mut rows =
            self.select(service, "id", IDENTITY_TABLE, sql("")).await?.unwrap_or_default();
        let id = rows.first_mut().map(Row::take).transpose()?;
        Ok(id.map_or(StoreState::Unidentified, StoreState::Identified))
    }
}

impl Database {
    /// `entries` are names with their ids.
    pub async fn update_registry(&self, update: Update, entries: &[(&str, String)]) -> Result<()> {
        let transaction = self.writer(NAME)?;
        transaction.begin_synced().await?;
        transaction.create_schema().await?;
        transaction
            .define("CREATE TABLE IF NOT EXISTS members (name TEXT PRIMARY KEY, id TEXT NOT NULL)")
            .await?;
        if update == Update::ReplaceAll {
            transaction.execute(sql("DELETE FROM members")).await?;
        }
        for (name, id) in entries {
            let mut upsert = sql(
                "INSERT INTO members VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET id = excluded.id",
            )
            .bind(*name)
            .bind(id);
            if update == Update::InsertNew {
                upsert = upsert.push(" WHERE members.id = ?").bind(ANY_ID);
            }
            transaction.execute(upsert).await?;
        }
        transaction.commit().await
    }
}
