//! Decides how a run turned out.

use crate::domain::event::{Ending, RunOutcome};
use crate::domain::guard;
use crate::domain::state::session::Session;

impl Session {
    /// How the run turned out. `None` while it goes on, and when nothing recorded how it ended.
    pub fn outcome(&self, is_live: bool) -> Option<RunOutcome> {
        match &self.ended {
            Some((_, ending)) => ending.outcome.or_else(|| self.outcome_of(ending)),
            // A supervisor still checks `--done-when` after a guard's kill, and the run may yet succeed.
            None if is_live && self.opening.supervisor.is_some() => None,
            None => self.killed.is_some().then_some(RunOutcome::Stopped),
        }
    }

    /// The outcome that follows from the goal, the guards and the exit status, in that order.
    pub fn outcome_of(&self, ending: &Ending) -> Option<RunOutcome> {
        match (ending.goal_met, ending.status) {
            (Some(true), _) => Some(RunOutcome::Succeeded),
            _ if guard::was_stopped(self) => Some(RunOutcome::Stopped),
            (None, Some(0)) => Some(RunOutcome::Succeeded),
            (None, None) => None,
            _ => Some(RunOutcome::Failed),
        }
    }
}
