//! Tells the traffic of every healthy session, such as handshakes and log lines, from what an operator should read.

use super::traffic::{Entry, Item};
use crate::domain::event::usage::ErrorClass;
use crate::domain::event::{Call, Note, NoteKind, Outcome, Role};

/// The requests with which a client learns what a server offers.
const LISTINGS: [&str; 5] = ["tools/list", "prompts/list", "resources/list", "resources/templates/list", "roots/list"];
/// The starts of words that make a line of a server's log worth reading.
const ALARMING: [&str; 17] = [
    "err",
    "fail",
    "fatal",
    "panic",
    "traceback",
    "crit",
    "warn",
    "denied",
    "refused",
    "unauthori",
    "forbidden",
    "invalid",
    "cannot",
    "unable",
    "timeout",
    "timed",
    "crash",
];

impl Entry {
    /// Whether it is an older server's refusal of `server/discover`, after which the client sends `initialize`.
    pub fn is_declined_probe(&self) -> bool {
        matches!(&self.item, Item::Call(Call { role: Role::Routine, name, .. }, Some(reply))
            if name == "server/discover" && reply.outcome == Outcome::Error(ErrorClass::Other))
    }

    fn is_routine_call(&self) -> bool {
        let Item::Call(call, reply) = &self.item else { return false };
        let outcome = reply.as_ref().map(|reply| reply.outcome);
        match (call.role, call.name.as_str()) {
            (Role::Tool | Role::Continuation, _) => false,
            // A subscription stays open until its session ends, and a server may ignore the probe.
            (_, "subscriptions/listen" | "server/discover")
                if matches!(outcome, None | Some(Outcome::Cancelled | Outcome::Lost)) =>
            {
                true
            }
            (_, "initialize" | "server/discover" | "subscriptions/listen" | "ping" | "logging/setLevel") => {
                outcome == Some(Outcome::Ok) || self.is_declined_probe()
            }
            (_, name) => outcome == Some(Outcome::Ok) && LISTINGS.contains(&name),
        }
    }

    /// Whether it is a request that may stay unanswered in a healthy session.
    pub fn may_stay_open(&self) -> bool {
        self.is_pending() && self.is_routine_call()
    }
}

/// Whether the entry at `index` is routine. A server's last words before it exits are not, whatever they say.
pub fn is_routine(entries: &[Entry], index: usize) -> bool {
    let entry = &entries[index];
    let text = entry.response.as_deref().unwrap_or_default();
    let is_exit = |entry: &Entry| matches!(entry.item, Item::Note(Note { kind: NoteKind::ServerExit, .. }));
    match &entry.item {
        Item::Note(Note { kind: NoteKind::Stderr, server, .. }) => {
            !is_alarming(text) && !entries[index + 1..].iter().find(|next| next.server() == server).is_some_and(is_exit)
        }
        Item::Note(Note { kind: NoteKind::Notification, .. }) => match text.split_once(' ') {
            Some(("notifications/message", params)) => !is_alarming(params),
            Some((method, _)) => method == "notifications/subscriptions/acknowledged",
            None => false,
        },
        _ => entry.is_routine_call(),
    }
}

fn is_alarming(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    text.split(|c: char| !c.is_ascii_alphabetic()).any(|word| {
        ALARMING.iter().any(|start| word.starts_with(start)) || word.ends_with("error") || word.ends_with("exception")
    })
}
