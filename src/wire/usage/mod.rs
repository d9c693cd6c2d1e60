//! Reads what a model response cost, and whether it failed, while it streams past.
//!
//! Streamed counts are running totals: each overwrites the last, and none is ever added to another.

mod anthropic;
pub mod chat;
mod converse;
mod event_stream;
mod gemini;
mod hosted;
pub mod images;
mod interactions;
mod local;
mod ollama;
mod reader;
mod reported;
pub mod request;
mod responses;
mod skim;

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::anthropic::Anthropic;
pub use self::chat::Chat;
use self::converse::Converse;
pub use self::gemini::Gemini;
use self::hosted::Hosted;
use self::interactions::Interactions;
use self::local::Server;
use self::ollama::Ollama;
pub use self::reader::Reader;
pub use self::reported::reported_cost;
pub use self::responses::Responses;
use self::skim::Keep;
pub use self::skim::Outline;
use crate::domain::event::usage::Tokens;
use crate::domain::id::{Fingerprint, Name, name};
use crate::domain::money::Usd;

/// Every format that the meter reads. A path belongs to the first one that bills it.
pub const APIS: &[&dyn Api] = &[&Anthropic, &Chat, &Responses, &Gemini, &Interactions, &Converse, &Hosted, &Ollama];

/// The format of a model API's requests and responses. Any provider's address may serve any format.
pub trait Api: Sync {
    /// Whether a POST to this path is billed. The path has no trailing slash.
    fn bills(&self, path: &str) -> bool;

    /// Whether the path names a response that an earlier request made, which is then fetched or cancelled.
    fn names_stored_response(&self, _path: &str) -> bool {
        false
    }

    /// How much of a member [`Api::read`] and [`Api::omits_usage`] need. Members that all formats have, such as `id`,
    /// `model` and `error`, are kept without asking.
    fn keep(&self, key: &[u8]) -> Keep;

    /// Reads a whole response, or one event of a stream.
    fn read(&self, object: &Value, reading: &mut Reading);

    /// Converts this format's usage object.
    fn billable(&self, usage: &Value) -> Billable;

    /// The sum of all tokens that the usage object states, or zero.
    fn total_tokens(&self, usage: &Value) -> u64 {
        count(&usage["total_tokens"])
    }

    /// Whether a stream is lines of JSON, so that a body's first object may not be the whole response.
    fn streams_lines(&self) -> bool {
        false
    }

    /// Whether a request that does not say gets a stream.
    fn streams_by_default(&self) -> bool {
        false
    }

    /// Whether an event only repeats text that earlier events of the stream carried.
    fn repeats_text(&self, _event: &Value) -> bool {
        false
    }

    /// Whether a stream sends its usage after the event in which the model stops.
    fn sends_usage_late(&self) -> bool {
        false
    }

    /// Whether the response to this request will have no usage.
    fn omits_usage(&self, _request: &Value) -> bool {
        false
    }
}

/// All that the price of a response depends on, besides its model and its date.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Billable {
    pub tokens: Tokens,
    /// The part of `tokens.cache_write` that is kept for the longer time.
    pub long_cache_write: u64,
    /// Prompt tokens of a separate step, such as a compaction, which do not lengthen the prompt.
    pub side_prompt: u64,
    pub web_searches: u64,
    /// The speed or service tier, where the response names one.
    pub tier: Option<Name>,
    /// The steps in which the response asked another model for advice, each with that model. The counts above include
    /// them.
    pub advice: Vec<(Name, Billable)>,
    /// The request asked Anthropic to run the model in the United States, which costs more.
    #[serde(default)]
    pub is_us_only: bool,
}

impl Billable {
    /// Takes the advice out of this response's counts.
    pub fn take_advice(&mut self) -> Vec<(Name, Billable)> {
        for (_, step) in &self.advice {
            self.tokens = self.tokens.zip(step.tokens, u64::saturating_sub);
            self.long_cache_write = self.long_cache_write.saturating_sub(step.long_cache_write);
            self.side_prompt = self.side_prompt.saturating_sub(step.prompt_tokens());
        }
        std::mem::take(&mut self.advice)
    }

    pub fn prompt_tokens(&self) -> u64 {
        let Tokens { input, cache_read, cache_write, .. } = self.tokens;
        input.saturating_add(cache_read).saturating_add(cache_write).saturating_sub(self.side_prompt)
    }
}

/// What a response has said so far.
#[derive(Debug, Default)]
pub struct Reading {
    /// The fingerprint of the response's id.
    pub response: Option<Fingerprint>,
    pub model: Option<Name>,
    /// The model that a header names, where the body has only a deployment's name or an alias.
    pub served_model: Option<Name>,
    pub server: Server,
    pub is_from_litellm: bool,
    header_cost: Option<Usd>,
    /// Part of the body could not be read, and may have held counts.
    pub is_malformed: bool,
    /// An error body that came inside a 200.
    pub error: Option<String>,
    /// The model has stopped, so the usage is final once there is any.
    finished: bool,
    /// The client has seen the end, so no usage can be expected any more.
    closed: bool,
    /// A background response, which the provider runs apart from this request. It can be fetched any number of times.
    pub background: bool,
    /// Something in the response that the provider bills and mcpops has no price for, in words.
    pub unpriced: Option<&'static str>,
    /// The web searches that the response lists, where its usage does not count them.
    web_searches: u64,
    tier: Option<Name>,
    usage: Value,
    text_bytes: u64,
}

impl Reading {
    pub fn has_usage(&self) -> bool {
        self.usage.is_object()
    }

    pub fn is_complete(&self) -> bool {
        self.finished && self.has_usage()
    }

    /// Whether the client may now go on to its next request.
    pub fn is_over(&self) -> bool {
        self.is_complete() || self.closed || self.error.is_some()
    }

    fn note_unpriced(&mut self, is_present: bool, what: &'static str) {
        self.unpriced = self.unpriced.or(is_present.then_some(what));
    }

    fn note(&mut self, id: &Value, model: &Value, usage: &Value) {
        self.response = text(id).map(Fingerprint::of).or(self.response);
        self.model = text(model).map(name).or(self.model.take());
        let counts = usage.as_object().into_iter().flatten().filter(|(_, count)| !count.is_null());
        for (field, count) in counts {
            self.usage[field] = count.clone();
        }
    }
}

/// Converts a usage object. Some servers count reasoning only in the total, so what the total has beyond the other
/// counts is output.
pub fn billable(api: &dyn Api, usage: &Value) -> Billable {
    let mut billable = api.billable(usage);
    let Tokens { input, output, cache_read, cache_write } = billable.tokens;
    let rest = [input, cache_read, cache_write].into_iter().fold(api.total_tokens(usage), u64::saturating_sub);
    // Without a count of the prompt, the total says nothing about the output.
    if billable.prompt_tokens() > 0 {
        billable.tokens.output = output.max(rest);
    } else {
        billable.tokens.input = input.saturating_add(rest.saturating_sub(output));
    }
    billable
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// Some gateways write whole numbers as `12.0`.
fn count(value: &Value) -> u64 {
    value.as_u64().or_else(|| value.as_f64().map(|count| count as u64)).unwrap_or(0)
}

fn any_has(items: &Value, key: &str) -> bool {
    items.as_array().is_some_and(|items| items.iter().any(|item| text(&item[key]).is_some()))
}

/// Whether Google's counts by modality have tokens of one of these.
fn has_modality(counts: &Value, modalities: &[&str]) -> bool {
    let is_wanted = |name: &str| modalities.iter().any(|wanted| name.eq_ignore_ascii_case(wanted));
    counts.as_array().into_iter().flatten().any(|it| text(&it["modality"]).is_some_and(is_wanted))
}

/// OpenAI's shape, in which the cache's counts are part of the input's.
fn cache_within_input(input: &Value, details: &Value, output: &Value) -> Billable {
    let (cache_read, cache_write) = (count(&details["cached_tokens"]), count(&details["cache_write_tokens"]));
    let input = count(input).saturating_sub(cache_read).saturating_sub(cache_write);
    Billable {
        tokens: Tokens { input, output: count(output), cache_read, cache_write },
        long_cache_write: count(&details["cache_write_tokens_details"]["ttl_12h_tokens"]),
        ..Billable::default()
    }
}
