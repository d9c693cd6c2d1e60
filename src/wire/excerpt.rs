//! Short, redacted copies of payloads.

use std::borrow::Cow;
use std::cell::OnceCell;

use super::json::{Json, lossy};
use super::redact::{MASK, field_names_secret, is_value_key, redact_after, redact_start};
use crate::domain::text::{self, prefix};

pub const MAX_BYTES: usize = 4096;
/// The target size of a shortened value, in bytes. It leaves room for closing brackets and masks.
const BUDGET: usize = 3000;
const MAX_STRING_BYTES: usize = 1200;
const MAX_DEPTH: usize = 8;
/// How far past a cut the text is searched, since what marks a secret may follow it: a URL's `@`, or a record's name.
const LOOKAHEAD_BYTES: usize = 1000;
const MAX_RECORD_FIELDS: usize = 8;

/// A redacted and shortened copy of a text, which is safe to store.
pub fn of_text(raw: &str) -> Cow<'_, str> {
    of_text_after("", raw)
}

/// The same for a text that continues `earlier`, as one write to a stream continues the last.
pub fn of_text_after<'a>(earlier: &str, raw: &'a str) -> Cow<'a, str> {
    let is_whole = raw.len() <= 2 * MAX_BYTES;
    let shown = if is_whole { raw.len() } else { 2 * MAX_BYTES - LOOKAHEAD_BYTES };
    let masked = redact_after(earlier, prefix(raw, 2 * MAX_BYTES), shown);
    if masked.len() <= MAX_BYTES && is_whole {
        masked
    } else {
        Cow::Owned(format!("{}…", prefix(&masked, MAX_BYTES)))
    }
}

pub fn of_bytes(raw: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&raw[..raw.len().min(2 * MAX_BYTES + 1)])
}

/// The value itself when it is small, else valid JSON of the same shape with its long parts cut.
pub fn shorten(json: Json<'_>) -> Cow<'_, str> {
    if json.bytes().len() <= MAX_STRING_BYTES {
        return lossy(json.bytes());
    }
    let mut short = String::new();
    write_value(json, MAX_DEPTH, &mut short);
    Cow::Owned(short)
}

fn write_value(json: Json<'_>, depth: usize, out: &mut String) {
    let size = json.bytes().len();
    let room = BUDGET.saturating_sub(out.len()).clamp(80, MAX_STRING_BYTES);
    if size <= room {
        out.push_str(&lossy(json.bytes()));
    } else if depth > 0 && json.is_object() {
        out.push('{');
        // The member that names a secret may be one of those that are left out.
        let hides_values = OnceCell::new();
        write_list(json.members(), "\"…\":\"…\"", out, |(key, value), out| {
            write_value(key, 0, out);
            out.push(':');
            if is_value_key(&unquoted(key)) && *hides_values.get_or_init(|| names_secret(json)) {
                out.extend(["\"", MASK, "\""]);
            } else {
                write_value(value, depth - 1, out);
            }
        });
        out.push('}');
    } else if depth > 0 && json.is_array() {
        out.push('[');
        write_list(json.elements(), "\"…\"", out, |element, out| write_value(element, depth - 1, out));
        out.push(']');
    } else {
        let start = json
            .text_prefix(room + LOOKAHEAD_BYTES)
            .filter(|start| !is_base64(prefix(start, room + 200)))
            .unwrap_or_default();
        let cut = format!("{}… ({})", prefix(&redact_start(&start, room), room), text::bytes(size as u64));
        out.push_str(&serde_json::Value::from(cut).to_string());
    }
}

/// Whether one of an object's first members says that its `value` is a secret.
fn names_secret(object: Json<'_>) -> bool {
    object.members().take(MAX_RECORD_FIELDS).any(|(key, value)| field_names_secret(&unquoted(key), &unquoted(value)))
}

/// The start of a string, or nothing for any other value.
fn unquoted(json: Json<'_>) -> String {
    json.text_prefix(200).unwrap_or_default().into()
}

fn write_list<T>(items: impl Iterator<Item = T>, rest: &str, out: &mut String, write: impl Fn(T, &mut String)) {
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.push(',');
        }
        if out.len() >= BUDGET {
            return out.push_str(rest);
        }
        write(item, out);
    }
}

fn is_base64(text: &str) -> bool {
    let has = |wanted: fn(&u8) -> bool| text.as_bytes().iter().any(wanted);
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
        && has(u8::is_ascii_uppercase)
        && has(u8::is_ascii_lowercase)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_large_value_stays_valid_json_and_keeps_what_follows_a_blob() {
        let value =
            json!({"content": [{"data": "iVBOR".repeat(20_000)}, {"text": "€".repeat(5_000)}], "rows": vec![1; 9_000]});
        let raw = value.to_string();
        let short = shorten(Json::parse(raw.as_bytes()).unwrap());
        assert!(short.len() <= MAX_BYTES);
        let short: Value = serde_json::from_str(&short).unwrap();
        assert_eq!(short["content"][0]["data"], "… (100 KB)");
        assert!(short["content"][1]["text"].as_str().unwrap().starts_with("€€€"));
    }

    #[test]
    fn no_cut_parts_a_secret_from_what_marks_it() {
        for padding in (0..3 * MAX_BYTES).step_by(7) {
            // A long secret before it makes room in the excerpt for text from near the cut.
            let text = format!("token={} db://app:1HIDDEN0123456789@db and more", "x".repeat(padding));
            assert!(!of_text(&text).contains("HID"), "{padding}");
            let pair = json!({"value": format!("HIDDEN {}", "y ".repeat(padding % 900)), "name": "API_KEY"});
            let raw = json!({"text": text, "filler": vec!["z ".repeat(50); padding / 400], "env": [pair]}).to_string();
            assert!(!of_text(&shorten(Json::unchecked(raw.as_bytes()))).contains("HID"), "{padding}");
        }
    }

    #[test]
    fn text_is_cut_between_characters_and_after_masking() {
        let raw = format!("{} sk-{}", "€".repeat(MAX_BYTES / 3 - 2), "s".repeat(9_000));
        let short = of_text(&raw);
        assert!(short.ends_with('…') && !short.contains("sk-") && short.len() <= MAX_BYTES + 3);
    }
}
