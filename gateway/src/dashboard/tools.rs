//! A form for trying any tool, made from its schema.

use std::time::Instant;

use askama::Template;
use axum::response::Response;
use chancery_runtime::{Error, Result};
use rmcp::model::Tool;
use serde_json::{Value, json};

use super::Viewer;
use crate::web::{Form, html};

/// Keeps an argument's name apart from the form's own fields.
const PREFIX: &str = "argument.";

struct Input {
    name: String,
    description: String,
    is_required: bool,
    /// `choice`, `text`, `long`, `date`, `number` or `json`.
    kind: &'static str,
    choices: Vec<String>,
    default: String,
}

fn inputs(tool: &Tool) -> Vec<Input> {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let properties =
        tool.input_schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    let inputs = properties.map(|(name, schema)| {
        let flags = (schema["type"] == "boolean").then(|| vec![json!(true), json!(false)]);
        let choices: Vec<_> = schema["enum"]
            .as_array()
            .cloned()
            .or(flags)
            .unwrap_or_default()
            .iter()
            .map(plain)
            .collect();
        let kind = match schema["type"].as_str() {
            _ if !choices.is_empty() => "choice",
            Some("integer" | "number") => "number",
            Some("array" | "object") => "json",
            _ if schema["format"] == "date" => "date",
            _ if schema["maxLength"].as_u64() > Some(1000) => "long",
            _ => "text",
        };
        Input {
            is_required: tool
                .input_schema
                .get("required")
                .and_then(Value::as_array)
                .is_some_and(|it| it.contains(&json!(name))),
            description: schema["description"].as_str().unwrap_or_default().into(),
            default: schema.get("default").map(plain).unwrap_or_default(),
            name: name.clone(),
            kind,
            choices,
        }
    });
    inputs.collect()
}

#[derive(Template)]
#[template(path = "tools.html")]
struct Choose {
    v: Viewer,
    tools: Vec<Tool>,
    chosen: Option<(Tool, Vec<Input>)>,
}

impl Choose {
    fn only_reads(&self, tool: &Tool) -> bool {
        tool.annotations.as_ref().is_some_and(|it| it.read_only_hint == Some(true))
    }
}

pub async fn choose(v: Viewer) -> Result<Response> {
    v.gateway.upstream_catalog().await?;
    let (tools, name) = (
        v.gateway.tools(&v.visit()),
        Some(v.param("tool")).filter(|it| !it.is_empty()).unwrap_or("whoami"),
    );
    let chosen =
        tools.iter().find(|tool| tool.name == name).map(|tool| (tool.clone(), inputs(tool)));
    html(Choose { v, tools, chosen })
}

pub async fn call(v: Viewer, form: Form) -> Result<Response> {
    #[derive(Template)]
    #[template(path = "tool_result.html")]
    struct Called {
        is_error: bool,
        text: String,
        milliseconds: f64,
    }
    let tool = v
        .gateway
        .tools(&v.visit())
        .into_iter()
        .find(|tool| tool.name == form.get("tool"))
        .ok_or_else(|| Error::not_found("There is no such tool."))?;
    let arguments = inputs(&tool).into_iter().filter_map(|input| {
        let given =
            Some(form.get(&format!("{PREFIX}{}", input.name))).filter(|it| !it.is_empty())?;
        let is_text = matches!(input.kind, "text" | "long" | "date")
            || tool.input_schema["properties"][&input.name]["type"] == "string";
        Some((
            input.name,
            serde_json::from_str(given).ok().filter(|_| !is_text).unwrap_or_else(|| given.into()),
        ))
    });
    let started = Instant::now();
    let result = v.gateway.call_named(&v.visit(), &tool.name, arguments.collect()).await;
    // The call may have run. An error response makes the browser keep `request_id` for the retry.
    if let Err(error) = &result
        && error.is_unanswered()
    {
        return Err(error.clone());
    }
    let milliseconds = started.elapsed().as_secs_f64() * 1000.0;
    html(Called {
        is_error: result.is_err(),
        text: result.map_or_else(|error| error.to_string(), |it| format!("{it:#}")),
        milliseconds,
    })
}
