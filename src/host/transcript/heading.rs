//! What a transcript says of its conversation as a whole: its title, and what it is doing.
//!
//! A title is a payload. It is redacted here, and kept only in memory.

use std::time::Duration;

use crate::domain::event::hook::Activity;
use crate::domain::id::Name;
use crate::domain::text::{prefix, printable};
use crate::domain::time::Time;
use crate::store::receipts::Mark;
use crate::wire::json::Json;
use crate::wire::redact::{redact, redact_start};

const MAX_TITLE_BYTES: usize = 120;
/// How much of a prompt is searched for secrets. What marks a secret may come after it.
const SEARCHED_BYTES: usize = 16 * 1024;
/// How far out of order a host may write its rows.
const ROW_SLACK: Duration = Duration::from_secs(2);
/// How the texts start that hosts add in the user's name without a tag around them.
const INJECTED: [&str; 3] = ["# AGENTS.md instructions", "Caveat: The messages below", "[Request interrupted"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Heading {
    /// The project's name, from a host that does not record its folder.
    pub project: Option<Name>,
    pub activity: Option<(Time, Activity)>,
    /// The time of its first activity.
    pub began: Option<Time>,
    /// The marks of its own turns and compactions, and of what it copied as a fork.
    pub marks: Vec<Mark>,
    name: Option<String>,
    prompt: Option<String>,
}

impl Heading {
    /// The name that the conversation was given, or else the start of its first prompt.
    pub fn title(&self) -> Option<&str> {
        self.name.as_deref().or(self.prompt.as_deref())
    }

    pub fn named(&mut self, name: &str) {
        self.name = title_of(name).or(self.name.take());
    }

    /// Notes a message of the user: a string, or a list of blocks with `text`. Returns whether the user wrote any of it.
    pub fn prompted(&mut self, content: Json<'_>) -> bool {
        let texts = content.elements().filter_map(|block| block.get("text")).chain([content]);
        texts.filter_map(Json::text).any(|text| self.prompted_with(&text))
    }

    pub fn prompted_with(&mut self, text: &str) -> bool {
        let own = without_context(text);
        if self.prompt.is_none() {
            self.prompt = title_of(own);
        }
        !own.is_empty()
    }

    pub fn does(&mut self, at: Time, activity: Activity) {
        self.began = self.began.into_iter().chain([at]).min();
        if self.activity.is_none_or(|(known, _)| at + ROW_SLACK >= known) {
            self.activity = Some((self.activity.map_or(at, |(known, _)| known.max(at)), activity));
        }
    }

    /// Adds what a later read has found.
    pub fn extend(&mut self, later: Heading) {
        self.project = self.project.take().or(later.project);
        self.began = self.began.into_iter().chain(later.began).min();
        self.marks.extend(later.marks);
        self.name = later.name.or(self.name.take());
        self.prompt = self.prompt.take().or(later.prompt);
        if let Some((at, activity)) = later.activity {
            self.does(at, activity);
        }
    }
}

/// The text without the context that a host puts before a prompt, in elements such as `<system-reminder>`. Their names
/// have a `-` or a `_`, which tells them from HTML.
pub fn without_context(text: &str) -> &str {
    let mut rest = text.trim_start();
    while let Some(inside) = rest.strip_prefix('<') {
        let name =
            inside.split(|c: char| !(c.is_ascii_alphabetic() || c == '-' || c == '_')).next().unwrap_or_default();
        if !name.contains(['-', '_']) {
            break;
        }
        rest = inside.split_once(&format!("</{name}>")).map_or("", |(_, after)| after.trim_start());
    }
    if INJECTED.iter().any(|start| rest.starts_with(start)) { "" } else { rest }
}

/// The start of a text, on one line, with its secrets masked. `None` if it is blank.
fn title_of(text: &str) -> Option<String> {
    let masked = redact_start(prefix(text, SEARCHED_BYTES), 8 * MAX_TITLE_BYTES);
    // Removing an escape sequence can join the halves of a secret, so the text is searched again.
    let line = printable(&masked).split_whitespace().collect::<Vec<_>>().join(" ");
    Some(prefix(&redact(&line), MAX_TITLE_BYTES).trim_end().to_owned()).filter(|title| !title.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_is_the_users_own_words_on_one_line() {
        let cases = [
            ("Fix\n  the \x1b[2Jcheckout", Some("Fix the checkout")),
            ("<system-reminder>a <b>c</b></system-reminder>\n<ide_selection>x</ide_selection> Fix it", Some("Fix it")),
            ("<div> is off by one", Some("<div> is off by one")),
            ("<environment_context>\n  <cwd>/srv", None),
            ("# AGENTS.md instructions for /srv", None),
            ("deploy with API_KEY=hunter2hunter2 now", Some("deploy with API_KEY=[redacted] now")),
            (" \n", None),
        ];
        for (prompt, title) in cases {
            let mut heading = Heading::default();
            assert_eq!(heading.prompted_with(prompt), title.is_some(), "{prompt}");
            assert_eq!(heading.title(), title);
        }
    }
}
