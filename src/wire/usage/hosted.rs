//! Bedrock Invoke and Vertex `rawPredict`, which carry the format of the model's own maker.
//!
//! Bedrock adds counts of its own, which stand in where that format has none or is unknown.

use serde_json::Value;

use super::{Anthropic, Api, Billable, Chat, Converse, Keep, Reading};
use crate::domain::event::usage::Tokens;

const METRICS: &str = "amazon-bedrock-invocationMetrics";

pub struct Hosted;

impl Api for Hosted {
    fn bills(&self, path: &str) -> bool {
        let ends_in = |endings: [&str; 2]| endings.iter().any(|ending| path.ends_with(ending));
        path.contains("/model/") && ends_in(["/invoke", "/invoke-with-response-stream"])
            || !path.contains("/models/count-tokens:") && ends_in([":rawPredict", ":streamRawPredict"])
    }

    fn keep(&self, key: &[u8]) -> Keep {
        if key == METRICS.as_bytes() { Keep::Whole } else { Chat.keep(key) }
    }

    fn read(&self, event: &Value, reading: &mut Reading) {
        if event["type"].is_string() {
            Anthropic.read(event, reading);
        } else {
            Chat.read(event, reading);
        }
        if event[METRICS].is_object() {
            reading.note(&Value::Null, &Value::Null, &event[METRICS]);
            reading.finished = true;
        }
    }

    fn billable(&self, usage: &Value) -> Billable {
        let bedrocks = Converse.billable(usage);
        let makers = [Anthropic.billable(usage), Chat.billable(usage)];
        let Some(mut own) = makers.into_iter().find(|own| own.tokens != Tokens::default()) else { return bedrocks };
        if own.prompt_tokens() == 0 {
            own.tokens = Tokens { output: own.tokens.output, ..bedrocks.tokens };
        }
        own.tokens.output = own.tokens.output.max(bedrocks.tokens.output);
        own
    }

    fn sends_usage_late(&self) -> bool {
        true
    }
}
