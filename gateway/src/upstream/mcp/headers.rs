//! `x-mcp-header`: tool arguments that a client mirrors into `Mcp-Param-*` headers.

use serde_json::Value;

pub struct HeaderBinding {
    /// Property names, from the root of the arguments.
    path: Vec<String>,
    pub header: String,
}

/// MCP allows the annotation at any depth that a chain of `properties` reaches.
pub fn find_bindings(schema: &Value) -> Vec<HeaderBinding> {
    let mut bindings = Vec::new();
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let own = property["x-mcp-header"].as_str().map(|suffix| HeaderBinding {
            path: Vec::new(),
            header: format!("mcp-param-{suffix}"),
        });
        for mut binding in own.into_iter().chain(find_bindings(property)) {
            binding.path.insert(0, name.clone());
            bindings.push(binding);
        }
    }
    bindings
}

impl HeaderBinding {
    /// `None` for an argument that is absent, null or not a primitive.
    pub fn get_value(&self, arguments: &Value) -> Option<String> {
        match self.path.iter().try_fold(arguments, |value, name| value.get(name))? {
            Value::String(text) => Some(text.clone()),
            primitive @ (Value::Bool(_) | Value::Number(_)) => Some(primitive.to_string()),
            _ => None,
        }
    }
}
