//! The audit log: who did what, and what came of it. Each entry is on the disk before its writer goes on.

use std::fs::File;
use std::io;

use serde::{Deserialize, Serialize};

use super::lines::{self, Cursor};
use super::{StateDir, clock, files};
use crate::domain::id::{self, Name, SessionId};
use crate::domain::time::{Time, rfc3339};
use crate::domain::view::filter::Field::{self, Names, Prose, Span};
use crate::domain::view::filter::Filterable;
use crate::process;
use crate::wire::excerpt;

pub const MAX_ENTRY_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(with = "rfc3339")]
    pub time: Time,
    pub action: Name,
    pub target: String,
    pub phase: Phase,
    pub user: Name,
    pub sudo_user: Option<Name>,
    /// The guard that acted, when no person did.
    pub guard: Option<Name>,
    pub machine: Name,
    pub reason: Option<String>,
    pub detail: String,
    /// The id of the fleet's request, when `user` asked from another machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Intent,
    Done,
    Failed,
}

impl Phase {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl Entry {
    /// An entry for an action that the user of this process is about to take.
    pub fn intent(action: &str, target: &str, reason: Option<&str>, detail: &str) -> Entry {
        Entry {
            time: clock::now(),
            action: action.into(),
            target: target.to_owned(),
            phase: Phase::Intent,
            user: process::user(),
            sudo_user: std::env::var("SUDO_USER").ok().map(|user| id::name(&user)),
            guard: None,
            machine: process::machine(),
            reason: reason.map(|reason| excerpt::of_text(reason).into_owned()),
            detail: detail.to_owned(),
            request: None,
        }
    }

    pub fn of_guard(guard: &str, action: &str, session: &SessionId, reason: Option<&str>, detail: &str) -> Entry {
        Entry { guard: Some(guard.into()), ..Entry::intent(action, session.as_str(), reason, detail) }
    }

    pub fn outcome(&self, succeeded: bool, detail: &str) -> Entry {
        let phase = if succeeded { Phase::Done } else { Phase::Failed };
        Entry { time: clock::now(), phase, detail: excerpt::of_text(detail).into_owned(), ..self.clone() }
    }

    /// The user who ran `sudo`, or else the account's own user.
    pub fn person(&self) -> &Name {
        self.sudo_user.as_ref().unwrap_or(&self.user)
    }

    /// The names that a `who:` filter matches. A guard's actions do not match the account that it runs under.
    fn actors(&self) -> Vec<&str> {
        match &self.guard {
            Some(guard) => vec![guard.as_str(), "guard"],
            None => vec![self.person().as_str(), self.user.as_str()],
        }
    }

    /// Who acted, in words.
    pub fn who(&self) -> String {
        match (&self.guard, &self.sudo_user) {
            (Some(guard), _) => format!("{guard} guard"),
            (None, Some(person)) => format!("{person} as {}", self.user),
            (None, None) if self.request.is_some() => format!("{} (fleet)", self.user),
            (None, None) => self.user.to_string(),
        }
    }

    pub fn append(&self, state: &StateDir) -> io::Result<()> {
        let file = files::open_append(&state.audit_log())?;
        lines::append(&file, self, &mut Vec::new())?;
        file.sync_data()
    }
}

impl Filterable for Entry {
    const FIELDS: &'static [(&'static str, Field<Entry>)] = &[
        ("who", Names(Entry::actors)),
        ("action", Names(|entry| vec![entry.action.as_str()])),
        ("target", Names(|entry| vec![entry.target.as_str()])),
        ("status", Names(|entry| vec![entry.phase.as_str()])),
        ("machine", Names(|entry| vec![entry.machine.as_str()])),
        ("detail", Prose(|entry| vec![entry.detail.as_str()])),
        ("reason", Prose(|entry| entry.reason.as_deref().into_iter().collect())),
        ("age", Span(|entry, now| Some(now.since(entry.time)))),
    ];
}

/// All entries, oldest first, and the number of lines that could not be read.
pub fn read(state: &StateDir) -> io::Result<(Vec<Entry>, u64)> {
    let (mut entries, mut unreadable) = (Vec::new(), 0);
    let file = match File::open(state.audit_log()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok((entries, 0)),
        file => file?,
    };
    Cursor::default().read(&file, file.metadata()?.len(), MAX_ENTRY_BYTES, |line| {
        match line.map(serde_json::from_slice) {
            Some(Ok(entry)) => entries.push(entry),
            _ => unreadable += 1,
        }
    })?;
    Ok((entries, unreadable))
}
