use std::collections::BTreeMap;

use chancery_proto::directory::{Client, FollowClientsResponse, ListClientProfilesRequest};
use chancery_runtime::{
    Caller, Error, Result, clock,
    paging::Page,
    store::{Db, IdList, Row, Sql, Transaction, sql},
};

use super::roster::announce;
use crate::{
    client::{self, Candidate, normalize_tax_id, plain},
    user::MOST_CANDIDATES,
};

/// Writers take turns, so revisions commit in order.
const NEXT_REVISION: &str = "(SELECT coalesce(max(revision), 0) + 1 FROM clients)";
const CHANGES_AT_ONCE: i64 = 2000;

/// The id that a `client` argument means. A hidden client answers exactly as a missing one.
pub async fn resolve(db: &Db, caller: &Caller, reference: &str) -> Result<i64> {
    let reference = reference.trim();
    let visible =
        || sql("SELECT id, name, archived FROM clients WHERE ").append(caller.sees_client_in("id"));
    let candidate =
        |row: &mut Row| Ok(Candidate { id: row.take()?, name: row.take()?, archived: row.take()? });

    let id = reference.parse::<i64>().ok();
    if let Some(id) = id
        && db.lookup(visible().and("id = ?").bind(id), candidate).await?.is_some()
    {
        return Ok(id);
    }
    let is_named =
        sql("id IN (SELECT client_id FROM client_names WHERE plain = ?)").bind(plain(reference));
    let named = db
        .rows(visible().push(" AND ").append(is_named.clone()).push(" ORDER BY id"), candidate)
        .await?;
    if !named.is_empty() {
        return client::choose(reference, named);
    }

    let similar = match id {
        Some(_) => Vec::new(),
        None => {
            let query = with_name_containing(visible(), reference).push(" ORDER BY id LIMIT ?");
            db.rows(query.bind(MOST_CANDIDATES as i64 + 1), candidate).await?
        }
    };
    let error = client::unresolved(reference, &similar);
    let hidden =
        sql("SELECT id FROM clients WHERE id = ? OR ").bind(id).append(is_named).push(" LIMIT 1");
    let hidden = db.lookup(hidden, Row::take).await?;
    Err(if hidden.is_some() { error.concealing(hidden) } else { error })
}

pub async fn get(db: &Db, caller: &Caller, reference: &str) -> Result<Client> {
    let id = resolve(db, caller, reference).await?;
    let client = load(db, profiles(caller).and("id = ?").bind(id)).await?.pop();
    client.ok_or_else(|| Error::internal("a resolved client vanished"))
}

pub async fn list(
    db: &Db,
    caller: &Caller,
    filter: &ListClientProfilesRequest,
    page: Page,
) -> Result<Vec<Client>> {
    let query = profiles(caller)
        .and_if(!filter.include_archived, "archived = 0")
        .and_some("id = ?", filter.only_id)
        .and_some(
            "id IN ?",
            (!filter.only_ids.is_empty())
                .then(|| filter.only_ids.iter().copied().collect::<IdList>()),
        );
    load(db, page.ascending(with_name_containing(query, &filter.search), "id")).await
}

pub async fn all(db: &Db) -> Result<Vec<Client>> {
    load(db, profiles(&Caller::system())).await
}

/// Fails if another client has `client`'s tax id and one of its names or aliases.
pub async fn require_unique(db: &Db, client: &Client) -> Result<()> {
    let tax_id = normalize_tax_id(&client.tax_id);
    if tax_id.is_empty() {
        return Ok(());
    }
    let names = std::iter::once(&client.name).chain(&client.aliases);
    let query = profiles(&Caller::system())
        .and("id <> ? AND id IN (SELECT client_id FROM client_names WHERE plain IN (")
        .bind(client.id)
        .list(names.map(|name| sql("?").bind(plain(name))))
        .push("))");
    let namesakes = load(db, query).await?;
    match namesakes.iter().find(|other| normalize_tax_id(&other.tax_id) == tax_id) {
        Some(existing) => Err(client::build_duplicate_error(existing)),
        None => Ok(()),
    }
}

/// The revision is read first, so a change that lands between the queries is sent again next time.
pub async fn changes(db: &Db, after: i64) -> Result<FollowClientsResponse> {
    let latest = db
        .lookup(sql("SELECT coalesce(max(revision), 0) FROM clients"), Row::take)
        .await?
        .unwrap_or(0);
    let revision = latest.min(after + CHANGES_AT_ONCE);
    let changed = profiles(&Caller::system())
        .and("revision > ? AND revision <= ?")
        .bind(after)
        .bind(revision);
    let clients = if revision > after { load(db, changed).await? } else { Vec::new() };
    Ok(FollowClientsResponse { clients, revision, truncated: revision < latest })
}

pub async fn insert(transaction: &Transaction, mut client: Client) -> Result<Client> {
    let insert = sql("INSERT INTO clients (revision, accounts, contacts, name, tax_id, address, created_at) VALUES (").push(NEXT_REVISION).push(", ?, ?, ?, ?, ?, ?)").bind(client.accounts.join("\n")).bind(client.contacts.join("\n"));
    client.id = transaction
        .insert(
            insert.bind(&client.name).bind(&client.tax_id).bind(&client.address).bind(clock::now()),
        )
        .await?;
    client.version = 1;
    replace_names(transaction, &client).await?;
    Ok(client)
}

/// Increments `client.version`.
pub async fn update(transaction: &Transaction, client: &mut Client) -> Result<()> {
    client.version += 1;
    let update =
        sql("UPDATE clients SET revision = ").push(NEXT_REVISION).push(", accounts = ?, contacts = ?, name = ?, tax_id = ?, address = ?, archived = ?, version = ? WHERE id = ?").bind(client.accounts.join("\n")).bind(client.contacts.join("\n"));
    let update =
        update.bind(&client.name).bind(&client.tax_id).bind(&client.address).bind(client.archived);
    transaction.execute(update.bind(client.version).bind(client.id)).await?;
    replace_names(transaction, client).await
}

pub async fn set_on_team(
    transaction: &Transaction,
    client_id: i64,
    user_id: i64,
    on_team: bool,
) -> Result<()> {
    let change = if on_team {
        "INSERT INTO teams VALUES (?, ?) ON CONFLICT DO NOTHING"
    } else {
        "DELETE FROM teams WHERE client_id = ? AND user_id = ?"
    };
    transaction.execute(sql(change).bind(client_id).bind(user_id)).await?;
    announce(transaction, user_id).await
}

fn profiles(caller: &Caller) -> Sql {
    sql("SELECT id, name, tax_id, address, archived, accounts, contacts, version FROM clients WHERE ")
        .append(caller.sees_client_in("id"))
}

fn with_name_containing(query: Sql, search: &str) -> Sql {
    query
        .and("EXISTS (SELECT 1 FROM client_names WHERE client_id = id")
        .and_contains("plain", &plain(search))
        .push(")")
}

/// Runs a query made by [`profiles`], and adds each client's aliases and team.
async fn load(db: &Db, query: Sql) -> Result<Vec<Client>> {
    let profile = |row: &mut Row| {
        let (id, name, tax_id, address, archived) =
            (row.take()?, row.take()?, row.take()?, row.take()?, row.take()?);
        let lines = |text: String| text.lines().map(str::to_owned).collect();
        let (accounts, contacts) = (lines(row.take()?), lines(row.take()?));
        Ok((
            id,
            Client {
                id,
                name,
                tax_id,
                address,
                archived,
                accounts,
                contacts,
                version: row.take()?,
                ..Client::default()
            },
        ))
    };
    let mut clients: BTreeMap<i64, Client> = db.rows(query, profile).await?.into_iter().collect();
    let ids: IdList = clients.keys().copied().collect();
    let pair = |row: &mut Row| Ok((row.take()?, row.take()?));

    let aliases = sql(
        "SELECT client_id, name FROM client_names WHERE position > 0 AND client_id IN ? ORDER BY position",
    );
    for (id, alias) in db.rows(aliases.bind(ids.clone()), pair).await? {
        clients.entry(id).and_modify(|client| client.aliases.push(alias));
    }
    let teams = sql(
        "SELECT client_id, email FROM teams JOIN users ON id = user_id WHERE active = 1 AND client_id IN ? ORDER BY id",
    );
    for (id, email) in db.rows(teams.bind(ids), pair).await? {
        clients.entry(id).and_modify(|client| client.team.push(email));
    }
    Ok(clients.into_values().collect())
}

async fn replace_names(transaction: &Transaction, client: &Client) -> Result<()> {
    transaction
        .execute(sql("DELETE FROM client_names WHERE client_id = ?").bind(client.id))
        .await?;
    for (position, name) in (0_i64..).zip(std::iter::once(&client.name).chain(&client.aliases)) {
        let insert =
            sql("INSERT INTO client_names VALUES (?, ?, ?, ?)").bind(client.id).bind(position);
        transaction.execute(insert.bind(name).bind(plain(name))).await?;
    }
    Ok(())
}
