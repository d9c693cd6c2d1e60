//! What Claude Code's compactions cost. The request that writes the summary is billed, but has no row of its own.
//!
//! Recent versions record its usage in another file. Without that it is estimated at once, so that a ceiling counts it.
//! When Claude Code exits it writes its own totals, and what they hold beyond the rows then replaces the estimates.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::side_calls;
use crate::domain::event::usage::Tokens;
use crate::domain::id::{Fingerprint, Name};
use crate::domain::time::Time;
use crate::host::folders::children;
use crate::host::jsonl::files_below;
use crate::host::rows::{Rows, Usage};
use crate::wire::json::Json;
use crate::wire::usage::Billable;

const SHORT_CACHE: Duration = Duration::from_secs(5 * 60);
const LONG_CACHE: Duration = Duration::from_secs(60 * 60);
const SUMMARY_BYTES_PER_TOKEN: u64 = 4;
/// Tokens that the totals may hold beyond twice the estimates. With more, they hold something else too, such as the
/// requests of the conversation that this one was forked from.
const MAX_EXCESS_TOKENS: u64 = 50_000;

/// A billed request.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub key: Fingerprint,
    pub at: Time,
    pub model: Name,
    pub billable: Billable,
}

impl Request {
    /// Adds a request that has no response id, and so is left to the meter where there is one.
    pub fn add_to(&self, out: &mut Rows<'_>, partial: bool) {
        let (key, model, billable) = (self.key, &self.model, self.billable.clone());
        out.turn(self.at, Usage { key, response: None, model, billable, partial });
    }
}

#[derive(Default)]
pub struct Compactions {
    subagent_folder: PathBuf,
    /// The latest response of the conversation itself.
    last: Option<Request>,
    /// Whether the last cache write was for the longer time.
    has_long_cache: bool,
    /// The model and the tokens of each request since Claude Code last wrote its totals.
    counted: HashMap<Fingerprint, (Name, Tokens)>,
    /// The totals that it last wrote, by model.
    totals: HashMap<Name, Tokens>,
    estimates: Vec<Request>,
    /// Reading began in the middle of the file, so the totals cannot be compared with the rows.
    lacks_rows: bool,
}

impl Compactions {
    pub fn of(file: &Path) -> Compactions {
        let own = file.ancestors().find(|folder| folder.ends_with("subagents")).map(Path::to_owned);
        Compactions {
            subagent_folder: own.unwrap_or_else(|| file.with_extension("").join("subagents")),
            ..Compactions::default()
        }
    }

    /// What the next estimate, or the summary of the latest one, depends on.
    pub fn memory(&self) -> Value {
        json!((&self.last, self.has_long_cache, self.estimates.last()))
    }

    pub fn recall(&mut self, memory: Value) -> Option<()> {
        let estimate: Option<Request>;
        (self.last, self.has_long_cache, estimate) = serde_json::from_value(memory).ok()?;
        (self.estimates, self.lacks_rows) = (Vec::from_iter(estimate), true);
        Some(())
    }

    /// Takes note of a request that has a row.
    pub fn count(&mut self, request: &Request) {
        let (_, tokens) = self.counted.entry(request.key).or_insert_with(|| (request.model.clone(), Tokens::default()));
        *tokens = tokens.zip(request.billable.tokens, u64::max);
    }

    /// Takes note of a response that a compaction would follow.
    pub fn follow(&mut self, response: Request) {
        self.count(&response);
        if response.billable.tokens.cache_write > 0 {
            self.has_long_cache = response.billable.long_cache_write > 0;
        }
        self.last = Some(response);
    }

    /// Estimates the request behind a `compact_boundary` row. It sends the conversation to the same model once more,
    /// and reads from the cache what the last request left there.
    pub fn estimate(&mut self, key: Fingerprint, at: Time, metadata: Json<'_>, out: &mut Rows<'_>) {
        if side_calls::has_compactions(&self.subagent_folder, at) {
            return;
        }
        // Some versions record the request as a sub-agent's.
        let is_recorded =
            |file: PathBuf| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"agent-acompact"));
        let Some(last) = self.last.as_ref().filter(|_| !children(&self.subagent_folder).any(is_recorded)) else {
            return;
        };
        let [before, kept, took] = metadata.pick(["preTokens", "preservedSegment", "durationMs"]);
        let last_prompt = last.billable.prompt_tokens();
        let before = before.and_then(Json::number).unwrap_or(last_prompt);
        // The messages that are kept word for word are those after the last prompt, and are not sent.
        let prompt = if kept.is_some_and(Json::is_object) { before.min(last_prompt) } else { before };
        let cached = last.billable.tokens.cache_read.saturating_add(last.billable.tokens.cache_write).min(prompt);
        let idle = at.since(last.at).saturating_sub(Duration::from_millis(took.and_then(Json::number).unwrap_or(0)));
        let has_expired = idle > if self.has_long_cache { LONG_CACHE } else { SHORT_CACHE };
        let (cache_read, cache_write) = if has_expired { (0, cached) } else { (cached, 0) };
        let tokens = Tokens { input: prompt - cached, output: 0, cache_read, cache_write };
        let billable = Billable { tier: last.billable.tier.clone(), ..self.billable(tokens) };
        let estimate = Request { key, at, model: last.model.clone(), billable };
        estimate.add_to(out, true);
        self.estimates.push(estimate);
    }

    /// Adds the summary to the latest estimate, as its output.
    pub fn add_summary(&mut self, content: Json<'_>, out: &mut Rows<'_>) {
        if let Some(estimate) = self.estimates.last_mut().filter(|estimate| estimate.billable.tokens.output == 0) {
            estimate.billable.tokens.output = content.bytes().len() as u64 / SUMMARY_BYTES_PER_TOKEN;
            estimate.add_to(out, true);
        }
    }

    /// Replaces the estimates by what the totals of a `cost-state` row hold beyond the rows.
    pub fn settle(&mut self, by_model: Json<'_>, out: &mut Rows<'_>) {
        let before = std::mem::replace(&mut self.totals, totals(by_model));
        let (counted, mut estimates) = (std::mem::take(&mut self.counted), std::mem::take(&mut self.estimates));
        // The totals include sub-agents, whose rows are in other files.
        if estimates.is_empty() || self.lacks_rows || files_below(&self.subagent_folder).next().is_some() {
            return;
        }
        estimates.sort_by(|a, b| a.model.cmp(&b.model));
        for estimates in estimates.chunk_by(|a, b| a.model == b.model) {
            let model = &estimates[0].model;
            // The totals name a model as it was asked for, and the rows as it answered.
            let is_only_model = self.totals.len() == 1 && counted.values().all(|(other, _)| other == model);
            let Some((name, total)) = self.totals.iter().find(|(name, _)| *name == model || is_only_model) else {
                continue;
            };
            let rows = counted.values().filter(|(other, _)| other == model).map(|(_, tokens)| *tokens);
            let known =
                rows.fold(before.get(name).copied().unwrap_or_default(), |sum, row| sum.zip(row, u64::saturating_add));
            if total.zip(known, u64::max) == *total {
                self.share(total.zip(known, u64::saturating_sub), estimates, out);
            }
        }
    }

    /// Divides the tokens that have no row among the compactions, by the size of each.
    fn share(&self, mut rest: Tokens, estimates: &[Request], out: &mut Rows<'_>) {
        let size = |estimate: &Request| estimate.billable.prompt_tokens().max(1);
        let mut whole = estimates.iter().map(size).fold(0, u64::saturating_add);
        let prompts = self.billable(rest).prompt_tokens();
        if prompts == 0 || prompts > whole.saturating_mul(2).saturating_add(MAX_EXCESS_TOKENS) {
            return;
        }
        for estimate in estimates {
            let own = size(estimate).min(whole);
            let part = |count: u64| (u128::from(count) * u128::from(own) / u128::from(whole.max(1))) as u64;
            let Tokens { input, output, cache_read, cache_write } = rest;
            let tokens = Tokens {
                input: part(input),
                output: part(output),
                cache_read: part(cache_read),
                cache_write: part(cache_write),
            };
            (rest, whole) = (rest.zip(tokens, u64::saturating_sub), whole - own);
            let billable = Billable { tier: estimate.billable.tier.clone(), ..self.billable(tokens) };
            Request { billable, ..estimate.clone() }.add_to(out, false);
        }
    }

    fn billable(&self, tokens: Tokens) -> Billable {
        Billable {
            tokens,
            long_cache_write: if self.has_long_cache { tokens.cache_write } else { 0 },
            ..Billable::default()
        }
    }
}

/// The tokens of each model, whose name loses a tag such as `[1m]`.
fn totals(by_model: Json<'_>) -> HashMap<Name, Tokens> {
    let mut totals = HashMap::<Name, Tokens>::new();
    for (model, usage) in by_model.members() {
        let counts = usage.pick(["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"]);
        let [input, output, cache_read, cache_write] = counts.map(|count| count.and_then(Json::number).unwrap_or(0));
        let model = model.text().unwrap_or_default();
        let total = totals.entry(model.split('[').next().unwrap_or_default().into()).or_default();
        *total = total.zip(Tokens { input, output, cache_read, cache_write }, u64::saturating_add);
    }
    totals
}
