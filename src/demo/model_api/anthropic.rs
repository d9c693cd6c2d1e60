//! The scripted model API's version of Anthropic Messages.

use serde_json::{Value, json};

use super::script::{Prompt, Reply};
use super::{Answer, Body, Provider, items, named_event, texts};
use crate::demo::scenario::ModelError;

pub const PROVIDER: Provider = Provider { serves: |path| path.ends_with("/v1/messages"), read, answer, error };

fn holds_image(content: &Value) -> bool {
    items(content).any(|block| block["type"] == "image" || holds_image(&block["content"]))
}

fn read(request: &Value) -> Prompt {
    let blocks = items(&request["messages"]).flat_map(|message| items(&message["content"]));
    let declared = items(&request["tools"]).filter_map(|tool| tool["name"].as_str());
    // With tool search on, Claude Code declares no MCP tool, and lists their names in the conversation, one to a line.
    let lines = items(&request["messages"]).flat_map(|message| texts(&message["content"])).flat_map(str::lines);
    let deferred = lines.filter(|line| line.starts_with("mcp__"));
    let last_call = blocks.rev().find(|block| block["type"] == "tool_use");
    Prompt {
        system: texts(&request["system"]).collect(),
        task: texts(&request["messages"][0]["content"]).collect(),
        offered_tools: declared.chain(deferred).map(str::to_owned).collect(),
        last_call_id: last_call.and_then(|call| call["id"].as_str()).map(str::to_owned),
        holds_image: holds_image(&request["messages"]),
    }
}

fn answer(request: &Value, answer: &Answer) -> Body {
    let (content, stop_reason) = match &answer.reply {
        Reply::Text(text) => (json!([{"type": "text", "text": text}]), "end_turn"),
        Reply::Calls(calls) => {
            let blocks = calls.iter().map(|call| {
                json!({"type": "tool_use", "id": format!("toolu_{}", call.id), "name": call.tool, "input": call.arguments})
            });
            (blocks.collect(), "tool_use")
        }
    };
    let message = json!({
        "id": format!("msg_{}", answer.id),
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": null,
        "usage": {
            "input_tokens": answer.usage.input,
            "cache_creation_input_tokens": answer.usage.cache_write,
            "cache_read_input_tokens": answer.usage.cache_read,
            "output_tokens": answer.usage.output,
        },
    });
    if request["stream"] == true { Body::Events(events(message)) } else { Body::Json(message) }
}

/// As in the real stream, the first event has a provisional output count, which the last one replaces.
fn events(mut message: Value) -> Vec<String> {
    let content = std::mem::replace(&mut message["content"], json!([]));
    let stop_reason = message["stop_reason"].take();
    let output_tokens = std::mem::replace(&mut message["usage"]["output_tokens"], json!(1));
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, block) in items(&content).enumerate() {
        let mut start = block.clone();
        let delta = if block["type"] == "text" {
            start["text"] = json!("");
            json!({"type": "text_delta", "text": block["text"]})
        } else {
            start["input"] = json!({});
            json!({"type": "input_json_delta", "partial_json": block["input"].to_string()})
        };
        events.extend([
            json!({"type": "content_block_start", "index": index, "content_block": start}),
            json!({"type": "content_block_delta", "index": index, "delta": delta}),
            json!({"type": "content_block_stop", "index": index}),
        ]);
    }
    let delta = json!({"stop_reason": stop_reason, "stop_sequence": null});
    events.push(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": output_tokens}}));
    events.push(json!({"type": "message_stop"}));
    events.iter().map(named_event).collect()
}

fn error(error: &ModelError) -> Value {
    let kind = match error.status {
        401 => "authentication_error",
        403 => "permission_error",
        404 => "not_found_error",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    json!({"type": "error", "error": {"type": kind, "message": error.message}})
}
