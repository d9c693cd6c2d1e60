//! What a call does, as far as its name, its `action` argument and its annotations tell.

use serde::{Deserialize, Serialize};

/// What a call does, ordered by how surely its success changes what other calls return.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Read,
    Unknown,
    /// It runs a shell command, which may do anything.
    Command,
    /// It steps on from where the last call stopped, so identical calls have different effects.
    Move,
    Write,
    /// It replaces a part of a text.
    Edit,
}

impl Effect {
    /// What the words of a name say, if any is known.
    pub fn named(name: &[u8]) -> Option<Effect> {
        words_of(name).filter_map(of_word).reduce(Effect::then)
    }

    /// The effect of two words in order. The first decides, except that a word of movement always does.
    pub(super) fn then(self, next: Effect) -> Effect {
        if next == Effect::Move { next } else { self }
    }
}

/// The words of a name in any spelling, and the characters between them.
pub fn words_of(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    name.chunk_by(|a, b| {
        a.is_ascii_alphabetic() && b.is_ascii_lowercase() || a.is_ascii_uppercase() && b.is_ascii_uppercase()
    })
}

fn of_word(word: &[u8]) -> Option<Effect> {
    let mut buffer = [0; 10];
    let lower = buffer.get_mut(..word.len())?;
    lower.copy_from_slice(word);
    lower.make_ascii_lowercase();
    Some(match &*lower {
        b"get" | b"read" | b"list" | b"search" | b"find" | b"fetch" | b"lookup" | b"look" | b"view" | b"show"
        | b"describe" | b"check" | b"status" | b"scrape" | b"grep" | b"glob" | b"inspect" | b"retrieve" => Effect::Read,
        // An agent's notes to itself change nothing that another tool sees.
        b"think" | b"todo" => Effect::Read,
        b"bash" | b"shell" | b"powershell" | b"terminal" => Effect::Command,
        b"scroll" | b"swipe" | b"next" | b"step" | b"advance" | b"press" | b"click" | b"pop" => Effect::Move,
        b"write" | b"create" | b"add" | b"insert" | b"append" | b"update" | b"set" | b"put" | b"save" | b"apply"
        | b"delete" | b"remove" | b"move" | b"rename" | b"fix" | b"install" | b"restart" | b"deploy" | b"upload"
        | b"navigate" => Effect::Write,
        b"new" | b"generate" | b"make" | b"start" | b"open" | b"send" | b"submit" | b"register" => Effect::Write,
        b"edit" | b"replace" | b"patch" => Effect::Edit,
        _ => return None,
    })
}
