//! Any gRPC service, known only by its descriptors.

mod client;
mod descriptors;
mod json;
mod schema;

use std::sync::Arc;

use chancery_runtime::Result;
use heck::ToSnakeCase;
use prost_reflect::MethodDescriptor;
use prost_types::method_options::IdempotencyLevel;
use rmcp::model::{Tool, ToolAnnotations};
use serde_json::Value;

pub use self::client::Client;
use super::{
    Entry, Offer, Target,
    names::{Candidate, Given, Namer},
};

fn candidate(method: &MethodDescriptor) -> Candidate {
    let (service, name) = (method.parent_service(), method.name());
    Candidate {
        original: format!("{}/{name}", service.full_name()),
        short: name.to_snake_case(),
        long: service
            .full_name()
            .split_once('.')
            .filter(|_| is_ambiguous(method))
            .map_or(service.name(), |_| service.full_name())
            .to_snake_case()
            + "_"
            + &name.to_snake_case(),
        aliases: vec![
            name.into(),
            method.full_name().into(),
            format!("{}/{name}", service.name()),
            format!("{}.{name}", service.name()),
            service.name().into(),
            service.full_name().into(),
        ],
    }
}

/// Whether another package has a service of the same name.
fn is_ambiguous(method: &MethodDescriptor) -> bool {
    method.parent_pool().services().filter(|it| it.name() == method.parent_service().name()).count()
        > 1
}

pub(super) fn offer(description: &Value, namer: &Namer, names: &mut Given) -> Result<Offer> {
    let (services, remarks) = descriptors::services(description)?;
    let methods = services
        .iter()
        .flat_map(|service| service.methods())
        .map(|method| (candidate(&method), method));
    let methods: Vec<_> = methods.filter(|(candidate, _)| namer.is_offered(candidate)).collect();
    *names = namer.assign(methods.iter().map(|(candidate, _)| candidate), names);
    let tools = methods.into_iter().map(|(candidate, method)| {
        let level =
            method.method_descriptor_proto().options.as_ref().map(|it| it.idempotency_level());
        let read_only = level == Some(IdempotencyLevel::NoSideEffects)
            || namer.is_declared_read_only(&candidate);
        let hints = ToolAnnotations::new()
            .read_only(read_only)
            .destructive(!read_only)
            .idempotent(read_only || level == Some(IdempotencyLevel::Idempotent))
            .open_world(true);
        let description = schema::comment(&method.parent_file(), method.path())
            .unwrap_or_else(|| format!("Calls {}.", candidate.original));
        let listing =
            Tool::new(names[&candidate.original].clone(), description, schema::of_request(&method));
        let listing = listing
            .with_raw_output_schema(Arc::new(schema::of_response(&method)))
            .with_annotations(hints);
        Arc::new(Entry {
            listing,
            read_only,
            original: candidate.original,
            target: Target::Method(method),
        })
    });
    Ok(Offer { tools: tools.collect(), remarks, ..Offer::default() })
}
