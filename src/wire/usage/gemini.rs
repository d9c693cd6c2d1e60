//! Gemini's generateContent. Its prompt count includes the cache, and its output count leaves thoughts out.

use serde_json::Value;

use super::{Billable, Reading, any_has, count, text};
use crate::domain::event::usage::Tokens;

pub fn read(chunk: &Value, reading: &mut Reading) {
    reading.note(&chunk["responseId"], &chunk["modelVersion"], &chunk["usageMetadata"]);
    let is_blocked = text(&chunk["promptFeedback"]["blockReason"]).is_some();
    reading.finished |= is_blocked || any_has(&chunk["candidates"], "finishReason");
}

pub fn billable(usage: &Value) -> Billable {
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
