//! Counts the images in a request to a model API, which shows when an agent has dropped or summarised older ones.

use crate::wire::json::{Index, Json};

/// The `type` of an image in the Messages, Chat and Responses APIs.
const TYPES: [&str; 4] = ["image", "image_url", "input_image", "computer_screenshot"];
/// The member that holds an image in the Gemini and Converse APIs.
const KEYS: [&str; 3] = ["inlineData", "inline_data", "image"];
const MAX_DEPTH: usize = 10;

/// `None` unless the request holds the agent's whole conversation. A side request, such as one for a title, offers no
/// tools, and some requests only refer to a history that the provider keeps.
pub fn count(body: &[u8]) -> Option<u64> {
    let index = Index::of(body);
    let [tools, bedrock_tools, messages, input, contents, previous, conversation, cached] = Json::indexed(body, &index)
        .pick([
            "tools",
            "toolConfig",
            "messages",
            "input",
            "contents",
            "previous_response_id",
            "conversation",
            "cachedContent",
        ])
        .map(|member| member.filter(|member| !member.is_null()));
    let has_tools = bedrock_tools.is_some() || tools.is_some_and(|tools| tools.elements().next().is_some());
    let history =
        messages.or(input).or(contents).filter(|_| has_tools && previous.or(conversation).or(cached).is_none());
    history.map(|history| images_in(history, MAX_DEPTH))
}

fn images_in(json: Json<'_>, depth: usize) -> u64 {
    let Some(depth) = depth.checked_sub(1) else { return 0 };
    let mut found = json.elements().map(|element| images_in(element, depth)).sum();
    for (key, value) in json.members() {
        let is_typed = key.is_text("type") && TYPES.iter().any(|kind| value.is_text(kind));
        if is_typed || value.is_object() && KEYS.iter().any(|holder| key.is_text(holder)) {
            return 1;
        }
        // Ollama lists a message's images as strings.
        found += if key.is_text("images") { value.elements().count() as u64 } else { images_in(value, depth) };
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_whole_conversation_is_counted() {
        let (tools, image) = (json!([{"name": "shot"}]), json!({"source": {"data": "AA"}, "type": "image"}));
        let result = json!({"type": "tool_result", "content": [image, {"type": "text", "text": "an image"}]});
        let converse = json!({"toolResult": {"content": [{"image": {"format": "png"}}]}});
        let cases = [
            (json!({"tools": tools, "messages": [{"content": [result]}, {"content": [image]}]}), Some(2)),
            (json!({"tools": tools, "messages": [{"content": "A summary."}]}), Some(0)),
            (json!({"tools": tools, "messages": [{"content": [{"type": "image_url", "image_url": {}}]}]}), Some(1)),
            (json!({"tools": tools, "messages": [{"images": ["AA", "AA"]}]}), Some(2)),
            (json!({"tools": tools, "input": [{"output": [{"type": "input_image"}]}], "conversation": null}), Some(1)),
            (json!({"tools": tools, "contents": [{"parts": [{"inlineData": {"data": "AA"}}]}]}), Some(1)),
            (json!({"toolConfig": {}, "messages": [{"content": [converse]}]}), Some(1)),
            (json!({"tools": [], "messages": [{"content": "Give it a title."}]}), None),
            (json!({"tools": tools, "input": [], "previous_response_id": "r"}), None),
        ];
        for (request, images) in cases {
            assert_eq!(count(request.to_string().as_bytes()), images, "{request}");
        }
    }
}
