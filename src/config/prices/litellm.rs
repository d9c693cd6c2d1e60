//! Reads LiteLLM's `model_prices_and_context_window.json`, whose rates are dollars per token.

use std::path::Path;

use anyhow::ensure;
use serde_json::{Map, Value};

use super::rates::{Multiple, Rate, Rates};
use crate::config::bounded;
use crate::wire::encoding;

const MAX_FILE_BYTES: u64 = 64 * bounded::MIB;

pub fn read(path: &Path) -> anyhow::Result<Vec<Rates>> {
    // Opening a pipe would wait for ever.
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    parse(&bounded::read(path, MAX_FILE_BYTES)?)
}

pub fn parse(bytes: &[u8]) -> anyhow::Result<Vec<Rates>> {
    let entries: Map<String, Value> = serde_json::from_str(&encoding::decode(bytes))?;
    let mut rows = Vec::new();
    for (model, entry) in &entries {
        let entry = entry["alias_of"].as_str().and_then(|target| entries.get(target)).unwrap_or(entry);
        let short = model.strip_prefix("gemini/").filter(|short| !entries.contains_key(*short));
        let models: Vec<String> = [model.as_str()].into_iter().chain(short).map(str::to_owned).collect();
        let steps = entry.as_object().into_iter().flat_map(Map::keys).filter_map(|key| {
            key.strip_prefix("input_cost_per_token_above_")?.strip_suffix("k_tokens")?.parse::<u32>().ok()
        });
        rows.extend([None].into_iter().chain(steps.map(Some)).filter_map(|step| row(&models, entry, step)));
    }
    ensure!(!rows.is_empty(), "no entry has input_cost_per_token and output_cost_per_token");
    Ok(rows)
}

/// The rates for prompts above `step` thousand tokens. A rate that the step omits keeps its base value.
fn row(models: &[String], entry: &Value, step: Option<u32>) -> Option<Rates> {
    let rate = |key: &str| {
        let stepped = step.and_then(|thousands| entry[format!("{key}_above_{thousands}k_tokens")].as_f64());
        Rate::try_from(stepped.or(entry[key].as_f64())? * 1e6).ok()
    };
    let multiple = |tier: &str| {
        let times = entry[format!("input_cost_per_token_{tier}")].as_f64()? / entry["input_cost_per_token"].as_f64()?;
        Some((tier.to_owned(), Multiple::try_from(times).ok()?))
    };
    Some(Rates {
        models: models.to_vec(),
        from: None,
        above: step.map(|thousands| u64::from(thousands) * 1000),
        input: rate("input_cost_per_token")?,
        output: rate("output_cost_per_token")?,
        cache_read: rate("cache_read_input_token_cost"),
        cache_write: rate("cache_creation_input_token_cost"),
        cache_write_long: rate("cache_creation_input_token_cost_above_1hr")
            .or_else(|| rate("cache_creation_input_token_cost_above_12hr")),
        tiers: ["flex", "priority", "ultrafast"].into_iter().filter_map(multiple).collect(),
        outlier: false,
        estimate: false,
    })
}
