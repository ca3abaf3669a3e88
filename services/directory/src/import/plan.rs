//! Computes the state of each listed client after an import, without I/O.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use chancery_proto::directory::{Client, ClientRow, User};
use chancery_runtime::{Error, Result, text::quote};

use super::matching::ClientIndex;
use crate::client::{add_new, normalize_tax_id, plain};

const MAX_VALUE_LENGTH: usize = 500;
const MAX_REPORTED_ERRORS: usize = 20;

/// The lookup result for each name or address in the list's `team` column.
pub type TeamMembers = HashMap<String, Result<User>>;

pub struct PlannedClient {
    /// The first row that refers to the client.
    pub row_number: i32,
    /// `None` for a new client.
    pub before: Option<Client>,
    pub after: Client,
    pub has_namesake: bool,
}

/// Returns the clients that `rows` refer to, in row order, or an error that lists the invalid rows.
pub fn plan_import(
    existing: Vec<Client>,
    rows: Vec<ClientRow>,
    members: &TeamMembers,
) -> Result<Vec<PlannedClient>> {
    let mut client_index = ClientIndex::default();
    for client in &existing {
        client_index.insert_client(client.clone());
    }
    let mut rows: Vec<_> =
        rows.into_iter().map(|row| (row.row, row.client.unwrap_or_default())).collect();
    // Strong matches go first, so that a namesake in an earlier row cannot claim their client.
    rows.sort_by_cached_key(|(_, row)| {
        Reverse(client_index.find_client(row).ok().flatten().map(|(_, evidence)| evidence))
    });

    let mut errors = Vec::new();
    let mut first_rows = BTreeMap::new();
    let mut listed_addresses = HashMap::new();
    for (row_number, row) in rows {
        let index = match validate_row(&row).and_then(|()| client_index.find_client(&row)) {
            Ok(Some((index, _))) => index,
            Ok(None) => client_index
                .insert_client(Client { name: row.name.trim().to_owned(), ..Client::default() }),
            Err(error) => {
                errors.push((row_number, format!("{error}.")));
                continue;
            }
        };
        client_index.record_row(index, &row);
        let first_row = first_rows.entry(index).or_insert(row_number);
        *first_row = row_number.min(*first_row);
        let client = &mut client_index.clients[index];
        if !row.address.is_empty() {
            let (other_row, address) =
                listed_addresses.entry(index).or_insert((row_number, plain(&row.address)));
            if *address != plain(&row.address) {
                errors.push((row_number, format!(
                    "row {other_row} gives {} another address. If they are two clients, give each its own tax id or e-mail address.",
                    quote(&client.name)
                )));
            }
        }
        for reference in &row.team {
            match &members[reference] {
                Ok(user) if client.team.contains(&user.email) => {}
                Ok(user) => client.team.push(user.email.clone()),
                Err(error) => errors.push((row_number, error.message().to_owned())),
            }
        }
        merge_row(client, row);
    }
    if !errors.is_empty() {
        return Err(build_row_error(errors));
    }
    let mut planned: Vec<_> = first_rows
        .into_iter()
        .map(|(index, row_number)| {
            let after = client_index.clients[index].clone();
            let has_namesake = client_index.count_named(&after.name) > 1;
            PlannedClient { row_number, before: existing.get(index).cloned(), after, has_namesake }
        })
        .collect();
    planned.sort_by_key(|client| client.row_number);
    Ok(planned)
}

fn validate_row(row: &Client) -> Result<(), String> {
    if !row.name.contains(char::is_alphanumeric) {
        return Err("it has no name".into());
    }
    let mut values = [&row.name, &row.tax_id, &row.address]
        .into_iter()
        .chain([&row.aliases, &row.accounts, &row.contacts, &row.team].into_iter().flatten());
    let is_control = |character: char| character.is_control() && !character.is_whitespace();
    match values
        .find(|value| value.chars().count() > MAX_VALUE_LENGTH || value.contains(is_control))
    {
        Some(value) => {
            Err(format!("{} is over {MAX_VALUE_LENGTH} characters, or is not text", quote(value)))
        }
        None => Ok(()),
    }
}

/// An empty cell leaves the client's value as it is.
fn merge_row(client: &mut Client, row: Client) {
    if !row.tax_id.is_empty() && normalize_tax_id(&row.tax_id) != normalize_tax_id(&client.tax_id) {
        client.tax_id = row.tax_id;
    }
    if !row.address.is_empty() {
        client.address = row.address;
    }
    add_new(&mut client.aliases, row.aliases);
    add_new(&mut client.accounts, row.accounts);
    add_new(&mut client.contacts, row.contacts);
}

fn build_row_error(mut errors: Vec<(i32, String)>) -> Error {
    errors.sort_by_key(|(row_number, _)| *row_number);
    let mut lines = vec!["Nothing was imported.".to_owned()];
    let reported = errors.iter().take(MAX_REPORTED_ERRORS);
    lines.extend(reported.map(|(row_number, error)| format!("Row {row_number}: {error}")));
    if errors.len() > MAX_REPORTED_ERRORS {
        lines.push(format!("And {} more.", errors.len() - MAX_REPORTED_ERRORS));
    }
    Error::invalid(lines.join("\n"))
}
