//! Applies the record of a call: the guards make it wait, refuse it or admit it.

use crate::domain::event::detection::Kind;
use crate::domain::event::{Call, Identity, Reply, Role};
use crate::domain::guard;
use crate::domain::state::allowance::Allowance;
use crate::domain::state::reviews::Review;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::verdict::{Refusal, Verdict};

impl Session {
    pub(super) fn admit(&mut self, call: &Call, at: Time) -> Verdict {
        if call.role != Role::Routine {
            self.renew_if_idle(at);
            self.active_at = at;
        }
        self.waiting.remove(&call.id);
        self.take_over(call);
        if let Some(reason) = guard::delay_call(self, call) {
            self.queue(call, at);
            return Verdict::Waits(reason);
        }
        self.sources.note_decided(call);
        if let Some(refusal) = self.refuse(call, at) {
            self.budgets.refused_calls += u64::from(call.role.is_tool() && self.budgets.status.refuses());
            self.denials.unadmitted += u64::from(call.role == Role::Tool);
            return Verdict::Refused(refusal);
        }
        self.begin(call, at);
        Verdict::Accepted
    }

    /// Takes back a hook's record of a call that turns out to pass a tap, which sees more of it.
    fn take_over(&mut self, call: &Call) {
        let Some(hooked) = self.taken_over_by(call).cloned() else { return };
        self.sources.note_wrapped(&hooked, call);
        self.waiting.remove(&hooked.id);
        if self.pending.remove(&hooked.id).is_some() {
            self.iterations = self.iterations.saturating_sub(1);
            self.images.take_back(&hooked);
            self.tool_calls.take_back(&hooked);
        }
    }

    /// Gives a new budget after an idle gap to a session whose id was guessed, since it may cover many tasks of one
    /// long-lived program.
    pub(super) fn renew_if_idle(&mut self, at: Time) {
        if self.opening.identity == Identity::Ancestor && at.since(self.active_at) >= self.policy().idle_gap() {
            (self.iterations, self.spent_before_idle) = (0, self.spend.cost);
            (self.repeats, self.tool_calls) = Default::default();
            self.images.load = Default::default();
            self.allowance = Allowance { started_at: Some(at), ..Allowance::default() };
            self.reset_refusals();
        }
    }

    pub(super) fn queue(&mut self, call: &Call, at: Time) {
        self.waiting.insert(call.id, call.clone());
        if guard::opens_review(self, call) {
            self.reviews.review = Some(Review { call: call.clone(), since: at, decision: None });
        }
    }

    pub(super) fn reset_refusals(&mut self) {
        (self.refusals, self.refusals_spent, self.is_over_cap) = (0, None, false);
    }

    /// Applies a call that is reported only once it has finished. Nothing could refuse it, so it counts even past the cap, and then
    /// also toward a kill.
    pub(super) fn observe(&mut self, call: &Call, reply: &Reply, at: Time) {
        // The tap decides what counts toward its server's calls, and it never saw one that the host denied.
        if self.sources.is_tapped(call) {
            self.denials.unadmitted += 1;
            return;
        }
        self.refuse(call, at);
        self.begin(call, at);
        self.settle(reply, at);
    }

    fn refuse(&mut self, call: &Call, at: Time) -> Option<Refusal> {
        if call.role == Role::Tool && !call.builtin && guard::cap_reached(self).is_some() {
            self.repeats.met_cap(call, &self.opening.policy);
        }
        let refusal = guard::refuse_call(self, call)?;
        if let Some(guard) = refusal.toward_kill {
            let refusals = self.count_refusal(guard, call);
            if self.policy().refusals_before_kill.is_some_and(|limit| refusals >= limit) {
                self.refusals_spent.get_or_insert((at, guard));
            }
        }
        Some(refusal)
    }

    /// Counts a refusal, and returns how many count toward a kill. Each loop and each storm has its own count, so an
    /// agent that heeds every refusal is never killed.
    fn count_refusal(&mut self, guard: Kind, call: &Call) -> u64 {
        match guard {
            Kind::ErrorStorm => self.repeats.retries.count_refusal(call),
            Kind::Loop if self.policy().sees_progress => self.repeats.count_refusal(call),
            _ => {
                self.is_over_cap |= guard == Kind::IterationCap;
                self.refusals += 1;
                self.refusals
            }
        }
    }
}
