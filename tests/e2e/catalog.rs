//! Checks over every tool, and the reference that is generated from them.

use std::{collections::BTreeSet, fmt::Write};

use chancery_runtime::contract::contract;
use serde_json::Value;

use crate::support::Folder;

async fn tools() -> Vec<Value> {
    let (folder, mut tools) = (Folder::new(""), Vec::new());
    for flags in [&[][..], &["--toolsets", "research"]] {
        tools.append(folder.json(&[&["tools"], flags].concat()).await.as_array_mut().unwrap());
    }
    tools
}

#[tokio::test]
async fn the_list_stays_small() {
    let read_by_models = tools()
        .await
        .iter()
        .map(|it| format!("{}{}{}", it["name"], it["description"], it["inputSchema"]).len())
        .sum::<usize>();
    assert!(read_by_models <= 48_000, "{read_by_models} bytes");
}

/// What some client or model provider is known to reject.
fn lint(schema: &Value, at: &str) {
    let keywords = schema.as_object().unwrap_or_else(|| panic!("{at} is a bare {schema}"));
    for banned in ["$ref", "$defs", "oneOf", "allOf", "not"] {
        assert!(!keywords.contains_key(banned), "{at} uses {banned}");
    }
    if let Some(choices) = schema["anyOf"].as_array() {
        return choices.iter().for_each(|choice| lint(choice, at));
    }
    // A value of a SQL result can be of any type.
    if keywords.keys().eq(["description"]) {
        return;
    }
    match schema["type"].as_str().unwrap_or_else(|| panic!("{at} needs exactly one type")) {
        "array" => lint(&schema["items"], at),
        _ => {
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                assert!(
                    name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_'),
                    "{at}.{name} is not snake_case"
                );
                assert!(
                    property["description"].as_str().is_some_and(|text| !text.is_empty()),
                    "{at}.{name} is not described"
                );
                lint(property, &format!("{at}.{name}"));
            }
        }
    }
}

#[tokio::test]
async fn every_tool_suits_every_client() {
    let tools = tools().await;
    assert_eq!(
        tools.len(),
        contract().rpcs().iter().filter(|rpc| rpc.rules.tool.is_some()).count(),
        "two tools share a name"
    );
    for tool in &tools {
        let name = tool["name"].as_str().unwrap();
        assert!(
            name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
                && "chancery".len() + name.len() < 60,
            "{name}"
        );
        for side in ["inputSchema", "outputSchema"] {
            assert_eq!(tool[side]["type"], "object", "{name}");
            assert!(tool[side].get("anyOf").is_none(), "{name}");
            lint(&tool[side], name);
        }
        assert!(
            !tool["inputSchema"].to_string().contains(r#""anyOf":"#),
            "{name}: an argument has no type"
        );
        let (hints, arguments) = (&tool["annotations"], &tool["inputSchema"]["properties"]);
        assert!(
            ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"]
                .iter()
                .all(|hint| hints[hint].is_boolean()),
            "{name}"
        );
        let rpc = contract().rpcs().iter().find(|rpc| rpc.action == name).unwrap();
        assert_eq!(hints["readOnlyHint"], !rpc.may_write(), "{name}");
        // A read with a `makes_write` field is idempotent without one.
        assert!(
            arguments.get("request_id").is_some() != rpc.read_only
                || rpc.read_only && rpc.may_write(),
            "{name}: writes take request_id"
        );
        assert_eq!(
            arguments.get("page_token").is_some(),
            tool["outputSchema"]["properties"].get("next_page_token").is_some(),
            "{name}"
        );
    }
}

#[test]
fn an_rpc_is_named_as_its_tool_and_administration_is_never_one() {
    for rpc in contract().rpcs() {
        let name = rpc.rules.tool.as_ref().map(|tool| &tool.name).or(rpc
            .rules
            .prompt
            .as_ref()
            .map(|prompt| &prompt.name));
        if name.is_some() || rpc.rules.resource.is_some() {
            assert!(name.is_none_or(|name| *name == rpc.action), "{}", rpc.action);
            assert_eq!(
                rpc.rules.access(),
                chancery_proto::options::Access::Staff,
                "{}",
                rpc.action
            );
            assert!(!rpc.rules.toolset.is_empty(), "{}", rpc.action);
        }
    }
    let actions: BTreeSet<_> = contract().rpcs().iter().map(|rpc| &rpc.action).collect();
    assert_eq!(
        actions.len(),
        contract().rpcs().len(),
        "the audit log could not tell two RPCs apart"
    );
}

#[tokio::test]
async fn every_tool_matches_its_snapshot() {
    let mut settings = insta::Settings::clone_current();
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    let tools = tools().await;
    settings.bind(|| {
        for tool in tools {
            insta::assert_snapshot!(tool["name"].as_str().unwrap(), format!("{tool:#}"));
        }
    });
}

#[tokio::test]
async fn the_tool_reference_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tools.md");
    let expected = reference(&tools().await);
    if std::env::var("INSTA_UPDATE").as_deref() == Ok("always") {
        std::fs::write(path, &expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == expected,
        "docs/tools.md is stale; run INSTA_UPDATE=always cargo test catalog"
    );
}

fn reference(tools: &[Value]) -> String {
    let mut page = "# Tool reference\n\nGenerated from the `.proto` files by `INSTA_UPDATE=always cargo test catalog`. \
        [Using the tools](mcp.md) has the rules that all tools share. Text takes up to 500 characters unless a limit is given.\n"
        .to_owned();
    for toolset in contract().toolsets() {
        write!(page, "\n## Toolset `{toolset}`\n").unwrap();
        for rpc in contract().rpcs().iter().filter(|rpc| rpc.rules.toolset == toolset) {
            let (action, description) = (&rpc.action, &rpc.description);
            if let Some(tool) = tools.iter().find(|tool| tool["name"] == *action) {
                let effect = if rpc.read_only { "Reads" } else { "Writes" };
                write!(
                    page,
                    "\n### `{action}`\n\n{description}\n\n{effect}. gRPC: `{}`.\n",
                    &rpc.uri.path()[1..]
                )
                .unwrap();
                page += &arguments(&tool["inputSchema"]);
                write!(page, "\nResult: {}.\n", result(&tool["outputSchema"])).unwrap();
            }
            if let Some(resource) = &rpc.rules.resource {
                write!(page, "\n### Resource `{}`\n\n{description}\n", resource.uri).unwrap();
            } else if rpc.rules.prompt.is_some() {
                let names: Vec<_> = rpc.request.fields.iter().map(|field| field.name()).collect();
                write!(page, "\n### Prompt `{action}({})`\n\n{description}\n", names.join(", "))
                    .unwrap();
            }
        }
    }
    page
}

fn arguments(schema: &Value) -> String {
    let rows = schema["properties"].as_object().unwrap().iter().map(|(name, argument)| {
        let words = argument["enum"].as_array().map(|words| {
            words.iter().map(|word| format!("`{}`", word.as_str().unwrap())).collect::<Vec<_>>()
        });
        let kind = argument["format"].as_str().or(argument["type"].as_str()).unwrap();
        let mut notes = vec![words.map_or(kind.to_owned(), |words| words.join(", "))];
        notes.extend(
            schema["required"]
                .as_array()
                .filter(|names| names.contains(&name.as_str().into()))
                .map(|_| "required".to_owned()),
        );
        for (keyword, label) in [
            ("minimum", "from"),
            ("maximum", "up to"),
            ("maxLength", "length up to"),
            ("default", "default"),
        ] {
            notes.extend(argument.get(keyword).map(|value| format!("{label} {value}")));
        }
        format!(
            "| `{name}` | {} | {} |\n",
            notes.join("; "),
            argument["description"].as_str().unwrap()
        )
    });
    let rows: String = rows.collect();
    if rows.is_empty() {
        rows
    } else {
        format!("\n| Argument | Type | Meaning |\n|---|---|---|\n{rows}")
    }
}

fn result(schema: &Value) -> String {
    let fields = schema["properties"].as_object().unwrap().iter().map(|(name, field)| {
        match [field, &field["items"]].into_iter().find(|inner| inner.get("properties").is_some()) {
            Some(inner) => format!("`{name}` ({})", result(inner)),
            None => format!("`{name}`"),
        }
    });
    fields.collect::<Vec<_>>().join(", ")
}
