//! Notes and open items.

use std::collections::HashMap;

use chancery_proto::intake::{Item, Kind, ListOpenItemsRequest, State};
use chancery_runtime::{
    Call, Caller, Error, Result,
    paging::Page,
    store::{Db, IdList, Row, Sql, Transaction, sql},
};

const SELECT: &str = "SELECT id, client_id, kind, status, tax_year, due_date, doc_type, document_id, author, created_at, body, version FROM items WHERE ";
const MAX_SUGGESTIONS_PER_ITEM: usize = 5;

fn visible(caller: &Caller) -> Sql {
    sql(SELECT).append(caller.sees_client_in("client_id"))
}

fn read(row: &mut Row) -> Result<Item> {
    Ok(Item {
        id: row.take()?,
        client_id: row.take()?,
        kind: row.take()?,
        status: row.take()?,
        tax_year: row.take()?,
        due_date: row.take()?,
        doc_type: row.take()?,
        document_id: row.take()?,
        author: row.take()?,
        created_at: row.take()?,
        body: row.take()?,
        version: row.take()?,
        client_name: String::new(),
        suggested_document_ids: Vec::new(),
    })
}

pub async fn get_open_item(db: &Db, call: &Call, id: i64) -> Result<Item> {
    let Some(item) = db
        .lookup(
            visible(call.caller()).and("id = ? AND kind = ?").bind(id).bind(Kind::OpenItem as i32),
            read,
        )
        .await?
    else {
        return Err(db
            .missing_or_hidden(
                "items",
                id,
                Error::not_found(format!(
                    "Open item {id} was not found. list_open_items gives the ids."
                )),
            )
            .await);
    };
    call.concerns(id, Some(item.client_id));
    Ok(item)
}

pub async fn list(
    db: &Db,
    caller: &Caller,
    client_id: Option<i64>,
    filter: &ListOpenItemsRequest,
    page: Page,
) -> Result<Vec<Item>> {
    let query = visible(caller)
        .and("kind = ?")
        .bind(filter.kind)
        .and_some("client_id = ?", client_id)
        .and_some("tax_year = ?", filter.tax_year);
    let query = query.and_broad("status", filter.status, caller.is_among_few(client_id));
    let mut items = db.rows(page.descending(query, "id"), read).await?;
    load_suggestions(db, &mut items).await?;
    Ok(items)
}

async fn load_suggestions(db: &Db, items: &mut [Item]) -> Result<()> {
    let mut open_items: HashMap<_, _> = items
        .iter_mut()
        .filter(|item| item.status() == State::Open)
        .map(|item| (item.id, &mut item.suggested_document_ids))
        .collect();
    if open_items.is_empty() {
        return Ok(());
    }
    let query = sql(
        "SELECT item_id, document_id FROM item_suggestions WHERE item_id IN ? ORDER BY document_id DESC",
    )
    .bind(open_items.keys().copied().collect::<IdList>());
    let suggestions = db.rows(query, |row| Ok((row.take::<i64>()?, row.take()?))).await?;
    for (item_id, document_id) in suggestions {
        if let Some(document_ids) = open_items.get_mut(&item_id)
            && document_ids.len() < MAX_SUGGESTIONS_PER_ITEM
        {
            document_ids.push(document_id);
        }
    }
    Ok(())
}

pub async fn insert(transaction: &Transaction, item: &Item) -> Result<i64> {
    let insert = sql(
        "INSERT INTO items (client_id, kind, status, tax_year, due_date, doc_type, author, created_at, body) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
    );
    let [status, tax_year, doc_type] =
        [item.status, item.tax_year, item.doc_type].map(|it| it.map(i64::from));
    let insert = insert
        .bind(item.client_id)
        .bind(item.kind)
        .bind(status)
        .bind(tax_year)
        .bind(item.due_date.clone())
        .bind(doc_type);
    transaction.insert(insert.bind(&item.author).bind(item.created_at).bind(&item.body)).await
}

pub async fn is_open_already(db: &Db, item: &Item) -> Result<bool> {
    let query = sql(
        "SELECT 1 FROM items WHERE client_id = ? AND kind = ? AND status + 0 = ? AND body = ? AND coalesce(tax_year, 0) = ? LIMIT 1",
    );
    Ok(db
        .lookup(
            query
                .bind(item.client_id)
                .bind(item.kind)
                .bind(State::Open as i32)
                .bind(&item.body)
                .bind(item.tax_year()),
            |_| Ok(()),
        )
        .await?
        .is_some())
}

/// Also discards the item's suggestions.
pub async fn set_state(
    transaction: &Transaction,
    id: i64,
    state: State,
    document_id: Option<i64>,
) -> Result<()> {
    transaction.execute(sql("DELETE FROM item_suggestions WHERE item_id = ?").bind(id)).await?;
    transaction
        .execute(
            sql("UPDATE items SET status = ?, document_id = ?, version = version + 1 WHERE id = ?")
                .bind(state as i32)
                .bind(document_id)
                .bind(id),
        )
        .await
}

pub async fn list_open_or_closed_by(
    db: &Db,
    client_id: i64,
    document_id: i64,
) -> Result<Vec<Item>> {
    let query =
        sql(SELECT).push("client_id = ? AND kind = ? AND (status + 0 = ? OR document_id + 0 = ?)");
    let query = query.bind(client_id).bind(Kind::OpenItem as i32).bind(State::Open as i32);
    db.rows(query.bind(document_id), read).await
}

pub async fn insert_suggestion(
    transaction: &Transaction,
    item_id: i64,
    document_id: i64,
) -> Result<()> {
    let insert = sql("INSERT INTO item_suggestions VALUES (?, ?)");
    transaction.execute(insert.bind(item_id).bind(document_id)).await
}

pub async fn delete_suggestions(transaction: &Transaction, document_id: i64) -> Result<()> {
    let delete = sql("DELETE FROM item_suggestions WHERE document_id = ?");
    transaction.execute(delete.bind(document_id)).await
}

pub async fn list_closed_by(db: &Db, document_id: i64) -> Result<Vec<Item>> {
    db.rows(sql(SELECT).push("document_id = ?").bind(document_id), read).await
}

/// The latest documents of the item's client and type that close no item.
pub async fn list_unused_document_ids(db: &Db, item: &Item, limit: i64) -> Result<Vec<i64>> {
    let query = sql("SELECT id FROM documents WHERE client_id = ?")
        .bind(item.client_id)
        .and_some("doc_type + 0 = ?", item.doc_type.map(i64::from))
        .and("NOT EXISTS (SELECT 1 FROM items WHERE items.document_id = documents.id)")
        .push(" ORDER BY id DESC LIMIT ?")
        .bind(limit);
    db.rows(query, Row::take).await
}
