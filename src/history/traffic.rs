//! Keeps the latest traffic of a session that someone is looking at.

use std::io;
use std::sync::Arc;

use super::sessions::Sessions;
use super::tail::Tail;
use crate::domain::id::SessionId;
use crate::domain::view::traffic::Entry;

const MAX_BYTES: u64 = 512 * 1024;
const MAX_ENTRIES: usize = 1_000;

pub struct Latest {
    tail: Tail,
    /// Replaced whenever they change.
    pub entries: Arc<Vec<Entry>>,
}

impl Latest {
    /// Goes on from `last`, if that is this session's and still true.
    pub fn of(id: &SessionId, sessions: &Sessions, last: Option<Latest>) -> io::Result<Latest> {
        // Finding the untapped part of a past session reads its journal, so only a followed one is asked again.
        let is_current = |Latest { tail, .. }: &Latest| {
            let covered = || sessions.untapped(id).map(|source| source.covered);
            tail.dir.id == *id
                && !tail.is_outdated()
                && (!sessions.is_followed(id) || tail.covered() == covered().as_deref())
        };
        let Latest { mut tail, mut entries } = match last.filter(is_current) {
            Some(last) => last,
            None => {
                let tail = Tail::open(sessions.state.session(id), sessions.untapped(id), MAX_BYTES)?;
                Latest { tail, entries: Arc::new(Vec::new()) }
            }
        };
        let has_news = tail.read().unwrap_or(false);
        let has_ended = sessions.get(id).is_some_and(|summary| !summary.is_live);
        if has_news || has_ended && entries.iter().any(Entry::is_pending) {
            tail.traffic.abandon(|_| has_ended);
            let excess = tail.traffic.entries.len().saturating_sub(MAX_ENTRIES);
            tail.traffic.entries.drain(..excess);
            entries = Arc::new(tail.traffic.entries.iter().cloned().collect());
        }
        Ok(Latest { tail, entries })
    }

    pub fn session(&self) -> &SessionId {
        &self.tail.dir.id
    }
}
