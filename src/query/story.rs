//! One session with its story, and one session as a side of a comparison.

use serde::{Deserialize, Serialize};

use super::{AnyQuery, Lookup};
use crate::domain::id::{MachineId, SessionId};
use crate::domain::view::comparison::run::Run;
use crate::domain::view::story::Story;
use crate::domain::view::summary::Summary;
use crate::history::story::StoryReader;
use crate::store::Context;

/// In a fleet, the later calls of a run come without their text, so that a long one fits in an answer.
const MAX_SENT_TEXTS: usize = 10_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoryOf {
    pub session: SessionId,
    /// Every step gets a row of its own.
    pub is_unfolded: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Shown {
    pub session: Summary,
    pub story: Story,
    /// What could not be read.
    pub problems: Vec<String>,
}

impl Lookup for StoryOf {
    type Answer = Shown;

    fn subject(&self) -> &str {
        self.session.as_str()
    }

    fn run(&self, context: &Context) -> anyhow::Result<Shown> {
        let (reader, sessions, session) = StoryReader::once(context, &self.session, self.is_unfolded)?;
        let story = reader.story(&sessions, &session);
        Ok(Shown { session, story, problems: sessions.all_problems().cloned().collect() })
    }

    fn wire_form(&self, _: &str) -> AnyQuery {
        AnyQuery::Story(StoryOf { session: self.session.local(), ..*self })
    }

    fn on(shown: Shown, machine: &MachineId) -> Shown {
        Shown { session: shown.session.on(machine), ..shown }
    }
}

pub struct RunOf(pub SessionId);

impl RunOf {
    /// The answer for another machine.
    pub fn run_for_fleet(&self, context: &Context) -> anyhow::Result<Run> {
        let mut run = self.run(context)?;
        for call in run.calls.iter_mut().skip(MAX_SENT_TEXTS) {
            (call.arguments, call.error) = (None, None);
        }
        Ok(run)
    }
}

impl Lookup for RunOf {
    type Answer = Run;

    fn subject(&self) -> &str {
        self.0.as_str()
    }

    fn run(&self, context: &Context) -> anyhow::Result<Run> {
        let (reader, sessions, session) = StoryReader::once(context, &self.0, true)?;
        Ok(reader.run(&sessions, session))
    }

    fn wire_form(&self, _: &str) -> AnyQuery {
        AnyQuery::Run(self.0.local())
    }

    fn on(run: Run, machine: &MachineId) -> Run {
        Run { session: run.session.on(machine), ..run }
    }
}
