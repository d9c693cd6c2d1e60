//! The title and the activity that the rows of Codex's main transcript show.

use crate::domain::event::hook::Activity;
use crate::domain::time::Time;
use crate::host::rows::is;
use crate::host::transcript::heading::Heading;
use crate::wire::json::Json;

/// Stands between the context that Codex's editor extension adds and the prompt.
const REQUEST_HEADING: &str = "## My request for Codex:";

/// Reads the payload of an `event_msg` or a `response_item`, whose type is `kind`.
pub fn read(kind: &[u8], payload: Json<'_>, at: Time, heading: &mut Heading) {
    match kind {
        b"task_started" | b"function_call_output" | b"custom_tool_call_output" => heading.does(at, Activity::Working),
        b"task_complete" | b"turn_aborted" => heading.does(at, Activity::Idle),
        b"function_call" if is(payload.get("name"), "request_user_input") => heading.does(at, Activity::Waiting),
        b"function_call" | b"custom_tool_call" => heading.does(at, Activity::Working),
        b"user_message" => prompted(payload.get("message"), heading),
        b"item_completed" if heading.title().is_none() => {
            let item = payload.get("item").filter(|item| is(item.get("type"), "UserMessage"));
            prompted(item.and_then(|item| item.get("content")), heading);
        }
        b"message" if is(payload.get("role"), "user") => prompted(payload.get("content"), heading),
        _ => {}
    }
}

fn prompted(content: Option<Json<'_>>, heading: &mut Heading) {
    let blocks = content.into_iter().flat_map(Json::elements).filter_map(|block| block.get("text"));
    for text in blocks.chain(content).filter_map(Json::text) {
        heading.prompted_with(without_editor_context(&text));
    }
}

pub fn without_editor_context(text: &str) -> &str {
    text.split_once(REQUEST_HEADING).map_or(text, |(_, request)| request)
}
