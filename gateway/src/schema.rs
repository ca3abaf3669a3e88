//! JSON Schema for a message, in the subset that every client and model provider accepts: no
//! `$ref`, no type arrays, no bare `true`, a plain object at the root, and one `type` per argument.

use chancery_proto::options::Format;
use chancery_runtime::contract::{Field, FieldKind, MOST_ITEMS, Shape, json::render_value};
use rmcp::model::JsonObject;
use serde_json::{Value, json};

pub fn input(shape: &Shape) -> JsonObject {
    let mut schema = object(shape, argument, |field| field.rules.required);
    schema.insert("additionalProperties".into(), false.into());
    schema
}

/// Every field is always there, as null if it has no value. Results may gain fields in a later
/// version, so others are not forbidden.
pub fn output(shape: &Shape) -> JsonObject {
    object(shape, result, |_| true)
}

fn object(
    shape: &Shape,
    describe: fn(&Field) -> Value,
    is_required: fn(&Field) -> bool,
) -> JsonObject {
    let properties = shape.fields.iter().map(|field| {
        let mut schema = describe(field);
        schema["description"] = match schema["description"].as_str() {
            Some(note) => format!("{} {note}", field.description()).into(),
            None => field.description().into(),
        };
        (field.name().to_owned(), schema)
    });
    let mut schema = JsonObject::from_iter([
        ("type".into(), "object".into()),
        ("properties".into(), properties.collect()),
    ]);
    let required: Vec<_> =
        shape.fields.iter().filter(|field| is_required(field)).map(Field::name).collect();
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    schema
}

fn argument(field: &Field) -> Value {
    let mut schema = match (&field.kind, field.rules.format()) {
        // Items of mixed types cannot have one `type`, and as strings they would lose theirs.
        (FieldKind::Scalar, _) if field.descriptor.is_list() => {
            return json!({ "type": "string", "description": r#"As a JSON array, such as ["Acme", 100]."# });
        }
        // An id is read from its digits, and from a number as well.
        (FieldKind::Scalar, _) | (_, Format::IdOrName) => json!({ "type": "string" }),
        _ => item(field),
    };
    let limits = [
        ("minimum", field.rules.min),
        ("maximum", field.rules.max),
        ("minLength", field.rules.not_blank.then_some(1)),
        ("maxLength", field.rules.max_length.map(i64::from)),
    ];
    for (keyword, limit) in limits {
        if let Some(limit) = limit {
            schema[keyword] = limit.into();
        }
    }
    if let Some(default) = field.default_value() {
        schema["default"] = render_value(field, &default);
    }
    if field.descriptor.is_list() {
        json!({ "type": "array", "items": schema, "maxItems": MOST_ITEMS })
    } else {
        schema
    }
}

fn result(field: &Field) -> Value {
    if field.descriptor.is_list() {
        json!({ "type": "array", "items": item(field) })
    } else if field.is_nullable() {
        json!({ "anyOf": [item(field), { "type": "null" }] })
    } else {
        item(field)
    }
}

fn item(field: &Field) -> Value {
    match (&field.kind, field.rules.format()) {
        (FieldKind::Bool, _) => json!({ "type": "boolean" }),
        (FieldKind::Int32 | FieldKind::Int64, _) => json!({ "type": "integer" }),
        (FieldKind::Double, _) => json!({ "type": "number" }),
        (FieldKind::Time, _) => json!({ "type": "string", "format": "date-time" }),
        (FieldKind::Words(words), _) => {
            json!({ "type": "string", "enum": words.iter().map(|it| &it.1).collect::<Vec<_>>() })
        }
        (FieldKind::Scalar, _) => json!({ "anyOf": scalars() }),
        (FieldKind::Message(shape), _) => output(shape).into(),
        (_, Format::Date) => json!({ "type": "string", "format": "date" }),
        (_, Format::IdOrName) => json!({ "anyOf": [{ "type": "integer" }, { "type": "string" }] }),
        (_, Format::JsonObject) => json!({ "type": "object" }),
        (_, Format::JsonRows) => {
            let list = json!({ "type": "array", "items": { "description": "Any JSON value." } });
            let values = [scalars(), vec![json!({ "type": "object" }), list]].concat();
            json!({ "type": "array", "items": { "type": "array", "items": { "anyOf": values } } })
        }
        (FieldKind::Text | FieldKind::Bytes, Format::Unspecified | Format::Email) => {
            json!({ "type": "string" })
        }
    }
}

fn scalars() -> Vec<Value> {
    ["string", "number", "boolean", "null"].map(|kind| json!({ "type": kind })).into()
}
