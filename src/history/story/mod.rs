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
use super::erased::Erased;
use super::sessions::Sessions;
use crate::domain::event::tenancy::Problem;
use crate::domain::id::{SessionId, TenantId};
use crate::domain::view::audit::AuditedAction;
use crate::domain::view::story::Story;
use crate::domain::view::summary::Summary;
use crate::domain::view::timeline::layout::Layout;
use crate::domain::view::timeline::row::Content;
use crate::domain::view::timeline::rows;
use crate::domain::view::timeline::steps::Step;
use crate::domain::view::traffic::{Entry, Side};
use crate::store::content::Places;
use crate::store::tenants::Retired;
use crate::store::{Context, SessionDir};

pub struct StoryReader {
    dir: SessionDir,
    pub timeline: Timeline,
    places: Places,
    transcribed: Transcribed,
    audit: AuditedActions,
    retired: Retired,
}

impl StoryReader {
    /// Reads nothing yet.
    pub fn new(dir: SessionDir) -> StoryReader {
        let (timeline, places, transcribed, audit, retired) = Default::default();
        StoryReader { dir, timeline, places, transcribed, audit, retired }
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
        let mut summary = Summary::clone(summary);
        reader.read_actions();
        reader.read(&sessions, true).with_context(unreadable)?;
        let erased = reader.erased(&sessions, &summary);
        summary.title.take_if(|title| erased.hides(title));
        Ok((reader, sessions, summary))
    }

    /// Reads the audit log and the retired tenants. Returns whether either has changed.
    pub fn read_actions(&mut self) -> bool {
        let (actions, retired) = (self.audit.all.clone(), self.retired.all.clone());
        self.audit.refresh(&self.dir.state.audit_log());
        self.retired.refresh(&self.dir.state);
        !Arc::ptr_eq(&actions, &self.audit.all) && actions != self.audit.all || retired != self.retired.all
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
        let (erased, layout) = (self.erased(sessions, summary), &self.timeline.layout);
        let mut rows = rows::of(layout, self.timeline.steps(), summary, &mut self.filler(&erased));
        for row in &mut rows {
            if let Content::Subagent { task, .. } = &mut row.content {
                *task = self.transcribed.task(row.key, &erased);
            }
        }
        let mut story = self.transcribed.story(rows, layout.grand_totals(), summary, &sessions.transcripts, &erased);
        story.add_jobs(&sessions.jobs_of(summary));
        let is_its = |action: &&AuditedAction| is_about(action, summary);
        self.audit.all.iter().filter(is_its).for_each(|action| story.add_action(action));
        story
    }

    /// Returns what adds a step's excerpts to its entry, less those of a purged tenant.
    fn filler<'a>(&'a self, erased: &'a Erased) -> impl FnMut(&mut Entry, &Step) + 'a {
        let mut stored = self.places.reader();
        move |entry, step| {
            // The transcript is never asked for what the journal has, since that would bring back what was removed.
            [entry.request, entry.response] = match step.is_transcribed {
                true if erased.hides_transcripts => [None, None],
                true => self.transcribed.excerpts(entry.id),
                false => [Side::Request, Side::Response].map(|side| stored(entry.id, side)),
            };
            erased.remove_from(entry);
            if entry.response.is_none() {
                entry.response = step.refusal.as_deref().map(Into::into);
            }
        }
    }

    fn erased(&self, sessions: &Sessions, summary: &Summary) -> Erased {
        let session = self.timeline.session();
        let answered_for = session.tenancy.faults.iter().filter_map(|fault| match &fault.problem {
            Problem::WrongReply { got: name, .. } | Problem::SameResult { other: name, .. } => name.parse().ok(),
            _ => None,
        });
        let mut erased = Erased::new(&self.retired.all, &self.audit.all, summary);
        erased.note_parties(answered_for.collect::<Vec<TenantId>>().iter().chain(&self.timeline.steps().tenants));
        erased.note_conversations(self.transcribed.conversations(), sessions);
        erased
    }
}

/// Whether an action was on this session. A run has its job's name until the next run takes that, and moves it aside.
fn is_about(action: &AuditedAction, session: &Summary) -> bool {
    let was_moved = session.id.as_str().strip_prefix(session.job.as_str()).is_some_and(|rest| rest.starts_with('.'));
    let had_jobs_name = was_moved && action.time <= session.ended_at.unwrap_or(session.active_at);
    let names_it = action.target == session.id.as_str() || had_jobs_name && action.target == session.job.as_str();
    names_it && action.time >= session.started_at && !matches!(action.action.as_str(), "purge" | "flush" | "reinstate")
}
