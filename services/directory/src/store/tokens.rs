use chancery_proto::directory::{Token, TokenKind, User};
use chancery_runtime::{
    Error, Result, clock,
    paging::Page,
    store::{Db, Row, Transaction, sql},
};

use super::{roster::announce, users};

pub const SELECT: &str = "SELECT tokens.id, email, label, toolsets, read_only, tokens.created_at, expires_at, revoked, kind, allow_review, user_id, hash FROM tokens JOIN users ON users.id = user_id WHERE 1 = 1";

/// Leaves `user_id` and `hash` in the row.
pub fn read(row: &mut Row) -> Result<Token> {
    Ok(Token {
        id: row.take()?,
        email: row.take()?,
        label: row.take()?,
        toolsets: row.take::<String>()?.split_terminator(',').map(str::to_owned).collect(),
        read_only: row.take()?,
        created_at: row.take()?,
        expires_at: row.take()?,
        revoked: row.take()?,
        kind: row.take()?,
        allow_review: row.take()?,
    })
}

/// Logins and apps are left out once they have ended.
pub async fn list(db: &Db, user_id: Option<i64>, page: Page) -> Result<Vec<Token>> {
    db.rows(
        page.ascending(
            sql(SELECT)
                .and_some("user_id = ?", user_id)
                .and("(kind = ? OR revoked = 0 AND expires_at > ?)")
                .bind(TokenKind::Token as i32)
                .bind(clock::now()),
            "tokens.id",
        ),
        read,
    )
    .await
}

pub async fn insert(
    transaction: &Transaction,
    user_id: i64,
    mut token: Token,
    hash: Vec<u8>,
) -> Result<Token> {
    let insert = sql(
        "INSERT INTO tokens (user_id, hash, label, toolsets, read_only, created_at, expires_at, kind, allow_review)",
    )
    .push(" VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")
    .bind(user_id)
    .bind(hash)
    .bind(&token.label)
    .bind(token.toolsets.join(","))
    .bind(token.read_only)
    .bind(token.created_at)
    .bind(token.expires_at).bind(token.kind).bind(token.allow_review);
    token.id = transaction.insert(insert).await?;
    announce(transaction, user_id).await?;
    Ok(token)
}

pub async fn revoke(transaction: &Transaction, id: i64) -> Result<Token> {
    transaction.execute(sql("UPDATE tokens SET revoked = 1 WHERE id = ?").bind(id)).await?;
    let found = transaction
        .lookup(sql(SELECT).and("tokens.id = ?").bind(id), |row| Ok((read(row)?, row.take()?)))
        .await?;
    let (token, user_id) = found.ok_or_else(|| {
        Error::not_found(format!("There is no token {id}. `chancery token list` shows them."))
    })?;
    announce(transaction, user_id).await?;
    Ok(token)
}

pub async fn revoke_all(transaction: &Transaction, user_id: i64) -> Result<()> {
    transaction
        .execute(sql("UPDATE tokens SET revoked = 1 WHERE user_id = ?").bind(user_id))
        .await?;
    announce(transaction, user_id).await
}

/// With its user, and how often it has been refreshed.
pub async fn get(db: &Db, id: i64) -> Result<Option<(Token, User, i64)>> {
    let Some(token) = db.lookup(sql(SELECT).and("tokens.id = ?").bind(id), read).await? else {
        return Ok(None);
    };
    let (user, generation) = (
        users::get(db, &token.email).await?,
        db.lookup(sql("SELECT generation FROM tokens WHERE id = ?").bind(id), Row::take).await?,
    );
    Ok(Some((token, user, generation.unwrap_or_default())))
}

pub async fn with_hash(db: &Db, hash: Vec<u8>) -> Result<Option<i64>> {
    db.lookup(sql("SELECT id FROM tokens WHERE hash = ?").bind(hash), Row::take).await
}

/// Replaces `generation` of the app's refresh token with the next one.
pub async fn rotate_refresh_token(
    transaction: &Transaction,
    id: i64,
    user_id: i64,
    generation: i64,
    expires_at: i64,
) -> Result<()> {
    let update = sql("UPDATE tokens SET generation = ?, expires_at = ? WHERE id = ?");
    transaction.execute(update.bind(generation + 1).bind(expires_at).bind(id)).await?;
    let insert = sql("INSERT INTO refresh_rotations VALUES (?, ?, ?)");
    transaction.execute(insert.bind(id).bind(generation).bind(clock::now())).await?;
    announce(transaction, user_id).await
}

pub async fn is_rotated_since(db: &Db, id: i64, generation: i64, since: i64) -> Result<bool> {
    let query = sql(
        "SELECT 1 FROM refresh_rotations WHERE token_id = ? AND generation = ? AND rotated_at >= ?",
    );
    Ok(db.lookup(query.bind(id).bind(generation).bind(since), |_| Ok(())).await?.is_some())
}

pub async fn delete_rotations_before(transaction: &Transaction, cutoff: i64) -> Result<()> {
    transaction
        .execute(sql("DELETE FROM refresh_rotations WHERE rotated_at < ?").bind(cutoff))
        .await
}

/// Whoever knew the old password may have made them.
pub async fn revoke_logins_and_apps(transaction: &Transaction, user_id: i64) -> Result<()> {
    transaction
        .execute(
            sql("UPDATE tokens SET revoked = 1 WHERE user_id = ? AND kind <> ?")
                .bind(user_id)
                .bind(TokenKind::Token as i32),
        )
        .await?;
    announce(transaction, user_id).await
}

pub async fn forget_expired(transaction: &Transaction, user_id: i64) -> Result<()> {
    let delete = sql("DELETE FROM tokens WHERE user_id = ? AND kind <> ? AND expires_at < ?");
    transaction.execute(delete.bind(user_id).bind(TokenKind::Token as i32).bind(clock::now())).await
}
