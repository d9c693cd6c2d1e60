//! Gives each row of a transcript to exactly one session.
//!
//! A journal that links a conversation owns the rows from the link to the journal's end: that span is its claim. The
//! other rows go to the session with the conversation's own id, whether or not that has a journal.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::RangeInclusive;

use crate::config::Config;
use crate::domain::event::policy::Policy;
use crate::domain::event::{Link, Record};
use crate::domain::id::{EntryId, SessionId};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::host::{self, TranscriptIndex};

pub type Span = RangeInclusive<Time>;

/// The end of a span whose session still runs.
pub const OPEN: Time = Time(i64::MAX);

pub struct Transcripts {
    pub index: TranscriptIndex,
    policy: Policy,
    /// For each conversation, the other sessions that link it.
    claims: BTreeMap<SessionId, BTreeMap<SessionId, Span>>,
    /// For each session, the conversations that it links.
    linked: BTreeMap<SessionId, Vec<SessionId>>,
}

impl Transcripts {
    pub fn new(config: &Config) -> Transcripts {
        Transcripts {
            index: TranscriptIndex::new(&config.prices),
            policy: host::observed_policy(config),
            claims: BTreeMap::new(),
            linked: BTreeMap::new(),
        }
    }

    /// Notes what a journal links, up to `end`. Returns the conversations whose claims changed.
    pub fn claim(&mut self, id: &SessionId, links: &[Link], end: Time) -> Vec<SessionId> {
        // The journal may be gone, or a new run may have taken its id.
        let linked: Vec<SessionId> = links.iter().map(|link| link.conversation.clone()).collect();
        let before = if linked.is_empty() { self.linked.remove(id) } else { self.linked.insert(id.clone(), linked) };
        let mut changed = before.unwrap_or_default();
        changed.retain(|conversation| {
            links.iter().all(|link| link.conversation != *conversation)
                && self.claims.get_mut(conversation).is_some_and(|claims| claims.remove(id).is_some())
        });
        for link in links.iter().filter(|link| link.conversation != *id) {
            let claims = self.claims.entry(link.conversation.clone()).or_default();
            if claims.insert(id.clone(), link.since..=end) != Some(link.since..=end) {
                changed.push(link.conversation.clone());
            }
        }
        changed
    }

    pub fn claims_on(&self, conversation: &SessionId) -> impl Iterator<Item = (&SessionId, &Span)> + use<'_> {
        self.claims.get(conversation).into_iter().flatten()
    }

    /// The conversation with this id, and those that the session's journal links.
    pub fn conversations_of<'a>(&'a self, id: &'a SessionId) -> impl Iterator<Item = &'a SessionId> {
        let all = self.linked.get(id).into_iter().flatten().chain([id]);
        all.filter(|conversation| self.index.conversations.contains_key(*conversation))
    }

    pub fn links_of(&self, id: &SessionId) -> Vec<Link> {
        self.conversations_of(id).map(|conversation| self.index.conversations[conversation].link().clone()).collect()
    }

    /// The session that owns a row of this time. Of claims that overlap, the one that ended first wins.
    pub fn owner<'a>(&'a self, conversation: &'a SessionId, at: Time) -> &'a SessionId {
        let holding = self.claims_on(conversation).filter(|(_, span)| span.contains(&at));
        holding.min_by_key(|(_, span)| *span.end()).map_or(conversation, |(id, _)| id)
    }

    /// The rows of its conversations, each with whether it is this session's.
    fn rows<'a>(&'a self, id: &'a SessionId, links: &'a [Link]) -> impl Iterator<Item = (&'a Record, bool)> {
        let conversations: BTreeSet<&SessionId> = links.iter().map(|link| &link.conversation).chain([id]).collect();
        conversations.into_iter().flat_map(move |conversation| {
            self.index.records(conversation).map(move |record| (record, self.owner(conversation, record.at) == id))
        })
    }

    /// The entries that an importer may have copied into this journal although they belong to another session.
    pub fn foreign_entries(&self, id: &SessionId, links: &[Link]) -> HashSet<EntryId> {
        let Some(since) = links.iter().map(|link| link.since).min() else { return HashSet::new() };
        if links.iter().all(|link| self.claims_on(&link.conversation).all(|(other, _)| other == id)) {
            return HashSet::new();
        }
        let (own, foreign): (Vec<_>, Vec<_>) = self.rows(id, links).partition(|(_, is_own)| *is_own);
        let entries = |rows: Vec<(&Record, bool)>| -> HashSet<EntryId> {
            rows.iter().filter(|(row, _)| row.at >= since).filter_map(|(row, _)| host::entry_of(&row.event)).collect()
        };
        &entries(foreign) - &entries(own)
    }

    pub fn empty_session(&self, id: &SessionId) -> Option<Session> {
        self.index.empty_session(id, &self.policy)
    }

    pub fn has_rows_for(&self, id: &SessionId, links: &[Link]) -> bool {
        self.rows(id, links).any(|(_, is_own)| is_own)
    }

    /// Applies the session's rows to it, and visits those that it lacked. Its journal covers the time up to `end`.
    /// Returns the times of the first and the last row after that.
    pub fn extend(
        &self,
        id: &SessionId,
        session: &mut Session,
        end: Time,
        mut visit: impl FnMut(&Session, &Record),
    ) -> Option<Span> {
        let (links, mut untapped) = (session.links.clone(), None::<Span>);
        let own = self.rows(id, &links).filter(|(_, is_own)| *is_own).map(|(record, _)| record);
        let (covered, later): (Vec<&Record>, Vec<&Record>) = own.partition(|record| record.at <= end);
        let apply = if self.index.only_counts { host::count } else { host::absorb };
        for record in covered.into_iter().chain(later) {
            if record.at > end {
                let known = untapped.take().unwrap_or_else(|| {
                    // The taps and the meter have exited, so from here on every row of the transcript counts.
                    session.sources.forget_relays();
                    record.at..=record.at
                });
                untapped = Some(record.at.min(*known.start())..=record.at.max(*known.end()));
            }
            if apply(session, record) {
                visit(session, record);
            }
        }
        untapped
    }
}
