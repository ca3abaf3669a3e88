//! Messages as users see them: snake_case fields, ids as numbers, enums as lower-case words, and
//! no field left out. Protobuf's own JSON mapping does none of these.

use std::io;

use base64::{Engine, prelude::BASE64_STANDARD};
use chancery_proto::options::Format;
use prost::Name;
use prost_reflect::{DynamicMessage, Value};
use serde::{
    Serialize, Serializer,
    ser::{Error as _, SerializeMap},
};
use serde_json::{Value as Json, ser::Formatter, value::RawValue};

use super::{Field, FieldKind, Shape, contract};
use crate::{Error, Result};

/// An encoded message as JSON text.
pub fn render(shape: &Shape, encoded: impl bytes::Buf) -> Result<String> {
    let room = encoded.remaining() + 512;
    let message = DynamicMessage::decode(shape.descriptor.clone(), encoded)?;
    let mut json = serde_json::Serializer::with_formatter(Vec::with_capacity(room), BytesAreJson);
    ShownMessage(shape, &message).serialize(&mut json).map_err(Error::internal)?;
    String::from_utf8(json.into_inner()).map_err(Error::internal)
}

/// A response of one of Chancery's RPCs.
pub fn render_response<T: Name>(response: &T) -> Result<Json> {
    let name = T::full_name();
    let rpc = contract().rpcs().iter().find(|rpc| rpc.response.descriptor.full_name() == name);
    let rpc = rpc.ok_or_else(|| Error::internal(format!("{name} is no RPC's response")))?;
    serde_json::from_str(&render(&rpc.response, response.encode_to_vec().as_slice())?)
        .map_err(Error::internal)
}

pub fn render_value(field: &Field, value: &Value) -> Json {
    serde_json::to_value(Shown(field, value)).unwrap_or_default()
}

/// Lets rows that a service has written as JSON pass without being parsed again.
struct BytesAreJson;

impl Formatter for BytesAreJson {
    fn write_byte_array<W: ?Sized + io::Write>(
        &mut self,
        writer: &mut W,
        json: &[u8],
    ) -> io::Result<()> {
        writer.write_all(json)
    }
}

struct ShownMessage<'a>(&'a Shape, &'a DynamicMessage);

struct Shown<'a>(&'a Field, &'a Value);

impl Serialize for ShownMessage<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(shape, message) = self;
        let mut object = serializer.serialize_map(None)?;
        for field in &shape.fields {
            if field.is_nullable() && !message.has_field(&field.descriptor) {
                object.serialize_entry(field.name(), &())?;
            } else {
                object.serialize_entry(
                    field.name(),
                    &Shown(field, &message.get_field(&field.descriptor)),
                )?;
            }
        }
        object.end()
    }
}

impl Serialize for Shown<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(field, value) = *self;
        match (value, &field.kind) {
            (Value::List(items), _) => {
                serializer.collect_seq(items.iter().map(|item| Shown(field, item)))
            }
            (Value::Bool(flag), _) => flag.serialize(serializer),
            (Value::I32(number), _) => number.serialize(serializer),
            (Value::I64(number), _) => number.serialize(serializer),
            (Value::F64(number), _) => number.serialize(serializer),
            (Value::Bytes(bytes), _) => BASE64_STANDARD.encode(bytes).serialize(serializer),
            (Value::String(rows), _)
                if field.rules.format() == Format::JsonRows && !rows.is_empty() =>
            {
                serializer.serialize_bytes(rows.as_bytes())
            }
            (Value::String(text), _)
                if matches!(field.rules.format(), Format::JsonObject | Format::JsonRows) =>
            {
                let json = if text.is_empty() { "{}" } else { text };
                serde_json::from_str::<&RawValue>(json)
                    .map_err(S::Error::custom)?
                    .serialize(serializer)
            }
            (Value::String(text), _) => text.serialize(serializer),
            (Value::EnumNumber(number), FieldKind::Words(words)) => {
                match words.iter().find(|word| word.0 == *number) {
                    Some((_, word)) => word.serialize(serializer),
                    None => number.serialize(serializer),
                }
            }
            (Value::Message(message), FieldKind::Message(shape)) => {
                ShownMessage(shape, message).serialize(serializer)
            }
            (Value::Message(scalar), FieldKind::Scalar) => {
                scalar.fields().next().map(|(_, value)| Shown(field, value)).serialize(serializer)
            }
            (Value::Message(time), FieldKind::Time) => {
                let seconds = time
                    .get_field_by_number(1)
                    .and_then(|value| value.as_i64())
                    .unwrap_or_default();
                let nanos = time
                    .get_field_by_number(2)
                    .and_then(|value| value.as_i32())
                    .unwrap_or_default();
                // Always six decimals, so that times sort as text.
                format!("{:.6}", jiff::Timestamp::new(seconds, nanos).map_err(S::Error::custom)?)
                    .serialize(serializer)
            }
            _ => serializer.serialize_unit(),
        }
    }
}
