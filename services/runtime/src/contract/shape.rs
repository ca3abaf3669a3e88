//! A message's fields, with their rules read out of the options.

use chancery_proto::options::FieldRules;
use prost_reflect::{
    DynamicMessage, EnumDescriptor, FieldDescriptor, Kind, MessageDescriptor, Value,
};

use super::{comment, option};

const USUAL_MAX_LENGTH: u32 = 500;

pub struct Shape {
    pub descriptor: MessageDescriptor,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub descriptor: FieldDescriptor,
    pub rules: FieldRules,
    pub kind: FieldKind,
}

pub enum FieldKind {
    Bool,
    Int32,
    Int64,
    Double,
    Text,
    Bytes,
    Time,
    /// Text, a number, a boolean or null, as the caller likes.
    Scalar,
    /// Each value's number and lower-case word, without the zero that means "not given".
    Words(Vec<(i32, String)>),
    Message(Shape),
}

impl Shape {
    pub(super) fn compile(descriptor: MessageDescriptor) -> Self {
        Self { fields: descriptor.fields().map(Field::compile).collect(), descriptor }
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name() == name)
    }

    pub(super) fn defaults(&self) -> DynamicMessage {
        let mut message = DynamicMessage::new(self.descriptor.clone());
        for field in &self.fields {
            if let Some(value) = field.default_value() {
                message.set_field(&field.descriptor, value);
            }
        }
        message
    }
}

impl Field {
    fn compile(descriptor: FieldDescriptor) -> Self {
        let kind = match descriptor.kind() {
            Kind::Bool => FieldKind::Bool,
            Kind::Int32 => FieldKind::Int32,
            Kind::Int64 => FieldKind::Int64,
            Kind::Double => FieldKind::Double,
            Kind::String => FieldKind::Text,
            Kind::Bytes => FieldKind::Bytes,
            Kind::Enum(values) => FieldKind::Words(words(&values)),
            Kind::Message(message) if message.full_name() == "google.protobuf.Timestamp" => {
                FieldKind::Time
            }
            Kind::Message(message) if message.full_name() == "chancery.options.v1.Scalar" => {
                FieldKind::Scalar
            }
            Kind::Message(message) => FieldKind::Message(Shape::compile(message)),
            other => panic!(
                "{} is a {other:?}, which Chancery's protos do not use",
                descriptor.full_name()
            ),
        };
        let rules =
            option(&descriptor.options(), descriptor.parent_pool(), "chancery.options.v1.field");
        Self { descriptor, rules, kind }
    }

    pub fn name(&self) -> &str {
        self.descriptor.name()
    }

    /// Of a field that holds a message.
    pub fn shape(&self) -> Option<&Shape> {
        if let FieldKind::Message(shape) = &self.kind { Some(shape) } else { None }
    }

    pub fn description(&self) -> String {
        comment(&self.descriptor.parent_file(), self.descriptor.path())
    }

    pub fn max_length(&self) -> usize {
        self.rules.max_length.unwrap_or(USUAL_MAX_LENGTH) as usize
    }

    /// Declared `optional`, so that a result shows it as null when it is not set.
    pub fn is_nullable(&self) -> bool {
        self.descriptor.field_descriptor_proto().proto3_optional()
    }

    pub fn default_value(&self) -> Option<Value> {
        let text = Some(self.rules.default.as_str()).filter(|text| !text.is_empty())?;
        let value = match &self.kind {
            FieldKind::Int32 => text.parse().ok().map(Value::I32),
            FieldKind::Text => Some(Value::String(text.to_owned())),
            FieldKind::Words(words) => {
                words.iter().find(|(_, word)| word == text).map(|it| Value::EnumNumber(it.0))
            }
            _ => None,
        };
        Some(value.unwrap_or_else(|| {
            panic!("the default of {} does not fit it", self.descriptor.full_name())
        }))
    }

    /// The words of an enum, for a message: "low, medium, high".
    pub fn choices(&self) -> String {
        let FieldKind::Words(words) = &self.kind else { return String::new() };
        words.iter().map(|(_, word)| word.as_str()).collect::<Vec<_>>().join(", ")
    }
}

fn words(values: &EnumDescriptor) -> Vec<(i32, String)> {
    let zero = values.default_value();
    let prefix = zero.name().trim_end_matches("UNSPECIFIED");
    let given = values.values().filter(|value| value.number() != 0);
    given
        .map(|value| (value.number(), value.name().trim_start_matches(prefix).to_lowercase()))
        .collect()
}
