//! Finds the JSON objects in a response, whatever its framing, and has an [`Api`] read each.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::event_stream::{self, Frame};
use super::skim::{Outline, Skimmer};
use super::{Api, Billable, Reading, text};
use crate::wire::json::Json;
use crate::wire::sse::{self, Piece};

/// Used to estimate token counts that never came. Prose has about four bytes in a token and code fewer, so the estimate
/// errs low.
const BYTES_PER_TOKEN: u64 = 5;

enum Framing {
    /// No byte has come yet. The first byte decides, since gateways give streams the wrong content type.
    Unknown,
    Json,
    Events {
        parser: sse::Parser,
        in_event: bool,
    },
    Binary(event_stream::Decoder),
}

pub struct Reader {
    api: &'static dyn Api,
    framing: Framing,
    skimmer: Skimmer,
    /// The body is one object, which is the whole response.
    is_plain: bool,
    pub reading: Reading,
}

impl Reader {
    pub fn new(api: &'static dyn Api) -> Reader {
        let (skimmer, reading) = Default::default();
        Reader { api, framing: Framing::Unknown, skimmer, is_plain: false, reading }
    }

    pub fn feed(&mut self, mut chunk: &[u8]) {
        if matches!(self.framing, Framing::Unknown) {
            // Skips blank lines and a byte order mark. Zero is the high byte of a binary frame's length.
            let Some(start) = chunk.iter().position(|byte| byte.is_ascii_graphic() || *byte == 0) else { return };
            chunk = &chunk[start..];
            self.is_plain = chunk[0] == b'{' && !self.api.streams_lines();
            self.framing = match chunk[0] {
                b'{' | b'[' => Framing::Json,
                0 => Framing::Binary(event_stream::Decoder::default()),
                _ => Framing::Events { parser: sse::Parser::default(), in_event: false },
            };
        }
        let Reader { api, framing, skimmer, is_plain, reading } = self;
        let mut read = |outline| read_object(*api, &outline, *is_plain, reading);
        let (mut is_done, mut is_malformed) = (false, false);
        match framing {
            Framing::Events { parser, in_event } => parser.feed(chunk, |piece| match piece {
                Piece::Data(data) => {
                    // The only data that is no object is `[DONE]`.
                    is_done |= !std::mem::replace(in_event, true) && data.starts_with(b"[");
                    skimmer.feed(data, *api, &mut read);
                }
                // A broken event must not swallow the next.
                Piece::End(_) => (is_malformed, *in_event) = (skimmer.end() || is_malformed, false),
            }),
            Framing::Binary(decoder) => {
                decoder.feed(chunk, |frame| {
                    with_json_of(&frame, |json| skimmer.feed(json, *api, &mut read));
                    is_malformed |= skimmer.end();
                });
                is_malformed |= decoder.is_broken;
            }
            Framing::Json | Framing::Unknown => skimmer.feed(chunk, *api, read),
        }
        reading.is_malformed |= is_malformed || skimmer.has_failed();
        reading.closed |= is_done || reading.finished && (*is_plain || !api.sends_usage_late());
    }

    /// Whether the body has begun as a stream of events.
    pub fn has_events(&self) -> bool {
        matches!(self.framing, Framing::Events { .. } | Framing::Binary(_))
    }

    /// Reads one event that came as a message of its own, as on a WebSocket.
    pub fn read_event(&mut self, event: &Outline) {
        read_object(self.api, event, false, &mut self.reading);
        self.reading.closed |= self.reading.finished;
    }

    /// The counts so far. Those that have not come are estimated from the text of the request and the response.
    pub fn billable(&self, request_text_bytes: u64) -> Billable {
        let mut billable = super::billable(self.api, &self.reading.usage);
        billable.tier = billable.tier.or_else(|| self.reading.tier.clone());
        billable.web_searches = billable.web_searches.max(self.reading.web_searches);
        if !self.reading.is_complete() {
            if billable.prompt_tokens() == 0 {
                billable.tokens.input = request_text_bytes.div_ceil(BYTES_PER_TOKEN).max(1);
            }
            billable.tokens.output = billable.tokens.output.max(self.reading.text_bytes.div_ceil(BYTES_PER_TOKEN));
        }
        billable
    }
}

/// Passes on a frame's content as JSON: an error object, the event that a `chunk` holds in base64, or the payload.
fn with_json_of(frame: &Frame<'_>, read: impl FnOnce(&[u8])) {
    let member = |key| Json::unchecked(frame.payload).get(key).and_then(Json::text);
    if let Some(kind) = frame.header(":exception-type").or_else(|| frame.header(":error-code")) {
        let message = member("message").or_else(|| member("Message"));
        let message = message.as_deref().or_else(|| frame.header(":error-message"));
        read(json!({"error": {"type": kind, "message": message}}).to_string().as_bytes());
    } else if let Some(encoded) = member("bytes") {
        read(&BASE64_STANDARD.decode(&*encoded).unwrap_or_default());
    } else {
        read(frame.payload);
    }
}

fn read_object(api: &dyn Api, outline: &Outline, is_plain: bool, reading: &mut Reading) {
    let object = &outline.value;
    if object["type"] == "error" || object["error"].is_object() || text(&object["error"]).is_some() {
        reading.error.get_or_insert_with(|| object.to_string());
    } else if !api.repeats_text(object) {
        reading.text_bytes += outline.text_bytes;
    }
    reading.finished |= is_plain;
    api.read(object, reading);
}
