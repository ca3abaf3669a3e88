//! A page of the change history of a task or a case.

use chancery_proto::{cases::CaseHistoryResponse, tasks::TaskHistoryResponse};
use prost_types::Timestamp;
use serde_json::{Map, Value};

use super::labels::Label;

/// Longer values are collapsed.
const MAX_INLINE_LENGTH: usize = 80;

pub struct History {
    pub entries: Vec<HistoryEntry>,
    pub next_page_token: Option<String>,
}

pub struct HistoryEntry {
    pub action: String,
    pub actor: String,
    pub time: Option<Timestamp>,
    pub changes: Vec<FieldChange>,
}

pub struct FieldChange {
    pub label: String,
    /// `None` if the viewer could not see the previous state.
    pub before: Option<String>,
    pub after: String,
}

impl FieldChange {
    pub fn is_long(&self) -> bool {
        let mut values = self.before.iter().chain([&self.after]);
        values.any(|value| value.chars().count() > MAX_INLINE_LENGTH || value.contains('\n'))
    }
}

fn format_value(value: &Value) -> String {
    match value {
        Value::String(text) if !text.is_empty() => text.clone(),
        Value::String(_) | Value::Null => "none".into(),
        other => other.to_string(),
    }
}

/// `before` and `after` are JSON objects.
fn parse_changes(before: &str, after: &str) -> Vec<FieldChange> {
    let [before, after] = [before, after]
        .map(|json| serde_json::from_str::<Map<String, Value>>(json).unwrap_or_default());
    let changes = after.iter().map(|(name, value)| FieldChange {
        label: name.label(),
        before: before.get(name).map(format_value),
        after: format_value(value),
    });
    changes.collect()
}

macro_rules! impl_from_response {
    ($($response:ty),*) => {
        $(impl From<$response> for History {
            fn from(response: $response) -> Self {
                let entries = response.events.into_iter().map(|event| HistoryEntry {
                    changes: match event.version {
                        1 => Vec::new(),
                        _ => parse_changes(&event.before, &event.after),
                    },
                    action: event.action,
                    actor: event.actor,
                    time: event.time,
                });
                Self { entries: entries.collect(), next_page_token: response.next_page_token }
            }
        })*
    };
}

impl_from_response!(CaseHistoryResponse, TaskHistoryResponse);
