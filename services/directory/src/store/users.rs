use chancery_proto::directory::{Role, User};
use chancery_runtime::{
    Error, Result, clock,
    paging::Page,
    store::{Db, Row, Transaction, sql},
    text::{fold, quote},
};
use tonic::Code;

use super::roster::announce;
use crate::user;

pub const SELECT: &str = "SELECT id, email, name, role, service_account, active, version";

pub fn read(row: &mut Row) -> Result<User> {
    Ok(User {
        id: row.take()?,
        email: row.take()?,
        name: row.take()?,
        role: row.take()?,
        service_account: row.take()?,
        active: row.take()?,
        version: row.take()?,
    })
}

pub async fn owner_id(db: &Db) -> Result<Option<i64>> {
    db.lookup(sql("SELECT id FROM users WHERE is_owner = 1 ORDER BY id LIMIT 1"), Row::take).await
}

pub async fn ensure_owner(transaction: &Transaction) -> Result<()> {
    if owner_id(transaction).await?.is_none() {
        let owner = insert(transaction, user::owner()).await?;
        transaction
            .execute(sql("UPDATE users SET is_owner = 1 WHERE id = ?").bind(owner.id))
            .await?;
    }
    Ok(())
}

pub async fn find_by_email(db: &Db, email: &str) -> Result<Option<User>> {
    db.lookup(sql(SELECT).push(" FROM users WHERE email = ?").bind(email.to_lowercase()), read)
        .await
}

pub async fn get(db: &Db, email: &str) -> Result<User> {
    find_by_email(db, email).await?.ok_or_else(|| {
        Error::not_found(format!(
            "There is no user {}. `chancery user list` shows them.",
            quote(email)
        ))
    })
}

pub async fn resolve(db: &Db, reference: &str) -> Result<i64> {
    if let Some(id) = db
        .lookup(
            sql("SELECT id FROM users WHERE email = ?").bind(reference.to_lowercase()),
            Row::take,
        )
        .await?
    {
        return Ok(id);
    }
    let similar = sql(SELECT)
        .push(" FROM users WHERE 1 = 1")
        .and_contains("folded", reference)
        .push(" ORDER BY id");
    user::choose(reference, &db.rows(similar, read).await?)
}

/// By e-mail address or name.
pub async fn find_active(db: &Db, reference: &str) -> Result<User> {
    let id = resolve(db, reference).await?;
    db.lookup(sql(SELECT).push(" FROM users WHERE id = ?").bind(id), read)
        .await?
        .ok_or_else(|| Error::internal("a resolved user vanished"))
}

pub async fn list_all(db: &Db, only_id: Option<i64>, page: Page) -> Result<Vec<User>> {
    let query = sql(SELECT).push(" FROM users WHERE 1 = 1").and_some("id = ?", only_id);
    db.rows(page.ascending(query, "id"), read).await
}

/// `client_id` must be one that the caller sees.
pub async fn list_active(
    db: &Db,
    search: &str,
    client_id: Option<i64>,
    page: Page,
) -> Result<Vec<User>> {
    let mut query = sql(SELECT).push(" FROM users WHERE active = 1").and_contains("folded", search);
    if let Some(client_id) = client_id {
        query = query.and("(role <> ? OR id IN (SELECT user_id FROM teams WHERE client_id = ?))");
        query = query.bind(Role::Assistant as i32).bind(client_id);
    }
    db.rows(page.ascending(query, "id"), read).await
}

pub async fn insert(transaction: &Transaction, mut user: User) -> Result<User> {
    require_free_email(transaction, &user).await?;
    let insert = sql("INSERT INTO users (email, name, folded, role, service_account, created_at) VALUES (?, ?, ?, ?, ?, ?)")
        .bind(&user.email)
        .bind(&user.name)
        .bind(folded(&user))
        .bind(user.role)
        .bind(user.service_account)
        .bind(clock::now());
    user.id = transaction.insert(insert).await?;
    user.version = 1;
    announce(transaction, user.id).await?;
    Ok(user)
}

/// Increments `user.version`. Deactivation also invalidates every signed link that the user created.
pub async fn update(transaction: &Transaction, user: &mut User) -> Result<()> {
    user::protect_owner(user, owner_id(transaction).await?)?;
    require_free_email(transaction, user).await?;
    user.version += 1;
    let update =
        sql("UPDATE users SET version = ?, email = ?, name = ?, folded = ?, role = ?, active = ?")
            .bind(user.version)
            .bind(&user.email)
            .bind(&user.name)
            .bind(folded(user))
            .bind(user.role)
            .bind(user.active)
            .push(if user.active {
                ", successor_id = NULL"
            } else {
                ", link_epoch = link_epoch + 1"
            });
    transaction.execute(update.push(" WHERE id = ?").bind(user.id)).await?;
    announce(transaction, user.id).await
}

/// The successor joins the leaver's teams, since an assignee must see the task's client.
/// Returns the ids of those clients.
pub async fn hand_over(
    transaction: &Transaction,
    leaver: &User,
    successor: &User,
) -> Result<Vec<i64>> {
    let teams = sql("SELECT client_id FROM teams WHERE user_id = ?").bind(leaver.id);
    let client_ids = transaction.rows(teams, Row::take).await?;
    let join = sql(
        "INSERT INTO teams SELECT client_id, ? FROM teams WHERE user_id = ? ON CONFLICT DO NOTHING",
    );
    transaction.execute(join.bind(successor.id).bind(leaver.id)).await?;
    transaction.execute(sql("DELETE FROM teams WHERE user_id = ?").bind(leaver.id)).await?;
    transaction
        .execute(
            sql("UPDATE users SET successor_id = ? WHERE id = ?")
                .bind(successor.id)
                .bind(leaver.id),
        )
        .await?;
    announce(transaction, successor.id).await?;
    announce(transaction, leaver.id).await?;
    Ok(client_ids)
}

async fn require_free_email(db: &Db, user: &User) -> Result<()> {
    let taken =
        sql("SELECT 1 FROM users WHERE email = ? AND id <> ?").bind(&user.email).bind(user.id);
    if db.lookup(taken, |_| Ok(())).await?.is_some() {
        let message =
            format!("There is already a user {}. `chancery user update` changes them.", user.email);
        return Err(Error::new(Code::AlreadyExists, "ALREADY_EXISTS", message));
    }
    Ok(())
}

fn folded(user: &User) -> String {
    fold(&format!("{}\n{}", user.name, user.email))
}
