//! Aliases learned from people's filing decisions.

use chancery_proto::intake::LearnedAlias;
use chancery_runtime::{
    Call, Caller, Error, Result,
    paging::Page,
    store::{Db, Row, Transaction, sql},
};

const SELECT: &str = "SELECT id, name, client_id, document_id, (SELECT count(*) FROM documents WHERE documents.filed_by_alias = learnt_aliases.name \
    AND documents.client_id + 0 = learnt_aliases.client_id) FROM learnt_aliases WHERE ";

/// Differs after any change, since ids are never used again.
pub type State = (i64, Option<i64>);

pub async fn state(db: &Db) -> Result<State> {
    Ok(db
        .lookup(sql("SELECT count(*), max(id) FROM learnt_aliases"), |row| {
            Ok((row.take()?, row.take()?))
        })
        .await?
        .unwrap_or_default())
}

pub async fn all(db: &Db) -> Result<Vec<(i64, String)>> {
    db.rows(sql("SELECT DISTINCT client_id, name FROM learnt_aliases"), |row: &mut Row| {
        Ok((row.take()?, row.take()?))
    })
    .await
}

pub async fn learn(
    transaction: &Transaction,
    document_id: i64,
    client_id: i64,
    name: &str,
) -> Result<()> {
    let insert = sql(
        "INSERT INTO learnt_aliases (document_id, client_id, name) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
    );
    transaction.execute(insert.bind(document_id).bind(client_id).bind(name)).await
}

pub async fn delete(transaction: &Transaction, id: i64) -> Result<()> {
    transaction.execute(sql("DELETE FROM learnt_aliases WHERE id = ?").bind(id)).await
}

pub async fn exists(db: &Db, client_id: i64, name: &str) -> Result<bool> {
    let query = sql("SELECT 1 FROM learnt_aliases WHERE client_id = ? AND name = ? LIMIT 1");
    Ok(db.lookup(query.bind(client_id).bind(name), |_| Ok(())).await?.is_some())
}

fn read_alias(row: &mut Row) -> Result<LearnedAlias> {
    Ok(LearnedAlias {
        id: row.take()?,
        name: row.take()?,
        client_id: row.take()?,
        document_id: row.take()?,
        filed_document_count: row.take()?,
        client_name: String::new(),
    })
}

pub async fn find_by_document(db: &Db, document_id: i64) -> Result<Option<LearnedAlias>> {
    db.lookup(sql(SELECT).push("document_id = ?").bind(document_id), read_alias).await
}

pub async fn get(db: &Db, call: &Call, id: i64) -> Result<LearnedAlias> {
    let query = sql(SELECT).append(call.caller().sees_client_in("client_id")).and("id = ?");
    let Some(alias) = db.lookup(query.bind(id), read_alias).await? else {
        let not_found = Error::not_found(format!("Learned alias {id} was not found."));
        return Err(db.missing_or_hidden("learnt_aliases", id, not_found).await);
    };
    call.concerns(id, Some(alias.client_id));
    Ok(alias)
}

pub async fn list(
    db: &Db,
    caller: &Caller,
    client_id: Option<i64>,
    page: Page,
) -> Result<Vec<LearnedAlias>> {
    let query =
        sql(SELECT).append(caller.sees_client_in("client_id")).and_some("client_id = ?", client_id);
    db.rows(page.descending(query, "id"), read_alias).await
}
