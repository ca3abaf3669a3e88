//! Rewrites a tool's schemas into what every client and model provider accepts. A mended schema
//! allows all that the original did, and the upstream still checks its own arguments.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "null", "array", "object"];
const CHOICES: [&str; 3] = ["anyOf", "oneOf", "allOf"];
/// Hard to keep true once references are cut, or rejected by some provider.
const DROPPED: [&str; 14] = [
    "$schema",
    "$id",
    "$defs",
    "definitions",
    "not",
    "if",
    "then",
    "else",
    "prefixItems",
    "dependentSchemas",
    "unevaluatedProperties",
    "contains",
    "propertyNames",
    "x-mcp-header",
];
const MOST_SCHEMAS: usize = 2000;
const DEEPEST: usize = 24;

struct Mender<'a> {
    root: &'a Value,
    following: Vec<&'a str>,
    seen: usize,
    faults: BTreeSet<&'static str>,
}

/// Says what was at fault, if anything was. What is only unpopular is changed without a word.
pub fn tool(tool: &mut Value) -> Option<String> {
    let mut faults = BTreeSet::new();
    for side in ["inputSchema", "outputSchema"] {
        let Some(root) = tool.get(side).cloned().or((side == "inputSchema").then_some(Value::Null))
        else {
            continue;
        };
        let mut mender = Mender { root: &root, following: Vec::new(), seen: 0, faults };
        let mut schema = mender.schema(&root, 0);
        faults = mender.faults;
        let is_plain = schema.get("type") == Some(&json!("object"))
            && !CHOICES.iter().any(|it| schema.contains_key(*it));
        if side == "outputSchema" && !is_plain {
            tool.as_object_mut().map(|it| it.remove(side));
            continue;
        }
        if !is_plain {
            faults.insert("its root was not a plain object");
            flatten(&mut schema);
        }
        tool[side] = schema.into();
    }
    if !tool["annotations"].is_object() {
        tool["annotations"] = json!({});
    }
    (!faults.is_empty()).then(|| faults.into_iter().collect::<Vec<_>>().join(", "))
}

/// Offers the properties of every choice, and requires none of them.
fn flatten(root: &mut Map<String, Value>) {
    let choices: Vec<_> = CHOICES
        .iter()
        .filter_map(|it| root.remove(*it))
        .flat_map(|it| it.as_array().cloned().unwrap_or_default())
        .collect();
    let mut properties =
        root.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    for (name, schema) in choices.iter().filter_map(|it| it["properties"].as_object()).flatten() {
        properties
            .entry(name)
            .and_modify(|known| {
                *known = if known == schema {
                    schema.clone()
                } else {
                    json!({ "anyOf": [known.clone(), schema] })
                }
            })
            .or_insert(schema.clone());
    }
    root.retain(|keyword, _| ["description", "required"].contains(&&**keyword));
    root.extend([("type".into(), "object".into()), ("properties".into(), properties.into())]);
}

impl<'a> Mender<'a> {
    fn schema(&mut self, given: &'a Value, depth: usize) -> Map<String, Value> {
        self.seen += 1;
        let Some(given) = given.as_object().filter(|_| depth < DEEPEST && self.seen < MOST_SCHEMAS)
        else {
            return Map::new();
        };
        let mut mended = Map::new();
        if let Some(reference) =
            given.get("$ref").and_then(Value::as_str).filter(|it| !self.following.contains(it))
        {
            let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
            self.faults.extend(target.is_none().then_some("a $ref leads nowhere"));
            self.following.push(reference);
            mended = target.map(|it| self.schema(it, depth + 1)).unwrap_or_default();
            self.following.pop();
        }
        for (keyword, value) in given
            .iter()
            .filter(|(keyword, _)| *keyword != "$ref" && !DROPPED.contains(&&***keyword))
        {
            match self.keyword(keyword, value, depth + 1) {
                // Choices that were cut short could match twice.
                Some(value) => drop(mended.insert(
                    if keyword == "oneOf" { "anyOf".into() } else { keyword.clone() },
                    value,
                )),
                None => drop(self.faults.insert("a keyword had a value that it cannot have")),
            }
        }
        if given.contains_key("prefixItems") {
            mended.remove("items");
        }
        if let Some(Value::Array(types)) = mended.get("type").cloned() {
            mended.remove("type");
            let items = mended.get("items").cloned().unwrap_or_else(|| json!({}));
            let choice = |kind: &Value| {
                if kind == "array" {
                    json!({ "type": kind, "items": items })
                } else {
                    json!({ "type": kind })
                }
            };
            mended.entry("anyOf").or_insert_with(|| types.iter().map(choice).collect());
        } else if mended.get("type").is_some_and(|it| it == "array") {
            mended.entry("items").or_insert_with(|| json!({}));
        }
        mended
    }

    fn keyword(&mut self, keyword: &str, value: &'a Value, depth: usize) -> Option<Value> {
        let is_type = |name: &Value| name.as_str().is_some_and(|it| TYPES.contains(&it));
        let keep_if = |holds: bool| holds.then(|| value.clone());
        match keyword {
            "properties" | "patternProperties" => Some(Value::Object(
                value
                    .as_object()?
                    .iter()
                    .map(|(name, it)| (name.clone(), self.schema(it, depth).into()))
                    .collect(),
            )),
            "anyOf" | "oneOf" | "allOf" => Some(
                value
                    .as_array()
                    .filter(|it| !it.is_empty())?
                    .iter()
                    .map(|it| Value::from(self.schema(it, depth)))
                    .collect(),
            ),
            "additionalProperties" if value.is_boolean() => Some(value.clone()),
            "items" | "additionalProperties" => Some(self.schema(value, depth).into()),
            "type" => keep_if(
                is_type(value)
                    || value.as_array().is_some_and(|it| !it.is_empty() && it.iter().all(is_type)),
            ),
            "required" => {
                keep_if(value.as_array().is_some_and(|it| it.iter().all(Value::is_string)))
            }
            "enum" => keep_if(value.as_array().is_some_and(|it| !it.is_empty())),
            "description" | "title" | "format" | "pattern" => keep_if(value.is_string()),
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "minLength"
            | "maxLength" | "minItems" | "maxItems" => keep_if(value.is_number()),
            _ => Some(value.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schemas_come_out_plain() {
        let node =
            json!({ "type": "object", "properties": { "next": { "$ref": "#/$defs/node" } } });
        let input = json!({ "$defs": { "node": node }, "oneOf": [
            { "properties": { "tree": { "$ref": "#/$defs/node" }, "any": true, "tags": { "type": "array" } } },
            { "properties": { "size": { "type": ["integer", "null"], "required": true }, "odd": { "type": "strng" } } },
        ] });
        let mut given = json!({ "inputSchema": input, "outputSchema": true });
        assert_eq!(
            tool(&mut given).unwrap(),
            "a keyword had a value that it cannot have, its root was not a plain object"
        );
        let properties = json!({
            "tree": { "type": "object", "properties": { "next": {} } }, "any": {}, "tags": { "type": "array", "items": {} },
            "size": { "anyOf": [{ "type": "integer" }, { "type": "null" }] }, "odd": {},
        });
        assert_eq!(
            given,
            json!({ "inputSchema": { "type": "object", "properties": properties }, "annotations": {} })
        );
    }
}
