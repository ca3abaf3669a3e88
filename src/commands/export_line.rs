//! One line of `chancery audit export`: the event as people read it, then the bytes that the tree holds.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use chancery_proto::audit::{Entry, Leaf};
use chancery_runtime::{
    Caller,
    access::InternalKey,
    audit::InputsKey,
    contract::{Shape, contract, json::render},
};
use prost::Message;
use serde_json::{Map, Value};

const ENTRY_PREFIX: &str = r#","entry":""#;
const INPUTS_KEY_PREFIX: &str = r#","inputs_key":""#;
/// Absent from exports of format version 1.
const FIELDS_SINCE_VERSION_2: [&str; 4] = ["client_ids", "app", "is_write", "repeat_count"];

/// Whose private inputs an export shows.
pub struct Disclosure {
    pub key: InternalKey,
    /// Only this actor's. The local owner, who can act as anyone, gets everyone's.
    pub actor: Option<String>,
}

pub struct LineFormat(&'static Shape);

impl LineFormat {
    pub fn new() -> Result<Self> {
        let export = contract().find_rpc("export_audit_log");
        let shape = export.and_then(|rpc| rpc.response.field("events")?.shape());
        Ok(Self(shape.context("export_audit_log has no `events` field")?))
    }

    pub fn format_leaf(&self, leaf: &Leaf, disclosure: Option<&Disclosure>) -> Result<String> {
        self.format_line(leaf, |entry| {
            let Disclosure { key, actor } = disclosure?;
            InputsKey::derive(key, entry)
                .filter(|_| actor.as_ref().is_none_or(|actor| *actor == entry.actor))
        })
    }

    /// A line that shows private inputs carries their key, so that it verifies without the internal key.
    fn format_line(
        &self,
        leaf: &Leaf,
        get_key: impl FnOnce(&Entry) -> Option<InputsKey>,
    ) -> Result<String> {
        let mut entry = Entry::decode(leaf.entry.clone()).unwrap_or_default();
        let key = get_key(&entry).filter(|key| key.reveal_inputs(&mut entry));
        let event = chancery_audit::show(leaf.seq, entry, &Caller::system());
        let mut line = render(self.0, event.encode_to_vec().as_slice())?;
        line.pop();
        if let Some(key) = key {
            line.extend([INPUTS_KEY_PREFIX, &BASE64_STANDARD.encode(key.0), "\""]);
        }
        line.extend([ENTRY_PREFIX, &BASE64_STANDARD.encode(&leaf.entry), "\"}"]);
        Ok(line)
    }

    /// Returns the line's leaf, and the name of a field that disagrees with it.
    pub fn parse_line(&self, line: &str) -> Option<(Leaf, Option<String>)> {
        self.parse_verbatim(line).map(|leaf| (leaf, None)).or_else(|| self.parse_as_json(line))
    }

    /// The fast path, for a line that is byte for byte what this version exports.
    fn parse_verbatim(&self, line: &str) -> Option<Leaf> {
        let seq = line.strip_prefix(r#"{"seq":"#)?.split_once(',')?.0.parse().ok()?;
        let (fields, entry) = line.strip_suffix("\"}")?.rsplit_once(ENTRY_PREFIX)?;
        let key = fields
            .strip_suffix('"')
            .and_then(|fields| Some(fields.rsplit_once(INPUTS_KEY_PREFIX)?.1));
        let leaf = decode_leaf(seq, entry)?;
        (self.format_line(&leaf, |_| decode_key(key?)).ok()? == line).then_some(leaf)
    }

    /// Another program may have reformatted the JSON, or an earlier version may have written it.
    fn parse_as_json(&self, line: &str) -> Option<(Leaf, Option<String>)> {
        let given: Map<String, Value> = serde_json::from_str(line).ok()?;
        let leaf = decode_leaf(given.get("seq")?.as_i64()?, given.get("entry")?.as_str()?)?;
        let logged =
            self.format_line(&leaf, |_| decode_key(given.get("inputs_key")?.as_str()?)).ok()?;
        let logged: Map<String, Value> = serde_json::from_str(&logged).ok()?;
        let is_version_1 = Entry::decode(leaf.entry.clone())
            .is_ok_and(|entry| chancery_audit::is_version_1(&entry));
        let differs = |name: &&String| match (given.get(*name), logged.get(*name)) {
            (Some(Value::Number(given)), Some(Value::Number(logged))) => {
                given.as_f64() != logged.as_f64()
            }
            (None, Some(Value::Null)) => false,
            (None, _) if is_version_1 && FIELDS_SINCE_VERSION_2.contains(&name.as_str()) => false,
            (given, logged) => given != logged,
        };
        let edited_field = given.keys().chain(logged.keys()).find(differs).cloned();
        Some((leaf, edited_field))
    }
}

fn decode_leaf(seq: i64, entry: &str) -> Option<Leaf> {
    Some(Leaf { seq, entry: BASE64_STANDARD.decode(entry).ok()?.into(), ..Leaf::default() })
}

fn decode_key(encoded: &str) -> Option<InputsKey> {
    Some(InputsKey(BASE64_STANDARD.decode(encoded).ok()?.try_into().ok()?))
}
