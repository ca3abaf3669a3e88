//! Describes an import's changes, field by field.

use chancery_proto::directory::{Client, ClientChange, FieldChange};
use prost::Message;

use super::plan::PlannedClient;

/// `None` if the import leaves the client unchanged.
pub fn describe_change(planned: &PlannedClient) -> Option<ClientChange> {
    let PlannedClient { row_number, before, after, has_namesake } = planned;
    let old_values = format_fields(before.as_ref().unwrap_or(&Client::default()));
    let fields: Vec<_> = std::iter::zip(old_values, format_fields(after))
        .filter(|(old, new)| old != new)
        .map(|((field, before), (_, after))| FieldChange { field: field.into(), before, after })
        .collect();
    let is_new = before.is_none();
    let note = if is_new && *has_namesake {
        Some(
            "Another client has this name, with a different tax id, e-mail address or phone number.",
        )
    } else {
        after.archived.then_some("This client is archived, and stays archived.")
    };
    (is_new || !fields.is_empty()).then(|| ClientChange {
        row: *row_number,
        client_id: before.as_ref().map(|client| client.id),
        name: after.name.clone(),
        is_new,
        note: note.map(str::to_owned),
        fields,
    })
}

/// Every field that an import can change. The pattern is exhaustive, so that a new field cannot be missed.
fn format_fields(client: &Client) -> [(&'static str, String); 6] {
    let Client {
        aliases,
        tax_id,
        address,
        accounts,
        contacts,
        team,
        id: _,
        name: _,
        archived: _,
        version: _,
    } = client;
    [
        ("aliases", aliases.join("; ")),
        ("tax_id", tax_id.clone()),
        ("address", address.clone()),
        ("accounts", accounts.join("; ")),
        ("contacts", contacts.join("; ")),
        ("team", team.join("; ")),
    ]
}

pub fn compute_digest(changes: &[ClientChange]) -> String {
    let mut hasher = blake3::Hasher::new();
    for change in changes {
        hasher.update(&change.encode_length_delimited_to_vec());
    }
    hasher.finalize().to_hex().to_string()
}
