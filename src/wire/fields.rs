//! Takes an item's fields out of a read tool's result.

use serde_json::{Map, Value};

use super::document::{documents, select, texts};
use super::json::Json;

/// The path of a result's whole text.
pub const WHOLE_TEXT: &str = ".";

/// The value of each field, by its path. The error names one that is missing.
pub fn read(result: Json<'_>, paths: &[(String, String)]) -> Result<Map<String, Value>, String> {
    let documents: Vec<_> = documents(result).collect();
    let value_at = |path: &str| {
        if path == WHOLE_TEXT {
            let mut texts = texts(result);
            return texts.next().filter(|_| texts.next().is_none()).and_then(exactly);
        }
        documents.iter().find_map(|document| match select(Json::unchecked(document), path)[..] {
            [value] => exactly(value),
            _ => None,
        })
    };
    let field = |(name, path): &(String, String)| {
        Ok((name.clone(), value_at(path).ok_or_else(|| format!("its result has no value for `{name}` at `{path}`"))?))
    };
    paths.iter().map(field).collect()
}

/// Parses a value. `None` if it could not be written back unchanged.
fn exactly(value: Json<'_>) -> Option<Value> {
    let parsed: Value = serde_json::from_slice(value.bytes()).ok()?;
    let lost_digits = parsed.is_f64() && value.bytes().iter().all(|byte| byte.is_ascii_digit() || *byte == b'-');
    (!lost_digits).then_some(parsed)
}
