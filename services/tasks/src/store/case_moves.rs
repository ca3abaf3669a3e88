//! The case moves that this service has applied.

use chancery_proto::cases::CaseMove;
use chancery_runtime::{
    Error, Result,
    store::{Db, Row, Transaction, sql},
};
use tonic::Code;

use super::{BATCH_LIMIT, COLUMNS, read_whole};
use crate::task::{CaseLink, Record};

pub async fn get_last_move_id(db: &Db) -> Result<i64> {
    let query = sql("SELECT coalesce(max(move_id), 0) FROM moved_cases");
    Ok(db.lookup(query, Row::take).await?.unwrap_or_default())
}

pub async fn mark_applied(transaction: &Transaction, case_move: &CaseMove) -> Result<()> {
    let upsert = sql(
        "INSERT INTO moved_cases VALUES (?, ?, ?) ON CONFLICT (case_id) DO UPDATE SET move_id = excluded.move_id, client_id = excluded.client_id",
    );
    transaction
        .execute(upsert.bind(case_move.case_id).bind(case_move.id).bind(case_move.new_client_id))
        .await
}

/// A batch of the tasks that `case_move` has yet to change. A move to a project without a client
/// changes none: without their client, the tasks would be lost to its team.
pub async fn list_batch(db: &Db, case_move: &CaseMove) -> Result<Vec<Record>> {
    let Some(new_client_id) = case_move.new_client_id else { return Ok(Vec::new()) };
    // A task with the case's current client was added after a later move, or would return to that client.
    let query = sql(COLUMNS)
        .push(", description FROM tasks WHERE case_id = ? AND coalesce(client_id, 0) NOT IN (?, ?)")
        .bind(case_move.case_id)
        .bind(new_client_id)
        .bind(case_move.current_client_id.unwrap_or_default());
    db.rows(query.push(BATCH_LIMIT), read_whole).await
}

/// Fails if `case` was resolved before a move that is already applied, which would leave the task with the former client.
pub async fn check_link(transaction: &Transaction, case: Option<CaseLink>) -> Result<()> {
    let Some(CaseLink { id, client_id }) = case else { return Ok(()) };
    let query = sql("SELECT client_id FROM moved_cases WHERE case_id = ?").bind(id);
    match transaction.lookup(query, Row::take::<Option<i64>>).await? {
        Some(applied_client_id) if applied_client_id != client_id => Err(Error::new(
            Code::Aborted,
            "CASE_MOVED",
            format!(
                "Case {id} was moved to another project during this call. Check the case, and retry."
            ),
        )),
        _ => Ok(()),
    }
}
