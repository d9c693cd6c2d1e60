//! OpenAI Responses. Events about the whole response carry it under `response`.

use serde_json::{Value, json};

use super::{Billable, Reading, cache_within_input, count, text};
use crate::domain::id::name;

pub fn read(event: &Value, reading: &mut Reading) {
    let response = match text(&event["type"]) {
        None => event,
        Some(_) if event["response"].is_object() => &event["response"],
        Some(_) => return,
    };
    reading.note(&response["id"], &response["model"], &response["usage"]);
    reading.tier = text(&response["service_tier"]).map(name).or(reading.tier.take());
    reading.background |= response["background"] == true;
    let stage = text(&event["type"]).and_then(|kind| kind.strip_prefix("response."));
    match stage.or(text(&response["status"])) {
        Some("queued" | "in_progress") => reading.finished = false,
        Some("completed" | "incomplete" | "cancelled") => reading.finished = true,
        Some("failed") => {
            reading.finished = true;
            reading.error.get_or_insert_with(|| json!({ "error": response["error"] }).to_string());
        }
        _ => {}
    }
}

/// New text comes only in deltas; the other events say it again.
pub fn repeats_text(event: &Value) -> bool {
    text(&event["type"]).is_some_and(|kind| kind.starts_with("response.") && !kind.ends_with(".delta"))
}

pub fn billable(usage: &Value) -> Billable {
    let billable = cache_within_input(&usage["input_tokens"], &usage["input_tokens_details"], &usage["output_tokens"]);
    let long_cache_write = count(&usage["cache_write_tokens_details"]["ttl_12h_tokens"]).max(billable.long_cache_write);
    Billable { long_cache_write, ..billable }
}
