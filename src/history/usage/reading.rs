//! Reads one session's history into cells. A long journal is read in parts, so that it never stalls the console's feed.

use std::fs::File;
use std::io;
use std::time::Instant;

use super::cells::{Cell, Draft, Measure, Names, Totals};
use crate::domain::event::Role;
use crate::domain::id::SessionId;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::summary::Summary;
use crate::history::reader::{self, Step, Visitor};
use crate::history::sessions::Sessions;
use crate::store::journal;
use crate::store::lines::Cursor;

/// How much of a journal is read between two looks at the clock. It is more than the largest record.
const PART_BYTES: u64 = 2 << 20;

pub struct Reading {
    id: SessionId,
    started_at: Time,
    cursor: Cursor,
    session: Session,
    draft: Draft,
    totals: Totals,
}

impl Reading {
    pub fn new(summary: &Summary, now: Time) -> Reading {
        let (cursor, session, totals) = Default::default();
        let draft = Draft::from(&[], now);
        Reading { id: summary.id.clone(), started_at: summary.started_at, cursor, session, draft, totals }
    }

    /// Whether it reads this run, and not an earlier one of the same id.
    pub fn is_of(&self, summary: &Summary) -> bool {
        (&self.id, self.started_at) == (&summary.id, summary.started_at)
    }

    /// Reads on until about the deadline. Returns whether it has reached the end.
    pub fn advance(&mut self, sessions: &Sessions, names: &mut Names, deadline: Instant) -> io::Result<bool> {
        let Reading { id, cursor, session, draft, totals, .. } = self;
        let mut visit: Visitor<'_> = &mut |step: &Step<'_>| {
            let (at, session) = (step.record.at, step.session);
            let is_call = step.started().is_some_and(|call| call.role == Role::Tool) && step.replaces.is_none();
            draft.add(at, Measure::Calls, is_call.into());
            if step.finished.is_some() || session.errors.total > totals.errors {
                draft.add_results(at, totals, session.errors.total, session.server_use.iter(), names);
            }
        };
        // Only a replay knows which rows of a transcript are this session's.
        if *cursor == Cursor::default() && sessions.transcripts.conversations_of(id).next().is_some() {
            *session = sessions.replay(id, visit)?.unwrap_or_default();
            return Ok(true);
        }
        let file = File::open(sessions.state.session(id).journal())?;
        let (length, mut end) = (file.metadata()?.len(), cursor.offset);
        loop {
            let before = cursor.offset;
            end = length.min(end + PART_BYTES);
            journal::read(&file, cursor, end, |record| reader::apply(session, record, Some(&mut visit)))?;
            if end == length || cursor.offset > before && Instant::now() >= deadline {
                return Ok(end == length);
            }
        }
    }

    pub fn finish(mut self, names: &mut Names) -> (Box<[Cell]>, Totals) {
        self.draft.set_costs(&self.session, names);
        self.totals.calls = self.session.iterations + self.session.builtin_calls;
        (self.draft.finish(), self.totals)
    }
}
