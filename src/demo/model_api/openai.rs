//! The scripted model API's versions of OpenAI Responses and Chat Completions.

use serde_json::{Value, json};

use super::script::{Call, Prompt, Reply};
use super::{Answer, Body, Provider, items, named_event, texts};
use crate::demo::scenario::{ModelError, Usage};

pub const RESPONSES: Provider =
    Provider { serves: |path| path.ends_with("/responses"), read: read_responses, answer: respond, error };
pub const CHAT: Provider =
    Provider { serves: |path| path.ends_with("/chat/completions"), read: read_chat, answer: complete, error };

/// Joins a namespace to one of its tools. No name on the wire may hold it.
const NAMESPACE_MARK: char = '/';

fn said_by<'a>(roles: &'a [&str], messages: &'a Value) -> impl Iterator<Item = &'a str> {
    let has_role = |message: &&Value| roles.iter().any(|role| message["role"] == *role);
    items(messages).filter(has_role).flat_map(|message| texts(&message["content"]))
}

fn holds_image(messages: &Value) -> bool {
    let mut parts = items(messages).flat_map(|message| items(&message["content"]).chain(items(&message["output"])));
    parts.any(|part| part["type"] == "input_image" || part["type"] == "image_url")
}

fn read_responses(request: &Value) -> Prompt {
    let input = &request["input"];
    let names = |tool: &Value| match (tool["name"].as_str(), tool["tools"].as_array()) {
        (Some(namespace), Some(members)) => {
            let members = members.iter().filter_map(|member| member["name"].as_str());
            members.map(|member| format!("{namespace}{NAMESPACE_MARK}{member}")).collect()
        }
        (name, _) => Vec::from_iter(name.map(str::to_owned)),
    };
    Prompt {
        system: texts(&request["instructions"]).chain(said_by(&["system", "developer"], input)).collect(),
        // Codex puts its own notes before the task, as messages of the user.
        task: input.as_str().into_iter().chain(said_by(&["user"], input)).collect(),
        offered_tools: items(&request["tools"]).flat_map(names).collect(),
        last_call_id: items(input).rev().find_map(|item| item["call_id"].as_str()).map(str::to_owned),
        holds_image: holds_image(input),
    }
}

fn read_chat(request: &Value) -> Prompt {
    let messages = &request["messages"];
    let offered = items(&request["tools"]).filter_map(|tool| tool["function"]["name"].as_str());
    Prompt {
        system: said_by(&["system", "developer"], messages).collect(),
        task: said_by(&["user"], messages).collect(),
        offered_tools: offered.map(str::to_owned).collect(),
        last_call_id: items(messages).rev().find_map(|message| message["tool_call_id"].as_str()).map(str::to_owned),
        holds_image: holds_image(messages),
    }
}

/// The usage object. The two APIs differ only in its keys, and in both the input includes the cached tokens.
fn usage(usage: Usage, input: &str, output: &str) -> Value {
    let whole_input = usage.input + usage.cache_read + usage.cache_write;
    json!({
        format!("{input}_tokens"): whole_input,
        format!("{input}_tokens_details"): {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        format!("{output}_tokens"): usage.output,
        format!("{output}_tokens_details"): {"reasoning_tokens": 0},
        "total_tokens": whole_input + usage.output,
    })
}

fn function_call(call: &Call) -> Value {
    let mut item = json!({
        "type": "function_call", "id": format!("fc_{}", call.id), "call_id": format!("call_{}", call.id),
        "name": call.tool, "arguments": call.arguments.to_string(), "status": "completed",
    });
    if let Some((namespace, name)) = call.tool.split_once(NAMESPACE_MARK) {
        (item["namespace"], item["name"]) = (namespace.into(), name.into());
    }
    item
}

fn respond(request: &Value, answer: &Answer) -> Body {
    let output: Vec<Value> = match &answer.reply {
        Reply::Calls(calls) => calls.iter().map(function_call).collect(),
        Reply::Text(text) => vec![json!({
            "type": "message", "id": format!("msg_{}", answer.id), "role": "assistant", "status": "completed",
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        })],
    };
    let response = |status: &str, output: &[Value], usage: Value| {
        json!({
            "id": format!("resp_{}", answer.id), "object": "response", "created_at": 0, "model": request["model"],
            "status": status, "output": output, "usage": usage,
        })
    };
    let whole = response("completed", &output, usage(answer.usage, "input", "output"));
    if request["stream"] != true {
        return Body::Json(whole);
    }
    let mut events = vec![json!({"type": "response.created", "response": response("in_progress", &[], Value::Null)})];
    for (index, item) in output.iter().enumerate() {
        let stages = ["response.output_item.added", "response.output_item.done"];
        events.extend(stages.map(|stage| json!({"type": stage, "output_index": index, "item": item})));
    }
    events.push(json!({"type": "response.completed", "response": whole}));
    Body::Events(events.iter().map(named_event).collect())
}

fn complete(request: &Value, answer: &Answer) -> Body {
    let (message, finish_reason) = match &answer.reply {
        Reply::Text(text) => (json!({"role": "assistant", "content": text}), "stop"),
        Reply::Calls(calls) => {
            let calls = calls.iter().enumerate().map(|(index, call)| {
                let function = json!({"name": call.tool, "arguments": call.arguments.to_string()});
                json!({"index": index, "id": format!("call_{}", call.id), "type": "function", "function": function})
            });
            (json!({"role": "assistant", "content": null, "tool_calls": Value::from_iter(calls)}), "tool_calls")
        }
    };
    let envelope = |object: &str, choices: Value, usage: Value| {
        json!({
            "id": format!("chatcmpl-{}", answer.id), "object": object, "created": 0, "model": request["model"],
            "choices": choices, "usage": usage,
        })
    };
    let usage = usage(answer.usage, "prompt", "completion");
    if request["stream"] != true {
        let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason});
        return Body::Json(envelope("chat.completion", json!([choice]), usage));
    }
    let chunk = |choices, usage| format!("data: {}\n\n", envelope("chat.completion.chunk", choices, usage));
    let mut events = vec![
        chunk(json!([{"index": 0, "delta": message, "finish_reason": null}]), Value::Null),
        chunk(json!([{"index": 0, "delta": {}, "finish_reason": finish_reason}]), Value::Null),
    ];
    if request["stream_options"]["include_usage"] == true {
        events.push(chunk(json!([]), usage));
    }
    events.push("data: [DONE]\n\n".to_owned());
    Body::Events(events)
}

fn error(error: &ModelError) -> Value {
    let (kind, code) = match error.status {
        401 => ("invalid_request_error", Some("invalid_api_key")),
        429 => ("requests", Some("rate_limit_exceeded")),
        500.. => ("server_error", None),
        _ => ("invalid_request_error", None),
    };
    json!({"error": {"message": error.message, "type": kind, "param": null, "code": code}})
}
