//! The feed from which every process keeps its copy of who may call.

use std::collections::BTreeMap;

use chancery_proto::directory::{FollowRosterResponse, Grant, Member};
use chancery_runtime::{
    Result,
    store::{Db, Row, Transaction, sql},
};

use super::{tokens, users};

/// Puts a user on the feed. Writers take turns, so revisions commit in order.
pub async fn announce(transaction: &Transaction, user_id: i64) -> Result<()> {
    transaction
        .execute(
            sql("UPDATE users SET revision = (SELECT max(revision) + 1 FROM users) WHERE id = ?")
                .bind(user_id),
        )
        .await
}

/// The revision is read first, so a change that lands between the queries is sent again next time.
pub async fn changes(db: &Db, after: i64) -> Result<FollowRosterResponse> {
    let revision = db
        .lookup(sql("SELECT coalesce(max(revision), 0) FROM users"), Row::take)
        .await?
        .unwrap_or_default();
    if revision == after {
        return Ok(FollowRosterResponse { revision, ..FollowRosterResponse::default() });
    }
    // A follower that is ahead has seen a database that was since replaced.
    let after = if after > revision { 0 } else { after };

    let query = sql(users::SELECT)
        .push(", is_owner, successor_id, link_epoch FROM users WHERE revision > ?")
        .bind(after);
    let member = |row: &mut Row| {
        let user = users::read(row)?;
        Ok((
            user.id,
            Member {
                user: Some(user),
                owner: row.take()?,
                successor_id: row.take()?,
                link_epoch: row.take()?,
                ..Member::default()
            },
        ))
    };
    let mut members: BTreeMap<i64, Member> = db.rows(query, member).await?.into_iter().collect();

    let query =
        sql("SELECT user_id, client_id FROM teams JOIN users ON id = user_id WHERE revision > ?")
            .bind(after);
    for (user_id, client_id) in db.rows(query, |row| Ok((row.take()?, row.take()?))).await? {
        members.entry(user_id).and_modify(|member| member.client_ids.push(client_id));
    }
    let query = sql(tokens::SELECT).and("revision > ?").bind(after);
    for (token, user_id, hash) in
        db.rows(query, |row| Ok((tokens::read(row)?, row.take()?, row.take()?))).await?
    {
        members
            .entry(user_id)
            .and_modify(|member| member.grants.push(Grant { token: Some(token), hash }));
    }
    Ok(FollowRosterResponse {
        revision,
        members: members.into_values().collect(),
        complete: after == 0,
    })
}
