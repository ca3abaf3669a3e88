//! The sequence of client changes, and each follower's position in it.

use chancery_proto::cases::{Case, CaseMove, Follower};
use chancery_runtime::{
    Caller, Result,
    store::{Db, Row, Transaction, sql},
};

const FOLLOWERS: [Follower; 2] = [Follower::Tasks, Follower::Intake];

pub async fn insert_move(
    transaction: &Transaction,
    caller: &Caller,
    before: &Case,
    after: &Case,
) -> Result<()> {
    let insert = sql(
        "INSERT INTO case_moves (case_id, old_client_id, new_client_id, actor_id) VALUES (?, ?, ?, ?)",
    );
    transaction
        .execute(
            insert.bind(after.id).bind(before.client_id).bind(after.client_id).bind(caller.id()),
        )
        .await
}

/// Write transactions are serialized, so ids commit in order and `after_id` skips none.
pub async fn list_moves(db: &Db, after_id: i64) -> Result<Vec<CaseMove>> {
    let query = sql(
        "SELECT case_moves.id, case_id, old_client_id, new_client_id, cases.client_id, actor_id
        FROM case_moves JOIN cases ON cases.id = case_id WHERE case_moves.id > ? ORDER BY case_moves.id LIMIT 100",
    );
    let read_move = |row: &mut Row| {
        Ok(CaseMove {
            id: row.take()?,
            case_id: row.take()?,
            old_client_id: row.take()?,
            new_client_id: row.take()?,
            current_client_id: row.take()?,
            actor_id: row.take()?,
        })
    };
    db.rows(query.bind(after_id), read_move).await
}

pub async fn get_cursor(db: &Db, follower: Follower) -> Result<i64> {
    let query =
        sql("SELECT move_id FROM follower_cursors WHERE follower = ?").bind(follower as i32);
    Ok(db.lookup(query, Row::take).await?.unwrap_or_default())
}

pub async fn set_cursor(transaction: &Transaction, follower: Follower, move_id: i64) -> Result<()> {
    let upsert = sql(
        "INSERT INTO follower_cursors VALUES (?, ?) ON CONFLICT (follower) DO UPDATE SET move_id = excluded.move_id",
    );
    transaction.execute(upsert.bind(follower as i32).bind(move_id)).await
}

/// Whether every follower has applied every move of `case_id`.
pub async fn is_applied(db: &Db, case_id: i64) -> Result<bool> {
    let query = sql("SELECT coalesce(max(id), 0) FROM case_moves WHERE case_id = ?").bind(case_id);
    let last_move_id: i64 = db.lookup(query, Row::take).await?.unwrap_or_default();
    for follower in FOLLOWERS {
        if get_cursor(db, follower).await? < last_move_id {
            return Ok(false);
        }
    }
    Ok(true)
}
