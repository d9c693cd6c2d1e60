//! Why an action cannot be taken on a session, as far as its summary shows.

use super::summary::{Coverage, State, Summary};
use crate::domain::event::NotStarted;

impl Summary {
    /// Why it cannot be killed, if it cannot.
    pub fn kill_obstacle(&self) -> Option<String> {
        let is_over = !self.is_live && !self.may_have_leftovers;
        is_over.then(|| format!("{} is no longer running, so there is nothing to kill", self.id))
    }

    /// Why it cannot be held, released, blocked or extended, if it cannot.
    pub fn containment_obstacle(&self) -> Option<String> {
        match self.state {
            _ if self.outlasts_host => None,
            State::Killed if self.can_lift_kill => None,
            State::Killed => Some(format!("{} was killed; recover it, or start a new run", self.id)),
            State::Ended => Some(format!("{} is no longer running", self.id)),
            State::Running | State::Held => None,
        }
    }

    /// Why its writes cannot be rolled back now, if they cannot.
    pub fn rollback_obstacle(&self) -> Option<String> {
        (self.state == State::Running)
            .then(|| format!("{} is still running and may write again; hold or kill it first", self.id))
    }

    /// Why it cannot be run again, as far as its row shows.
    pub fn rerun_obstacle(&self) -> Option<String> {
        match self.coverage {
            _ if self.is_live => Some(format!("{} is still running", self.id)),
            Coverage::Tapped | Coverage::Observed if !self.is_named => {
                Some(format!("{} was not started by `mcpops run`", self.id))
            }
            _ => None,
        }
    }

    /// Why it cannot be recovered, if it cannot.
    pub fn recovery_obstacle(&self) -> Option<String> {
        let id = &self.id;
        // A retry makes none of the checks that refused the start.
        if let Some(
            why @ (NotStarted::Preflight | NotStarted::StillRunning | NotStarted::RestartLoop | NotStarted::Budget),
        ) = self.not_started
        {
            Some(format!("{id} was not started, since {}; `mcpops rerun {id}` tries again", why.in_words()))
        } else if let Some(original) = &self.recovery_of {
            Some(format!(
                "{id} is already the retry of {original}, and a recovery is never recovered; fix the cause and start a new run"
            ))
        } else {
            self.recovered_as.as_ref().map(|retry| format!("{id} was already recovered as {retry}"))
        }
    }
}
