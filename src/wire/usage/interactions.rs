//! Gemini's Interactions. Events about the whole interaction carry it under `interaction`. As in generateContent, its
//! input count includes the cache, and its output count leaves thoughts out.

use serde_json::Value;

use super::{Api, Billable, Keep, Reading, count, has_modality, text};
use crate::domain::event::usage::Tokens;
use crate::domain::id::name;

pub struct Interactions;

impl Api for Interactions {
    fn bills(&self, path: &str) -> bool {
        path.ends_with("/interactions")
    }

    fn names_stored_response(&self, path: &str) -> bool {
        path.trim_end_matches("/cancel").rsplit('/').nth(1) == Some("interactions")
    }

    fn keep(&self, key: &[u8]) -> Keep {
        match key {
            b"usage" => Keep::Whole,
            b"interaction" | b"event_type" | b"service_tier" => Keep::Outline,
            _ => Keep::Nothing,
        }
    }

    fn read(&self, event: &Value, reading: &mut Reading) {
        let interaction = match text(&event["event_type"]) {
            None => event,
            Some(_) if event["interaction"].is_object() => &event["interaction"],
            Some(_) => return,
        };
        let usage = &interaction["usage"];
        reading.note(&interaction["id"], &interaction["model"], usage);
        reading.tier = text(&interaction["service_tier"]).map(name).or(reading.tier.take());
        reading.finished = !matches!(text(&interaction["status"]), Some("queued" | "in_progress"));
        // No member says whether it ran in the background, so a whole one is counted by its id, like one that did.
        let is_whole = event["event_type"].is_null();
        reading.background |=
            reading.response.is_some() && (is_whole || reading.finished) && (reading.has_usage() || !reading.finished);
        let has_media = has_modality(&usage["input_tokens_by_modality"], &["audio"])
            || has_modality(&usage["output_tokens_by_modality"], &["audio", "image", "video"]);
        reading.note_unpriced(has_media, "the extra cost of audio or generated images");
        reading.note_unpriced(count(&usage["grounding_tool_count"][0]["count"]) > 0, "grounding");
    }

    fn billable(&self, usage: &Value) -> Billable {
        let cache_read = count(&usage["total_cached_tokens"]);
        let uncached = count(&usage["total_input_tokens"]).saturating_sub(cache_read);
        let tokens = Tokens {
            input: uncached.saturating_add(count(&usage["total_tool_use_tokens"])),
            output: count(&usage["total_output_tokens"]).saturating_add(count(&usage["total_thought_tokens"])),
            cache_read,
            cache_write: 0,
        };
        Billable { tokens, ..Billable::default() }
    }
}
