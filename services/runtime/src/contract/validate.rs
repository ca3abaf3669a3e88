//! Holds a request to its fields' rules, before any handler sees it.

use chancery_proto::options::Format;
use prost_reflect::{DynamicMessage, Value};

use super::{Field, FieldKind, Rpc, Shape};
use crate::{Error, Result, text::quote};

/// The most items in a repeated field of a request, unless its rules say otherwise.
pub const MOST_ITEMS: usize = 100;

/// Keeps the error short when every item of a long list is invalid.
const MAX_REPORTED_PROBLEMS: usize = 20;

impl Rpc {
    pub(crate) fn validate(&self, request: &DynamicMessage) -> Result<()> {
        // Services send each other whole batches, so only declared size limits apply to internal RPCs.
        let mut validator =
            Validator { has_default_limits: !self.is_internal(), problems: Vec::new() };
        validator.check_message(&self.request, request, "");
        if validator.problems.is_empty() {
            Ok(())
        } else {
            Err(Error::invalid(validator.problems.join(" ")))
        }
    }
}

struct Validator {
    has_default_limits: bool,
    problems: Vec<String>,
}

impl Validator {
    /// `prefix` is the path to `message`, such as `rows[2].`.
    fn check_message(&mut self, shape: &Shape, message: &DynamicMessage, prefix: &str) {
        for field in &shape.fields {
            if let Some(problem) = self.check_field(field, message, prefix)
                && self.problems.len() < MAX_REPORTED_PROBLEMS
            {
                self.problems.push(format!("`{prefix}{}` {problem}.", field.name()));
            }
        }
    }

    fn check_field(
        &mut self,
        field: &Field,
        message: &DynamicMessage,
        prefix: &str,
    ) -> Option<String> {
        if !message.has_field(&field.descriptor) {
            return field.rules.required.then(|| missing(field));
        }
        let max_items = self.get_limit(field.rules.max_items, MOST_ITEMS);
        let max_length = self.get_limit(field.rules.max_length, field.max_length());
        match (&*message.get_field(&field.descriptor), field.shape()) {
            (Value::List(items), _) if items.len() > max_items => {
                Some(format!("has {} items, over the limit of {max_items}", items.len()))
            }
            (Value::List(items), Some(shape)) => {
                for (index, item) in items.iter().filter_map(Value::as_message).enumerate() {
                    self.check_message(shape, item, &format!("{prefix}{}[{index}].", field.name()));
                }
                None
            }
            (Value::Message(inner), Some(shape)) => {
                self.check_message(shape, inner, &format!("{prefix}{}.", field.name()));
                None
            }
            (Value::List(items), None) => {
                items.iter().find_map(|item| value_problem(field, item, max_length))
            }
            (value, _) => value_problem(field, value, max_length),
        }
    }

    fn get_limit(&self, declared: Option<u32>, default: usize) -> usize {
        declared.map_or(if self.has_default_limits { default } else { usize::MAX }, |limit| {
            limit as usize
        })
    }
}

/// Protobuf cannot tell a missing value from an empty one, so the message covers both.
fn missing(field: &Field) -> String {
    match (&field.kind, field.rules.min) {
        (FieldKind::Text, _) if !field.descriptor.supports_presence() => {
            "is required and cannot be empty".to_owned()
        }
        (FieldKind::Words(_), _) => format!("is required: one of {}", field.choices()),
        (_, Some(min)) => format!("is required and must be at least {min}"),
        _ => "is required".to_owned(),
    }
}

fn value_problem(field: &Field, value: &Value, max_length: usize) -> Option<String> {
    match (value, &field.kind) {
        (Value::I32(number), _) => range_problem(field, f64::from(*number), number),
        (Value::I64(number), _) => range_problem(field, *number as f64, number),
        (Value::F64(number), _) if !number.is_finite() => {
            Some("must be a finite number".to_owned())
        }
        (Value::F64(number), _) => range_problem(field, *number, number),
        (Value::String(text), _) => text_problem(field, text, max_length),
        (Value::Message(scalar), FieldKind::Scalar) => {
            value_problem(field, scalar.fields().next()?.1, max_length)
        }
        (Value::EnumNumber(number), FieldKind::Words(words))
            if words.iter().all(|word| word.0 != *number) =>
        {
            Some(format!("must be one of {}", field.choices()))
        }
        _ => None,
    }
}

fn range_problem(field: &Field, number: f64, shown: &dyn std::fmt::Display) -> Option<String> {
    match (field.rules.min, field.rules.max) {
        (Some(min), _) if number < min as f64 => {
            Some(format!("must be at least {min}, not {shown}"))
        }
        (_, Some(max)) if number > max as f64 => {
            Some(format!("must be at most {max}, not {shown}"))
        }
        _ => None,
    }
}

fn text_problem(field: &Field, text: &str, limit: usize) -> Option<String> {
    let length = text.chars().count();
    if length > limit {
        return Some(format!("has {length} characters, over the limit of {limit}"));
    }
    // Postgres cannot store it, and both engines must accept the same text.
    if text.contains('\0') {
        return Some("cannot contain a NUL character".to_owned());
    }
    if field.rules.not_blank && text.trim().is_empty() {
        return Some("cannot be blank".to_owned());
    }
    match field.rules.format() {
        Format::Date if !is_date(text) => {
            Some(format!("must be a real date as YYYY-MM-DD, not {}", quote(text)))
        }
        Format::Email if !is_email(text) => {
            Some(format!("must be an e-mail address, not {}", quote(text)))
        }
        _ => None,
    }
}

/// Only this one spelling, because dates are stored and compared as text.
fn is_date(text: &str) -> bool {
    text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok_and(|date| date.to_string() == text)
}

fn is_email(text: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty()
            && !part.contains(|c: char| c.is_whitespace() || c.is_control() || "@<>,;".contains(c))
    };
    text.split_once('@').is_some_and(|(name, domain)| is_part(name) && is_part(domain))
}
