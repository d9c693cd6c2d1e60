//! Bedrock Converse. Its cache counts come on top of `inputTokens`, and a stream has its usage in the last event.

use serde_json::Value;

use super::{Api, Billable, Keep, Reading, count, text};
use crate::domain::event::usage::Tokens;
use crate::domain::id::name;

pub struct Converse;

impl Api for Converse {
    fn bills(&self, path: &str) -> bool {
        path.contains("/model/") && (path.ends_with("/converse") || path.ends_with("/converse-stream"))
    }

    fn keep(&self, key: &[u8]) -> Keep {
        match key {
            b"usage" | b"serviceTier" => Keep::Whole,
            _ => Keep::Nothing,
        }
    }

    fn read(&self, event: &Value, reading: &mut Reading) {
        reading.note(&Value::Null, &Value::Null, &event["usage"]);
        reading.tier = text(&event["serviceTier"]["type"]).map(name).or(reading.tier.take());
        reading.finished |= event["usage"].is_object();
    }

    fn billable(&self, usage: &Value) -> Billable {
        // Invoke spells each count in the second way.
        let either = |names: [&str; 2]| count(&usage[names[0]]).max(count(&usage[names[1]]));
        let tokens = Tokens {
            input: either(["inputTokens", "inputTokenCount"]),
            output: either(["outputTokens", "outputTokenCount"]),
            cache_read: either(["cacheReadInputTokens", "cacheReadInputTokenCount"]),
            cache_write: either(["cacheWriteInputTokens", "cacheWriteInputTokenCount"]),
        };
        let long_writes = usage["cacheDetails"].as_array().into_iter().flatten().filter(|write| write["ttl"] == "1h");
        let long_cache_write = long_writes.map(|write| count(&write["inputTokens"])).fold(0, u64::saturating_add);
        Billable { tokens, long_cache_write, ..Billable::default() }
    }

    fn total_tokens(&self, usage: &Value) -> u64 {
        count(&usage["totalTokens"])
    }
}
