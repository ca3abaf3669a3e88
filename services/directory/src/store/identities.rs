//! Bindings between identity providers' accounts and users.

use chancery_proto::directory::{ProviderIdentity, User};
use chancery_runtime::{
    Result,
    store::{Db, Transaction, sql},
};

use super::users;

/// The user to whom `identity` is bound, even if deactivated.
pub async fn find_user(db: &Db, identity: &ProviderIdentity) -> Result<Option<User>> {
    let query = sql(users::SELECT)
        .push(" FROM users JOIN identities ON user_id = id WHERE issuer = ? AND audience = ? AND subject = ?")
        .bind(&identity.issuer)
        .bind(&identity.audience)
        .bind(&identity.subject);
    db.lookup(query, users::read).await
}

/// Whether the user is bound to any subject of `identity`'s issuer and audience.
pub async fn is_bound(db: &Db, user_id: i64, identity: &ProviderIdentity) -> Result<bool> {
    let query = sql("SELECT 1 FROM identities WHERE user_id = ? AND issuer = ? AND audience = ?")
        .bind(user_id)
        .bind(&identity.issuer)
        .bind(&identity.audience);
    Ok(db.lookup(query, |_| Ok(())).await?.is_some())
}

pub async fn insert(
    transaction: &Transaction,
    user_id: i64,
    identity: &ProviderIdentity,
) -> Result<()> {
    let insert = sql("INSERT INTO identities VALUES (?, ?, ?, ?)")
        .bind(user_id)
        .bind(&identity.issuer)
        .bind(&identity.audience)
        .bind(&identity.subject);
    transaction.execute(insert).await
}

pub async fn delete_for_user(transaction: &Transaction, user_id: i64) -> Result<()> {
    transaction.execute(sql("DELETE FROM identities WHERE user_id = ?").bind(user_id)).await
}
