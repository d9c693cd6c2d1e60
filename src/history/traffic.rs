//! Keeps the latest traffic of a session that someone is looking at.

use std::io;
use std::sync::Arc;

use super::sessions::Sessions;
use super::tail::Tail;
use super::transcripts::Span;
use crate::domain::id::SessionId;
use crate::domain::view::traffic::Entry;

const MAX_BYTES: u64 = 512 * 1024;
const MAX_ENTRIES: usize = 1_000;

pub struct Latest {
    tail: Tail,
    /// The times at which other sessions own the conversation's rows. When they change, the traffic is read anew.
    claims: Vec<Span>,
    /// A new `Arc` whenever the entries change.
    pub entries: Arc<Vec<Entry>>,
}

impl Latest {
    /// The latest traffic of a session. It continues from `last`, if that is the same session's and still valid.
    pub fn of(id: &SessionId, sessions: &Sessions, last: Option<Latest>) -> io::Result<Latest> {
        let claims: Vec<Span> = sessions.transcripts.claims_on(id).map(|(_, span)| span.clone()).collect();
        let is_current =
            |last: &Latest| last.session() == id && !last.tail.is_outdated(sessions) && last.claims == claims;
        let (mut tail, mut entries) = match last.filter(is_current) {
            Some(last) => (last.tail, last.entries),
            None => (Tail::open(sessions.state.session(id), sessions, MAX_BYTES)?, Arc::new(Vec::new())),
        };
        let has_news = tail.read(sessions).unwrap_or(false);
        let has_ended = sessions.get(id).is_some_and(|summary| !summary.is_live);
        if has_news || has_ended && entries.iter().any(Entry::is_pending) {
            tail.traffic.abandon(|_| has_ended);
            let excess = tail.traffic.entries.len().saturating_sub(MAX_ENTRIES);
            tail.traffic.entries.drain(..excess);
            entries = Arc::new(tail.traffic.entries.iter().cloned().collect());
        }
        Ok(Latest { tail, claims, entries })
    }

    pub fn session(&self) -> &SessionId {
        &self.tail.dir.id
    }
}
