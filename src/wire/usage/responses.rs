//! OpenAI Responses. Events about the whole response carry it under `response`.

use serde_json::{Value, json};

use super::{Api, Billable, Keep, Reading, cache_within_input, count, text};
use crate::domain::id::name;

/// The calls of tools that OpenAI runs and bills apart from the tokens, other than web search.
const UNPRICED_CALLS: [&str; 3] = ["file_search_call", "code_interpreter_call", "image_generation_call"];

pub struct Responses;

impl Api for Responses {
    fn bills(&self, path: &str) -> bool {
        path.ends_with("/responses") || path.ends_with("/responses/compact")
    }

    fn keep(&self, key: &[u8]) -> Keep {
        match key {
            b"usage" => Keep::Whole,
            b"response" | b"background" | b"service_tier" | b"stream_id" | b"generate" => Keep::Outline,
            // A call in the list has an `output` of its own, which can be large.
            b"output" => Keep::OutlineNearTop,
            _ => Keep::Nothing,
        }
    }

    fn read(&self, event: &Value, reading: &mut Reading) {
        let response = match text(&event["type"]) {
            None => event,
            Some(_) if event["response"].is_object() => &event["response"],
            Some(_) => return,
        };
        reading.note(&response["id"], &response["model"], &response["usage"]);
        reading.tier = text(&response["service_tier"]).map(name).or(reading.tier.take());
        reading.background |= response["background"] == true;
        let calls =
            |kind: &str| response["output"].as_array().into_iter().flatten().filter(|it| it["type"] == kind).count();
        reading.web_searches = reading.web_searches.max(calls("web_search_call") as u64);
        let has_paid_tool = UNPRICED_CALLS.iter().any(|kind| calls(kind) > 0);
        reading.note_unpriced(has_paid_tool, "file search, a code interpreter or image generation");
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

    fn billable(&self, usage: &Value) -> Billable {
        let billable =
            cache_within_input(&usage["input_tokens"], &usage["input_tokens_details"], &usage["output_tokens"]);
        let long_cache_write =
            count(&usage["cache_write_tokens_details"]["ttl_12h_tokens"]).max(billable.long_cache_write);
        Billable { long_cache_write, ..billable }
    }

    /// New text comes only in deltas, and the other events repeat it.
    fn repeats_text(&self, event: &Value) -> bool {
        text(&event["type"]).is_some_and(|kind| kind.starts_with("response.") && !kind.ends_with(".delta"))
    }

    fn names_stored_response(&self, path: &str) -> bool {
        path.trim_end_matches("/cancel").rsplit('/').nth(1) == Some("responses") && !path.ends_with("/input_tokens")
    }
}
