//! `/mcp/compact`: three tools that reach all the others, for clients that take only a few.

use std::cmp::Reverse;

use chancery_runtime::{
    Error, Result,
    text::{fold, quote},
};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub const FIND: &str = "find_tools";
pub const DESCRIBE: &str = "describe_tool";
pub const CALL: &str = "call_tool";
const MOST_FOUND: usize = 15;

pub fn tools(read_only: bool) -> Vec<Tool> {
    let name =
        json!({ "type": "string", "description": "The tool's name, as find_tools gives it." });
    let tool = |name: &'static str,
                description: &'static str,
                properties: Value,
                required: &[&str],
                read_only: bool| {
        let schema: JsonObject = serde_json::from_value(json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })).unwrap_or_default();
        Tool::new(name, description, schema).with_annotations(
            ToolAnnotations::new()
                .read_only(read_only)
                .destructive(!read_only)
                .idempotent(read_only)
                .open_world(name == CALL),
        )
    };
    let query = json!({ "type": "string", "description": "Words for what you want to do. Leave it out to list every tool." });
    let arguments =
        json!({ "type": "object", "description": "Its arguments, as describe_tool gives them." });
    vec![
        tool(
            FIND,
            "Finds the firm's tools for clients, cases, tasks, documents, databases, files and more.",
            json!({ "query": query }),
            &[],
            true,
        ),
        tool(
            DESCRIBE,
            "Gives a tool's description, arguments and result.",
            json!({ "name": name }),
            &["name"],
            true,
        ),
        tool(
            CALL,
            "Calls a tool.",
            json!({ "name": name, "arguments": arguments }),
            &["name"],
            read_only,
        ),
    ]
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Named {
    name: String,
    #[serde(default)]
    arguments: Value,
}

fn read<T: DeserializeOwned>(arguments: JsonObject) -> Result<T> {
    serde_json::from_value(arguments.into())
        .map_err(|error| Error::invalid(format!("The arguments do not fit: {error}.")))
}

/// The tool that `call_tool` names, and its arguments.
pub fn inner_call(
    arguments: JsonObject,
    is_known: impl Fn(&str) -> bool,
) -> Result<(String, JsonObject)> {
    let Named { name, arguments } = read(arguments)?;
    let arguments = match arguments {
        Value::Null => Ok(JsonObject::new()),
        Value::String(text) => serde_json::from_str(&text),
        other => serde_json::from_value(other),
    };
    let arguments = arguments.map_err(|_| Error::invalid("`arguments` must be an object."))?;
    if is_known(&name) { Ok((name, arguments)) } else { Err(unknown(&name)) }
}

fn unknown(name: &str) -> Error {
    Error::not_found(format!(
        "There is no tool {}. {FIND} gives the ones you can use.",
        quote(name)
    ))
}

pub fn describe(offered: Vec<Tool>, arguments: JsonObject) -> Result<Value> {
    let Named { name, .. } = read(arguments)?;
    offered
        .iter()
        .find(|tool| tool.name == name)
        .map(|tool| json!(tool))
        .ok_or_else(|| unknown(&name))
}

pub fn find(offered: Vec<Tool>, arguments: JsonObject) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Search {
        query: Option<String>,
    }
    let query = fold(&read::<Search>(arguments)?.query.unwrap_or_default());
    // A word's start stands for all of its forms.
    let words: Vec<_> = query
        .split(|it: char| !it.is_alphanumeric())
        .filter(|it| it.len() > 2)
        .take(30)
        .map(|it| it[..it.floor_char_boundary(5)].trim_end_matches('s'))
        .collect();
    let score = |tool: &Tool| {
        let (name, description) =
            (fold(&tool.name), fold(tool.description.as_deref().unwrap_or_default()));
        words
            .iter()
            .map(|word| {
                3 * usize::from(name.contains(word)) + usize::from(description.contains(word))
            })
            .sum::<usize>()
    };
    let mut found: Vec<_> = offered
        .iter()
        .map(|tool| (score(tool), tool))
        .filter(|(score, _)| *score > 0 || words.is_empty())
        .collect();
    found.sort_by_key(|(score, tool)| {
        (Reverse(*score), tool.name.len() * usize::from(!words.is_empty()))
    });
    let most = if words.is_empty() { 20 * MOST_FOUND } else { MOST_FOUND };
    let tools = found.iter().take(most).map(|(_, tool)| {
        let summary: String = tool
            .description
            .as_deref()
            .unwrap_or_default()
            .chars()
            .take(if words.is_empty() { 100 } else { 300 })
            .collect();
        json!({ "name": tool.name, "description": summary })
    });
    Ok(json!({ "tools": tools.collect::<Vec<_>>(), "truncated": found.len() > most }))
}
