//! The prompts and answers in the rows of Codex's transcripts. Most are written twice, as an event and as an item.

use super::heading::without_editor_context;
use crate::domain::time::Time;
use crate::host::rows::is;
use crate::host::transcript::dialogue::{Dialogue, texts_in};
use crate::host::transcript::heading::without_context;
use crate::wire::json::Json;

/// Reads the payload of an `event_msg` or a `response_item`, whose type is `kind`.
pub fn read(kind: &[u8], payload: Json<'_>, at: Time, dialogue: &mut Dialogue) {
    let [role, message, content, item, phase, last] =
        payload.pick(["role", "message", "content", "item", "phase", "last_agent_message"]);
    let texts = |content: Option<Json<'_>>| content.map(texts_in).unwrap_or_default();
    let item_is = |wanted| item.is_some_and(|item| is(item.get("type"), wanted));
    let of_item = || texts(item.and_then(|item| item.get("content"))).join("\n");
    match kind {
        b"user_message" => _ = dialogue.prompted_with(at, without_editor_context(&texts(message).join("\n"))),
        b"item_completed" if item_is("UserMessage") => {
            _ = dialogue.prompted_with(at, without_editor_context(&of_item()))
        }
        // Unlike those two, this may be context that Codex adds in the user's name.
        b"message" if is(role, "user") => {
            let texts = texts(content);
            let own: Vec<&str> = texts.iter().map(|text| without_context(without_editor_context(text))).collect();
            dialogue.prompted_with(at, &own.join("\n"));
        }
        b"agent_message" => dialogue.answered(at, None, &texts(message).join("\n")),
        b"item_completed" if item_is("AgentMessage") => dialogue.answered(at, None, &of_item()),
        b"message" if is(role, "assistant") => dialogue.answered(at, None, &texts(content).join("\n")),
        b"task_complete" if payload.get("error").is_none_or(Json::is_null) => {
            dialogue.answered(at, None, &texts(last).join("\n"));
        }
        b"task_complete" | b"turn_aborted" | b"function_call" | b"custom_tool_call" | b"local_shell_call" => {
            dialogue.goes_on();
        }
        _ => {}
    }
    if is(phase, "commentary") {
        dialogue.goes_on();
    }
}
