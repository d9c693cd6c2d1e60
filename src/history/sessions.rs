//! Follows the live sessions in their journals and transcripts, and keeps one summary of each past one.

mod loading;
mod parents;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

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
use crate::domain::view::summary::{Coverage, Summary};
use crate::store::erasure::Erasure;
use crate::store::purges::{PurgeReader, Purges};
use crate::store::{self, Context, SessionDir, StateDir, content, incidents, removed_jobs};

/// How many quiet sessions are checked in one tick, since checking a process costs several system calls.
const LIVENESS_CHECKS_PER_TICK: usize = 50;
/// A conversation whose process is unknown counts as live for this long after its last row.
const RECENT: Duration = Duration::from_secs(120);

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
