//! Reads what a model response cost, and whether it failed, while it streams past.
//!
//! Streamed counts are running totals: each overwrites the last, and none is ever added to another.

mod anthropic;
pub mod chat;
mod gemini;
pub mod request;
mod responses;
mod skim;

#[cfg(test)]
mod tests;

use serde_json::Value;

use self::skim::{Outline, Skimmer};
use super::sse::{self, Piece};
use crate::domain::event::usage::Tokens;
use crate::domain::id::{Fingerprint, Name, name};

/// For counts that never came. Prose runs near four and code lower, so this errs low.
const BYTES_PER_TOKEN: u64 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Anthropic,
    Chat,
    Responses,
    Gemini,
}

/// All that the price of a response depends on, besides its model and its date.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Billable {
    pub tokens: Tokens,
    /// The part of `tokens.cache_write` that is kept for the longer time.
    pub long_cache_write: u64,
    /// Prompt tokens of a separate step, such as a compaction, which do not lengthen the prompt.
    pub side_prompt: u64,
    pub web_searches: u64,
    /// The speed or service tier, where the response names one.
    pub tier: Option<Name>,
}

impl Billable {
    pub fn prompt_tokens(&self) -> u64 {
        let Tokens { input, cache_read, cache_write, .. } = self.tokens;
        input.saturating_add(cache_read).saturating_add(cache_write).saturating_sub(self.side_prompt)
    }
}

impl Api {
    /// Reads this API's usage object.
    pub fn billable(self, usage: &Value) -> Billable {
        match self {
            Api::Anthropic => anthropic::billable(usage),
            Api::Chat => chat::billable(usage),
            Api::Responses => responses::billable(usage),
            Api::Gemini => gemini::billable(usage),
        }
    }
}

/// What a response has said so far.
#[derive(Debug, Default)]
pub struct Reading {
    /// Of the response's id.
    pub response: Option<Fingerprint>,
    pub model: Option<Name>,
    /// An error body that came inside a 200.
    pub error: Option<String>,
    /// The model has stopped, so the usage is final once there is any.
    finished: bool,
    /// The client has seen the end, so no usage can be expected any more.
    closed: bool,
    /// The provider runs it apart from this request, and it can be fetched any number of times.
    pub background: bool,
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

    fn note(&mut self, id: &Value, model: &Value, usage: &Value) {
        self.response = text(id).map(Fingerprint::of).or(self.response);
        self.model = text(model).map(name).or(self.model.take());
        let counts = usage.as_object().into_iter().flatten().filter(|(_, count)| !count.is_null());
        for (field, count) in counts {
            self.usage[field] = count.clone();
        }
    }
}

enum Framing {
    /// Told by the first byte, since gateways mislabel their streams.
    Unknown,
    Json,
    Events {
        parser: sse::Parser,
        in_event: bool,
    },
}

pub struct Reader {
    api: Api,
    framing: Framing,
    skimmer: Skimmer,
    /// The body is one object, which is the whole response.
    is_plain: bool,
    pub reading: Reading,
}

impl Reader {
    pub fn new(api: Api) -> Reader {
        let (skimmer, reading) = Default::default();
        Reader { api, framing: Framing::Unknown, skimmer, is_plain: false, reading }
    }

    pub fn feed(&mut self, mut chunk: &[u8]) {
        if matches!(self.framing, Framing::Unknown) {
            // Skips blank lines and a byte order mark.
            let Some(start) = chunk.iter().position(u8::is_ascii_graphic) else { return };
            chunk = &chunk[start..];
            self.is_plain = chunk[0] == b'{';
            let is_json = self.is_plain || chunk[0] == b'[';
            self.framing = if is_json {
                Framing::Json
            } else {
                Framing::Events { parser: sse::Parser::default(), in_event: false }
            };
        }
        let Reader { api, framing, skimmer, is_plain, reading } = self;
        let mut read = |outline| read_object(*api, &outline, *is_plain, reading);
        let mut is_done = false;
        match framing {
            Framing::Events { parser, in_event } => parser.feed(chunk, |piece| match piece {
                Piece::Data(data) => {
                    // The only data that is no object is `[DONE]`.
                    is_done |= !std::mem::replace(in_event, true) && data.starts_with(b"[");
                    skimmer.feed(data, &mut read);
                }
                // A broken event must not swallow the next.
                Piece::End(_) => (*skimmer, *in_event) = (Skimmer::default(), false),
            }),
            Framing::Json | Framing::Unknown => skimmer.feed(chunk, read),
        }
        // Only a Chat stream sends its usage after the model has stopped.
        reading.closed |= is_done || reading.finished && (*is_plain || *api != Api::Chat);
    }

    /// The counts so far. Those that have not come are estimated from the text of the request and the response.
    pub fn billable(&self, request_text_bytes: u64) -> Billable {
        let mut billable = self.api.billable(&self.reading.usage);
        billable.tier = billable.tier.or_else(|| self.reading.tier.clone());
        if !self.reading.is_complete() {
            if billable.prompt_tokens() == 0 {
                billable.tokens.input = request_text_bytes.div_ceil(BYTES_PER_TOKEN).max(1);
            }
            billable.tokens.output = billable.tokens.output.max(self.reading.text_bytes.div_ceil(BYTES_PER_TOKEN));
        }
        billable
    }
}

fn read_object(api: Api, outline: &Outline, is_plain: bool, reading: &mut Reading) {
    let object = &outline.value;
    if object["type"] == "error" || object["error"].is_object() || text(&object["error"]).is_some() {
        reading.error.get_or_insert_with(|| object.to_string());
    } else if !responses::repeats_text(object) {
        reading.text_bytes += outline.text_bytes;
    }
    reading.finished |= is_plain;
    match api {
        Api::Anthropic => anthropic::read(object, reading),
        Api::Chat => chat::read(object, reading),
        Api::Responses => responses::read(object, reading),
        Api::Gemini => gemini::read(object, reading),
    }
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
