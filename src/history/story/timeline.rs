//! Follows a session's steps and trends: those of its journal, and on top of them those that only a transcript has.

use std::collections::HashSet;
use std::io;

use crate::domain::id::{EntryId, SessionId};
use crate::domain::state::session::Session;
use crate::domain::verdict::Verdict;
use crate::domain::view::detail::Trend;
use crate::domain::view::timeline::layout::Layout;
use crate::domain::view::timeline::nesting::Subagents;
use crate::domain::view::timeline::steps::Steps;
use crate::history::reader::History;
use crate::history::transcripts::Transcripts;
use crate::store::SessionDir;

#[derive(Default)]
pub struct Timeline {
    /// The fold of the journal without its foreign entries.
    history: History,
    foreign: HashSet<EntryId>,
    steps: Steps,
    trend: Trend,
    /// Set while the transcripts have rows that the journal lacks. Those come after the journal's records, so this is
    /// made anew from memory after each change.
    completed: Option<(Session, Steps, Trend)>,
    pub layout: Layout,
}

impl Timeline {
    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn session(&self) -> &Session {
        self.completed.as_ref().map_or(&self.history.session, |(session, ..)| session)
    }

    pub fn steps(&self) -> &Steps {
        self.completed.as_ref().map_or(&self.steps, |(_, steps, _)| steps)
    }

    pub fn trend(&self) -> &Trend {
        self.completed.as_ref().map_or(&self.trend, |(.., trend)| trend)
    }

    /// Reads the journal's new records. Returns whether anything has changed.
    pub(super) fn read_journal(&mut self, dir: &SessionDir) -> io::Result<bool> {
        let before = (self.history.inode, self.history.cursor);
        if self.history.is_replaced(dir) {
            self.start_over(HashSet::new());
        }
        self.history.read_each(dir, &self.foreign, &mut |step| {
            self.steps.see(step.record, &step.verdict, step.session);
            self.trend.note(step.record.at, step.session);
        })?;
        Ok(before != (self.history.inode, self.history.cursor))
    }

    /// Sets the journal's entries that belong to another session. Returns whether the journal must be read again.
    pub(super) fn leave_out(&mut self, foreign: HashSet<EntryId>) -> bool {
        let is_other = foreign != self.foreign;
        if is_other {
            self.start_over(foreign);
        }
        is_other
    }

    fn start_over(&mut self, foreign: HashSet<EntryId>) {
        *self = Timeline { foreign, layout: Layout::new(self.layout.is_unfolded), ..Timeline::default() };
    }

    /// Adds the rows of the transcripts, and lays out the steps.
    pub(super) fn complete(&mut self, id: &SessionId, transcripts: &Transcripts, subagents: &Subagents) {
        let before = self.completed.take();
        self.completed = self.with_rows(id, transcripts);
        if before.is_some() || self.completed.is_some() {
            self.layout = Layout::new(self.layout.is_unfolded);
        }
        let steps = self.completed.as_mut().map_or(&mut self.steps, |(_, steps, _)| steps);
        self.layout.update(steps, subagents);
    }

    /// `None` if the transcripts add nothing to the journal.
    fn with_rows(&self, id: &SessionId, transcripts: &Transcripts) -> Option<(Session, Steps, Trend)> {
        let mut session = match self.history.has_journal() {
            true => transcripts.has_rows_for(id, &self.history.session.links).then(|| self.history.session.clone())?,
            false => transcripts.empty_session(id)?,
        };
        let mut added: Option<(Steps, Trend)> = None;
        transcripts.extend(id, &mut session, self.history.end(), |session, record| {
            let (steps, trend) = added.get_or_insert_with(|| (self.steps.clone(), self.trend.clone()));
            steps.is_transcribed = true;
            steps.see(record, &Verdict::Accepted, session);
            trend.note(record.at, session);
        });
        let (steps, trend) = added.or_else(|| (!self.history.has_journal()).then(Default::default))?;
        Some((session, steps, trend))
    }
}
