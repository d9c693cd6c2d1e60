//! What a machine publishes, each value cut down until it fits in one NATS message.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use crate::domain::id::{Fingerprint, Name};
use crate::domain::text::prefix;
use crate::domain::view::incident::Incident;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::summary::Summary;
use crate::fleet::message::{self, Beat, Stored};
use crate::fleet::subject::Key;

/// How long ended sessions and closed incidents stay published. `--all` asks the machine for older ones.
pub const RECENT: Duration = Duration::from_secs(24 * 3_600);
const MAX_PAST_SESSIONS: usize = 50;
const MAX_SESSIONS_OF_INCIDENT: usize = 500;
pub const MAX_INCIDENTS: usize = 200;
const MAX_TEXT_BYTES: usize = 300;
const MAX_FINDINGS: usize = 50;
const MAX_TOOLS: usize = 200;

#[derive(Clone, PartialEq)]
pub enum Value {
    Session(Arc<Summary>),
    Incident(Box<Incident>),
}

impl Value {
    /// Encodes the value in at most `room` bytes, if it can be cut that short. Also returns whether it is uncut.
    pub fn encode_within(&self, round: &Name, room: usize) -> (Option<Vec<u8>>, bool) {
        match self {
            Value::Session(session) => {
                let mut session = Summary::clone(session);
                session.findings.truncate(MAX_FINDINGS);
                session.tools.truncate(MAX_TOOLS);
                fit(session, shrink_session, round, room)
            }
            Value::Incident(incident) => fit(Incident::clone(incident), shrink_incident, round, room),
        }
    }
}

/// Encodes a heartbeat in at most `room` bytes, dropping its last budgets, problems and silences if it must.
pub fn encode_beat(beat: &Beat, round: &Name, room: usize) -> Option<Vec<u8>> {
    fit(
        beat.clone(),
        |beat| beat.budgets.pop().is_some() || beat.problems.pop().is_some() || beat.silences.pop().is_some(),
        round,
        room,
    )
    .0
}

/// `shrink` makes the value smaller, and returns false once it cannot.
fn fit<T: Serialize>(mut value: T, shrink: fn(&mut T) -> bool, round: &Name, room: usize) -> (Option<Vec<u8>>, bool) {
    let mut is_whole = true;
    loop {
        match message::encode(&Stored { round: round.clone(), value: &value }) {
            Ok(bytes) if bytes.len() <= room => return (Some(bytes), is_whole),
            _ if shrink(&mut value) => is_whole = false,
            _ => return (None, false),
        }
    }
}

/// Cuts the least important part of a summary. Its id, tenant, state, figures and worst finding always stay.
fn shrink_session(session: &mut Summary) -> bool {
    halve(&mut session.tools, 0)
        || halve(&mut session.findings, 1)
        || session.directory.take().is_some()
        || halve(&mut session.errors_in_window, 0)
        || !std::mem::take(&mut session.blocked).is_empty()
        || halve(&mut session.servers, 0)
        || session
            .findings
            .iter_mut()
            .any(|it| halve_text(&mut it.detection.advice) || halve_text(&mut it.detection.message))
}

fn shrink_incident(incident: &mut Incident) -> bool {
    let Incident { path, title, category, server, severity, sessions, .. } = incident;
    !std::mem::take(path).as_os_str().is_empty()
        || sessions.drain(..sessions.len().div_ceil(2)).count() > 0
        || category
            .iter_mut()
            .chain(server)
            .chain([title, severity])
            .max_by_key(|text| text.len())
            .is_some_and(halve_text)
}

/// Drops the later half of a list, down to `least` items. Returns whether it dropped any.
fn halve<T>(list: &mut Vec<T>, least: usize) -> bool {
    let length = list.len();
    list.truncate(least.max(length / 2));
    list.len() < length
}

fn halve_text(text: &mut String) -> bool {
    let length = text.len();
    text.truncate(prefix(text, length / 2).len());
    length > 0
}

pub fn published(snapshot: &Snapshot) -> HashMap<Key, Value> {
    let is_recent = |at| snapshot.now.since(at) < RECENT;
    let live = snapshot.sessions.iter().filter(|session| session.is_live);
    let past = snapshot.sessions.iter().filter(|session| !session.is_live && is_recent(session.active_at));
    let sessions = live.chain(past.take(MAX_PAST_SESSIONS));
    let sessions = sessions.map(|it| (Key::Session(Fingerprint::of(it.id.as_str())), Value::Session(it.clone())));
    let incidents =
        snapshot.incidents.iter().filter(|incident| incident.is_open() || incident.time.is_some_and(is_recent));
    let incidents =
        incidents.take(MAX_INCIDENTS).map(|it| (Key::Incident(it.key), Value::Incident(headline(it).into())));
    sessions.chain(incidents).collect()
}

pub fn shortened(text: &str) -> String {
    prefix(text, MAX_TEXT_BYTES).to_owned()
}

/// An incident with short fields and no body. Another system's fields can be of any length, and its body may hold
/// anything.
fn headline(incident: &Incident) -> Incident {
    let short = |text: &Option<String>| text.as_deref().map(shortened);
    Incident {
        id: shortened(&incident.id),
        title: shortened(&incident.title),
        severity: shortened(&incident.severity),
        status: shortened(&incident.status),
        category: short(&incident.category),
        session: short(&incident.session),
        job: short(&incident.job),
        sessions: incident.sessions[incident.sessions.len().saturating_sub(MAX_SESSIONS_OF_INCIDENT)..].to_vec(),
        server: short(&incident.server),
        tenant: short(&incident.tenant),
        path: incident.path.to_string_lossy().into_owned().into(),
        body: Arc::default(),
        machine: None,
        aliases: Vec::new(),
        ..*incident
    }
}
