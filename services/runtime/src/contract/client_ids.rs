//! Finds the client ids in an encoded reply, so that no handler has to list them for the audit event.

use std::collections::HashMap;

use prost::{
    DecodeError,
    encoding::{DecodeContext, WireType, decode_key, decode_varint, int64, skip_field},
};

use super::{FieldKind, Shape};

/// The fields of one message type that hold a client id or lead to one, by field number.
#[derive(Clone, Default)]
pub struct ClientIdFields(Vec<(u32, Target)>);

#[derive(Clone)]
enum Target {
    ClientId,
    Message(ClientIdFields),
}

impl ClientIdFields {
    /// Also registers `shape` and the messages in it under their full names, if they hold a client id.
    pub(super) fn compile(shape: &Shape, registry: &mut HashMap<String, Self>) -> Self {
        let targets = shape.fields.iter().filter_map(|field| {
            let target = match &field.kind {
                FieldKind::Int64 if field.name() == "client_id" || field.rules.is_client_id => {
                    Target::ClientId
                }
                FieldKind::Message(shape) => Target::Message(
                    Some(Self::compile(shape, registry)).filter(|fields| !fields.is_empty())?,
                ),
                _ => return None,
            };
            Some((field.descriptor.number(), target))
        });
        let fields = Self(targets.collect());
        if !fields.is_empty() {
            registry.insert(shape.descriptor.full_name().to_owned(), fields.clone());
        }
        fields
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Appends the ids in `encoded` to `client_ids`. Other fields are skipped without being decoded.
    pub fn collect_ids(
        &self,
        mut encoded: &[u8],
        client_ids: &mut Vec<i64>,
    ) -> Result<(), DecodeError> {
        while !encoded.is_empty() {
            let (number, wire_type) = decode_key(&mut encoded)?;
            match self.0.iter().find(|(candidate, _)| *candidate == number) {
                Some((_, Target::ClientId)) => {
                    int64::merge_repeated(
                        wire_type,
                        client_ids,
                        &mut encoded,
                        DecodeContext::default(),
                    )?;
                }
                Some((_, Target::Message(fields))) if wire_type == WireType::LengthDelimited => {
                    let length = decode_varint(&mut encoded)? as usize;
                    let (message, rest) = encoded.split_at(length.min(encoded.len()));
                    fields.collect_ids(message, client_ids)?;
                    encoded = rest;
                }
                _ => skip_field(wire_type, number, &mut encoded, DecodeContext::default())?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use chancery_proto::{
        directory::{ClientSummary, ListClientsResponse},
        tasks::{GetTaskResponse, Task},
    };
    use prost::Name;

    use crate::contract::contract;

    fn collect_ids<T: Name>(reply: &T) -> Vec<i64> {
        let mut client_ids = Vec::new();
        let fields = contract().get_client_id_fields(&T::full_name()).unwrap();
        fields.collect_ids(&reply.encode_to_vec(), &mut client_ids).unwrap();
        client_ids
    }

    #[test]
    fn ids_are_found_by_name_and_by_option_at_any_depth() {
        let task = Task { id: 3, case_id: Some(4), client_id: Some(300), ..Task::default() };
        assert_eq!(collect_ids(&task), [300]);
        assert_eq!(collect_ids(&GetTaskResponse { task: Some(task) }), [300]);

        let clients = [7, 9].map(|id| ClientSummary { id, name: "A".into(), ..Default::default() });
        assert_eq!(
            collect_ids(&ListClientsResponse { clients: clients.into(), ..Default::default() }),
            [7, 9]
        );
    }
}
