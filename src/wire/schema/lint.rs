//! Finds faults in one tool's schema, in a call's arguments against it, or in a probe's result.

use serde_json::Value;

use super::Tools;
use crate::domain::event::usage::ErrorClass;
use crate::domain::id::{self, Name};
use crate::wire::classify::classify;
use crate::wire::json::Json;

/// The tools whose input schema a model API rejects. It then rejects every request that offers them.
pub fn rejected_by_model_apis(tools: &Tools) -> impl Iterator<Item = (&Name, String)> {
    tools.iter().filter_map(|(name, tool)| {
        let combinator = ["oneOf", "anyOf", "allOf"].into_iter().find(|keyword| tool.input[keyword].is_array());
        let flaw = match combinator {
            Some(keyword) => format!("{keyword} at the top level"),
            None => format!("an array without items at {}", id::name(&bare_array(&tool.input, "input")?)),
        };
        Some((name, format!("the schema of {name} has {flaw}, for which some model APIs reject every request")))
    })
}

fn bare_array(schema: &Value, field: &str) -> Option<String> {
    if schema["type"] == "array" && schema["items"].is_null() {
        return Some(field.to_owned());
    }
    let named = ["properties", "$defs", "definitions"].into_iter().filter_map(|key| schema[key].as_object()).flatten();
    let alternatives = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let mut inner = named
        .map(|(name, inner)| (inner, format!("{field}.{name}")))
        .chain(alternatives.map(|inner| (inner, field.to_owned())))
        .chain(schema.get("items").map(|inner| (inner, format!("{field}[]"))));
    inner.find_map(|(inner, field)| bare_array(inner, &field))
}

/// The arguments that the schema does not name. None, where it leaves room for any.
pub fn unknown_arguments<'a>(input: &'a Value, arguments: Json<'a>) -> impl Iterator<Item = Name> + 'a {
    let extra = &input["additionalProperties"];
    let is_open =
        || ["patternProperties", "anyOf", "oneOf", "allOf", "$ref"].iter().any(|key| input.get(key).is_some());
    let named = input["properties"].as_object().filter(|named| extra == false || extra.is_null() && !named.is_empty());
    arguments.members().filter_map(move |(key, _)| {
        let key = key.text()?;
        (!named?.contains_key(key.as_ref()) && !is_open()).then(|| id::name(&key))
    })
}

/// Whether an error blames the call's arguments or its tool's name, as a protocol error or in a tool's own words.
pub fn is_argument_error(words: &str) -> bool {
    const SIGNS: [&str; 12] = [
        "-32602",
        "invalid param",
        "invalid argument",
        "invalid input",
        "validation",
        "required",
        "unknown tool",
        "unknown argument",
        "unknown field",
        "unexpected keyword",
        "unrecognized",
        "additional properties",
    ];
    let words = words.to_lowercase();
    SIGNS.iter().any(|sign| words.contains(sign))
}

/// The text of a result that rejects a credential without setting the error flag. A mere mention of tokens does not
/// count.
pub fn unflagged_denial(result: Json<'_>) -> Option<String> {
    const STARTS: [&str; 9] = [
        "error",
        "{\"error\"",
        "http 40",
        "401",
        "invalid",
        "unauth",
        "expired",
        "authentication failed",
        "bad credentials",
    ];
    let words = result.get("content")?.elements().next()?.get("text")?.text_prefix(1024)?;
    let start = words.trim_start().to_lowercase();
    let is_error = STARTS.iter().any(|sign| start.starts_with(sign));
    (is_error && classify(None, &words) == ErrorClass::Auth).then(|| words.into_owned())
}
