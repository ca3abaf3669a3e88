//! JSON Schema for any message. Providers reject `$ref`, so types are spelled out in place, as deep as fits.

use prost_reflect::{
    Cardinality, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor, MethodDescriptor,
};
use rmcp::model::JsonObject;
use serde_json::{Value, json};

use super::json::{is_wrapped, special};

const DEEPEST: usize = 8;
const MOST_FIELDS: usize = 250;
const LONGEST_COMMENT: usize = 1000;

pub fn comment(file: &FileDescriptor, path: &[i32]) -> Option<String> {
    let location = file
        .file_descriptor_proto()
        .source_code_info
        .as_ref()?
        .location
        .iter()
        .find(|it| it.path == path)?;
    let text = [location.leading_comments(), location.trailing_comments()]
        .join(" ")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    (!text.is_empty()).then(|| text.chars().take(LONGEST_COMMENT).collect())
}

pub fn of_request(method: &MethodDescriptor) -> JsonObject {
    let message = fitted(&method.input(), true);
    object(if method.is_client_streaming() {
        json!({ "type": "object", "properties": { "messages": list_of(message, "The messages to send, in order.") }, "required": ["messages"] })
    } else {
        message
    })
}

pub fn of_response(method: &MethodDescriptor) -> JsonObject {
    let message = fitted(&method.output(), false);
    let truncated = json!({ "type": "boolean", "description": "Whether the stream went on past the limit of time or size. Ask for less to see the rest." });
    object(if method.is_server_streaming() {
        json!({ "type": "object", "properties": { "messages": list_of(message, "The messages received, in order."), "truncated": truncated } })
    } else {
        message
    })
}

fn list_of(items: Value, description: &str) -> Value {
    json!({ "type": "array", "items": items, "description": description })
}

fn object(schema: Value) -> JsonObject {
    serde_json::from_value(schema).unwrap_or_default()
}

fn fitted(message: &MessageDescriptor, is_input: bool) -> Value {
    let drawn = (1..=DEEPEST).map(|depth| {
        let mut drawing = Drawing { is_input, depth, within: Vec::new(), fields: 0 };
        (drawing.message(message), drawing.fields, depth)
    });
    let schema = drawn
        .take_while(|(_, fields, depth)| *fields <= MOST_FIELDS || *depth == 1)
        .last()
        .map(|it| it.0)
        .unwrap_or_default();
    if is_wrapped(message) {
        json!({ "type": "object", "properties": { "value": schema } })
    } else {
        schema
    }
}

struct Drawing {
    is_input: bool,
    depth: usize,
    within: Vec<MessageDescriptor>,
    fields: usize,
}

impl Drawing {
    fn message(&mut self, message: &MessageDescriptor) -> Value {
        let any = || json!({ "description": "Any JSON value." });
        let text = |description: &str| json!({ "type": "string", "description": description });
        match (special(message), message.get_field(1)) {
            (Some("Timestamp"), _) => json!({ "type": "string", "format": "date-time" }),
            (Some("Duration"), _) => text("Seconds, such as 1.5s."),
            (Some("FieldMask"), _) => text("Field paths in camelCase, with commas."),
            (Some("Struct"), _) => json!({ "type": "object" }),
            (Some("Any"), _) => {
                json!({ "type": "object", "description": "A message's fields, with its type's URL under `@type`." })
            }
            (Some("Value"), _) => any(),
            (Some("ListValue"), _) => json!({ "type": "array", "items": any() }),
            (Some(_), Some(wrapped)) => self.kind(&wrapped.kind()),
            _ if self.within.contains(message) => {
                json!({ "type": "object", "description": format!("Another {}, with the same fields as above.", message.name()) })
            }
            _ if self.within.len() >= self.depth || self.fields > MOST_FIELDS => {
                json!({ "type": "object", "description": format!("A {}.", message.name()) })
            }
            _ => {
                self.within.push(message.clone());
                let properties: JsonObject = message
                    .fields()
                    .map(|field| (field.name().to_owned(), self.field(&field)))
                    .collect();
                self.within.pop();
                let mut schema = json!({ "type": "object", "properties": properties });
                let required: Vec<_> = message
                    .fields()
                    .filter(|it| self.is_input && it.cardinality() == Cardinality::Required)
                    .map(|it| it.name().to_owned())
                    .collect();
                if !required.is_empty() {
                    schema["required"] = required.into();
                }
                schema
            }
        }
    }

    fn field(&mut self, field: &FieldDescriptor) -> Value {
        self.fields += 1;
        let mut schema = match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                json!({ "type": "object", "additionalProperties": self.kind(&entry.map_entry_value_field().kind()) })
            }
            kind if field.is_list() => json!({ "type": "array", "items": self.kind(&kind) }),
            kind => self.kind(&kind),
        };
        let rivals = field
            .containing_oneof()
            .map(|it| it.fields().map(|it| it.name().to_owned()).collect::<Vec<_>>())
            .filter(|it| it.len() > 1);
        let notes = [
            comment(&field.parent_file(), field.path()),
            schema["description"].as_str().map(str::to_owned),
            rivals.map(|it| format!("Only one of {}.", it.join(", "))),
        ];
        if let Some(description) =
            notes.into_iter().flatten().reduce(|first, second| format!("{first} {second}"))
        {
            schema["description"] = description.into();
        }
        schema
    }

    fn kind(&mut self, kind: &Kind) -> Value {
        let either = |one: Value, other: &str| json!({ "anyOf": [one, { "type": other }] });
        match kind {
            Kind::Bool => json!({ "type": "boolean" }),
            Kind::String => json!({ "type": "string" }),
            Kind::Bytes => json!({ "type": "string", "description": "Base64." }),
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => json!({ "type": "integer" }),
            Kind::Uint32 | Kind::Fixed32 => json!({ "type": "integer", "minimum": 0 }),
            // JSON's numbers are exact only to 53 bits.
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint64 | Kind::Fixed64 => {
                let digits = json!({ "type": "string", "pattern": "^-?[0-9]+$" });
                if self.is_input { either(digits, "integer") } else { digits }
            }
            Kind::Float | Kind::Double => either(
                json!({ "type": "string", "enum": ["NaN", "Infinity", "-Infinity"] }),
                "number",
            ),
            Kind::Enum(values) if values.full_name() == "google.protobuf.NullValue" => {
                json!({ "type": "null" })
            }
            Kind::Enum(values) => {
                let names = json!({ "type": "string", "enum": values.values().map(|it| it.name().to_owned()).collect::<Vec<_>>() });
                // A newer server may send a value that has no name here.
                if self.is_input { names } else { either(names, "integer") }
            }
            Kind::Message(message) => self.message(message),
        }
    }
}
