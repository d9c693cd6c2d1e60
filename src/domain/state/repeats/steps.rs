//! A session's latest finished calls, and the searches for repetition among them.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::found::{Echo, Loop, Shape};
use super::history::{MAX_PERIOD, history_length, identify, is_poll, push_bounded};
use crate::domain::event::effect::Effect;
use crate::domain::event::policy::Policy;
use crate::domain::event::{Cause, Outcome, Reply, ToolRef};
use crate::domain::id::{EntryId, Fingerprint};
use crate::domain::state::pending::Pending;

/// The longest cycle that counts as polling: one call, or a call and a sleep. A longer one gets no extra rounds for
/// pausing.
pub const MAX_POLL_PERIOD: usize = 2;

/// One finished call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Step {
    entry: EntryId,
    tool: ToolRef,
    call: Fingerprint,
    result: Fingerprint,
    /// The words of its arguments, or zero if it is never a near-duplicate.
    words: u64,
    /// How many rounds the call may repeat without a pause.
    allowance: u64,
    /// The call repeats a successful one, after a pause.
    is_paced: bool,
    /// The call is a successful movement, such as a scroll, whose result often says nothing.
    is_move: bool,
    /// The call succeeded, and repeats no recent one.
    is_new: bool,
    /// The call changed something, or showed that something has changed.
    is_change: bool,
    answered: i64,
}

impl Step {
    fn repeats(&self, other: &Step) -> bool {
        self.call == other.call && self.result == other.result
    }

    fn resembles(&self, other: &Step) -> bool {
        let (shared, all) = ((self.words & other.words).count_ones(), (self.words | other.words).count_ones());
        self.result == other.result && shared > 0 && shared * 2 >= all && self.tool == other.tool
    }
}

/// How a call relates to those before it.
#[derive(Clone, Copy)]
pub struct Added {
    pub is_repeat: bool,
    /// It succeeded, and repeats no recent call.
    pub is_new: bool,
    /// It changed nothing itself, but its result differs from last time. A clock's always does.
    pub only_saw_change: bool,
    /// What it changed. A failure or a repeat changes as little as a read.
    pub change: Effect,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steps {
    steps: VecDeque<Step>,
}

impl Steps {
    /// Adds a call that was made `pause` after the one before. Returns `None` if it was in flight together with an
    /// identical one, since those count once.
    pub fn add(
        &mut self,
        pending: &Pending,
        reply: &Reply,
        position: i64,
        pause: Duration,
        policy: &Policy,
    ) -> Option<Added> {
        let (call, id) = (&pending.call, identify(&pending.call));
        let result = if reply.outcome == Outcome::Uninspected { Fingerprint(call.id.0) } else { reply.result };
        let reach = (policy.loop_window as usize).max(2 * MAX_PERIOD);
        let mut same_calls = self.steps.iter().rev().take(reach).filter(|earlier| earlier.call == id).peekable();
        let was_asked = same_calls.peek().is_some();
        let previous = same_calls.find(|earlier| earlier.result == result);
        if previous.is_some_and(|earlier| earlier.answered > pending.position) {
            return None;
        }
        let (is_repeat, is_success) = (previous.is_some(), reply.outcome == Outcome::Ok);
        let is_work = is_success && policy.sees_progress;
        let effect = if is_work { call.effect() } else { Effect::Read };
        let change = match is_work && !is_repeat {
            // The same call has a new result, so something has written.
            true if was_asked => Effect::Write,
            true => effect,
            false => Effect::Read,
        };
        let is_waiting = is_success && is_poll(call) || reply.cause == Cause::Temporary;
        let usual = if is_waiting { policy.poll_rounds } else { policy.loop_rounds };
        // Writes to different items, and look-ups of items that are missing, are expected to share one result.
        let is_batch = effect >= Effect::Move || reply.cause == Cause::Missing;
        let step = Step {
            entry: call.id,
            tool: call.tool(),
            call: id,
            result,
            words: if is_batch { 0 } else { call.signature.words },
            allowance: policy.loop_rounds_per_tool.get(call).unwrap_or(usual),
            is_paced: is_repeat && is_success && pause >= Duration::from_secs(policy.poll_seconds),
            is_move: effect == Effect::Move && policy.loop_rounds_per_tool.get(call).is_none(),
            is_new: is_work && !is_repeat,
            is_change: change >= Effect::Move,
            answered: position,
        };
        push_bounded(&mut self.steps, step, history_length(policy));
        let only_saw_change = effect <= Effect::Unknown && change == Effect::Write;
        Some(Added { is_repeat, is_new: is_work && !is_repeat, only_saw_change, change })
    }

    /// The latest calls, as many as the longest cycle has.
    pub fn latest_calls(&self) -> impl Iterator<Item = Fingerprint> {
        self.steps.iter().rev().take(MAX_PERIOD).map(|step| step.call)
    }

    /// Finds the latest stretch in which a few calls, and no others, have each reached their limit of rounds. Their
    /// order is ignored, since parallel calls finish in any order.
    pub fn cycle(&self, policy: &Policy, limit: Option<u64>) -> Option<Loop> {
        let latest = self.steps.back()?;
        let (mut members, mut period) = ([(latest, 0_u64); MAX_PERIOD], 0);
        let (mut allowance, mut pauses) = (0, 0);
        for step in self.steps.iter().rev() {
            let index = members[..period].iter().position(|(member, _)| member.repeats(step)).unwrap_or(period);
            let member = members.get_mut(index)?;
            *member = if index == period { (step, 1) } else { (member.0, member.1 + 1) };
            period = period.max(index + 1);
            allowance = allowance.max(step.allowance);
            pauses += u64::from(step.is_paced);
            let rounds = members[..period].iter().map(|(_, rounds)| *rounds).min()?;
            // An agent may move several times before it looks.
            let allowance =
                if period == 1 && latest.is_move { allowance.max(2 * policy.loop_rounds) } else { allowance };
            if limit.is_some_and(|limit| rounds >= limit) || rounds >= allowance {
                // The pauses are counted over the whole stretch, or a poll would trip on its last few rounds.
                let earned = if period <= MAX_POLL_PERIOD { pauses } else { 0 };
                let allowed = (allowance + earned).min(policy.poll_rounds.max(allowance));
                if rounds >= limit.unwrap_or(allowed) {
                    let calls =
                        members[..period].iter().rev().map(|(step, _)| (step.tool.clone(), step.call)).collect();
                    let found = Loop::new(Shape::Cycle, calls, rounds, allowed, latest.entry);
                    return Some(Loop { is_movement: period == 1 && latest.is_move, ..found });
                }
            }
        }
        None
    }

    /// Finds a call that fills over half of the window, with no progress since the first of those repeats.
    pub fn padded(&self, policy: &Policy) -> Option<Loop> {
        let latest = self.steps.back()?;
        // After a movement, any new result shows that it had an effect.
        let is_progress = |step: &Step| !step.repeats(latest) && (step.is_change || latest.is_move && step.is_new);
        let within = |window: u64| {
            let recent = self.steps.iter().rev().take(window as usize);
            recent.take_while(|step| !is_progress(step)).filter(|step| step.repeats(latest))
        };
        let mut limit = (policy.loop_window / 2 + 1).max(latest.allowance);
        if within(policy.loop_window).filter(|step| step.is_paced).count() as u64 * 2 >= policy.loop_window / 2 {
            limit = limit.max(policy.poll_rounds);
        }
        let rounds = within(policy.loop_window.max(limit.saturating_mul(2) - 2)).count() as u64;
        let calls = (rounds >= limit).then(|| vec![(latest.tool.clone(), latest.call)])?;
        Some(Loop { is_movement: latest.is_move, ..Loop::new(Shape::Padded, calls, rounds, limit, latest.entry) })
    }

    pub fn echo(&self, policy: &Policy) -> Option<Echo> {
        let window = || self.steps.iter().rev().take(policy.loop_window as usize);
        let echoed = |latest: &Step| {
            let others = window().filter(|step| step.resembles(latest) && step.call != latest.call).count() as u64;
            let is_echo = others >= policy.loop_window / 2 && others > 0;
            is_echo.then(|| Echo { tool: latest.tool.clone(), calls: others + 1, evidence: latest.entry })
        };
        // The last two calls are tried, so that a single different call does not end the finding.
        window().take(2).find_map(echoed)
    }
}
