//! Protobuf's own JSON mapping, with the `.proto`'s field names, and lenient in what it reads.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use chancery_runtime::{Error, Result, text::quote};
use heck::{ToShoutySnakeCase, ToSnakeCase};
use prost::Message;
use prost_reflect::{
    DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, MethodDescriptor, ReflectMessage,
    SerializeOptions,
};
use serde_json::{Map, Value, json};

/// The greatest whole number that a JSON float holds exactly.
const EXACT_FLOAT: f64 = 9_007_199_254_740_991.0;

/// The name of a well-known type that JSON spells in a way of its own.
pub fn special(message: &MessageDescriptor) -> Option<&str> {
    let name = message.full_name().strip_prefix("google.protobuf.")?;
    (["Any", "Duration", "FieldMask", "Struct", "Timestamp"].contains(&name)
        || name.ends_with("Value") && name != "EnumValue")
        .then_some(name)
}

/// A tool takes and gives objects, so any other kind of value goes under `value`.
pub fn is_wrapped(message: &MessageDescriptor) -> bool {
    special(message).is_some_and(|name| name != "Struct" && name != "Any")
}

pub fn requests(method: &MethodDescriptor, mut arguments: Value) -> Result<Vec<Vec<u8>>> {
    let all = match method.is_client_streaming() {
        true => match unquoted(arguments["messages"].take()) {
            Value::Array(messages) => messages,
            _ => return Err(Error::invalid("`messages` must be a list of the messages to send.")),
        },
        false => vec![arguments],
    };
    all.into_iter().map(|json| Ok(read(&method.input(), json)?.encode_to_vec())).collect()
}

fn read(descriptor: &MessageDescriptor, json: Value) -> Result<DynamicMessage> {
    let json = match json {
        Value::Object(mut fields) if is_wrapped(descriptor) => {
            fields.remove("value").unwrap_or_default()
        }
        Value::Null => json!({}),
        json => json,
    };
    DynamicMessage::deserialize(
        descriptor.clone(),
        coerced(&Kind::Message(descriptor.clone()), json, "")?,
    )
    .map_err(|error| Error::invalid(format!("The arguments do not fit: {error}.")))
}

/// Models often send a list or an object as text.
fn unquoted(json: Value) -> Value {
    json.as_str()
        .and_then(|text| serde_json::from_str(text).ok())
        .filter(|it: &Value| it.is_array() || it.is_object())
        .unwrap_or(json)
}

fn coerced(kind: &Kind, json: Value, at: &str) -> Result<Value> {
    let misfit = |wanted: &str| Error::invalid(format!("`{at}` must be {wanted}."));
    Ok(match (kind, json) {
        (Kind::Message(message), json) if special(message).is_none() => match unquoted(json) {
            Value::Object(fields) => Value::Object(coerced_fields(message, fields, at)?),
            _ => return Err(misfit("an object")),
        },
        (Kind::Enum(values), Value::String(text)) if values.get_value_by_name(&text).is_none() => {
            let (wanted, prefix) =
                (text.to_shouty_snake_case(), values.name().to_shouty_snake_case());
            let found = values.values().find(|it| {
                [wanted.clone(), format!("{prefix}_{wanted}")]
                    .contains(&it.name().to_shouty_snake_case())
            });
            let choices = || {
                format!(
                    "one of {}, not {}",
                    values.values().map(|it| it.name().to_owned()).collect::<Vec<_>>().join(", "),
                    quote(&text)
                )
            };
            found.ok_or_else(|| misfit(&choices()))?.name().into()
        }
        (Kind::Bool, Value::String(text)) => {
            text.trim().to_lowercase().parse::<bool>().map_err(|_| misfit("true or false"))?.into()
        }
        (Kind::String, Value::Number(number)) if !number.is_f64() => number.to_string().into(),
        (
            Kind::Int64 | Kind::Uint64 | Kind::Sint64 | Kind::Fixed64 | Kind::Sfixed64,
            Value::Number(number),
        ) if number.is_f64() && number.as_f64().is_some_and(|it| it.abs() > EXACT_FLOAT) => {
            return Err(misfit("a whole number in range. Send a large one as text"));
        }
        (_, json) => json,
    })
}

fn coerced_fields(
    message: &MessageDescriptor,
    given: Map<String, Value>,
    at: &str,
) -> Result<Map<String, Value>> {
    let mut fields = Map::new();
    for (name, json) in given {
        let found = message
            .get_field_by_name(&name)
            .or_else(|| message.get_field_by_json_name(&name))
            .or_else(|| message.get_field_by_name(&name.to_snake_case()));
        let at = if at.is_empty() { name.clone() } else { format!("{at}.{name}") };
        let field: FieldDescriptor = found.ok_or_else(|| {
            let known: Vec<_> = message.fields().map(|it| it.name().to_owned()).collect();
            Error::invalid(format!(
                "Unknown argument {}. The arguments there are: {}.",
                quote(&at),
                known.join(", ")
            ))
        })?;
        let (kind, is_plural) = (field.kind(), field.is_list() || field.is_map());
        let takes_any_text = matches!(kind, Kind::String | Kind::Bytes)
            || kind.as_message().and_then(special).is_some_and(|it| {
                ["Value", "StringValue", "BytesValue", "FieldMask"].contains(&it)
            });
        let json = match if is_plural { unquoted(json) } else { json } {
            Value::String(text) if text.is_empty() && (is_plural || !takes_any_text) => continue,
            Value::Null => Value::Null,
            Value::Array(items) if field.is_list() => {
                items.into_iter().map(|it| coerced(&kind, it, &at)).collect::<Result<_>>()?
            }
            Value::Object(entries) if field.is_map() => {
                let kind =
                    kind.as_message().map_or(Kind::String, |it| it.map_entry_value_field().kind());
                Value::Object(
                    entries
                        .into_iter()
                        .map(|(key, it)| Ok((key, coerced(&kind, it, &at)?)))
                        .collect::<Result<_>>()?,
                )
            }
            _ if is_plural => {
                return Err(Error::invalid(format!(
                    "`{at}` must be {}.",
                    if field.is_list() { "a list" } else { "an object" }
                )));
            }
            json => coerced(&kind, json, &at)?,
        };
        if fields.insert(field.name().to_owned(), json).is_some() {
            return Err(Error::invalid(format!("`{at}` is given twice, in two spellings.")));
        }
    }
    Ok(fields)
}

pub fn response(descriptor: &MessageDescriptor, encoded: Bytes) -> Result<Value> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        Error::new(
            tonic::Code::DataLoss,
            "UPSTREAM_ERROR",
            format!("The upstream's reply does not fit its own schema: {cause}."),
        )
    };
    let mut message =
        DynamicMessage::decode(descriptor.clone(), encoded).map_err(|it| unreadable(&it))?;
    keep_unknown_payloads(&mut message);
    let options = SerializeOptions::new().use_proto_field_name(true).skip_default_fields(false);
    let json = message
        .serialize_with_options(serde_json::value::Serializer, &options)
        .map_err(|it| unreadable(&it))?;
    Ok(if is_wrapped(descriptor) { json!({ "value": json }) } else { json })
}

/// An `Any` of a type that the upstream never described has no JSON form. It becomes a `Struct` of its type and its bytes.
fn keep_unknown_payloads(message: &mut DynamicMessage) {
    use prost_reflect::Value as Field;
    if message.descriptor().full_name() != "google.protobuf.Any" {
        for (_, value) in message.fields_mut() {
            let inner: Vec<&mut Field> = match value {
                Field::List(items) => items.iter_mut().collect(),
                Field::Map(entries) => entries.values_mut().collect(),
                one => vec![one],
            };
            inner.into_iter().filter_map(Field::as_message_mut).for_each(keep_unknown_payloads);
        }
    } else if let Ok(prost_types::Any { type_url, value }) = message.transcode_to()
        && message
            .descriptor()
            .parent_pool()
            .get_message_by_name(type_url.rsplit('/').next().unwrap_or_default())
            .is_none()
    {
        let stand_in = json!({ "@type": "type.googleapis.com/google.protobuf.Struct", "value": { "type_url": type_url, "base64": BASE64_STANDARD.encode(value) } });
        let _ = DynamicMessage::deserialize(message.descriptor(), stand_in).map(|it| *message = it);
    }
}

#[cfg(test)]
mod tests;
