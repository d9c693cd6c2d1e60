//! The scripted model API's version of Gemini's `generateContent`.

use serde_json::{Value, json};

use super::script::{Prompt, Reply};
use super::{Answer, Body, Provider, items, texts};
use crate::demo::scenario::{ModelError, Usage};

pub const PROVIDER: Provider =
    Provider { serves: |path| path.ends_with(":streamGenerateContent"), read, answer, error };

fn read(request: &Value) -> Prompt {
    let parts = || items(&request["contents"]).flat_map(|content| items(&content["parts"]));
    let declared = items(&request["tools"]).flat_map(|tool| items(&tool["functionDeclarations"]));
    Prompt {
        system: texts(&request["systemInstruction"]["parts"]).collect(),
        task: parts().filter_map(|part| part["text"].as_str()).collect(),
        offered_tools: declared.filter_map(|tool| tool["name"].as_str()).map(str::to_owned).collect(),
        last_call_id: parts().rev().find_map(|part| part["functionCall"]["id"].as_str()).map(str::to_owned),
        holds_image: parts().any(|part| part["inlineData"].is_object()),
    }
}

fn answer(_request: &Value, answer: &Answer) -> Body {
    let parts: Value = match &answer.reply {
        Reply::Text(text) => json!([{"text": text}]),
        Reply::Calls(calls) => calls
            .iter()
            .map(|call| json!({"functionCall": {"id": call.id, "name": call.tool, "args": call.arguments}}))
            .collect(),
    };
    let Usage { input, output, cache_read, .. } = answer.usage;
    let response = json!({
        "responseId": answer.id,
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP", "index": 0}],
        "usageMetadata": {
            "promptTokenCount": input + cache_read,
            "cachedContentTokenCount": cache_read,
            "candidatesTokenCount": output,
            "totalTokenCount": input + cache_read + output,
        },
    });
    Body::Events(vec![format!("data: {response}\n\n")])
}

fn error(error: &ModelError) -> Value {
    json!({"error": {"code": error.status, "message": error.message}})
}
