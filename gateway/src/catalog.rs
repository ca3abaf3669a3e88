//! Every service's tools, resources and prompts, merged into one list that never changes.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use chancery_runtime::contract::{Rpc, contract};
use rmcp::model::{Prompt, PromptArgument, Resource, Tool, ToolAnnotations};

use crate::schema;

pub const RESOURCE_TYPE: &str = "application/json";

pub struct Catalog {
    pub tools: Shelf<Tool>,
    pub resources: Shelf<Resource>,
    pub prompts: Shelf<Prompt>,
}

/// RPCs by the name that MCP knows them under. Listings are made on first use, which a single
/// call from the command line never pays for.
pub struct Shelf<Listing> {
    by_name: BTreeMap<&'static str, (&'static Rpc, OnceLock<Listing>)>,
    describe: fn(&'static str, &'static Rpc) -> Listing,
}

impl Catalog {
    pub fn merge() -> Self {
        Self {
            tools: Shelf::of(|rpc| Some(&rpc.rules.tool.as_ref()?.name), tool),
            resources: Shelf::of(|rpc| Some(&rpc.rules.resource.as_ref()?.uri), resource),
            prompts: Shelf::of(|rpc| Some(&rpc.rules.prompt.as_ref()?.name), prompt),
        }
    }
}

impl<Listing: Clone> Shelf<Listing> {
    fn of(
        name: fn(&'static Rpc) -> Option<&'static String>,
        describe: fn(&'static str, &'static Rpc) -> Listing,
    ) -> Self {
        let named = contract()
            .rpcs()
            .iter()
            .filter_map(|rpc| Some((name(rpc)?.as_str(), (rpc, OnceLock::new()))));
        Self { by_name: named.collect(), describe }
    }

    pub fn get(&self, name: &str) -> Option<&'static Rpc> {
        self.by_name.get(name).map(|(rpc, _)| *rpc)
    }

    pub fn list(&self, offered: impl Fn(&Rpc) -> bool) -> Vec<Listing> {
        let entries = self.by_name.iter().filter(|(_, (rpc, _))| offered(rpc));
        entries
            .map(|(name, (rpc, listing))| {
                listing.get_or_init(|| (self.describe)(name, rpc)).clone()
            })
            .collect()
    }
}

fn tool(name: &'static str, rpc: &'static Rpc) -> Tool {
    let hints = rpc.rules.tool.clone().unwrap_or_default();
    let annotations = ToolAnnotations::new()
        .read_only(!rpc.may_write())
        .destructive(hints.destructive)
        .idempotent(hints.idempotent || rpc.read_only)
        .open_world(hints.open_world);
    Tool::new(name, rpc.description.as_str(), schema::input(&rpc.request))
        .with_title(title(name))
        .with_raw_output_schema(Arc::new(schema::output(&rpc.response)))
        .with_annotations(annotations)
}

fn resource(uri: &'static str, rpc: &'static Rpc) -> Resource {
    Resource::new(uri, &rpc.action)
        .with_title(title(&rpc.action))
        .with_description(&rpc.description)
        .with_mime_type(RESOURCE_TYPE)
}

fn prompt(name: &'static str, rpc: &'static Rpc) -> Prompt {
    let arguments = rpc.request.fields.iter().map(|field| {
        PromptArgument::new(field.name())
            .with_description(field.description())
            .with_required(field.rules.required)
    });
    Prompt::new(name, Some(&rpc.description), Some(arguments.collect())).with_title(title(name))
}

/// "Create task" for `create_task`.
fn title(name: &str) -> String {
    let (first, rest) = name.split_at(1);
    first.to_uppercase() + &rest.replace('_', " ")
}
