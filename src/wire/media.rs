//! Finds the images and other binary blocks wherever an MCP message can carry them.

use std::borrow::Cow;
use std::cell::LazyCell;

use serde_json::json;

use super::json::Json;

/// Members that hold blocks, or hold what holds them: results, tasks, prompts, resources and sampling.
const CARRIERS: [&str; 5] = ["content", "contents", "messages", "result", "params"];
/// Maps from a name that the server chose to a request or its answer.
const KEYED_CARRIERS: [&str; 2] = ["inputRequests", "inputResponses"];
const MAX_DEPTH: usize = 12;
const IMAGE_ENDINGS: [&str; 6] = [".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg"];
const SAVING_WORDS: [&str; 5] = ["saved", "wrote", "written", "exported", "downloaded"];
/// The longest text that may report a saved file. A longer one is a document, which may mention anything.
const MAX_RECEIPT_BYTES: usize = 1024;

pub struct Block<'a> {
    /// The whole block, as a replacement must cover it.
    pub json: Json<'a>,
    pub media_type: Cow<'a, str>,
    /// Base64 in a JSON string. Empty when it is missing.
    pub data: Json<'a>,
    pub is_image: bool,
    /// Whether the block is part of a request for input, or of the answer to one.
    pub is_sampled: bool,
    /// Set for a member of `contents`, whose replacement must keep it.
    uri: Option<Json<'a>>,
}

impl Block<'_> {
    pub fn base64_bytes(&self) -> u64 {
        self.data.escaped().map_or(0, |data| data.len() as u64)
    }

    /// A block of text that is valid in this one's place.
    pub fn replaced_by(&self, text: &str) -> Vec<u8> {
        let block = match self.uri.and_then(Json::text) {
            Some(uri) => json!({"uri": uri, "mimeType": "text/plain", "text": text}),
            None => json!({"type": "text", "text": text}),
        };
        block.to_string().into_bytes()
    }
}

/// The binary blocks of a result or of params, in the order in which they appear.
pub fn blocks(body: Json<'_>) -> Vec<Block<'_>> {
    let mut found = Vec::new();
    collect(body, MAX_DEPTH, &mut found);
    found
}

/// Whether a tool's result, or a task's, links to an image, is the path of one, or says that it saved one.
pub fn names_image_file(result: Json<'_>) -> bool {
    let [content, of_task] = result.pick(["content", "result"]);
    content.or_else(|| of_task?.get("content")).into_iter().flat_map(Json::elements).any(|block| {
        let [kind, text, media_type] = block.pick(["type", "text", "mimeType"]);
        if kind.is_some_and(|kind| kind.is_text("resource_link")) {
            return media_type.and_then(Json::text).is_some_and(|media_type| media_type.starts_with("image/"));
        }
        let may_be_receipt = |text: &Json<'_>| text.bytes().len() <= MAX_RECEIPT_BYTES && names_image(text.bytes());
        let Some(text) = text.filter(may_be_receipt).and_then(Json::text) else {
            return false;
        };
        let text = text.trim().to_ascii_lowercase();
        let is_path = || text.starts_with('/') && !text.contains('\n');
        is_path() || SAVING_WORDS.iter().any(|word| text.contains(word))
    })
}

fn names_image(text: &[u8]) -> bool {
    let starts_with = |rest: &[u8], ending: &str| {
        rest.get(..ending.len()).is_some_and(|start| start.eq_ignore_ascii_case(ending.as_bytes()))
    };
    memchr::memchr_iter(b'.', text).any(|dot| IMAGE_ENDINGS.iter().any(|ending| starts_with(&text[dot..], ending)))
}

fn collect<'a>(json: Json<'a>, depth: usize, found: &mut Vec<Block<'a>>) {
    let Some(depth) = depth.checked_sub(1) else { return };
    for element in json.elements() {
        collect(element, depth, found);
    }
    let has_action = LazyCell::new(|| json.get("action").is_some());
    let mut may_be_binary = false;
    for (key, value) in json.members() {
        let key = key.text_prefix(32).unwrap_or_default();
        // The content of an accepted elicitation is a form, whose fields may have any name.
        if key == "content" && value.is_object() && *has_action {
            continue;
        }
        if CARRIERS.contains(&key.as_ref()) {
            collect(value, depth, found);
        } else if KEYED_CARRIERS.contains(&key.as_ref()) {
            let first = found.len();
            for (_, carrier) in value.members() {
                collect(carrier, depth, found);
            }
            for block in &mut found[first..] {
                block.is_sampled = true;
            }
        } else {
            may_be_binary |= key == "blob" || key == "type" && !value.is_text("text");
        }
    }
    // A block is always a leaf below the body, so that two never overlap.
    let has_inner_block =
        || found.last().is_some_and(|last| json.bytes().as_ptr_range().contains(&last.json.bytes().as_ptr()));
    if may_be_binary && depth + 1 < MAX_DEPTH && !has_inner_block() {
        found.extend(block(json));
    }
}

fn block(json: Json<'_>) -> Option<Block<'_>> {
    let [kind, resource, uri] = json.pick(["type", "resource", "uri"]);
    let kind = kind.and_then(Json::text).unwrap_or_default();
    let holder = if kind == "resource" { resource? } else { json };
    let [data, blob, media_type] = holder.pick(["data", "blob", "mimeType"]);
    let data = match kind.as_ref() {
        "image" | "audio" => data.unwrap_or(Json::unchecked(b"")),
        _ => blob?,
    };
    let media_type = media_type.and_then(Json::text).unwrap_or_default();
    let is_image = kind == "image" || media_type.to_ascii_lowercase().starts_with("image/");
    Some(Block { json, media_type, data, is_image, is_sampled: false, uri: uri.filter(|_| kind.is_empty()) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_found_in_every_carrier() {
        let image = json!({"type": "image", "data": "AAAA", "mimeType": "image/png"});
        let blob = json!({"uri": "file:///a", "blob": "AAAA", "mimeType": "image/png"});
        let sampling = json!({"messages": [{"content": [{"type": "tool_result", "content": [image]}]}]});
        let bodies = [
            json!({"content": [{"type": "text", "text": "x"}, image]}),
            json!({"content": [{"type": "resource", "resource": blob}]}),
            json!({"contents": [blob]}),
            json!({"messages": [{"role": "user", "content": image}]}),
            json!({"status": "completed", "result": {"content": [image]}}),
            json!({"inputRequests": {"ask": {"params": sampling}}}),
            sampling.clone(),
        ];
        for body in bodies.map(|body| body.to_string()) {
            let found = blocks(Json::parse(body.as_bytes()).unwrap());
            assert!(matches!(&found[..], [block] if block.is_image && block.base64_bytes() == 4), "{body}");
        }
    }

    #[test]
    fn structured_content_is_not_searched() {
        let body = json!({"structuredContent": {"content": [{"type": "image", "data": "AAAA"}]}}).to_string();
        assert!(blocks(Json::parse(body.as_bytes()).unwrap()).is_empty());
    }
}
