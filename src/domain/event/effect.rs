//! What a call does, as far as its name and its annotations tell.

use super::call::Call;

/// What a call does, ordered by how surely its success changes what other calls return.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    /// The first known word of the tool's name decides, except that a word of movement always does.
    pub fn of(call: &Call) -> Effect {
        let name = call.name.as_bytes();
        let words = name.chunk_by(|a, b| {
            a.is_ascii_alphabetic() && b.is_ascii_lowercase() || a.is_ascii_uppercase() && b.is_ascii_uppercase()
        });
        let named = words.filter_map(of_word).reduce(|first, next| if next == Effect::Move { next } else { first });
        match named {
            Some(Effect::Move) => Effect::Move,
            _ if call.read_only || !call.role.is_tool() => Effect::Read,
            Some(effect) => effect,
            None if call.signature.is_command => Effect::Command,
            None => Effect::Unknown,
        }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_known_word_decides_in_any_spelling() {
        let cases = [
            ("list_deploy_targets", Effect::Read),
            ("API-get-user", Effect::Read),
            ("createStatusPage", Effect::Write),
            ("file.replace", Effect::Edit),
            ("get_next_page", Effect::Move),
            ("RUN_SHELL", Effect::Command),
            ("settings", Effect::Unknown),
        ];
        for (name, effect) in cases {
            assert_eq!(Effect::of(&Call { name: name.into(), ..Call::default() }), effect, "{name}");
        }
        assert_eq!(Effect::of(&Call { name: "update_log".into(), read_only: true, ..Call::default() }), Effect::Read);
    }
}
