//! Turns a model's JSON arguments into a request. Only the field's type decides how a value is
//! read, so text is never parsed. Limits are the service's to check.

use chancery_proto::options::Format;
use chancery_runtime::{
    Error, Result,
    contract::{Field, FieldKind, Shape},
    text::quote,
};
use heck::ToSnakeCase;
use prost_reflect::{DynamicMessage, Value};
use rmcp::model::JsonObject;
use serde_json::Value as Json;

const MOST_NAMED: usize = 5;
/// The greatest whole number that a JSON float holds exactly.
const EXACT_FLOAT: f64 = 9_007_199_254_740_991.0;

/// Fills `request` with every argument that can be read, and reports all that cannot.
pub fn read(shape: &Shape, arguments: JsonObject, request: &mut DynamicMessage) -> Result<()> {
    let (mut problems, mut unknown, mut seen) = (Vec::new(), Vec::new(), Vec::new());
    for (name, json) in arguments {
        let Some(field) = shape.field(&name).or_else(|| shape.field(&name.to_snake_case())) else {
            unknown.push(name);
            continue;
        };
        if seen.contains(&field.name()) {
            problems.push(format!("`{}` is given twice, in two spellings.", field.name()));
        }
        seen.push(field.name());
        match coerce(field, json) {
            Ok(Some(value)) => request.set_field(&field.descriptor, value),
            Ok(None) => {}
            Err(given) => problems.push(format!(
                "`{}` must be {}, not {}.",
                field.name(),
                expected(field),
                describe(&given)
            )),
        }
    }
    problems.truncate(MOST_NAMED);
    if !unknown.is_empty() {
        let unknown: Vec<_> = unknown.iter().take(MOST_NAMED).map(|name| quote(name)).collect();
        let known: Vec<_> = shape.fields.iter().map(Field::name).collect();
        let known = if known.is_empty() {
            "There are no arguments".to_owned()
        } else {
            format!("The arguments are: {}", known.join(", "))
        };
        problems.push(format!("Unknown argument {}. {known}.", unknown.join(", ")));
    }
    if problems.is_empty() { Ok(()) } else { Err(Error::invalid(problems.join(" "))) }
}

/// `None` means "not given". The error is the value that does not fit.
fn coerce(field: &Field, json: Json) -> Result<Option<Value>, Json> {
    let is_free_text = matches!(field.kind, FieldKind::Text)
        && field.rules.format() != Format::Date
        && !field.descriptor.is_list();
    // Some models write every argument as a string.
    let accepts_null_text = !is_free_text
        && !field.rules.required
        && (field.descriptor.is_list() || !matches!(field.kind, FieldKind::Scalar));
    match json {
        Json::Null => Ok(None),
        Json::String(text) if !is_free_text && text.trim().is_empty() => Ok(None),
        Json::String(text) if accepts_null_text && text.trim().eq_ignore_ascii_case("null") => {
            Ok(None)
        }
        json if field.descriptor.is_list() => list(field, json).map(Some),
        json => item(field, json).map(Some),
    }
}

fn list(field: &Field, json: Json) -> Result<Value, Json> {
    let items = match json {
        Json::Array(items) => items,
        Json::String(text) => serde_json::from_str(&text).map_err(|_| Json::String(text))?,
        other => return Err(other),
    };
    Ok(Value::List(items.into_iter().map(|json| item(field, json)).collect::<Result<_, _>>()?))
}

fn item(field: &Field, json: Json) -> Result<Value, Json> {
    match (&field.kind, json) {
        (FieldKind::Text, Json::String(text)) => Ok(Value::String(text)),
        (_, json) => scalar(field, &json).ok_or(json),
    }
}

fn scalar(field: &Field, json: &Json) -> Option<Value> {
    let text = json.as_str().map(str::trim);
    match &field.kind {
        // A whole number has one spelling, so nothing is lost: an id, or a year to search for.
        FieldKind::Text => json.as_i64().map(|number| Value::String(number.to_string())),
        FieldKind::Bool => {
            json.as_bool().or_else(|| text?.to_lowercase().parse().ok()).map(Value::Bool)
        }
        FieldKind::Int64 => whole_number(json).map(Value::I64),
        FieldKind::Int32 => whole_number(json)?.try_into().ok().map(Value::I32),
        FieldKind::Double => json.as_f64().or_else(|| text?.parse().ok()).map(Value::F64),
        FieldKind::Words(words) => {
            let given = text?.to_snake_case();
            words
                .iter()
                .find(|(_, word)| word.replace('_', "") == given.replace('_', ""))
                .map(|it| Value::EnumNumber(it.0))
        }
        FieldKind::Scalar => any_scalar(field, json),
        FieldKind::Bytes | FieldKind::Time | FieldKind::Message(_) => None,
    }
}

fn any_scalar(field: &Field, json: &Json) -> Option<Value> {
    let mut scalar = DynamicMessage::new(field.descriptor.kind().as_message()?.clone());
    let (name, value) = match json {
        Json::Null => return Some(Value::Message(scalar)),
        Json::Bool(flag) => ("boolean", Value::Bool(*flag)),
        Json::String(text) => ("text", Value::String(text.clone())),
        Json::Number(number) if number.is_f64() => ("real", Value::F64(number.as_f64()?)),
        Json::Number(number) => match number.as_i64() {
            Some(number) => ("integer", Value::I64(number)),
            None => ("text", Value::String(number.to_string())),
        },
        Json::Array(_) | Json::Object(_) => return None,
    };
    scalar.set_field_by_name(name, value);
    Some(Value::Message(scalar))
}

fn whole_number(json: &Json) -> Option<i64> {
    if let Some(text) = json.as_str() {
        // "1.000" could be a thousand, so text is read only if it is plain digits.
        return text.trim().parse().ok();
    }
    let float =
        || json.as_f64().filter(|number| number.fract() == 0.0 && number.abs() <= EXACT_FLOAT);
    json.as_i64().or_else(|| Some(float()? as i64))
}

fn expected(field: &Field) -> String {
    let one = match (&field.kind, field.rules.format()) {
        (FieldKind::Bool, _) => "true or false".to_owned(),
        (FieldKind::Int32 | FieldKind::Int64, _) => match (field.rules.min, field.rules.max) {
            (Some(min), Some(max)) => format!("a whole number from {min} to {max}"),
            _ => "a whole number".to_owned(),
        },
        (FieldKind::Double, _) => "a number".to_owned(),
        (FieldKind::Scalar, _) => "text, a number, true, false or null".to_owned(),
        (FieldKind::Words(_), _) => format!("one of {}", field.choices()),
        (_, Format::Date) => "a date as YYYY-MM-DD".to_owned(),
        (_, Format::IdOrName) => "an id or a name".to_owned(),
        _ => "text".to_owned(),
    };
    if field.descriptor.is_list() { format!("a list, each item {one}") } else { one }
}

fn describe(json: &Json) -> String {
    match json {
        Json::String(text) => quote(text),
        Json::Array(_) => "a list".to_owned(),
        Json::Object(_) => "an object".to_owned(),
        scalar => scalar.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use chancery_runtime::contract::contract;
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn read_for(action: &str, arguments: Json) -> Result<DynamicMessage> {
        let shape = &contract().rpcs().iter().find(|rpc| rpc.action == action).unwrap().request;
        let mut request = DynamicMessage::new(shape.descriptor.clone());
        read(shape, serde_json::from_value(arguments).unwrap(), &mut request).map(|()| request)
    }

    #[test]
    fn loose_spellings_mean_the_same_as_strict_ones() {
        let loose = json!({ "caseId": " 12", "overdue": "True", "unfinished": "false", "priority": "High", "status": "In Progress",
            "due_before": "", "limit": null, "client": 7 });
        let strict = json!({ "case_id": 12, "overdue": true, "unfinished": false, "priority": "high", "status": "in_progress", "client": "7" });
        assert_eq!(read_for("list_tasks", loose).unwrap(), read_for("list_tasks", strict).unwrap());

        let (as_text, as_list) =
            (json!({ "aliases": "[12, \"b\"]" }), json!({ "aliases": ["12", "b"] }));
        assert_eq!(
            read_for("add_client", as_text).unwrap(),
            read_for("add_client", as_list).unwrap()
        );
    }

    #[test]
    fn a_value_that_would_lose_its_meaning_is_refused() {
        for id in
            [json!(1.5), json!("1.000"), json!(1e300), json!(u64::MAX), json!(true), json!([1])]
        {
            assert!(
                read_for("get_task", json!({ "task_id": id }))
                    .unwrap_err()
                    .message()
                    .starts_with("`task_id` must be a whole number")
            );
        }
        assert!(
            read_for("get_task", json!({ "task_id": 1, "taskId": 2 }))
                .unwrap_err()
                .message()
                .contains("twice")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn text_is_never_parsed(title in r#"\PC{0,20}|null|true|[0-9]{1,4}|\[[0-9]\]|\{"a": 1\}| +"#) {
            let request = read_for("create_task", json!({ "title": title })).unwrap();
            prop_assert_eq!(request.get_field_by_name("title").unwrap().into_owned(), Value::String(title));
        }

        #[test]
        fn an_id_is_exact_as_a_number_and_as_text(id: i64) {
            for given in [json!(id), json!(id.to_string())] {
                let request = read_for("get_task", json!({ "task_id": given })).unwrap();
                prop_assert_eq!(request.get_field_by_name("task_id").unwrap().as_i64(), Some(id));
            }
        }
    }
}
