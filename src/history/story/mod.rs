//! Reads one session's story from its journal, its transcripts and the audit log, and goes on reading it.

mod run;
mod timeline;
mod transcribed;

use std::io;
use std::sync::Arc;

use anyhow::Context as _;

pub use self::timeline::Timeline;
use self::transcribed::Transcribed;
use super::audited_actions::AuditedActions;
use super::sessions::Sessions;
use crate::domain::id::SessionId;
use crate::domain::view::audit::AuditedAction;
use crate::domain::view::story::Story;
use crate::domain::view::summary::Summary;
use crate::domain::view::timeline::layout::Layout;
use crate::domain::view::timeline::row::Content;
use crate::domain::view::timeline::rows;
use crate::domain::view::timeline::steps::Step;
use crate::domain::view::traffic::{Entry, Side};
use crate::store::content::Places;
use crate::store::erasure::Erasure;
use crate::store::purges::Purges;
use crate::store::{Context, SessionDir};

pub struct StoryReader {
    dir: SessionDir,
    pub timeline: Timeline,
    places: Places,
    transcribed: Transcribed,
    audit: AuditedActions,
    /// The purges when the actions were last read.
    purges: Arc<Purges>,
}

impl StoryReader {
    /// Reads nothing yet.
    pub fn new(dir: SessionDir) -> StoryReader {
        let (timeline, places, transcribed, audit, purges) = Default::default();
        StoryReader { dir, timeline, places, transcribed, audit, purges }
    }

    /// Reads a session once, for a command. With `is_unfolded`, every step gets a row of its own.
    pub fn once(
        context: &Context,
        id: &SessionId,
        is_unfolded: bool,
    ) -> anyhow::Result<(StoryReader, Sessions, Summary)> {
        let mut reader = StoryReader::new(context.state.session(id));
        reader.timeline.layout = Layout::new(is_unfolded);
        let unreadable = || format!("cannot read {}", context.state.session(id).journal().display());
        // The summary is made from this fold, so that a long journal is read only once.
        reader.read_journal().with_context(unreadable)?;
        let sessions =
            Sessions::of_folded(context.state.clone(), &context.config, id, reader.timeline.history().clone());
        sessions.existing(id)?;
        let summary = sessions.get(id).with_context(|| format!("session {id} has nothing of its own to show"))?;
        let summary = Summary::clone(summary);
        reader.read_actions(&sessions);
        reader.read(&sessions, true).with_context(unreadable)?;
        Ok((reader, sessions, summary))
    }

    /// Reads the audit log. Returns whether that or the purges have changed.
    pub fn read_actions(&mut self, sessions: &Sessions) -> bool {
        let (actions, purges) =
            (self.audit.all.clone(), std::mem::replace(&mut self.purges, sessions.purges().clone()));
        self.audit.refresh(&self.dir.state.audit_log());
        !Arc::ptr_eq(&actions, &self.audit.all) && actions != self.audit.all || !Arc::ptr_eq(&purges, &self.purges)
    }

    /// Reads what is new in the journal and the transcripts. Returns whether anything was. `has_changed` says that the
    /// session's summary has, and so perhaps its rows of the transcripts.
    pub fn read(&mut self, sessions: &Sessions, has_changed: bool) -> io::Result<bool> {
        let (id, transcripts) = (self.dir.id.clone(), &sessions.transcripts);
        let mut has_news = has_changed | self.read_journal()?;
        if self.timeline.leave_out(transcripts.foreign_entries(&id, &self.timeline.history().session.links)) {
            has_news |= self.read_journal()?;
        }
        has_news |= self.transcribed.read(&id, &self.timeline.history().session.links, transcripts);
        if has_news {
            self.timeline.complete(&id, transcripts, &self.transcribed.subagents);
        }
        Ok(has_news)
    }

    fn read_journal(&mut self) -> io::Result<bool> {
        let StoryReader { dir, timeline, places, .. } = self;
        if timeline.history().has_journal() || !dir.exists() {
            // An excerpt is written before its record, so this order misses none.
            return Ok(timeline.read_journal(dir)? | places.catch_up(dir));
        }
        let read = std::thread::scope(|scope| {
            scope.spawn(|| places.catch_up(dir));
            timeline.read_journal(dir)
        });
        Ok(read? | places.catch_up(dir))
    }

    pub fn story(&self, sessions: &Sessions, summary: &Summary) -> Story {
        let (erasure, layout) = (self.erasure(sessions, summary), &self.timeline.layout);
        let mut rows = rows::of(layout, self.timeline.steps(), summary, &mut self.filler(&erasure));
        for row in &mut rows {
            if let Content::Subagent { task, .. } = &mut row.content {
                *task = self.transcribed.task(row.key, &erasure);
            }
        }
        let mut story = self.transcribed.story(rows, layout.grand_totals(), summary, &sessions.transcripts, &erasure);
        // A request that is no step, such as a list of resources, can fail too.
        story.totals.errors = u32::try_from(summary.errors).unwrap_or(u32::MAX);
        story.add_jobs(summary, &sessions.jobs_of(summary));
        let is_its = |action: &&AuditedAction| is_about(action, summary);
        self.audit.all.iter().filter(is_its).for_each(|action| story.add_action(action));
        story
    }

    /// Returns what adds a step's excerpts to its entry, less what a purge erased.
    fn filler<'a>(&'a self, erasure: &'a Erasure) -> impl FnMut(&mut Entry, &Step) + 'a {
        let mut stored = self.places.reader();
        move |entry, step| {
            // The transcript is never asked for what the journal has, since that would bring back what was removed.
            if step.is_transcribed {
                [entry.request, entry.response] = self.transcribed.excerpts(entry.id);
                erasure.erase_from(entry);
            } else {
                [entry.request, entry.response] = [Side::Request, Side::Response].map(|side| stored(entry.id, side));
                erasure.purges().erase_from(entry, self.timeline.session().opening.tenant.as_ref());
            }
            if entry.response.is_none() {
                entry.response = step.refusal.as_deref().map(Into::into);
            }
        }
    }

    /// It covers the conversations that the journal links even before `sessions` has listed their transcripts.
    fn erasure(&self, sessions: &Sessions, summary: &Summary) -> Erasure {
        let conversations = self.transcribed.conversations();
        let mut erasure = sessions.headings.erasure(summary.tenant.as_ref(), conversations, &sessions.transcripts);
        erasure.note_marks(&self.transcribed.marks);
        erasure.note_calls_for(&self.timeline.steps().tenants);
        erasure
    }
}

/// Whether an action was on this session. A run has its job's name until the next run takes that, and moves it aside.
fn is_about(action: &AuditedAction, session: &Summary) -> bool {
    let was_moved = session.id.as_str().strip_prefix(session.job.as_str()).is_some_and(|rest| rest.starts_with('.'));
    let had_jobs_name = was_moved && action.time <= session.ended_at.unwrap_or(session.active_at);
    let names_it = action.target == session.id.as_str() || had_jobs_name && action.target == session.job.as_str();
    names_it && action.time >= session.started_at && !matches!(action.action.as_str(), "purge" | "flush" | "reinstate")
}
