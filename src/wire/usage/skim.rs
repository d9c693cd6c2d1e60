//! Reduces a stream of JSON objects to the few members that matter for billing, in bounded memory.
//!
//! One reply or event can hold megabytes of images, and its usage comes last, so it can be neither held nor cut.

use serde_json::Value;

use super::Api;

const MAX_STRING_BYTES: usize = 8 * 1024;
const MAX_OUTLINE_BYTES: usize = 256 * 1024;

/// How much of an object's member goes into the outline.
pub enum Keep {
    Whole,
    /// The member stays, and the same choice is made for each member inside it.
    Outline,
    /// As `Outline` in a message or in its direct member, and as `Nothing` in anything deeper.
    OutlineNearTop,
    Nothing,
}

fn keep(key: &[u8], api: &dyn Api) -> Keep {
    match key {
        b"error" => Keep::Whole,
        b"id" | b"model" | b"type" | b"status" | b"code" | b"message" | b"param" | b"stream" => Keep::Outline,
        _ => api.keep(key),
    }
}

/// Whether a string under this key is text that a model reads or writes. Media and signatures are not.
fn is_text(key: &[u8]) -> bool {
    const KEYS: [&str; 13] = [
        "prompt",
        "response",
        "text",
        "content",
        "delta",
        "thinking",
        "partial_json",
        "arguments",
        "system",
        "instructions",
        "input",
        "output",
        "description",
    ];
    KEYS.iter().any(|text| text.as_bytes() == key)
}

pub struct Outline {
    /// The object, with null in place of all that was not kept.
    pub value: Value,
    pub text_bytes: u64,
}

impl Outline {
    /// The outline of a message that is one object.
    pub fn of(message: &[u8], api: &dyn Api) -> Option<Outline> {
        let mut last = None;
        Skimmer::default().feed(message, api, |outline| last = Some(outline));
        last
    }
}

#[derive(Default)]
pub struct Skimmer {
    /// An object was not valid JSON.
    has_failed: bool,
    outline: Vec<u8>,
    text_bytes: u64,
    depth: usize,
    /// The depth of the object whose current member is being dropped, or kept whole.
    dropping: Option<usize>,
    keeping: Option<usize>,
    string: Vec<u8>,
    in_string: bool,
    escaped: bool,
    in_text: bool,
}

impl Skimmer {
    /// Bytes between objects are ignored, so an array of objects reads as a stream of them.
    pub fn feed(&mut self, mut bytes: &[u8], api: &dyn Api, mut emit: impl FnMut(Outline)) {
        while let Some((&byte, rest)) = bytes.split_first() {
            if self.in_string {
                bytes = &bytes[self.read_string(bytes)..];
                continue;
            }
            bytes = rest;
            if (self.depth > 0 || byte == b'{') && !byte.is_ascii_whitespace() {
                self.read_structure(byte, api);
                if self.depth == 0 {
                    let Skimmer { outline, text_bytes, has_failed, .. } = std::mem::take(self);
                    let read = serde_json::from_slice(&outline).map(|value| emit(Outline { value, text_bytes }));
                    self.has_failed = has_failed || read.is_err();
                }
            }
        }
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// Ends an event. Returns whether any object in it was invalid or unfinished.
    pub fn end(&mut self) -> bool {
        let ended = std::mem::take(self);
        ended.has_failed || ended.depth > 0
    }

    fn read_structure(&mut self, byte: u8, api: &dyn Api) {
        if byte == b'"' {
            self.in_string = true;
            self.string.clear();
            return;
        }
        if matches!(byte, b',' | b'}' | b']') {
            let depth = self.depth;
            self.dropping.take_if(|from| *from == depth);
            self.keeping.take_if(|from| *from == depth);
        }
        self.write(&[byte]);
        self.in_text = byte == b':' && is_text(&self.string);
        match byte {
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth -= 1,
            b':' if self.dropping.or(self.keeping).is_none() => match keep(&self.string, api) {
                Keep::Whole => self.keeping = Some(self.depth),
                Keep::Outline => {}
                Keep::OutlineNearTop if self.depth <= 2 => {}
                Keep::OutlineNearTop | Keep::Nothing => {
                    self.write(b"null");
                    self.dropping = Some(self.depth);
                }
            },
            _ => {}
        }
    }

    /// Reads on inside a string. Returns how many bytes it consumed.
    fn read_string(&mut self, bytes: &[u8]) -> usize {
        let length = match bytes[0] {
            _ if std::mem::take(&mut self.escaped) => 1,
            b'"' => {
                self.close_string();
                return 1;
            }
            b'\\' => {
                self.escaped = true;
                1
            }
            _ => memchr::memchr2(b'"', b'\\', bytes).unwrap_or(bytes.len()),
        };
        self.string.extend(&bytes[..length.min(MAX_STRING_BYTES - self.string.len())]);
        if self.in_text {
            self.text_bytes += length as u64;
        }
        length
    }

    fn close_string(&mut self) {
        self.in_string = false;
        let mut string = std::mem::take(&mut self.string);
        if string.len() == MAX_STRING_BYTES {
            // A space is never inside an escape or a character.
            string.truncate(memchr::memrchr(b' ', &string).unwrap_or(0));
        }
        for part in [b"\"", &string[..], b"\""] {
            self.write(part);
        }
        self.string = string;
    }

    fn write(&mut self, bytes: &[u8]) {
        if self.dropping.is_none() && self.outline.len() < MAX_OUTLINE_BYTES {
            self.outline.extend(bytes);
        }
    }
}
