//! Fingerprints that stay the same when only the incidental parts of a payload change.

use super::json::Json;
use crate::domain::id::Fingerprint;
use crate::domain::text::prefix;

/// Deeper values are hashed as they stand, which bounds both the recursion and the rereading.
const MAX_DEPTH: usize = 12;
const MAX_ERROR_BYTES: usize = 4096;

/// The same for any order of keys and any white space.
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

/// The same for errors that differ only in request ids, times and offsets.
pub fn error_fingerprint(text: &str) -> Fingerprint {
    let words = prefix(text, MAX_ERROR_BYTES).split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
    let stable = words
        .filter(|word| !word.is_empty() && !word.starts_with("req_") && !word.contains(|c: char| c.is_ascii_digit()));
    stable.fold(Fingerprint::default(), |all, word| all.and(Fingerprint::of(word)))
}
