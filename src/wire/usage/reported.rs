//! What a gateway or a cloud says of a response beside its tokens: in its usage object, or in its headers.

use serde_json::Value;

use super::{Reading, text};
use crate::domain::id::name;
use crate::domain::money::Usd;

/// Bedrock's headers with counts, and the name of each count in a usage object.
const BEDROCK_COUNTS: [(&str, &str); 4] = [
    ("x-amzn-bedrock-input-token-count", "inputTokenCount"),
    ("x-amzn-bedrock-output-token-count", "outputTokenCount"),
    ("x-amzn-bedrock-cache-read-input-token-count", "cacheReadInputTokenCount"),
    ("x-amzn-bedrock-cache-write-input-token-count", "cacheWriteInputTokenCount"),
];

/// The cost that a usage object states.
pub fn reported_cost(usage: &Value) -> Option<Usd> {
    let cost = dollars(&usage["cost"]).or_else(|| dollars(&usage["cost"]["total_cost"]))?;
    if usage["is_byok"] != true {
        return Some(cost);
    }
    // With the user's own key, OpenRouter's cost is only its fee.
    Some(cost + dollars(&usage["cost_details"]["upstream_inference_cost"])?)
}

fn dollars(value: &Value) -> Option<Usd> {
    value.as_f64().map_or_else(|| Usd::parse(text(value)?), Usd::from_dollars)
}

impl Reading {
    /// Reads the response's headers, whose names are in lower case.
    pub fn note_headers<'a>(&mut self, headers: impl Iterator<Item = (&'a str, &'a str)>) {
        for (header, value) in headers.filter(|(_, value)| !value.is_empty()) {
            self.is_from_litellm |= header.starts_with("x-litellm-");
            match header {
                "x-litellm-response-cost" => self.header_cost = Usd::parse(value),
                "x-litellm-model-name" | "x-ms-served-model" => self.served_model = Some(name(value)),
                "server" => self.server.is_runtime |= value.starts_with("llama.cpp"),
                _ => {
                    let field = BEDROCK_COUNTS.iter().find(|(known, _)| *known == header);
                    if let Some(((_, field), count)) = field.zip(value.parse::<u64>().ok()) {
                        self.usage[field] = count.into();
                    }
                }
            }
        }
        let is_ollamas = self.served_model.as_ref().is_some_and(|model| model.starts_with("ollama"));
        self.server.passes_on |= self.is_from_litellm && !is_ollamas;
    }

    /// The cost that the response states. LiteLLM states zero for a model that it has no price for.
    pub fn reported_cost(&self) -> Option<Usd> {
        let costs = [reported_cost(&self.usage), self.header_cost];
        costs.into_iter().flatten().find(|cost| *cost > Usd::ZERO || !self.is_from_litellm)
    }
}
