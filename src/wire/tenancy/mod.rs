//! Finds the tenant that a request is for, and the tenant that a reply says it is for.

mod mention;

use std::sync::LazyLock;

use memchr::memmem::Finder;

pub use self::mention::{mentions, names};
use super::document::{documents, id_text, select};
use super::json::Json;

const TENANT_KEYS: [&str; 3] = ["client_id", "tenant_id", "tenant"];
const ITEM_KEYS: [&str; 12] =
    ["id", "key", "sku", "slug", "path", "file", "uri", "url", "name", "item", "file_path", "notebook_path"];
/// The shortest id that is searched for in text. A shorter one, or a number, turns up by chance.
const MIN_MENTION_BYTES: usize = 4;

/// The tenants that an object names under any of the usual keys.
pub fn named_in(object: Json<'_>) -> Vec<String> {
    ids(object.pick(TENANT_KEYS).into_iter().flatten())
}

pub fn at_paths(json: Json<'_>, paths: &[String]) -> Vec<String> {
    ids(paths.iter().flat_map(|path| select(json, path)))
}

/// The arguments that name the item of a write, such as `product_id=7`.
pub fn target_of(arguments: Json<'_>) -> Option<String> {
    let names_item = |key: &str| {
        let is_id = key.ends_with("_id") || key.ends_with("Id") || ITEM_KEYS.contains(&key);
        is_id && !TENANT_KEYS.contains(&key)
    };
    let named = arguments
        .members()
        .filter_map(|(key, value)| Some((key.text().filter(|key| names_item(key))?, id_text(value)?)));
    let parts: Vec<String> = named.map(|(key, id)| format!("{key}={id}")).collect();
    (!parts.is_empty()).then(|| parts.join(" "))
}

fn ids<'a>(values: impl Iterator<Item = Json<'a>>) -> Vec<String> {
    let mut ids: Vec<String> = values.filter_map(id_text).map(Into::into).collect();
    ids.dedup();
    ids
}

#[derive(Debug, Default, PartialEq)]
pub struct Signature {
    /// The tenants that the server understood the request to be for.
    pub requested: Vec<String>,
    /// The tenants that the server answered for. Empty when the reply is unsigned.
    pub resolved: Vec<String>,
}

impl Signature {
    /// Reads the standard shape, and the configured `paths`.
    pub fn of(result: Json<'_>, paths: &[String]) -> Signature {
        let mut signature = Signature::default();
        static RESOLVED: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("resolved"));
        if paths.is_empty() && RESOLVED.find(result.bytes()).is_none() {
            return signature;
        }
        for document in documents(result) {
            let json = Json::unchecked(&document);
            // Both halves are needed: `resolved` alone is an everyday word, as in a list of tickets.
            if let [Some(requested), Some(resolved)] = json.pick(["requested", "resolved"]) {
                signature.requested.extend(named_in(requested));
                signature.resolved.extend(named_in(resolved));
            }
            signature.resolved.extend(at_paths(json, paths));
        }
        signature
    }
}

pub fn is_distinctive(id: &str) -> bool {
    id.len() >= MIN_MENTION_BYTES && !id.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether a key such as `tenantId` has this id as its value, in the object or a few levels below it.
pub fn is_given_as_tenant(json: Json<'_>, id: &str) -> bool {
    fn search(json: Json<'_>, id: &str, levels: u8) -> bool {
        let is_tenant_key = |key: Json<'_>| ["tenant", "tenant_id", "tenantId"].iter().any(|name| key.is_text(name));
        let mut inner = json.members().map(|(_, value)| value).chain(json.elements());
        json.members().any(|(key, value)| is_tenant_key(key) && id_text(value).is_some_and(|given| given == id))
            || levels > 0 && inner.any(|value| search(value, id, levels - 1))
    }
    search(json, id, 4)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn resolved(result: &Value, paths: &[&str]) -> Vec<String> {
        let paths: Vec<String> = paths.iter().map(ToString::to_string).collect();
        Signature::of(Json::unchecked(result.to_string().as_bytes()), &paths).resolved
    }

    #[test]
    fn a_signature_is_read_from_structure_text_and_paths() {
        let signed = json!({"requested": {"client_id": "b"}, "resolved": {"client_id": 7}});
        assert_eq!(resolved(&json!({"structuredContent": signed}), &[]), ["7"]);
        assert_eq!(resolved(&json!({"content": [{"text": "Guide:"}, {"text": format!("\n{signed:#}")}]}), &[]), ["7"]);
        let rows = json!({"structuredContent": {"rows": [{"project": "a"}, {"project": "b"}]}});
        assert_eq!(resolved(&rows, &["rows.*.project"]), ["a", "b"]);
    }

    #[test]
    fn look_alikes_are_unsigned() {
        for data in [json!({"resolved": {"client_id": "a"}}), json!({"requested": true, "resolved": true})] {
            assert!(resolved(&json!({"structuredContent": data}), &[]).is_empty());
        }
    }
}
