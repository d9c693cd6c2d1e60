//! Fingerprints that stay the same when only the incidental parts of a payload change.

use super::json::Json;
use super::volatile::{self, Text};
use crate::domain::event::ArgumentSignature;
use crate::domain::event::effect::Effect;
use crate::domain::id::Fingerprint;
use crate::domain::text::prefix;

/// Deeper values are hashed as they stand, which bounds both the recursion and the rereading.
const MAX_DEPTH: usize = 12;
const MAX_ERROR_BYTES: usize = 4096;
/// A larger result is masked at its two ends only, and hashed as it stands in between.
const MAX_MASKED_BYTES: usize = 16 * 1024;
const EDGE_SEPARATORS: usize = 128;
/// More words would fill the 64 bits that hold them, and make all arguments alike.
const MAX_WORDS: usize = 16;
const MAX_WORD_BYTES: usize = 256;
/// A longer `action` is a text, and not the name of an operation.
const MAX_ACTION_BYTES: usize = 64;

/// A fingerprint that ignores the order of keys and white space.
pub fn canonical(json: Json<'_>) -> Fingerprint {
    canonical_within(json, MAX_DEPTH)
}

fn canonical_within(json: Json<'_>, depth: usize) -> Fingerprint {
    match depth.checked_sub(1) {
        Some(depth) if json.is_object() => {
            let members =
                json.members().map(|(key, value)| Fingerprint::of(key.bytes()).and(canonical_within(value, depth)));
            Fingerprint(members.fold(1, |sum, member| sum.wrapping_add(member.0)))
        }
        Some(depth) if json.is_array() => {
            json.elements().fold(Fingerprint(2), |all, element| all.and(canonical_within(element, depth)))
        }
        _ => Fingerprint::of(json.bytes()),
    }
}

/// The canonical fingerprint of a call's arguments, and what the loop guard compares beside it.
pub fn arguments(json: Json<'_>, ignored: &[impl AsRef<str>]) -> (Fingerprint, ArgumentSignature) {
    if !json.is_object() {
        return (canonical(json), ArgumentSignature::default());
    }
    let (mut all, mut kept, mut signature) = (1_u64, 1_u64, ArgumentSignature::default());
    let (mut words_left, mut has_blank, mut has_text) = (MAX_WORDS, false, false);
    let mut description = 0;
    for (key, value) in json.members() {
        let member = Fingerprint::of(key.bytes()).and(canonical_within(value, MAX_DEPTH - 1)).0;
        all = all.wrapping_add(member);
        let key = key.escaped().unwrap_or_default();
        if key == b"_meta" || ignored.iter().any(|name| name.as_ref().as_bytes() == key) {
            continue;
        }
        kept = kept.wrapping_add(member);
        description = if key == b"description" { member } else { description };
        signature.has_cursor |= key == b"cursor" && !value.is_null();
        if matches!(key, b"action" | b"operation") {
            let action = value.escaped().filter(|action| action.len() <= MAX_ACTION_BYTES);
            signature.action = signature.action.max(action.and_then(Effect::named));
        }
        let is_input = matches!(key, b"command" | b"cmd" | b"input" | b"chars");
        signature.is_command |= matches!(key, b"command" | b"cmd");
        has_blank |= is_input && value.escaped().is_some_and(|text| text.is_empty() || text.starts_with(b"sleep "));
        has_text |= is_input && value.escaped().is_some_and(|text| !text.is_empty() && !text.starts_with(b"sleep "));
        let start = &value.bytes()[..value.bytes().len().min(MAX_WORD_BYTES)];
        for word in start.split(|byte| !byte.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).take(words_left) {
            signature.words |= 1 << (Fingerprint::of(word).0 % 64);
            words_left -= 1;
        }
    }
    // A model describes the same command in new words each time.
    kept = kept.wrapping_sub(if signature.is_command { description } else { 0 });
    signature.is_idle = has_blank && !has_text;
    signature.arguments = (kept != all).then_some(Fingerprint(kept));
    (Fingerprint(all), signature)
}

/// A result's fingerprint, without what is incidental in that `sort` of text.
pub(super) fn result(json: Json<'_>, sort: Text) -> Fingerprint {
    let bytes = json.bytes();
    if bytes.len() <= MAX_MASKED_BYTES {
        return masked_within(json, b"", sort, MAX_DEPTH);
    }
    // The cuts are counted in separators, so that a masked word of another length does not move them.
    let is_separator = |(_, byte): &(usize, &u8)| b" ,:\\".contains(byte);
    let (edge, all) = (MAX_MASKED_BYTES / 2, || bytes.iter().enumerate());
    let cut = |(at, _): (usize, &u8)| at;
    let head = all().take(edge).filter(is_separator).take(EDGE_SEPARATORS).last().map_or(0, cut);
    let tail = all().rev().take(edge).filter(is_separator).take(EDGE_SEPARATORS).last().map_or(bytes.len(), cut);
    let masked = |text| volatile::fingerprint(text, b"", sort, b"");
    masked(&bytes[..head]).and(Fingerprint::of(&bytes[head..tail])).and(masked(&bytes[tail..]))
}

fn masked_within(json: Json<'_>, key: &[u8], sort: Text, depth: usize) -> Fingerprint {
    match depth.checked_sub(1) {
        Some(depth) if json.is_object() => {
            let members = json.members().map(|(key, value)| (key.escaped().unwrap_or_default(), value));
            let members = members.filter(|(key, _)| *key != b"_meta");
            let members = members.map(|(key, value)| Fingerprint::of(key).and(masked_within(value, key, sort, depth)));
            Fingerprint(members.fold(1, |sum, member| sum.wrapping_add(member.0)))
        }
        Some(depth) if json.is_array() => {
            json.elements().fold(Fingerprint(2), |all, element| all.and(masked_within(element, key, sort, depth)))
        }
        _ => volatile::fingerprint(json.bytes(), key, sort, b""),
    }
}

/// An error's fingerprint, which ignores request ids, times and offsets, but not the item that the error is about.
pub fn error_fingerprint(text: &str) -> Fingerprint {
    call_error_fingerprint(text, b"")
}

/// The fingerprint of a call's error, which also keeps the ids and times that the call's `arguments` hold.
pub fn call_error_fingerprint(text: &str, arguments: &[u8]) -> Fingerprint {
    let text = prefix(text, MAX_ERROR_BYTES);
    let is_absence = ["not found", "Not Found", "not exist", "o such"].iter().any(|words| text.contains(words));
    volatile::fingerprint(text.as_bytes(), b"", if is_absence { Text::Absence } else { Text::Error }, arguments)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_large_result_is_masked_at_its_ends_and_exact_in_between() {
        let filler = "some words, ".repeat(5_000);
        let of = |took: u64, middle: &str| {
            let text = format!(r#"{{"text":"took {took} ms {filler}{middle} {filler}","elapsed":{took}}}"#);
            result(Json::unchecked(text.as_bytes()), Text::Result)
        };
        assert_eq!(of(9, "a"), of(1200, "a"));
        assert_ne!(of(9, "a"), of(9, "b"));
    }

    proptest! {
        #[test]
        fn no_text_makes_a_mask_panic(text in r#"[{}\[\]",:\\.T0-9a-f é-]{0,60}"#) {
            let json = Json::unchecked(text.as_bytes());
            prop_assert_eq!(arguments(json, &["a"]).0, canonical(json));
            let both = || (result(json, Text::Result), error_fingerprint(&text));
            prop_assert_eq!(both(), both());
        }
    }
}
