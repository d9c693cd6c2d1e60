//! How a session that had stopped goes on: its host resumes it, or an operator lifts its kill.

use crate::domain::event::Actor;
use crate::domain::event::policy::Response;
use crate::domain::state::repeats::Repeats;
use crate::domain::state::session::Session;
use crate::domain::time::Time;

impl Session {
    pub(super) fn resume(&mut self, at: Time) {
        if !self.outlasts_host() {
            self.clear_kill();
            self.held = None;
            self.repeats = Repeats::default();
            self.reset_refusals();
        }
        (self.ended, self.opening.supervisor) = (None, None);
        self.allowance.resumed(self.active_at, at);
        self.conversation.resumed();
        self.hooks.reset();
    }

    /// Lifts a kill that hooks or a shared tap would otherwise keep in force. Any other kill is final.
    pub(super) fn lift_kill(&mut self) {
        if self.killed.is_some() && (self.outlasts_host() || self.is_shared()) {
            self.clear_kill();
            self.conversation.resumed();
            self.repeats = Repeats::default();
        }
    }

    /// Lifts the hold or the kill that came from this run or standing order, and nothing else. A supervisor has acted
    /// on its kill, so that stays.
    pub(super) fn lift_inherited(&mut self, source: &Actor) {
        self.held.take_if(|(_, by)| by == source);
        self.killed.take_if(|(_, by)| by == source && self.opening.supervisor.is_none());
    }

    fn clear_kill(&mut self) {
        self.killed = None;
        // A recorded fault would kill the session again at once.
        for (_, fault) in &mut self.detections {
            fault.response = fault.response.min(Response::Refuse);
        }
    }
}
