//! How a session that had stopped goes on: its host resumes it, or an operator lifts its kill.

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

    /// Lifts a kill that hooks would otherwise keep in force for ever. Any other kill is final.
    pub(super) fn lift_kill(&mut self) {
        if self.killed.is_some() && self.outlasts_host() {
            self.clear_kill();
            self.conversation.resumed();
            self.repeats = Repeats::default();
        }
    }

    fn clear_kill(&mut self) {
        self.killed = None;
        // A recorded fault would kill the session again at once.
        for (_, fault) in &mut self.detections {
            fault.response = fault.response.min(Response::Refuse);
        }
    }
}
