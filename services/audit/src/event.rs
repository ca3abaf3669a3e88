//! What a reader is shown of an entry, and how they name a span of time.

use chancery_proto::audit::{Entry, Event, Outcome};
use chancery_runtime::{
    Caller, Error, Result,
    access::InternalKey,
    audit::{InputsKey, take_private_inputs},
    clock,
    contract::contract,
    text::quote,
};
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use serde_json::Value;
use uuid::Uuid;

/// Who reads the log, and the key that opens the private inputs of their own events.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub caller: &'a Caller,
    pub key: &'a InternalKey,
}

impl Reader<'_> {
    pub fn create_event(&self, seq: i64, mut entry: Entry) -> Event {
        if entry.actor_id == Some(self.caller.id()) {
            if let Some(key) = InputsKey::derive(self.key, &entry) {
                key.reveal_inputs(&mut entry);
            }
        } else if is_version_1(&entry)
            && (entry.client_id.is_none() || entry.outcome() == Outcome::Error)
        {
            hide_private_inputs(&mut entry);
        }
        show(seq, entry, self.caller)
    }
}

pub fn is_version_1(entry: &Entry) -> bool {
    entry.is_write.is_none()
}

/// Format version 1 logged private text in the clear.
fn hide_private_inputs(entry: &mut Entry) {
    if let Some(rpc) = contract().find_rpc(&entry.action)
        && let Ok(mut inputs) = serde_json::from_str(&entry.inputs)
        && !take_private_inputs(&rpc.request, &mut inputs).is_empty()
    {
        entry.inputs = Value::Object(inputs).to_string();
    }
}

pub fn show(seq: i64, mut entry: Entry, reader: &Caller) -> Event {
    // Their own log must not tell an assistant what the call itself did not.
    if entry.concealed && !reader.person.sees_everything() {
        entry.set_outcome(Outcome::Error);
        entry.client_id = None;
        entry.client_ids.clear();
    }
    if is_version_1(&entry) {
        let rpc = contract().find_rpc(&entry.action);
        entry.is_write = Some(rpc.map_or(entry.via == "system", |rpc| !rpc.read_only));
        entry.client_ids.extend(entry.client_id);
    }
    entry.client_ids.retain(|client_id| reader.person.sees(Some(*client_id)));
    if entry.via == "link" && entry.actor_id.is_some() {
        entry.app = format!("link holder, for {}", entry.actor);
    }
    let given = |text: String| Some(text).filter(|text| !text.is_empty());
    Event {
        seq,
        time: Some(clock::timestamp(entry.time_micros)),
        actor: entry.actor,
        action: entry.action,
        outcome: entry.outcome,
        record_type: given(entry.record_type),
        record_id: entry.record_id,
        client_id: entry.client_id,
        inputs: entry.inputs,
        duration_ms: entry.duration_micros as f64 / 1000.0,
        reason: given(entry.reason),
        via: entry.via,
        token_id: entry.token_id,
        call_id: Uuid::from_slice(&entry.call_id).unwrap_or_default().to_string(),
        provisional: entry.provisional,
        client_ids: entry.client_ids,
        app: given(entry.app),
        is_write: entry.is_write.unwrap_or_default(),
        repeat_count: Some(entry.repeat_count).filter(|count| *count > 0),
    }
}

/// The ids under which the actors that are not users are indexed.
pub fn stand_in_id(actor: &str) -> Option<i64> {
    match actor {
        "system" => Some(0),
        "anonymous" => Some(-1),
        _ => None,
    }
}

/// The first and last microsecond that an argument covers: one instant, or a whole day at the firm.
pub fn span(name: &str, text: &str, zone: &TimeZone) -> Result<Option<(i64, i64)>> {
    if text.is_empty() {
        return Ok(None);
    }
    if let Ok(time) = text.parse::<Timestamp>() {
        return Ok(Some((time.as_microsecond(), time.as_microsecond())));
    }
    let start = |day: Date| Some(zone.to_timestamp(day.at(0, 0, 0, 0)).ok()?.as_microsecond());
    let day = text.parse::<Date>().ok().filter(|day| day.to_string() == text);
    let span = day.and_then(|day| Some((start(day)?, start(day.tomorrow().ok()?)? - 1)));
    span.map(Some).ok_or_else(|| {
        Error::invalid(format!("`{name}` must be a day (2027-01-31) or a time with its offset (2027-01-31T09:00:00Z), not {}.", quote(text)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_the_firms_even_when_the_clocks_change() {
        let zone = TimeZone::posix("GMT0BST,M3.5.0/1,M10.5.0").unwrap();
        let (first, last) = span("since", "2027-03-28", &zone).unwrap().unwrap();
        assert_eq!(last + 1 - first, 23 * 3600 * clock::SECOND);
        assert!(span("since", "2027-03-28T09:00:00", &zone).is_err());
    }
}
