//! Follows the live sessions in their journals and transcripts, and keeps one summary of each past one.

mod parents;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::headings::Headings;
use super::reader::{History, Visitor};
use super::selection::is_listed;
use super::share::Share;
use super::transcripts::{OPEN, Span, Transcripts};
use crate::config::Config;
use crate::domain::event::detection::Kind;
use crate::domain::id::{Name, SessionId, TenantId};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::plan::Progress;
use crate::domain::view::summary::{Coverage, Summary};
use crate::store::erasure::Erasure;
use crate::store::purges::{PurgeReader, Purges};
use crate::store::{self, Context, SessionDir, StateDir, clock, content, incidents, removed_jobs};

/// How many quiet sessions are checked in one tick, since checking a process costs several system calls.
const LIVENESS_CHECKS_PER_TICK: usize = 50;
/// A conversation whose process is unknown counts as live for this long after its last row.
const RECENT: Duration = Duration::from_secs(120);
/// How many conversations are read between two checks of the time budget.
const BATCH: usize = 8;

pub struct Sessions {
    pub state: StateDir,
    pub transcripts: Transcripts,
    pub(super) headings: Headings,
    purge_reader: PurgeReader,
    /// The sessions whose figures can still change.
    followed: BTreeMap<SessionId, History>,
    summaries: BTreeMap<SessionId, Arc<Summary>>,
    /// Past journals that are yet to be read; `None` before they are listed.
    backlog: Option<Vec<SessionId>>,
    has_listed_transcripts: bool,
    ranked: Option<Vec<Arc<Summary>>>,
    removed_jobs: removed_jobs::Reader,
    pub tenants: BTreeSet<TenantId>,
    /// Error messages, by the session or folder that cannot be read.
    pub problems: BTreeMap<String, String>,
    /// If set, the detections of live observed sessions are filed as incidents, since no tap is there to file them.
    pub files_incidents: Option<Context>,
    /// The detections that have been filed, each by its session, time, kind and key.
    filed: BTreeSet<(SessionId, Time, Kind, Name)>,
    /// Whether a summary has a title, and a finding quotes the model API's own words.
    pub quotes_payloads: bool,
    /// Whether it will be ticked. If not, a session that has just ended need not be kept for its sliding figures.
    is_ticked: bool,
}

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
    pub(super) fn of_folded(state: StateDir, config: &Config, id: &SessionId, folded: History) -> Sessions {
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

    /// Reads nothing yet.
    pub fn new(state: StateDir, config: &Config) -> Sessions {
        Sessions {
            state,
            transcripts: Transcripts::new(config),
            headings: Headings::default(),
            purge_reader: PurgeReader::new(config),
            followed: BTreeMap::new(),
            summaries: BTreeMap::new(),
            backlog: None,
            has_listed_transcripts: false,
            ranked: None,
            removed_jobs: removed_jobs::Reader::default(),
            tenants: BTreeSet::new(),
            problems: BTreeMap::new(),
            files_incidents: None,
            filed: BTreeSet::new(),
            quotes_payloads: true,
            is_ticked: true,
        }
    }

    pub fn find_live(&mut self, now: Time) {
        for id in self.listed("live", self.state.maybe_live_ids()) {
            if !self.followed.get(&id).is_some_and(History::has_journal) {
                self.refresh(&id, now);
            }
        }
    }

    fn listed(&mut self, folder: &str, ids: io::Result<Vec<SessionId>>) -> Vec<SessionId> {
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

    /// Reads the purges, if they have changed. Until the first call, no text of a transcript is shown.
    pub(super) fn read_purges(&mut self, now: Time) {
        if self.purge_reader.refresh(&self.state) {
            self.headings.purges = self.purge_reader.purges.clone();
            let titled = self.summaries.keys().filter(|id| self.transcripts.conversations_of(id).next().is_some());
            for id in titled.cloned().collect::<Vec<_>>() {
                self.update(&id, true, now);
            }
        }
    }

    pub(super) fn purges(&self) -> &Arc<Purges> {
        &self.headings.purges
    }

    /// What the purges hide of a session's transcripts.
    pub(super) fn erasure(&self, id: &SessionId) -> Erasure {
        let tenant = self.get(id).and_then(|summary| summary.tenant.as_ref());
        self.headings.erasure(tenant, self.transcripts.conversations_of(id), &self.transcripts)
    }

    /// Reads what no watch reports.
    fn poll(&mut self, now: Time) {
        let index = &mut self.transcripts.index;
        for id in index.find_running().into_iter().chain(index.poll()) {
            self.recount(&id, now);
        }
    }

    fn read_conversations(&mut self, wanted: &BTreeSet<SessionId>, now: Time) {
        for id in &self.transcripts.index.read(wanted) {
            self.recount(id, now);
        }
    }

    /// Updates every session that has a share in the conversation.
    fn recount(&mut self, conversation: &SessionId, now: Time) {
        let claimants = self.transcripts.claims_on(conversation).map(|(id, _)| id);
        for id in claimants.chain([conversation]).cloned().collect::<Vec<_>>() {
            self.update(&id, true, now);
        }
    }

    /// Reads everything again, for when file changes were missed.
    pub fn rescan(&mut self, now: Time) {
        (self.backlog, self.has_listed_transcripts) = (None, false);
        for id in &self.followed_ids() {
            self.refresh(id, now);
        }
        self.find_live(now);
    }

    /// Brings one session up to date, for a reader that watches no files.
    pub fn reread(&mut self, id: &SessionId, now: Time) {
        self.has_listed_transcripts = false;
        self.refresh(id, now);
        self.read_recent(0, Some(id), now);
    }

    /// Reads what is new in one session's journal.
    pub fn refresh(&mut self, id: &SessionId, now: Time) {
        self.update(id, false, now);
    }

    fn update(&mut self, id: &SessionId, has_other_rows: bool, now: Time) {
        let dir = self.state.session(id);
        let mut followed = self.followed.remove(id).unwrap_or_default();
        let History { inode, cursor, is_live: was_live, .. } = followed;
        let was_settled = followed.is_settled(followed.checked_at);
        self.problems.remove(id.as_str());
        let mut disputed = Vec::new();
        let updated = followed.read(&dir).and_then(|()| {
            self.headings.note_journal(id, &followed.session);
            if self.was_moved(id, &followed) {
                self.read_moved(id, now);
            }
            disputed = self.transcripts.claim(id, &followed.session.links, followed.end());
            let is_unchanged = (inode, cursor, was_live)
                == (
                    followed.inode,
                    followed.cursor,
                    self.is_live(id, followed.is_attended, followed.untapped.as_ref(), now),
                );
            if has_other_rows || !(is_unchanged && was_settled && was_live) {
                self.summarize(id, &mut followed, now)?;
            }
            Ok(())
        });
        if let Err(error) = updated {
            self.problems.insert(id.to_string(), format!("cannot read {}: {error}", dir.journal().display()));
            return self.set(id, None);
        }
        followed.checked_at = now;
        if followed.has_journal() && (inode == 0 || was_live != followed.is_live) {
            self.tenants.extend(content::tenants(&dir).chain(followed.session.opening.tenant.clone()));
        }
        let was_over_already = inode == 0 && followed.has_journal() && !followed.has_sliding_figures(now);
        if followed.is_live || self.is_ticked && !(followed.is_settled(now) || was_over_already) {
            self.followed.insert(id.clone(), followed);
        }
        for conversation in &disputed {
            self.recount(conversation, now);
        }
    }

    /// Whether the journal that claimed conversations under this id has gone, or is now another run's.
    fn was_moved(&self, id: &SessionId, history: &History) -> bool {
        let is_other = |known: &Arc<Summary>| {
            known.coverage != Coverage::Observed
                && (!history.has_journal() || known.run_id != history.session.run_id(id))
        };
        self.summaries.get(id).is_some_and(is_other) && self.transcripts.conversations_of(id).any(|it| it != id)
    }

    /// Reads the runs that were set aside from this id, so that they claim their conversations before it lets go of
    /// them. Rows that nobody claims would show as a live session of their own, and page for its old faults.
    fn read_moved(&mut self, id: &SessionId, now: Time) {
        let is_numbered =
            |other: &SessionId| other.without_number(".").is_some_and(|it| id.as_str().starts_with(it.as_str()));
        for other in self.state.session_ids().unwrap_or_default() {
            if other != *id && is_numbered(&other) && !self.summaries.contains_key(&other) {
                self.refresh(&other, now);
            }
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

    fn is_live(&self, id: &SessionId, is_attended: bool, untapped: Option<&Span>, now: Time) -> bool {
        let is_recent = untapped.is_some_and(|span| now.since(*span.end()) < RECENT);
        let is_taken = || self.transcripts.claims_on(id).any(|(_, span)| *span.end() == OPEN);
        is_attended || (is_recent || self.transcripts.index.running.contains_key(id)) && !is_taken()
    }

    fn summarize(&mut self, id: &SessionId, followed: &mut History, now: Time) -> io::Result<()> {
        let Some((session, untapped)) = followed.compose(&self.state.session(id), &self.transcripts, None)? else {
            self.set(id, None);
            return Ok(());
        };
        let has_row = match followed.has_journal() {
            true => is_listed(&session),
            false => untapped.is_some(),
        };
        let is_live = self.is_live(id, followed.is_attended, untapped.as_ref(), now);
        let mut summary = store::summarize(id, &session, is_live, now);
        summary.job = self.state.session(id).job(&session).as_str().into();
        self.headings.add_to(&mut summary, &session, &self.transcripts, self.quotes_payloads);
        for finding in summary.findings.iter_mut().filter(|_| self.quotes_payloads) {
            finding.detection.message = content::message_with_words(&self.state.session(id), &finding.detection);
        }
        let reviewed = (self.files_incidents.is_some() && summary.trouble().is_some()).then(|| session.into_owned());
        followed.untapped = untapped;
        followed.is_live = is_live;
        if let Some(span) = followed.untapped.as_ref().filter(|_| !followed.has_journal()) {
            summary.started_at = *span.start();
        }
        if followed.is_live && !followed.is_attended {
            summary.coverage = Coverage::Observed;
            if let Some(session) = &reviewed {
                self.file_incidents(&summary, session);
            }
        }
        self.keep_joined(&mut summary);
        self.set(id, has_row.then_some(summary));
        Ok(())
    }

    /// Files an incident for each active finding. Its id depends only on the transcript, so several consoles file it
    /// once.
    fn file_incidents(&mut self, summary: &Summary, session: &Session) {
        let Some(context) = &self.files_incidents else { return };
        let holds = |at: Time| summary.findings.iter().any(|finding| finding.active && finding.at == at);
        for recorded in session.detections.iter().filter(|(at, fault)| holds(*at) && fault.is_incident()) {
            if self.filed.insert((summary.id.clone(), recorded.0, recorded.1.kind, recorded.1.key.clone()))
                && let Err(error) = incidents::file_detection(context, &summary.id, session, recorded, recorded.0)
            {
                self.filed.retain(|(id, ..)| *id != summary.id);
                self.problems
                    .insert(summary.id.to_string(), format!("cannot file an incident for {}: {error}", summary.id));
            }
        }
    }

    fn set(&mut self, id: &SessionId, summary: Option<Summary>) {
        if self.summaries.get(id).map(AsRef::as_ref) != summary.as_ref() {
            self.ranked = None;
            match summary {
                Some(summary) => self.summaries.insert(id.clone(), Arc::new(summary)),
                None => self.summaries.remove(id),
            };
        }
    }

    /// Updates the followed sessions. Call it once a second, since time windows move and a process can die without a
    /// record.
    pub fn tick(&mut self, now: Time) {
        self.read_purges(now);
        self.poll(now);
        let (mut quiet, busy): (Vec<_>, Vec<_>) =
            self.followed.iter().partition(|(_, followed)| followed.is_settled(followed.checked_at));
        quiet.sort_by_key(|(_, followed)| followed.checked_at);
        let due = busy.into_iter().chain(quiet.into_iter().take(LIVENESS_CHECKS_PER_TICK));
        for id in due.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.refresh(&id, now);
        }
    }

    pub fn get(&self, id: &SessionId) -> Option<&Arc<Summary>> {
        self.summaries.get(id)
    }

    /// The named jobs of a run that have been read, oldest first.
    pub(super) fn jobs_of(&self, run: &Summary) -> Vec<&Summary> {
        let all = self.summaries.values().take_while(|_| run.jobs.is_some()).map(AsRef::as_ref);
        let mut jobs: Vec<&Summary> = all.filter(|job| job.parent_run_id.as_ref() == Some(&run.run_id)).collect();
        jobs.sort_by_key(|job| job.started_at);
        jobs
    }

    pub fn followed_ids(&self) -> BTreeSet<SessionId> {
        self.followed.keys().cloned().collect()
    }

    /// Everything that could not be read.
    pub fn all_problems(&self) -> impl Iterator<Item = &String> {
        self.problems.values().chain(&self.purges().problems).chain(self.transcripts.index.problems())
    }

    /// Folds a session again, and shows each of its records to the visitor.
    pub fn replay(&self, id: &SessionId, visit: Visitor<'_>) -> io::Result<Option<Session>> {
        let (dir, mut followed) = (self.state.session(id), History::default());
        followed.read(&dir)?;
        Ok(followed.compose(&dir, &self.transcripts, Some(visit))?.map(|(session, _)| session.into_owned()))
    }

    /// A followed session as its summary shows it, from the fold that is kept of it.
    pub(super) fn followed_session(&self, id: &SessionId) -> Option<Cow<'_, Session>> {
        Some(self.followed.get(id)?.compose(&self.state.session(id), &self.transcripts, None).ok()??.0)
    }

    /// A conversation that has no journal, without the rows that other sessions own.
    pub fn observed(context: &Context, id: &SessionId) -> Option<Session> {
        Sessions::of_one(context.state.clone(), &context.config, id).replay(id, &mut |_| {}).ok()?
    }

    /// How the transcripts change a session's journal; `None` if it has no transcript.
    pub(super) fn share(&self, id: &SessionId) -> io::Result<Option<Share>> {
        if self.transcripts.conversations_of(id).next().is_none() {
            return Ok(None);
        }
        let (dir, mut past) = (self.state.session(id), History::default());
        let history = match self.followed.get(id) {
            Some(history) => history,
            None => past.read(&dir).map(|()| &past)?,
        };
        history.share(&dir, &self.transcripts).map(Some)
    }

    /// The folder of a session that has a journal or a transcript, or an error that helps to name one.
    pub(super) fn existing(&self, id: &SessionId) -> anyhow::Result<SessionDir> {
        if self.is_conversation(id) { Ok(self.state.session(id)) } else { self.state.existing(id) }
    }

    pub(super) fn is_conversation(&self, id: &SessionId) -> bool {
        self.transcripts.index.conversations.contains_key(id)
    }

    /// The summaries, worst first.
    pub fn ranked(&mut self) -> &[Arc<Summary>] {
        if self.ranked.is_none() {
            self.join_runs_and_jobs();
        }
        self.ranked.get_or_insert_with(|| {
            let mut ranked: Vec<_> = self.summaries.values().cloned().collect();
            ranked.sort_by_cached_key(|summary| summary.rank());
            ranked
        })
    }
}
