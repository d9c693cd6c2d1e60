//! A search for calls across sessions: what is asked, and what is found. These travel between the machines of a fleet.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::traffic::{Entry, Side};
use crate::domain::id::{EntryId, MachineId, Name, RunId, SessionId, TenantId};
use crate::domain::text::{count, printable};
use crate::domain::time::Time;

/// How many characters a snippet keeps before its match, and how many from the match on.
const CHARS_BEFORE: usize = 40;
const CHARS_AFTER: usize = 160;
/// Why a text that a call did hold may not be found.
pub const ONLY_EXCERPTS: &str =
    "only excerpts are searched, in which a long value is cut after about 1,200 bytes and secrets are masked";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// A literal text. An empty one matches every call.
    pub text: String,
    pub filter: String,
    pub since: Option<Time>,
}

/// A call's place in the order of time. It also tells one call from another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub at: Time,
    /// The session's id on its machine. A call from a transcript has none, since several sessions may have a copy.
    pub session: Option<SessionId>,
    pub entry: EntryId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hit {
    pub position: Position,
    pub session: SessionId,
    pub run_id: RunId,
    pub job: Name,
    /// The tenant that the call names, or else its session's.
    pub tenant: Option<TenantId>,
    pub entry: Entry,
    pub snippet: Snippet,
}

impl Hit {
    pub fn on(self, machine: &MachineId) -> Hit {
        Hit { session: self.session.on(machine), ..self }
    }

    pub fn tool(&self) -> String {
        format!("{}/{}", self.entry.server(), self.entry.name())
    }
}

/// The matching text and what stands around it, on one printable line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snippet {
    pub side: Side,
    pub before: String,
    pub matched: String,
    pub after: String,
}

impl Snippet {
    pub fn new(side: Side, text: &str, matched: Range<usize>) -> Snippet {
        let (before, after) = (printable(&text[..matched.start]), printable(&text[matched.end..]));
        let matched = printable(&text[matched]).into_owned();
        let after = match after.char_indices().nth(CHARS_AFTER.saturating_sub(matched.chars().count())) {
            Some((end, _)) => format!("{}…", &after[..end]),
            None => after.into_owned(),
        };
        Snippet { side, before: last_chars(&before, CHARS_BEFORE), matched, after }
    }

    /// At most this many characters of the text before the match.
    pub fn lead(&self, most: usize) -> String {
        last_chars(&self.before, most)
    }

    pub fn line(&self) -> String {
        format!("{}{}{}", self.before, self.matched, self.after)
    }
}

fn last_chars(text: &str, most: usize) -> String {
    match text.char_indices().rev().nth(most) {
        Some(_) => format!("…{}", text.chars().skip(text.chars().count() - most).collect::<String>()),
        None => text.to_owned(),
    }
}

/// The newest hits of a search, newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Page {
    pub hits: Vec<Arc<Hit>>,
    /// Where the next page starts, if there may be older hits.
    pub rest: Option<Position>,
    pub removed: Removed,
}

/// What retention has removed from the period that was searched.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Removed {
    pub sessions_through: Option<Time>,
    /// The sessions that have lost their oldest excerpts, each with the time up to which.
    pub excerpts: Vec<(SessionId, Time)>,
}

impl Removed {
    pub fn add(&mut self, other: Removed) {
        self.sessions_through = self.sessions_through.max(other.sessions_through);
        self.excerpts.extend(other.excerpts);
        self.excerpts.sort();
        self.excerpts.dedup_by(|later, earlier| later.0 == earlier.0);
    }

    pub fn in_words(&self, time: impl Fn(Time) -> String) -> Vec<String> {
        let sessions = self.sessions_through.map(|at| format!("sessions up to {}", time(at)));
        let excerpts = self.excerpts.iter().max_by_key(|(_, at)| *at).map(|(id, at)| {
            let others = match self.excerpts.len() as u64 - 1 {
                0 => String::new(),
                others => format!(" and {}", count(others, "other session")),
            };
            format!("the excerpts of {id}{others} up to {}", time(*at))
        });
        let sentence = |what| format!("retention has removed {what}, so their text cannot be found");
        sessions.into_iter().chain(excerpts).map(sentence).collect()
    }
}
