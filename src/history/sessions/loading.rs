//! Chooses which journals and transcripts are read, and in which order: the live ones, one session's, or all.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io;
use std::time::{Duration, Instant};

use super::{RECENT, Sessions};
use crate::config::Config;
use crate::domain::id::SessionId;
use crate::domain::time::Time;
use crate::domain::view::plan::Progress;
use crate::history::reader::History;
use crate::store::{Context, StateDir, clock};

/// How many conversations are read between two checks of the time budget.
const BATCH: usize = 8;

impl Sessions {
    /// Reads the live journals only.
    pub fn open(state: StateDir, config: &Config, now: Time) -> Sessions {
        let mut sessions = Sessions::new(state, config);
        sessions.find_live(now);
        sessions
    }

    /// Reads every session that is kept, once.
    pub fn with_history(context: &Context) -> Sessions {
        let mut sessions = Sessions::for_one_read(context);
        sessions.find_live(clock::now());
        sessions.read_history(Duration::MAX, clock::now());
        sessions
    }

    /// As `with_history`, telling `show` how far it has got.
    pub fn with_history_showing(context: &Context, show: &dyn Fn(Progress)) -> Sessions {
        /// Each batch of conversations costs a pass over all of them, so their number is fixed.
        const BATCHES: usize = 20;
        let (mut sessions, now) = (Sessions::for_one_read(context), clock::now());
        let step = |step: &str, done: usize, total: usize| {
            show(Progress { step: step.to_owned(), done: done as u64, total: total as u64 })
        };
        let journals = sessions.listed("sessions", sessions.state.session_ids());
        for (done, id) in journals.iter().enumerate() {
            step("reading journals", done, journals.len());
            sessions.refresh(id, now);
        }
        sessions.list_transcripts(now);
        let conversations: Vec<SessionId> = sessions.transcripts.index.conversations.keys().cloned().collect();
        let size = (conversations.len() / BATCHES).max(BATCH);
        for (number, batch) in conversations.chunks(size).enumerate() {
            step("reading transcripts", number * size, conversations.len());
            sessions.read_conversations(&batch.iter().cloned().collect(), now);
        }
        sessions
    }

    fn for_one_read(context: &Context) -> Sessions {
        Sessions { is_ticked: false, ..Sessions::new(context.state.clone(), &context.config) }
    }

    /// Reads only what it takes to know which transcript rows are this session's.
    pub fn of_one(state: StateDir, config: &Config, id: &SessionId) -> Sessions {
        Sessions::of_folded(state, config, id, History::default())
    }

    /// As `of_one`, for a caller that has read some of the journal already.
    pub(in crate::history) fn of_folded(state: StateDir, config: &Config, id: &SessionId, folded: History) -> Sessions {
        let (mut sessions, now) = (Sessions::new(state, config), clock::now());
        sessions.followed.insert(id.clone(), folded);
        sessions.refresh(id, now);
        sessions.list_transcripts(now);
        let wanted: BTreeSet<SessionId> = sessions.transcripts.conversations_of(id).cloned().collect();
        if !wanted.is_empty() {
            sessions.find_live(now);
            sessions.read_with_claimants(&wanted, now);
        }
        sessions.read_runs_and_jobs(now);
        sessions
    }

    pub fn find_live(&mut self, now: Time) {
        for id in self.listed("live", self.state.maybe_live_ids()) {
            if !self.followed.get(&id).is_some_and(History::has_journal) {
                self.refresh(&id, now);
            }
        }
    }

    pub(super) fn listed(&mut self, folder: &str, ids: io::Result<Vec<SessionId>>) -> Vec<SessionId> {
        self.problems.remove(&format!("/{folder}"));
        ids.unwrap_or_else(|error| {
            self.problems.insert(format!("/{folder}"), error.to_string());
            Vec::new()
        })
    }

    /// Reads past sessions for about this long. Returns whether all are read.
    ///
    /// Journals are read first, or a transcript row that belongs to one would show for a moment as a session of its
    /// own.
    pub fn read_history(&mut self, budget: Duration, now: Time) -> bool {
        let start = Instant::now();
        let mut backlog = self.backlog.take().unwrap_or_else(|| self.listed("sessions", self.state.session_ids()));
        while let Some(id) = backlog.pop_if(|_| start.elapsed() < budget) {
            if !self.summaries.contains_key(&id) {
                self.refresh(&id, now);
            }
        }
        if !self.backlog.insert(backlog).is_empty() {
            return false;
        }
        if !self.has_listed_transcripts {
            self.read_unlisted(now);
        }
        self.list_transcripts(now);
        let conversations = self.transcripts.index.conversations.iter();
        let mut stale: Vec<_> = conversations
            .filter(|(_, found)| found.is_stale)
            .map(|(id, found)| (Reverse(found.modified), id.clone()))
            .collect();
        stale.sort();
        let mut batches = stale.chunks(if budget == Duration::MAX { usize::MAX } else { BATCH });
        for batch in batches.by_ref() {
            self.read_conversations(&batch.iter().map(|(_, id)| id.clone()).collect(), now);
            if start.elapsed() >= budget {
                break;
            }
        }
        batches.next().is_none()
    }

    /// Reads the conversations that may be live, the `latest` few of the others, and those of the `named` session.
    pub fn read_recent(&mut self, latest: usize, named: Option<&SessionId>, now: Time) {
        self.list_transcripts(now);
        if let Some(id) = named.filter(|id| !self.summaries.contains_key(*id)) {
            self.refresh(id, now);
        }
        let named: Vec<_> = named.iter().flat_map(|id| self.transcripts.conversations_of(id)).collect();
        let index = &self.transcripts.index;
        let mut all: Vec<_> = index.conversations.iter().collect();
        all.sort_by_key(|(_, found)| Reverse(found.modified));
        let chosen = all.into_iter().enumerate().filter(|(rank, (id, found))| {
            let mut owners = self.transcripts.claims_on(id).map(|(owner, _)| owner).chain([*id]);
            let is_followed = owners.any(|owner| self.followed.contains_key(owner)) || index.running.contains_key(id);
            found.is_stale
                && (*rank < latest || named.contains(id) || is_followed || now.since(found.modified) < RECENT)
        });
        let wanted: BTreeSet<SessionId> = chosen.map(|(_, (id, _))| id.clone()).collect();
        self.read_with_claimants(&wanted, now);
    }

    /// Reads these conversations, and the past journals that may have a claim on their rows.
    fn read_with_claimants(&mut self, wanted: &BTreeSet<SessionId>, now: Time) {
        let changed = self.transcripts.index.read(wanted);
        // Only a journal that was written after a row can have a claim on it.
        let first = changed.iter().flat_map(|id| self.transcripts.index.records(id)).map(|record| record.at).min();
        for id in first.map(|_| self.listed("sessions", self.state.session_ids())).unwrap_or_default() {
            let written = || self.state.session(&id).journal().metadata().and_then(|journal| journal.modified());
            if !self.summaries.contains_key(&id) && written().ok().map(|at| clock::time_of(at) + RECENT) >= first {
                self.refresh(&id, now);
            }
        }
        for id in &changed {
            self.recount(id, now);
        }
    }

    fn list_transcripts(&mut self, now: Time) {
        if !std::mem::replace(&mut self.has_listed_transcripts, true) {
            self.read_purges(now);
            self.transcripts.index.list();
            self.poll(now);
        }
    }

    /// Reads the journals that have appeared since the past ones were listed. One may be a run that was set aside
    /// before its turn came.
    fn read_unlisted(&mut self, now: Time) {
        for id in self.state.session_ids().unwrap_or_default() {
            if id.without_number(".").is_some() && !self.summaries.contains_key(&id) {
                self.refresh(&id, now);
            }
        }
    }

    fn read_conversations(&mut self, wanted: &BTreeSet<SessionId>, now: Time) {
        for id in &self.transcripts.index.read(wanted) {
            self.recount(id, now);
        }
    }
}
