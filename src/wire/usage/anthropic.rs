//! Anthropic Messages. Its cache counts come on top of `input_tokens`.

use serde_json::Value;

use super::{Api, Billable, Keep, Reading, count, text};
use crate::domain::event::usage::Tokens;
use crate::domain::id::name;

pub struct Anthropic;

impl Api for Anthropic {
    fn bills(&self, path: &str) -> bool {
        // OpenAI's `/threads/ID/messages` only stores a message.
        path.ends_with("/messages") && !path.contains("/threads/")
    }

    fn keep(&self, key: &[u8]) -> Keep {
        match key {
            b"usage" => Keep::Whole,
            _ => Keep::Nothing,
        }
    }

    fn read(&self, event: &Value, reading: &mut Reading) {
        let message = if event["type"] == "message_start" { &event["message"] } else { event };
        reading.note(&message["id"], &message["model"], &message["usage"]);
        // A client may act on the delta, which has the final counts, without waiting for the stop.
        reading.finished |= event["type"] == "message_delta" && event["usage"].is_object();
        reading.closed |= event["type"] == "message_stop";
        let mut steps = message["usage"]["iterations"].as_array().into_iter().flatten();
        reading.note_unpriced(steps.any(|step| step["type"] == "fallback_message"), "the attempts before a fallback");
    }

    fn billable(&self, usage: &Value) -> Billable {
        let mut billable = Billable {
            web_searches: count(&usage["server_tool_use"]["web_search_requests"]),
            tier: text(&usage["speed"]).map(name),
            is_us_only: usage["inference_geo"] == "us",
            ..step(usage)
        };
        // Compactions and advice are billed, but left out of the top-level counts.
        let steps = usage["iterations"].as_array().into_iter().flatten();
        for extra in steps.filter(|step| step["type"] == "compaction" || step["type"] == "advisor_message") {
            let counts = step(extra);
            billable.tokens = billable.tokens.zip(counts.tokens, u64::saturating_add);
            billable.long_cache_write = billable.long_cache_write.saturating_add(counts.long_cache_write);
            billable.side_prompt = billable.side_prompt.saturating_add(counts.prompt_tokens());
            if extra["type"] == "advisor_message" {
                billable.advice.push((
                    name(text(&extra["model"]).unwrap_or_default()),
                    Billable { is_us_only: billable.is_us_only, ..counts },
                ));
            }
        }
        billable
    }
}

fn step(usage: &Value) -> Billable {
    let long_cache_write = count(&usage["cache_creation"]["ephemeral_1h_input_tokens"]);
    let both_writes = long_cache_write.saturating_add(count(&usage["cache_creation"]["ephemeral_5m_input_tokens"]));
    let tokens = Tokens {
        input: count(&usage["input_tokens"]),
        output: count(&usage["output_tokens"]),
        cache_read: count(&usage["cache_read_input_tokens"]),
        cache_write: count(&usage["cache_creation_input_tokens"]).max(both_writes),
    };
    Billable { tokens, long_cache_write, ..Billable::default() }
}
