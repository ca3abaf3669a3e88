//! A transaction's changes on their way to the database. A statement costs more than a row does, so
//! new rows wait until something could notice, and a change takes its savepoint only if it gets that far.

use std::collections::BTreeMap;

use super::{Sql, connection::Connection, sql, sql::Repeated};
use crate::{Error, Result};

pub struct Batching {
    connection: Connection,
    deferred: Vec<Sql>,
    change: Change,
    /// By table. Writers take turns, so the database need only be asked once in a transaction.
    last_ids: BTreeMap<&'static str, i64>,
    /// A fault outside the running change's savepoint, which only giving up the whole batch can undo.
    fault: Option<Error>,
    /// Whether SQLite syncs each commit.
    syncs: bool,
}

#[derive(Clone, Copy)]
enum Change {
    None,
    /// It has sent nothing. So many of the deferred statements are earlier changes'.
    Unsent {
        earlier: usize,
    },
    /// It has a savepoint, and every deferred statement is its own.
    Saved,
}

impl Batching {
    pub fn new(connection: Connection) -> Self {
        let (deferred, last_ids) = Default::default();
        Self { connection, deferred, change: Change::None, last_ids, fault: None, syncs: false }
    }

    /// For SQLite, between transactions. Postgres is told in each one.
    pub async fn set_syncing(&mut self, syncs: bool) -> Result<()> {
        if syncs != self.syncs && matches!(self.connection, Connection::Sqlite(_)) {
            let level = if syncs { "FULL" } else { "NORMAL" };
            self.connection.run_script(&format!("PRAGMA synchronous = {level}")).await?;
            self.syncs = syncs;
        }
        Ok(())
    }

    pub fn defer(&mut self, statement: Sql) {
        debug_assert!(statement.is_one_row(), "only `VALUES (?, …)` can be repeated");
        self.deferred.push(statement);
    }

    pub async fn next_id(&mut self, table: &'static str) -> Result<i64> {
        if let Some(last) = self.last_ids.get_mut(table) {
            *last += 1;
            return Ok(*last);
        }
        let next = match self.connection {
            Connection::Sqlite(_) => {
                "SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence WHERE name = ?"
            }
            Connection::Postgres(_) => "SELECT nextval(? || '_id_seq')",
        };
        let id = self.connection.number(sql(next).bind(table)).await;
        let id = id.inspect_err(|error| self.fault = Some(error.clone()))?;
        self.last_ids.insert(table, id);
        Ok(id)
    }

    /// The connection, once it has everything that was deferred.
    pub async fn caught_up(&mut self) -> Result<&mut Connection> {
        self.check()?;
        if let Change::Unsent { earlier } = self.change {
            self.change = Change::Saved;
            // Stands unless the savepoint is reached, also if this is dropped or panics on the way.
            self.fault = Some(Error::internal("a change broke off before its savepoint"));
            let saved = async {
                self.send_deferred(earlier).await?;
                self.connection.query(sql("SAVEPOINT change")).await
            };
            self.fault = saved.await.err();
            self.check()?;
        }
        self.send_deferred(self.deferred.len()).await?;
        Ok(&mut self.connection)
    }

    /// Statements that share their text go as one, at the place of the last of them, so that a row
    /// still follows the one that it refers to.
    async fn send_deferred(&mut self, count: usize) -> Result<()> {
        let mut groups = Vec::<Repeated>::new();
        for (text, row) in self.deferred.drain(..count).map(Sql::into_parts) {
            let like = groups.iter().position(|group| group.text == text);
            let mut group =
                like.map_or(Repeated { text, rows: Vec::new() }, |at| groups.remove(at));
            group.rows.push(row);
            groups.push(group);
        }
        if groups.is_empty() { Ok(()) } else { self.connection.execute_all(&groups).await }
    }

    fn check(&self) -> Result<()> {
        self.fault.clone().map_or(Ok(()), Err)
    }

    pub fn begin_change(&mut self) {
        self.change = Change::Unsent { earlier: self.deferred.len() };
    }

    pub async fn end_change(&mut self, failure: Option<&Error>) -> Result<()> {
        self.check()?;
        if let Change::Unsent { earlier } = std::mem::replace(&mut self.change, Change::None) {
            if failure.is_some() {
                self.deferred.truncate(earlier);
            }
            return Ok(());
        }
        if let Some(error) = failure {
            self.deferred.clear();
            // If the fault took the whole transaction with it, it is the cause worth reporting.
            self.connection.query(sql("ROLLBACK TO change")).await.map_err(|_| error.clone())?;
        }
        match self.connection {
            Connection::Sqlite(_) => self.connection.query(sql("RELEASE change")).await.map(drop),
            // The commit releases them all, without a round trip for each.
            Connection::Postgres(_) => Ok(()),
        }
    }

    pub async fn commit(&mut self) -> Result<()> {
        let last_ids = std::mem::take(&mut self.last_ids).into_iter();
        let connection = self.caught_up().await?;
        let Connection::Postgres(session) = connection else {
            return connection.query(sql("COMMIT")).await.map(drop);
        };
        // COMMIT alone would pass over a transaction that has failed.
        let script = last_ids.fold("SELECT; COMMIT".to_owned(), |script, (table, id)| {
            format!("SELECT setval('{table}_id_seq', {id}); {script}")
        });
        session.commit(&script).await
    }
}
