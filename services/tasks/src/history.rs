//! Which versions of a task a reader may see: those whose client or, without one, whose creator and assignee admitted them.

use std::collections::BTreeMap;

use chancery_runtime::access::Person;
use serde_json::Value;

/// The attributes of one version that decide access to it.
pub struct Revision {
    pub version: i64,
    pub client_id: Option<i64>,
    pub assignee: Assignee,
}

pub enum Assignee {
    /// The id of the assignee, or a value that no user has.
    UserId(i64),
    /// A row from before ids were stored: its `new_values`, if they may name an assignee.
    Legacy(Option<String>),
}

/// Maps each version that `reader` may see to its client. `revisions` are all of a task's, oldest first.
pub fn get_visible_versions(
    reader: &Person,
    creator_id: i64,
    revisions: Vec<Revision>,
) -> BTreeMap<i64, Option<i64>> {
    let (mut visible, mut is_assignee) = (BTreeMap::new(), false);
    for Revision { version, client_id, assignee } in revisions {
        is_assignee = match assignee {
            Assignee::UserId(user_id) => user_id == reader.user.id,
            Assignee::Legacy(new_values) => {
                let new_values: Value = new_values
                    .and_then(|json| serde_json::from_str(&json).ok())
                    .unwrap_or_default();
                new_values.get("assignee").map_or(is_assignee, |email| *email == reader.user.email)
            }
        };
        let is_visible = match client_id {
            Some(_) => reader.sees(client_id),
            None => is_assignee || creator_id == reader.user.id,
        };
        if is_visible {
            visible.insert(version, client_id);
        }
    }
    visible
}
