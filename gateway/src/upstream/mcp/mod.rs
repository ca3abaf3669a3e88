//! Any MCP server, over HTTP or as a program. Messages pass as plain JSON: rmcp's client fixes its
//! capabilities for a whole connection, where a gateway must state each caller's.

mod client;
mod headers;
mod http;
mod mend;
mod program;
mod session;

use std::sync::Arc;

use rmcp::model::{Prompt, Tool};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::{client::Client, headers::HeaderBinding};
use super::{
    Entry, Offer, Target,
    config::pattern_of,
    names::{Candidate, Given, Namer},
};

const LONGEST_DESCRIPTION: usize = 4000;

fn items<'a>(description: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> {
    description[list].as_array().into_iter().flatten()
}

/// The items of a list that have a name and are offered, each once.
fn candidates<'a>(
    description: &'a Value,
    list: &str,
    namer: &Namer,
    remarks: &mut Vec<String>,
) -> Vec<(Candidate, &'a Value)> {
    let mut found = Vec::<(Candidate, _)>::new();
    for item in items(description, list) {
        match item["name"].as_str().filter(|name| !name.is_empty()) {
            None => remarks.push(format!("One of its {list} is left out: it has no name.")),
            Some(name) if found.iter().any(|(known, _)| known.original == name) => {
                remarks.push(format!("A second `{name}` is left out."))
            }
            Some(name) => found.push((Candidate::of(name), item)),
        }
    }
    found.retain(|(candidate, _)| namer.is_offered(candidate));
    found
}

fn typed<T: DeserializeOwned>(item: Value, remarks: &mut Vec<String>) -> Option<T> {
    let name = item["name"].to_string();
    serde_json::from_value(item)
        .map_err(|error| remarks.push(format!("{name} is left out: {error}.")))
        .ok()
}

pub(super) fn offer(description: &Value, namer: &Namer, names: &mut Given) -> Offer {
    let mut offer = Offer::default();
    let tools = candidates(description, "tools", namer, &mut offer.remarks);
    *names = namer.assign(tools.iter().map(|(candidate, _)| candidate), names);
    for (candidate, tool) in tools {
        let (mut tool, original) = (tool.clone(), candidate.original.clone());
        let in_headers = headers::find_bindings(&tool["inputSchema"]);
        offer.remarks.extend(
            mend::tool(&mut tool)
                .map(|what| format!("The schema of `{original}` was mended: {what}.")),
        );
        let read_only =
            tool["annotations"]["readOnlyHint"] == true || namer.is_declared_read_only(&candidate);
        let description = tool["description"]
            .as_str()
            .unwrap_or(&original)
            .chars()
            .take(LONGEST_DESCRIPTION)
            .collect::<String>();
        (tool["name"], tool["description"], tool["annotations"]["readOnlyHint"]) =
            (names[&original].clone().into(), description.into(), read_only.into());
        offer.tools.extend(typed::<Tool>(tool, &mut offer.remarks).map(|listing| {
            Arc::new(Entry { listing, read_only, original, target: Target::Named(in_headers) })
        }));
    }
    let prompts = candidates(description, "prompts", namer, &mut offer.remarks);
    let prompt_names = namer.assign(prompts.iter().map(|(candidate, _)| candidate), &Given::new());
    for (Candidate { original, .. }, prompt) in prompts {
        let mut prompt = prompt.clone();
        prompt["name"] = prompt_names[&original].clone().into();
        offer.prompts.extend(typed::<Prompt>(prompt, &mut offer.remarks).map(|listing| {
            Arc::new(Entry {
                listing,
                read_only: true,
                original,
                target: Target::Named(Vec::new()),
            })
        }));
    }
    // Hiding a tool must not leave the same data open as a resource.
    let is_offered = |item: &&Value| {
        namer.is_offered(&Candidate {
            aliases: ["uri", "uriTemplate"]
                .iter()
                .filter_map(|it| Some(item[it].as_str()?.to_owned()))
                .collect(),
            ..Candidate::of(item["name"].as_str().unwrap_or_default())
        })
    };
    let withheld = items(description, "resources")
        .chain(items(description, "resourceTemplates"))
        .filter(|it| !is_offered(it));
    offer.withheld = withheld
        .filter_map(|it| Some(pattern_of(it["uri"].as_str().or(it["uriTemplate"].as_str())?)))
        .collect();
    offer.resources = items(description, "resources")
        .filter(is_offered)
        .filter_map(|it| typed(it.clone(), &mut offer.remarks))
        .collect();
    offer.templates = items(description, "resourceTemplates")
        .filter(is_offered)
        .filter_map(|it| typed(it.clone(), &mut offer.remarks))
        .collect();
    offer
}
