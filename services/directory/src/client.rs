//! The rules for clients and their names.

use chancery_proto::directory::{AddClientRequest, Client, UpdateClientRequest};
use chancery_runtime::{
    Error, Result,
    text::{fold, quote},
};
use tonic::Code;

use crate::user::MOST_CANDIDATES;

pub struct Candidate {
    pub id: i64,
    pub name: String,
    pub archived: bool,
}

/// A name without its case, punctuation and spacing, so that "Acme, Inc." is "acme inc".
pub fn plain(name: &str) -> String {
    let folded = fold(name).replace(['.', '\'', '’'], "");
    let words = folded
        .split(|c: char| c.is_whitespace() || c.is_ascii_punctuation())
        .filter(|word| !word.is_empty());
    let plain = words.collect::<Vec<_>>().join(" ");
    if plain.is_empty() { name.trim().to_owned() } else { plain }
}

/// A tax id without case, punctuation or spacing.
pub fn normalize_tax_id(tax_id: &str) -> String {
    fold(tax_id).replace(|character: char| !character.is_alphanumeric(), "")
}

pub fn build_duplicate_error(existing: &Client) -> Error {
    let action = if existing.archived { "It is archived: restore" } else { "Update" };
    let message = format!(
        "Client {} (id {}) already has this name and tax id. {action} that client instead.",
        quote(&existing.name),
        existing.id
    );
    Error::new(Code::AlreadyExists, "ALREADY_EXISTS", message)
}

/// Whether the edit could make the client a duplicate. Existing duplicates stay editable otherwise.
pub fn is_identity_changed(before: &Client, after: &Client) -> bool {
    plain(&before.name) != plain(&after.name)
        || normalize_tax_id(&before.tax_id) != normalize_tax_id(&after.tax_id)
        || after.aliases.iter().any(|alias| !before.aliases.contains(alias))
}

pub fn new(request: AddClientRequest) -> Client {
    let AddClientRequest { name, aliases, tax_id, address, accounts, contacts, .. } = request;
    let mut client = Client { name: name.trim().to_owned(), tax_id, address, ..Client::default() };
    add_new(&mut client.aliases, aliases);
    add_new(&mut client.accounts, accounts);
    add_new(&mut client.contacts, contacts);
    client
}

pub fn edit(mut client: Client, request: UpdateClientRequest) -> Result<Client> {
    let UpdateClientRequest {
        name,
        add_aliases: added,
        remove_aliases,
        tax_id,
        address,
        archived,
        accounts,
        contacts,
        ..
    } = request;
    let has_text = name.is_some()
        || tax_id.is_some()
        || address.is_some()
        || !accounts.is_empty()
        || !contacts.is_empty();
    if !has_text && archived.is_none() && added.is_empty() && remove_aliases.is_empty() {
        return Err(Error::invalid(
            "Nothing to change. Give a new name, tax id, address, alias, account or contact.",
        ));
    }
    for alias in remove_aliases {
        let position = client.aliases.iter().position(|known| plain(known) == plain(&alias));
        client.aliases.remove(position.ok_or_else(|| {
            Error::not_found(format!("The client has no alias {}.", quote(&alias)))
        })?);
    }
    client.name = name.map_or(client.name, |name| name.trim().to_owned());
    client.tax_id = tax_id.unwrap_or(client.tax_id);
    client.address = address.unwrap_or(client.address);
    client.archived = archived.unwrap_or(client.archived);
    add_new(&mut client.aliases, added);
    for (list, given) in [(&mut client.accounts, accounts), (&mut client.contacts, contacts)]
        .into_iter()
        .filter(|it| !it.1.is_empty())
    {
        list.clear();
        add_new(list, given);
    }
    Ok(client)
}

/// Adds those that the list lacks in any spelling.
pub fn add_new(list: &mut Vec<String>, given: Vec<String>) {
    for value in
        given.iter().map(|it| it.trim().replace(['\r', '\n'], " ")).filter(|it| !it.is_empty())
    {
        if list.iter().all(|known| plain(known) != plain(&value)) {
            list.push(value);
        }
    }
}

/// The one meant among clients that bear the very name given. A current client comes before an
/// archived one, and the name as written before one that differs in punctuation.
pub fn choose(reference: &str, mut named: Vec<Candidate>) -> Result<i64> {
    let preferences: [&dyn Fn(&Candidate) -> bool; 2] =
        [&|it| !it.archived, &|it| fold(&it.name) == fold(reference)];
    for preferred in preferences {
        if named.iter().any(preferred) {
            named.retain(preferred);
        }
    }
    if let [only] = &named[..] { Ok(only.id) } else { Err(unresolved(reference, &named)) }
}

/// Part of a name is never taken for the whole, even with one match: the client meant may be a
/// look-alike that the caller cannot see.
pub fn unresolved(reference: &str, similar: &[Candidate]) -> Error {
    let names = similar
        .iter()
        .take(MOST_CANDIDATES)
        .map(|it| format!("{} (id {})", quote(&it.name), it.id));
    let mut names = names.collect::<Vec<_>>().join(", ");
    if similar.len() > MOST_CANDIDATES {
        names.push_str(" and others");
    }
    let reference = quote(reference);
    match similar.len() {
        0 => Error::not_found(format!(
            "Client {reference} was not found. Give a client's id or full name."
        )),
        1 => Error::not_found(format!(
            "Client {reference} was not found. If you mean {names}, give that id or name."
        )),
        _ => Error::new(
            Code::InvalidArgument,
            "AMBIGUOUS_CLIENT",
            format!("Client {reference} could be {names}. Give the id."),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_is_ignored_but_words_and_numbers_are_not() {
        assert_eq!(plain("  ACME,  L.L.C. "), plain("Acme LLC"));
        assert_eq!(plain("O’Brien & Söhne"), plain("O'BRIEN & SÖHNE"));
        assert_ne!(plain("Trust 2006-2"), plain("Trust 2007-2"));
        assert_ne!(plain("+++"), plain("---"));
    }
}
