//! `tools` and `call`, which go through the gateway just as an assistant does.

use anyhow::{Context, Result, bail};
use chancery_gateway::client::{McpClient, Selection};
use serde_json::{Map, Value, json};

use super::Desk;
use crate::{cli::Narrowing, output};

pub async fn list(desk: &Desk, narrowing: Narrowing) -> Result<()> {
    let mut result = request(desk, narrowing.into(), "tools/list", json!({})).await?;
    let mut tools: Vec<Value> = serde_json::from_value(result["tools"].take())?;
    for tool in tools.iter_mut().filter(|_| !desk.output.json) {
        let description = tool["description"].as_str().unwrap_or_default();
        tool["summary"] = description.split_inclusive(". ").next().into();
        tool["writes"] = (tool["annotations"]["readOnlyHint"] != true).into();
    }
    desk.output.table(tools, &["name", "writes", "summary"])
}

pub async fn call(desk: &Desk, tool: &str, arguments: String) -> Result<()> {
    let arguments =
        if arguments == "-" { std::io::read_to_string(std::io::stdin())? } else { arguments };
    let arguments: Map<String, Value> = serde_json::from_str(&arguments).context(
        r#"INVALID_ARGUMENT: The arguments must be a JSON object, such as '{"task_id": 1}'"#,
    )?;
    let content = result_of(desk, tool, arguments.into()).await?;
    output::line(if desk.output.json { format!("{content}") } else { format!("{content:#}") })
}

pub async fn result_of(desk: &Desk, tool: &str, arguments: Value) -> Result<Value> {
    let mut result = request(
        desk,
        Selection::default(),
        "tools/call",
        json!({ "name": tool, "arguments": arguments }),
    )
    .await?;
    if result["isError"] == true {
        bail!("{}", result["content"][0]["text"].as_str().unwrap_or_default());
    }
    // An upstream's tool may give only content.
    let field = if result["structuredContent"].is_null() { "content" } else { "structuredContent" };
    Ok(result[field].take())
}

async fn request(desk: &Desk, selection: Selection, method: &str, params: Value) -> Result<Value> {
    McpClient::new(desk.transport.clone(), selection)
        .request(method, params)
        .await?
        .map_err(anyhow::Error::msg)
}
