//! Passwords, and the count of wrong tries.

use chancery_proto::directory::{CredentialStatus, Role, User};
use chancery_runtime::{
    Result, clock,
    store::{Db, IdList, Row, Transaction, sql},
};

use super::{invitations, users};

const TRIES_REMEMBERED: i64 = 3600 * clock::SECOND;

/// The active user of that address, and their password's hash.
pub async fn by_email(db: &Db, email: &str) -> Result<Option<(User, Option<String>)>> {
    let query = sql(users::SELECT).push(", hash FROM users LEFT JOIN passwords ON user_id = id WHERE active = 1 AND service_account = 0 AND email = ?");
    db.lookup(query.bind(email), |row| Ok((users::read(row)?, row.take()?))).await
}

pub async fn set_password(transaction: &Transaction, user_id: i64, hash: String) -> Result<()> {
    forget(transaction, user_id).await?;
    transaction.execute(sql("INSERT INTO passwords VALUES (?, ?)").bind(user_id).bind(hash)).await
}

pub async fn forget(transaction: &Transaction, user_id: i64) -> Result<()> {
    transaction.execute(sql("DELETE FROM passwords WHERE user_id = ?").bind(user_id)).await?;
    invitations::delete_for_user(transaction, user_id).await
}

/// In the order of `user_ids`, which must be ascending.
pub async fn list_statuses(db: &Db, user_ids: IdList) -> Result<Vec<CredentialStatus>> {
    let query = sql("SELECT id, (SELECT count(*) FROM passwords WHERE user_id = id), \
         (SELECT count(*) FROM identities WHERE user_id = id), \
         (SELECT max(expires_at) FROM invitations WHERE user_id = id AND sets_password = 1) \
         FROM users WHERE id IN ? ORDER BY id");
    db.rows(query.bind(user_ids), |row| {
        let (user_id, has_password, has_provider_identity) =
            (row.take()?, row.take()?, row.take()?);
        let expires_at: Option<i64> = row.take()?;
        Ok(CredentialStatus {
            user_id,
            has_password,
            has_provider_identity,
            invitation_expires_at: expires_at.map(clock::timestamp),
            invitation_expired: expires_at.is_some_and(|expires_at| expires_at <= clock::now()),
        })
    })
    .await
}

/// The active admins, other than the local owner, who have a password or a provider's account.
pub async fn list_admins_with_credentials(db: &Db) -> Result<Vec<i64>> {
    let query = sql(
        "SELECT id FROM users WHERE role = ? AND active = 1 AND is_owner = 0 AND service_account = 0 \
         AND (id IN (SELECT user_id FROM passwords) OR id IN (SELECT user_id FROM identities))",
    );
    db.rows(query.bind(Role::Admin as i32), Row::take).await
}

/// How many there were, and when the last was.
pub async fn tries(db: &Db, email: &str) -> Result<(i64, i64)> {
    let query = sql("SELECT tries, last_at FROM attempts WHERE email = ?").bind(email);
    Ok(db.lookup(query, |row: &mut Row| Ok((row.take()?, row.take()?))).await?.unwrap_or_default())
}

pub async fn count_try(transaction: &Transaction, email: &str) -> Result<()> {
    transaction
        .execute(
            sql("DELETE FROM attempts WHERE last_at < ?").bind(clock::now() - TRIES_REMEMBERED),
        )
        .await?;
    let count = sql(
        "INSERT INTO attempts VALUES (?, 1, ?) ON CONFLICT (email) DO UPDATE SET tries = attempts.tries + 1, last_at = excluded.last_at",
    );
    transaction.execute(count.bind(email).bind(clock::now())).await
}

pub async fn forget_tries(transaction: &Transaction, email: &str) -> Result<()> {
    transaction.execute(sql("DELETE FROM attempts WHERE email = ?").bind(email)).await
}
