//! Single-use links: invitations, which set a password, and sign-in links, which do not.

use chancery_proto::directory::{Invitation, User};
use chancery_runtime::{
    Result,
    access::hash_secret,
    clock,
    paging::Page,
    store::{Db, Transaction, sql},
};

use super::users;

/// An invitation replaces the user's previous one. Until then an expired one is kept, so that it can be shown as expired.
pub async fn insert(
    transaction: &Transaction,
    user_id: i64,
    created_by: i64,
    secret: &str,
    sets_password: bool,
    expires_at: i64,
) -> Result<()> {
    let outdated = if sets_password {
        sql("DELETE FROM invitations WHERE sets_password = 1 AND user_id = ?").bind(user_id)
    } else {
        sql("DELETE FROM invitations WHERE sets_password = 0 AND expires_at < ?").bind(clock::now())
    };
    transaction.execute(outdated).await?;
    let insert = sql("INSERT INTO invitations (hash, user_id, sets_password, expires_at, created_by) VALUES (?, ?, ?, ?, ?)")
        .bind(hash_secret(secret).to_vec())
        .bind(user_id)
        .bind(sets_password)
        .bind(expires_at)
        .bind(created_by);
    transaction.execute(insert).await
}

/// The active user for whom `secret` is an unexpired link.
pub async fn find_user(db: &Db, secret: &str, sets_password: bool) -> Result<Option<User>> {
    let query = sql(users::SELECT)
        .push(" FROM users JOIN invitations ON user_id = id WHERE active = 1 AND hash = ? AND sets_password = ? AND expires_at > ?")
        .bind(hash_secret(secret).to_vec())
        .bind(sets_password)
        .bind(clock::now());
    db.lookup(query, users::read).await
}

pub async fn list_open(db: &Db, user_id: Option<i64>, page: Page) -> Result<Vec<Invitation>> {
    let query = sql(
        "SELECT user_id, invitee.email, invitee.name, expires_at, inviter.email FROM invitations \
         JOIN users invitee ON invitee.id = user_id LEFT JOIN users inviter ON inviter.id = created_by \
         WHERE sets_password = 1 AND expires_at > ?",
    )
    .bind(clock::now())
    .and_some("user_id = ?", user_id);
    db.rows(page.ascending(query, "user_id"), |row| {
        Ok(Invitation {
            user_id: row.take()?,
            email: row.take()?,
            name: row.take()?,
            expires_at: row.take()?,
            invited_by: row.take()?,
        })
    })
    .await
}

pub async fn exists_for_user(db: &Db, user_id: i64) -> Result<bool> {
    let query = sql("SELECT 1 FROM invitations WHERE user_id = ? LIMIT 1").bind(user_id);
    Ok(db.lookup(query, |_| Ok(())).await?.is_some())
}

pub async fn delete_by_secret(transaction: &Transaction, secret: &str) -> Result<()> {
    let delete = sql("DELETE FROM invitations WHERE hash = ?").bind(hash_secret(secret).to_vec());
    transaction.execute(delete).await
}

pub async fn delete_for_user(transaction: &Transaction, user_id: i64) -> Result<()> {
    transaction.execute(sql("DELETE FROM invitations WHERE user_id = ?").bind(user_id)).await
}

/// The creator has seen each link, and could sign in as its invitee.
pub async fn delete_created_by(transaction: &Transaction, user_id: i64) -> Result<()> {
    let delete = sql("DELETE FROM invitations WHERE created_by = ? AND user_id <> created_by");
    transaction.execute(delete.bind(user_id)).await
}
