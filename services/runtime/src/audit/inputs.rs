//! A request as the audit log shows it.

use chancery_proto::{audit::Entry, options::Sensitivity};
use prost_reflect::{DynamicMessage, Value};
use serde_json::{Map, Value as Json, json};

use super::private_inputs::encrypt_inputs;
use crate::{
    access::InternalKey,
    contract::{Field, MOST_ITEMS, Shape, json::render_value},
};

/// Keeps an event far below the largest message that NATS takes.
const LARGEST_LIST_BYTES: usize = 64 << 10;

const SECRET_NAMES: &str = "password passwd passphrase secret token apikey accesskey privatekey authorization credential cookie cardnumber taxid";
const BODY_NAMES: &str = "content body oldtext newtext";
const LONGEST_PLAIN_TEXT: usize = 200;
/// How much of a shortened argument stays readable.
const KEPT_START_BYTES: usize = 300;

/// A request's arguments with the sensitive ones masked.
#[derive(Clone)]
pub struct MaskedInputs {
    shape: &'static Shape,
    fields: Map<String, Json>,
    key: InternalKey,
}

impl MaskedInputs {
    /// It runs before validation, so it bounds what it keeps.
    pub fn new(shape: &'static Shape, request: &DynamicMessage, key: &InternalKey) -> Self {
        Self { shape, fields: mask_message(shape, request, key), key: key.clone() }
    }

    /// With `is_private`, the text of `SENSITIVITY_PRIVATE` fields is encrypted.
    pub fn write_to(mut self, entry: &mut Entry, is_private: bool) {
        if is_private {
            let private_inputs = take_private_inputs(self.shape, &mut self.fields);
            if !private_inputs.is_empty() {
                entry.private_inputs = encrypt_inputs(&self.key, private_inputs).into();
            }
        }
        entry.inputs = Json::Object(self.fields).to_string();
    }
}

/// Replaces the text of each `SENSITIVITY_PRIVATE` field in `inputs` by its length, and returns those texts.
pub fn take_private_inputs(shape: &Shape, inputs: &mut Map<String, Json>) -> Map<String, Json> {
    let private_fields =
        shape.fields.iter().filter(|field| field.rules.sensitive() == Sensitivity::Private);
    let texts = private_fields.filter_map(|field| {
        let value = inputs.get_mut(field.name())?;
        let length = json!({ "length": value.as_str()?.chars().count() });
        Some((field.name().to_owned(), std::mem::replace(value, length)))
    });
    texts.collect()
}

/// Replaces the longest arguments in `inputs`, a JSON object, by their length and start until it fits in `max_bytes`.
pub fn shorten_inputs(inputs: &mut String, max_bytes: usize) {
    if inputs.len() <= max_bytes {
        return;
    }
    let summarize = |text: &str| json!({ "length": text.chars().count(), "start": text[..text.floor_char_boundary(KEPT_START_BYTES)] });
    let mut fields: Map<String, Json> = serde_json::from_str(inputs).unwrap_or_default();
    let mut values: Vec<_> = fields.values_mut().map(|value| (value.to_string(), value)).collect();
    values.sort_by_key(|(encoded, _)| std::cmp::Reverse(encoded.len()));
    let mut size = inputs.len();
    for (encoded, value) in values {
        if size <= max_bytes || encoded.len() <= KEPT_START_BYTES {
            break;
        }
        *value = summarize(value.as_str().unwrap_or(&encoded));
        size = (size + value.to_string().len()).saturating_sub(encoded.len());
    }
    let shortened = Json::Object(fields).to_string();
    *inputs = if shortened.len() <= max_bytes {
        shortened
    } else {
        json!({ "arguments": summarize(inputs) }).to_string()
    };
}

fn mask_message(shape: &Shape, message: &DynamicMessage, key: &InternalKey) -> Map<String, Json> {
    let given = shape.fields.iter().filter(|field| message.has_field(&field.descriptor));
    given
        .map(|field| {
            (field.name().to_owned(), mask(field, &message.get_field(&field.descriptor), key))
        })
        .collect()
}

fn mask(field: &Field, value: &Value, key: &InternalKey) -> Json {
    match (field.rules.sensitive(), value) {
        (Sensitivity::Masked, _) => "***".into(),
        (_, Value::List(items)) if items.len() > MOST_ITEMS => json!({ "length": items.len() }),
        (_, Value::List(items)) => {
            let list: Json = items.iter().map(|item| mask(field, item, key)).collect();
            let text = list.to_string();
            if text.len() > LARGEST_LIST_BYTES { digest(&text, key) } else { list }
        }
        (Sensitivity::Body, Value::String(text)) => digest(text, key),
        (_, Value::String(text)) if text.chars().nth(field.max_length()).is_some() => {
            digest(text, key)
        }
        (_, Value::Message(message)) if let Some(shape) = field.shape() => {
            mask_message(shape, message, key).into()
        }
        _ => render_value(field, value),
    }
}

/// Nothing says which arguments are sensitive, so their names and lengths decide.
pub fn mask_json(arguments: &Json, key: &InternalKey) -> String {
    let masked =
        if arguments.is_object() { guess_mask("", arguments, key) } else { json!({}) }.to_string();
    if masked.len() > LARGEST_LIST_BYTES {
        json!({ "arguments": digest(&masked, key) }).to_string()
    } else {
        masked
    }
}

fn guess_mask(name: &str, value: &Json, key: &InternalKey) -> Json {
    let plain = name.to_lowercase().replace(['_', '-'], "");
    let has_any = |words: &str| words.split(' ').any(|word| plain.contains(word));
    match value {
        _ if has_any(SECRET_NAMES) && plain != "pagetoken" => "***".into(),
        Json::String(text) if text.len() > LONGEST_PLAIN_TEXT || has_any(BODY_NAMES) => {
            digest(text, key)
        }
        Json::Array(items) => items.iter().map(|item| guess_mask(name, item, key)).collect(),
        Json::Object(fields) => Json::Object(
            fields
                .iter()
                .filter(|(_, it)| !it.is_null())
                .map(|(name, it)| (name.clone(), guess_mask(name, it, key)))
                .collect(),
        ),
        _ => value.clone(),
    }
}

/// Keyed, so that a reader of the log cannot confirm a guess at the text.
fn digest(text: &str, key: &InternalKey) -> Json {
    json!({ "length": text.chars().count(), "hash": key.sign("audit body", text.as_bytes()).to_hex()[..32] })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn shortened_inputs_are_a_json_object_within_the_limit() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..200 {
            let fields: Map<_, _> = (0..random.random_range(0..40))
                .map(|index| {
                    let unit = ["a", "é", "\u{1}", "\""][random.random_range(0..4)];
                    (format!("field{index}"), unit.repeat(random.random_range(0..2000)).into())
                })
                .collect();
            let original = Json::Object(fields).to_string();
            let mut inputs = original.clone();
            shorten_inputs(&mut inputs, 4096);
            assert!(inputs.len() <= 4096);
            assert!(serde_json::from_str::<Json>(&inputs).unwrap().is_object());
            assert_eq!(inputs == original, original.len() <= 4096);
        }
    }
}
