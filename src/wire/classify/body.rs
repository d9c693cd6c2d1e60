//! Takes an error body apart. Gateways and SDKs wrap a provider's error in JSON, in strings of JSON, and in prose.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::domain::text::prefix;

/// How much of a body is read. An error states its cause early, before any echo of the request or stack trace.
const MAX_BODY_BYTES: usize = 64 * 1024;
const MAX_MESSAGE_BYTES: usize = 4 * 1024;
const MAX_DEPTH: usize = 16;
const MAX_JSON_ATTEMPTS: usize = 8;

const CODE_KEYS: [&str; 7] = ["code", "type", "status", "reason", "error_code", "errorCode", "error"];
const STATUS_KEYS: [&str; 4] = ["code", "status", "status_code", "statusCode"];
const MESSAGE_KEYS: [&str; 12] = [
    "message",
    "Message",
    "msg",
    "error",
    "errors",
    "error_description",
    "detail",
    "raw",
    "body",
    "text",
    "title",
    "status_message",
];
/// Keys under which validators echo the request. They are skipped, since a request may hold any words.
const ECHO_KEYS: [&str; 3] = ["input", "request", "messages"];

/// A code or a status in text that is not quite JSON: a Python dict, a cut body or a sentence.
static QUOTED_CODE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)["'](?:code|type|status|reason|error_code)\\*["']: ?\\*["'](\w+)"#).expect("a valid pattern")
});
static QUOTED_STATUS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)(?:^|\b(?:http|status|status code|error|error code):? )([45]\d\d)(?:[ :),]|$)")
        .expect("a valid pattern")
});

#[derive(Default)]
pub struct ErrorBody {
    /// The error codes, in lower case.
    pub codes: Vec<String>,
    /// The innermost HTTP status that the body quotes.
    pub status: Option<u16>,
    /// The messages, each with its depth of nesting.
    messages: Vec<(usize, String)>,
    /// Prose around embedded JSON, and the parameter at fault.
    context: Vec<String>,
}

impl ErrorBody {
    pub fn read(body: &str) -> ErrorBody {
        let mut found = ErrorBody::default();
        found.read_text(prefix(body.trim_start_matches('\u{feff}'), MAX_BODY_BYTES).trim(), 0);
        found
    }

    pub fn innermost(&self) -> &str {
        // A sentence is preferred to a bare code. Among equally good messages, the first is taken.
        let best = self.messages.iter().rev().max_by_key(|(depth, message)| (message.contains(' '), *depth));
        best.map_or("", |(_, message)| message)
    }

    /// Everything that the body says, in the form that the rules are written for.
    pub fn all_words(&self) -> String {
        let texts = self.messages.iter().map(|(_, message)| message).chain(&self.context);
        let lines = texts.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
        lines.collect::<Vec<_>>().join(" ; ").replace('`', "").to_lowercase()
    }

    fn read_text(&mut self, text: &str, depth: usize) {
        let known = self.messages.len();
        if let Some((before, value, after)) = embedded_json(text).filter(|_| depth < MAX_DEPTH) {
            self.read_prose(before);
            self.read_value("", &value, depth + 1);
            if self.messages.len() > known {
                let around = [before, after].into_iter().filter(|prose| !prose.is_empty());
                self.context.extend(around.map(|prose| prefix(prose, MAX_MESSAGE_BYTES).to_owned()));
                return;
            }
        }
        let message = prefix(text, MAX_MESSAGE_BYTES);
        self.read_prose(message);
        self.messages.push((depth, message.to_owned()));
    }

    fn read_prose(&mut self, prose: &str) {
        self.codes.extend(QUOTED_CODE.captures_iter(prose).map(|found| found[1].to_lowercase()));
        self.status = QUOTED_STATUS.captures(prose).and_then(|found| found[1].parse().ok()).or(self.status);
    }

    fn read_value(&mut self, key: &str, value: &Value, depth: usize) {
        match value {
            Value::Object(fields) => {
                for (key, value) in fields.iter().filter(|(key, _)| !ECHO_KEYS.contains(&key.as_str())) {
                    self.read_value(key, value, depth + 1);
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.read_value(key, item, depth);
                }
            }
            Value::Number(number) if STATUS_KEYS.contains(&key) => {
                let status = number.as_u64().and_then(|status| u16::try_from(status).ok());
                self.status = status.filter(|status| (400..600).contains(status)).or(self.status);
            }
            Value::String(text) if !text.trim().is_empty() => {
                if CODE_KEYS.contains(&key) && !text.contains(' ') {
                    self.codes.push(text.to_lowercase());
                }
                if MESSAGE_KEYS.contains(&key) {
                    self.read_text(text.trim(), depth);
                } else if key == "param" {
                    self.context.push(format!("param: {text}"));
                }
            }
            _ => {}
        }
    }
}

/// The first JSON object in the text, with what stands before and after it.
fn embedded_json(text: &str) -> Option<(&str, Value, &str)> {
    text.match_indices('{').take(MAX_JSON_ATTEMPTS).find_map(|(start, _)| {
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
        let value = values.next()?.ok()?;
        Some((&text[..start], value, &text[start + values.byte_offset()..]))
    })
}
