//! Gemini's generateContent. Its prompt count includes the cache, and its output count leaves thoughts out.

use serde_json::Value;

use super::{Api, Billable, Keep, Reading, any_has, count, has_modality, text};
use crate::domain::event::usage::Tokens;

pub struct Gemini;

impl Api for Gemini {
    fn bills(&self, path: &str) -> bool {
        path.ends_with(":generateContent") || path.ends_with(":streamGenerateContent")
    }

    fn keep(&self, key: &[u8]) -> Keep {
        match key {
            b"usageMetadata" => Keep::Whole,
            b"responseId" | b"modelVersion" | b"candidates" | b"finishReason" | b"promptFeedback" | b"blockReason" => {
                Keep::Outline
            }
            b"groundingMetadata" | b"webSearchQueries" => Keep::Outline,
            _ => Keep::Nothing,
        }
    }

    fn read(&self, chunk: &Value, reading: &mut Reading) {
        reading.note(&chunk["responseId"], &chunk["modelVersion"], &chunk["usageMetadata"]);
        let is_blocked = text(&chunk["promptFeedback"]["blockReason"]).is_some();
        reading.finished |= is_blocked || any_has(&chunk["candidates"], "finishReason");
        let usage = &chunk["usageMetadata"];
        let has_media = has_modality(&usage["promptTokensDetails"], &["audio"])
            || has_modality(&usage["candidatesTokensDetails"], &["audio", "image", "video"]);
        reading.note_unpriced(has_media, "the extra cost of audio or generated images");
        let mut candidates = chunk["candidates"].as_array().into_iter().flatten();
        let has_searched = candidates.any(|it| it["groundingMetadata"]["webSearchQueries"][0].is_string());
        reading.note_unpriced(has_searched, "grounding with Google Search");
    }

    fn billable(&self, usage: &Value) -> Billable {
        let cache_read = count(&usage["cachedContentTokenCount"]);
        let uncached = count(&usage["promptTokenCount"]).saturating_sub(cache_read);
        let tokens = Tokens {
            input: uncached.saturating_add(count(&usage["toolUsePromptTokenCount"])),
            output: count(&usage["candidatesTokenCount"]).saturating_add(count(&usage["thoughtsTokenCount"])),
            cache_read,
            cache_write: 0,
        };
        Billable { tokens, ..Billable::default() }
    }

    fn total_tokens(&self, usage: &Value) -> u64 {
        count(&usage["totalTokenCount"])
    }
}
