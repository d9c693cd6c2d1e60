//! The hits of a running search, in order and in bounded memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::domain::id::SessionId;
use crate::domain::time::Time;
use crate::domain::view::search::{Hit, Page, Position, Removed};

/// What a worker tells of a source.
pub(super) enum Note {
    Claim(Claim),
    Problem { words: String, is_serious: bool },
    ExcerptsRemoved(SessionId, Time),
}

/// A source's copy of a call. It has no hit if the call is purged, fails the filter or is shown by a journal, and
/// then it still keeps the copies of weaker sources out.
pub(super) struct Claim {
    pub position: Position,
    pub owner: Owner,
    pub hit: Option<Arc<Hit>>,
}

/// The sources that can have a copy of one transcript row. The least is the one that the call belongs to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    /// A journal that links the conversation, and its end.
    Run(Time),
    /// The journal with the conversation's own id, which also copies the rows of earlier runs.
    Conversation,
    /// A transcript, and when it was created. A fork copies the rows of an older one.
    Transcript(Time),
}

#[derive(Clone, Copy)]
pub struct Capacity {
    pub hits: usize,
    pub bytes: usize,
}

pub struct Found {
    hits: BTreeMap<Position, Arc<Hit>>,
    owners: BTreeMap<Position, Owner>,
    capacity: Capacity,
    bytes: usize,
    /// The newest hit that there was no room for. Nothing older is kept.
    rest: Option<Position>,
    /// No unread source holds a call after this time. `None` once all are read.
    unread_through: Option<Time>,
    has_purges: bool,
    /// How many sources are read, and how many there are.
    pub progress: (usize, usize),
    pub removed: Removed,
    pub problems: BTreeSet<String>,
    /// Whether a session could not be searched.
    pub is_incomplete: bool,
}

impl Found {
    pub(super) fn new(capacity: Capacity, has_purges: bool) -> Found {
        let (hits, owners, bytes, rest, progress, removed, problems, is_incomplete) = Default::default();
        let unread_through = Some(Time(i64::MAX));
        Found {
            hits,
            owners,
            capacity,
            bytes,
            rest,
            unread_through,
            has_purges,
            progress,
            removed,
            problems,
            is_incomplete,
        }
    }

    pub(super) fn add(&mut self, note: Note) {
        match note {
            Note::Claim(claim) => self.add_claim(claim),
            Note::Problem { words, is_serious } => {
                self.problems.insert(words);
                self.is_incomplete |= is_serious;
            }
            Note::ExcerptsRemoved(id, through) => self.removed.excerpts.push((id, through)),
        }
    }

    fn add_claim(&mut self, Claim { position, owner, hit }: Claim) {
        let is_outranked = self.owners.get(&position).is_some_and(|known| *known <= owner);
        if is_outranked || self.rest.as_ref().is_some_and(|rest| position <= *rest) {
            return;
        }
        if position.session.is_none() {
            self.owners.insert(position.clone(), owner);
        }
        self.bytes -= self.hits.remove(&position).map_or(0, |replaced| size(&replaced));
        if let Some(hit) = hit {
            self.bytes += size(&hit);
            self.hits.insert(position, hit);
        }
        while (self.hits.len() > self.capacity.hits || self.bytes > self.capacity.bytes)
            && let Some((position, oldest)) = self.hits.pop_first()
        {
            self.bytes -= size(&oldest);
            self.owners = self.owners.split_off(&position);
            self.rest = Some(position);
        }
    }

    /// Notes how far the sources are read. Returns whether no unread one can hold a hit that there is room for.
    pub(super) fn settle(&mut self, unread_through: Option<Time>, progress: (usize, usize)) -> bool {
        (self.unread_through, self.progress) = (unread_through, progress);
        while self.owners.last_key_value().is_some_and(|(position, _)| self.is_final(position)) {
            self.owners.pop_last();
        }
        self.rest.as_ref().is_some_and(|rest| self.is_final(rest))
    }

    fn is_final(&self, position: &Position) -> bool {
        Some(position.at) > self.unread_through
    }

    /// Takes out the hits that no later one can come before, newest first.
    pub fn take_final(&mut self) -> Vec<Arc<Hit>> {
        let mut taken = Vec::new();
        while self.hits.last_key_value().is_some_and(|(position, _)| self.is_final(position)) {
            taken.extend(self.hits.pop_last().map(|(_, hit)| hit));
        }
        self.bytes -= taken.iter().map(|hit| size(hit)).sum::<usize>();
        taken
    }

    /// The hits so far. One from a transcript waits while it could turn out to be a fork's copy of a purged call.
    pub fn page(&self) -> Page {
        let is_shown =
            |hit: &&Arc<Hit>| !self.has_purges || hit.position.session.is_some() || self.is_final(&hit.position);
        let hits = self.hits.values().rev().filter(is_shown).cloned().collect();
        Page { hits, rest: self.rest.clone(), removed: self.removed.clone() }
    }
}

/// About how much memory a hit takes.
fn size(hit: &Hit) -> usize {
    let excerpts = [&hit.entry.request, &hit.entry.response].into_iter().flatten().map(String::len);
    size_of::<Hit>() + excerpts.sum::<usize>() + hit.snippet.matched.len() + hit.snippet.after.len()
}
