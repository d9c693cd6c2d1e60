//! The HTTP headers in which a request of MCP 2026-07-28 repeats parts of its body. A server checks that they agree.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// The JSON-RPC error for a header that is missing or disagrees with the body.
pub const MISMATCH: i32 = -32020;

/// Whether a header, named in lower case, is one of these.
pub fn repeats_body(name: &str) -> bool {
    matches!(name, "mcp-method" | "mcp-name") || name.starts_with("mcp-param-")
}

/// The headers for a tool call, a listing or a task's poll. `schema` is the tool's input schema, or null.
pub fn for_request(method: &str, params: &Value, schema: &Value) -> Vec<(String, String)> {
    let mut headers = vec![("mcp-method".to_owned(), method.to_owned())];
    let name = params["name"].as_str().or(params["taskId"].as_str());
    headers.extend(name.map(|name| ("mcp-name".to_owned(), encode(name))));
    add_arguments(schema, &params["arguments"], &mut headers);
    headers
}

/// Adds each argument that `x-mcp-header` marks, at any depth of `properties`.
fn add_arguments(schema: &Value, arguments: &Value, headers: &mut Vec<(String, String)>) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let text = match &arguments[name] {
            Value::String(text) => encode(text),
            value @ (Value::Number(_) | Value::Bool(_)) => value.to_string(),
            object @ Value::Object(_) => {
                add_arguments(property, object, headers);
                continue;
            }
            Value::Null | Value::Array(_) => continue,
        };
        headers.extend(property["x-mcp-header"].as_str().map(|header| (format!("mcp-param-{header}"), text)));
    }
}

/// Wraps in Base64 what a header could not carry unchanged.
fn encode(text: &str) -> String {
    let looks_wrapped = text.starts_with("=?base64?") && text.ends_with("?=");
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text && !looks_wrapped;
    if is_plain { text.to_owned() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn marked_arguments_are_repeated_and_wrapped_where_needed() {
        let marked = |header: &str| json!({"x-mcp-header": header});
        let inner = json!({"properties": {"n": marked("N")}});
        let schema = json!({"properties": {"a": marked("A"), "b": marked("B"), "c": marked("C"), "d": {}, "e": inner}});
        let params = json!({"name": "get", "arguments": {"a": "é", "b": " x", "c": null, "d": "x", "e": {"n": 7}}});
        let headers = for_request("tools/call", &params, &schema);
        let lines: Vec<_> = headers.iter().map(|(name, value)| format!("{name}: {value}")).collect();
        let wrapped = ["mcp-param-A: =?base64?w6k=?=", "mcp-param-B: =?base64?IHg=?="];
        assert_eq!(lines, ["mcp-method: tools/call", "mcp-name: get", wrapped[0], wrapped[1], "mcp-param-N: 7"]);
    }
}
