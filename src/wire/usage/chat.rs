//! OpenAI Chat Completions. A stream has usage only if its request asks, so the meter asks on the client's behalf
//! and takes the answer out again.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::{Api, Billable, Keep, Reading, any_has, cache_within_input, count, text};
use crate::domain::event::usage::Tokens;
use crate::domain::id::name;
use crate::wire::json::Json;
use crate::wire::sse::{self, Piece};

/// An event longer than this is no usage chunk, and is passed on as it comes.
const MAX_HELD_BYTES: usize = 16 * 1024;

pub struct Chat;

impl Api for Chat {
    fn bills(&self, path: &str) -> bool {
        path.ends_with("/completions") || path.ends_with("/embeddings")
    }

    fn keep(&self, key: &[u8]) -> Keep {
        match key {
            b"usage" | b"stream_options" => Keep::Whole,
            b"stream" | b"service_tier" | b"choices" | b"finish_reason" | b"system_fingerprint" => Keep::Outline,
            _ => Keep::Nothing,
        }
    }

    fn read(&self, chunk: &Value, reading: &mut Reading) {
        reading.note(&chunk["id"], &chunk["model"], &chunk["usage"]);
        reading.tier = text(&chunk["service_tier"]).map(name).or(reading.tier.take());
        reading.finished |= any_has(&chunk["choices"], "finish_reason") || is_usage_chunk(chunk);
        reading.server.is_runtime |= chunk["system_fingerprint"] == "fp_ollama";
        let details = ["prompt_tokens_details", "completion_tokens_details"].map(|key| &chunk["usage"][key]);
        reading.note_unpriced(details.iter().any(|it| count(&it["audio_tokens"]) > 0), "the extra cost of audio");
    }

    fn billable(&self, usage: &Value) -> Billable {
        let (prompt, completion) = (&usage["prompt_tokens"], &usage["completion_tokens"]);
        let mut billable = cache_within_input(prompt, &usage["prompt_tokens_details"], completion);
        // A gateway to Claude may count the cache beside the prompt, as Anthropic does. The total then shows it.
        let (reads, writes) = (count(&usage["cache_read_input_tokens"]), count(&usage["cache_creation_input_tokens"]));
        let beside = self.total_tokens(usage).saturating_sub(count(prompt)).saturating_sub(count(completion));
        if beside > 0 && beside == reads.saturating_add(writes) {
            billable.tokens =
                Tokens { input: count(prompt), cache_read: reads, cache_write: writes, ..billable.tokens };
        }
        billable
    }

    fn sends_usage_late(&self) -> bool {
        true
    }

    fn omits_usage(&self, request: &Value) -> bool {
        request["stream"] == true && request["stream_options"]["include_usage"] != true
    }
}

fn is_usage_chunk(chunk: &Value) -> bool {
    chunk["usage"].is_object() && chunk["choices"].as_array().is_none_or(Vec::is_empty) && chunk["error"].is_null()
}

/// The request with `stream_options.include_usage` set, and every other value as it was written.
pub fn asking_for_usage(request: &[u8]) -> Option<Vec<u8>> {
    let start = request.trim_ascii_end().strip_suffix(b"}")?;
    let whole = Json::unchecked(request.trim_ascii());
    if let [Some(_), None] = whole.pick(["stream", "stream_options"]) {
        return Some([start, br#","stream_options":{"include_usage":true}"#, &request[start.len()..]].concat());
    }
    let mut members: BTreeMap<String, &RawValue> = serde_json::from_slice(request).ok()?;
    let options = members.get("stream_options").map_or("null", |options| options.get());
    let mut options = serde_json::from_str::<Option<serde_json::Map<_, _>>>(options).ok()?.unwrap_or_default();
    options.insert("include_usage".to_owned(), true.into());
    let options = to_raw_value(&options).ok()?;
    members.insert("stream_options".to_owned(), &options);
    serde_json::to_vec(&members).ok()
}

/// Drops the usage chunk: a client that did not ask for it may index its empty `choices`.
#[derive(Default)]
pub struct UsageFilter {
    parser: sse::Parser,
    /// The unfinished event, which no client can use yet.
    held: Vec<u8>,
}

impl UsageFilter {
    pub fn feed(&mut self, chunk: &[u8]) -> Vec<u8> {
        let (mut passed, mut start) = (Vec::with_capacity(chunk.len()), 0);
        self.parser.feed(chunk, |piece| {
            if let Piece::End(end) = piece {
                self.held.extend(&chunk[std::mem::replace(&mut start, end)..end]);
                if is_usage_event(&self.held) {
                    self.held.clear();
                }
                passed.append(&mut self.held);
            }
        });
        self.held.extend(&chunk[start..]);
        if self.held.len() > MAX_HELD_BYTES {
            passed.append(&mut self.held);
        }
        passed
    }

    /// The bytes still held when a stream ends inside an event.
    pub fn finish(self) -> Vec<u8> {
        self.held
    }
}

fn is_usage_event(event: &[u8]) -> bool {
    let mut data = Vec::new();
    sse::Parser::default().feed(event, |piece| {
        if let Piece::Data(part) = piece {
            data.extend(part);
        }
    });
    serde_json::from_slice(&data).is_ok_and(|chunk| is_usage_chunk(&chunk))
}
