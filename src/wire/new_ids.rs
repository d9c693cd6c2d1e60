//! Decides whether the ids in a result are its answer, or are incidental to some other content that is.

use super::json::Json;
use super::volatile::{self, Text};
use crate::domain::event::Call;
use crate::domain::event::effect::{Effect, words_of};

/// A larger result is taken to hold more than ids.
const MAX_BYTES: usize = 4096;
const MAX_DEPTH: usize = 8;

const CREATING: [&str; 7] = ["create", "new", "start", "begin", "open", "generate", "submit"];
/// The things whose ids are usually incidental.
const EXCHANGES: [&str; 5] = ["request", "trace", "span", "correlation", "invocation"];
/// Words that only introduce an id.
const INTRODUCING: [&str; 12] = ["id", "uuid", "guid", "new", "a", "the", "your", "is", "with", "at", "here", "random"];
/// Words that only say that a call worked.
const CONFIRMING: [&str; 8] = ["ok", "true", "success", "successfully", "status", "queued", "accepted", "pending"];
/// The keys of a result's envelope, which are no part of its answer.
const ENVELOPE: [&[u8]; 5] = [b"type", b"isError", b"resultType", b"annotations", b"_meta"];

fn is_among(word: &[u8], list: &[&str]) -> bool {
    list.iter().any(|listed| word.eq_ignore_ascii_case(listed.as_bytes()))
}

/// The sort of text that a call's result is, which decides the ids that are masked in it.
pub fn sort_of(call: &Call, result: Json<'_>) -> Text {
    let (effect, has_arguments) = (call.effect(), call.signature.words != 0);
    let is_named = |list: &[&str]| words_of(call.name.as_bytes()).any(|word| is_among(word, list));
    if effect != Effect::Read && is_named(&CREATING) && is_named(&EXCHANGES) {
        return Text::NewId;
    }
    let mut search = Search {
        may_create: effect != Effect::Read,
        may_confirm: effect == Effect::Write && !has_arguments,
        ..Search::default()
    };
    let has_only_ids = result.bytes().len() <= MAX_BYTES && search.has_only_ids(result, MAX_DEPTH);
    let makes_uuids = || is_named(&["uuid", "guid"]) && !is_named(&["by"]);
    match search.first {
        Some(_) if has_only_ids && !search.has_several => Text::NewId,
        // Of several ids, a request's is still incidental to the others.
        Some(_) if has_only_ids => Text::Result,
        // A call with arguments is a look-up unless it may create something. One with none looks nothing up.
        _ if has_arguments && effect <= Effect::Unknown && !makes_uuids() => Text::Lookup,
        _ => Text::Result,
    }
}

/// A search of a result for anything but ids, times and the words around them. It ends at the first such thing.
#[derive(Default)]
struct Search {
    /// The call is no read, so "created" or "started" is about the id, and not the state of something else.
    may_create: bool,
    /// The call is a write with no arguments, so an id beside "ok" most likely names what it created.
    may_confirm: bool,
    first: Option<String>,
    has_several: bool,
}

impl Search {
    fn has_only_ids(&mut self, json: Json<'_>, depth: usize) -> bool {
        let Some(depth) = depth.checked_sub(1) else { return false };
        if json.is_object() {
            let mut members = json.members().filter(|(key, _)| !ENVELOPE.contains(&key.escaped().unwrap_or_default()));
            // An empty object or list is an answer.
            json.members().next().is_some() && members.all(|(_, value)| self.has_only_ids(value, depth))
        } else if json.is_array() {
            json.elements().next().is_some() && json.elements().all(|element| self.has_only_ids(element, depth))
        } else if let Some(text) = json.text() {
            match text.starts_with(['{', '[']).then(|| Json::parse(text.as_bytes())).flatten() {
                Some(inner) => self.has_only_ids(inner, depth),
                None => !text.contains("[]") && self.names_only_ids(&text),
            }
        } else {
            self.names_only_ids(&String::from_utf8_lossy(json.bytes()))
        }
    }

    fn names_only_ids(&mut self, text: &str) -> bool {
        let words = text.split(|letter: char| !letter.is_alphanumeric() && !"_-:.".contains(letter));
        let mut words = words.map(|word| word.trim_matches([':', '.', '-'])).filter(|word| !word.is_empty()).peekable();
        while let Some(word) = words.next() {
            let bytes = word.as_bytes();
            if volatile::is_id(bytes) {
                self.has_several |= self.first.get_or_insert_with(|| word.to_owned()).as_str() != word;
                continue;
            }
            // The word before an id, or before "id", says what it is the id of.
            let is_label = |next: &&str| volatile::is_id(next.as_bytes()) || is_among(next.as_bytes(), &["id", "uuid"]);
            let is_no_answer = is_among(bytes, &INTRODUCING)
                || self.may_create && volatile::says_created(bytes)
                || volatile::is_timestamp(bytes)
                || self.may_confirm && is_among(bytes, &CONFIRMING)
                || words.peek().is_some_and(is_label);
            if !is_no_answer {
                return false;
            }
        }
        true
    }
}
