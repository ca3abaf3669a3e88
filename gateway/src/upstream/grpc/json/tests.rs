use prost_reflect::{DescriptorPool, MapKey, Value as Field};
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};

use super::*;
use crate::upstream::grpc::schema;

fn service() -> prost_reflect::ServiceDescriptor {
    let mut compiler =
        protox::Compiler::new([concat!(env!("CARGO_MANIFEST_DIR"), "/src/upstream/grpc/json")])
            .unwrap();
    compiler.include_imports(true).include_source_info(true).open_file("everything.proto").unwrap();
    DescriptorPool::decode(compiler.encode_file_descriptor_set().as_slice())
        .unwrap()
        .services()
        .next()
        .unwrap()
}

fn random_value(kind: &Kind, random: &mut SmallRng, depth: u32) -> Field {
    let edge =
        *[0, 1, -1, i64::MAX, i64::MIN, (1 << 53) + 1, random.random()].choose(random).unwrap();
    let float = *[0.0, 0.1, -1e30, f64::INFINITY, f64::NEG_INFINITY, random.random()]
        .choose(random)
        .unwrap();
    match kind {
        Kind::Double => Field::F64(float),
        Kind::Float => Field::F32(float as f32),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Field::I32(edge as i32),
        Kind::Uint32 | Kind::Fixed32 => Field::U32(edge as u32),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Field::I64(edge),
        Kind::Uint64 | Kind::Fixed64 => Field::U64(edge as u64),
        Kind::Bool => Field::Bool(random.random()),
        Kind::String => {
            Field::String((*["", "12", "[1]", "null", "é\"\n漢"].choose(random).unwrap()).into())
        }
        Kind::Bytes => {
            Field::Bytes(edge.to_le_bytes()[..random.random_range(0..8)].to_vec().into())
        }
        Kind::Enum(_) => Field::EnumNumber(random.random_range(0..4)),
        Kind::Message(message) => Field::Message(random_message(message, random, depth + 1)),
    }
}

fn random_message(
    descriptor: &MessageDescriptor,
    random: &mut SmallRng,
    depth: u32,
) -> DynamicMessage {
    let spelled = match special(descriptor) {
        Some("Timestamp") => json!(
            jiff::Timestamp::from_nanosecond(random.random_range(-1 << 62..1 << 62))
                .unwrap()
                .to_string()
        ),
        Some("Duration") => json!(format!("{}.25s", random.random_range(-99..99))),
        Some("FieldMask") => json!("one,two.three"),
        Some("Struct") => json!({ "a": [1.5, null, { "b": "c" }] }),
        Some("ListValue") => json!([true, "x"]),
        Some("Value") => [json!(null), json!(""), json!([2.5])].choose(random).unwrap().clone(),
        Some("Any") => {
            json!({ "@type": "type.googleapis.com/google.protobuf.Duration", "value": "3s" })
        }
        _ => {
            let mut message = DynamicMessage::new(descriptor.clone());
            for field in descriptor.fields() {
                if !random.random_ratio(1, 1 + depth * depth) {
                    continue;
                }
                let (count, kind) = (random.random_range(0..3), field.kind());
                let value = match kind.as_message().filter(|_| field.is_map()) {
                    Some(entry) => {
                        let mut pair = |_| -> (MapKey, _) {
                            (
                                random_value(&entry.map_entry_key_field().kind(), random, depth)
                                    .into_map_key()
                                    .unwrap(),
                                random_value(&entry.map_entry_value_field().kind(), random, depth),
                            )
                        };
                        Field::Map((0..count).map(&mut pair).collect())
                    }
                    None if field.is_list() => Field::List(
                        (0..count).map(|_| random_value(&kind, random, depth)).collect(),
                    ),
                    None => random_value(&kind, random, depth),
                };
                message.set_field(&field, value);
            }
            return message;
        }
    };
    DynamicMessage::deserialize(descriptor.clone(), spelled).unwrap()
}

#[test]
fn random_messages_survive_json_and_fit_their_schemas() {
    let mut random = SmallRng::seed_from_u64(8);
    for method in service().methods() {
        let schemas =
            [schema::of_request(&method), schema::of_response(&method)].map(Value::Object);
        assert!(
            schemas.iter().all(|it| it["type"] == "object" && !it.to_string().contains("$ref"))
        );
        let validators = schemas.map(|schema| jsonschema::validator_for(&schema).unwrap());
        for _ in 0..200 {
            let encoded = random_message(&method.input(), &mut random, 0).encode_to_vec();
            let json = response(&method.output(), encoded.clone().into()).unwrap();
            validators[1].validate(&json).unwrap_or_else(|error| panic!("{error} in {json}"));
            // A model is offered only the names of an enum, though a newer server may send any number.
            let errors: Vec<_> = validators[0]
                .iter_errors(&json)
                .filter(|it| *it.instance().as_ref() != json!(3))
                .map(|it| it.to_string())
                .collect();
            assert!(errors.is_empty(), "{errors:?}");
            let sent = requests(&method, serde_json::from_str(&json.to_string()).unwrap())
                .unwrap()
                .remove(0);
            let [before, after] =
                [encoded, sent].map(|it| response(&method.input(), it.into()).unwrap());
            assert_eq!(before, after);
        }
    }
}

#[test]
fn loose_spellings_are_read_and_misfits_named() {
    let method = service().methods().next().unwrap();
    let loose = json!({ "bigNumber": 9_007_199_254_740_993_u64, "flag": "True", "colour": "deep red", "colours": "[\"green\"]", "small": "", "child": "{\"text\": 12}" });
    let strict = json!({ "big_number": "9007199254740993", "flag": true, "colour": "COLOUR_DEEP_RED", "colours": ["COLOUR_GREEN"], "child": { "text": "12" } });
    assert_eq!(requests(&method, loose).unwrap(), requests(&method, strict).unwrap());
    for (arguments, expected) in [
        (
            json!({ "child": { "txt": 1 } }),
            "Unknown argument \"child.txt\". The arguments there are: text,",
        ),
        (json!({ "colour": "blue" }), "`colour` must be one of COLOUR_UNSPECIFIED"),
        (json!({ "big_number": 1e18 }), "Send a large one as text"),
        (json!({ "left": "a", "right": {} }), "oneof"),
    ] {
        let error = requests(&method, arguments).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }
}

#[test]
fn a_payload_of_an_unknown_type_is_kept_as_bytes() {
    let descriptor = service().methods().next().unwrap().output();
    let any =
        prost_types::Any { type_url: "type.googleapis.com/other.Thing".into(), value: vec![8, 1] }
            .encode_to_vec();
    let (field, mut message) =
        (descriptor.get_field_by_name("payload").unwrap(), DynamicMessage::new(descriptor.clone()));
    message.set_field(
        &field,
        Field::Message(
            DynamicMessage::decode(field.kind().as_message().unwrap().clone(), any.as_slice())
                .unwrap(),
        ),
    );
    assert_eq!(
        response(&descriptor, message.encode_to_vec().into()).unwrap()["payload"]["value"],
        json!({ "type_url": "type.googleapis.com/other.Thing", "base64": "CAE=" })
    );
}
