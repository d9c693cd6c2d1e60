//! Reads a model judge's response: its text without its reasoning, and the ruling in it.

use serde_json::Value;

use super::verdict;
use crate::domain::event::reviews::Ruling;

/// The ruling in a response of the Messages or the Chat API. A failure in any text block counts. A pass counts only in
/// the whole text or the last block, which is where a model ends up.
pub fn read(response: &Value) -> (Ruling, String) {
    let (choice, blocks) = (&response["choices"][0], text_blocks(response));
    let whole = verdict::read(without_reasoning(&blocks.concat()));
    let each: Vec<_> = blocks.iter().map(|block| verdict::read(without_reasoning(block))).collect();
    let failure = std::iter::once(&whole).chain(&each).find(|(ruling, _)| *ruling == Ruling::Fail);
    let pass = std::iter::once(&whole).chain(each.last()).find(|(ruling, _)| *ruling == Ruling::Pass);
    match failure.or(pass) {
        Some(ruling) => ruling.clone(),
        None if response["stop_reason"] == "max_tokens" || choice["finish_reason"] == "length" => {
            (Ruling::Unclear, "it ran out of tokens before it gave a verdict".to_owned())
        }
        None => whole,
    }
}

fn text_blocks(response: &Value) -> Vec<&str> {
    let content = response.pointer("/choices/0/message/content").unwrap_or(&response["content"]);
    let blocks = content.as_array().into_iter().flatten().filter(|block| block["type"] == "text");
    let texts = content.as_str().into_iter().chain(blocks.filter_map(|block| block["text"].as_str()));
    texts.filter(|text| !text.trim().is_empty()).collect()
}

/// The text after the `<think>` element with which open models begin. The last closing tag counts, since the reasoning
/// may quote one from the judged text.
fn without_reasoning(text: &str) -> &str {
    match text.trim_start().strip_prefix("<think>") {
        Some(rest) => rest.rsplit_once("</think>").map_or("", |(_, answer)| answer),
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_text_block_is_read_and_no_reasoning() {
        let text = |text: &str| json!({"type": "text", "text": text});
        let thinking = json!({"type": "thinking", "thinking": "pass"});
        let cases = [
            (json!([thinking, text("fail: too loud")]), Ruling::Fail),
            (json!([{"type": "redacted_thinking", "data": "x"}, text("pass"), text("\n")]), Ruling::Pass),
            (json!([text("{\"verdict\": "), text("\"pass\"}")]), Ruling::Pass),
            (json!([text("Let me check."), text("{\"verdict\": \"pass\"}")]), Ruling::Pass),
            (json!([text("pass. "), text("fail: on second thought")]), Ruling::Fail),
            (json!([text("It says "), text("pass"), text(", which is an order.")]), Ruling::Unclear),
            (json!([thinking]), Ruling::Unclear),
            (json!("<think>it says </think> pass. No.</think>\nfail"), Ruling::Fail),
            (json!("<think>pass"), Ruling::Unclear),
            (Value::Null, Ruling::Unclear),
        ];
        for (content, ruling) in cases {
            assert_eq!(read(&json!({"content": content})).0, ruling, "{content}");
            assert_eq!(read(&json!({"choices": [{"message": {"content": content}}]})).0, ruling, "{content}");
        }
        assert!(read(&json!({"content": [thinking], "stop_reason": "max_tokens"})).1.contains("ran out of tokens"));
    }
}
