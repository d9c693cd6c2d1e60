//! A session's latest calls with their results, and the loops found among them.
//!
//! The search runs once for each reply, over a bounded history, and ends at once for a result that is new.

mod found;
mod history;
mod retries;
mod steps;

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

pub use self::found::{Echo, Loop, Shape};
use self::history::{history_length, identify, is_poll, push_bounded};
pub use self::retries::Failing;
use self::retries::Retries;
use self::steps::{Added, MAX_POLL_PERIOD, Steps};
use super::pending::Pending;
use crate::domain::event::effect::Effect;
use crate::domain::event::policy::{Policy, Response};
use crate::domain::event::{Call, Cause, Outcome, Reply, Role, ToolRef};
use crate::domain::id::Fingerprint;
use crate::domain::time::Time;

/// The rounds that make a loop at the iteration cap. A long cycle reaches the cap early, and should still be reported
/// as a loop.
const ROUNDS_AT_CAP: u64 = 3;
const MAX_LOOPS: usize = 16;
const MAX_TOOLS: usize = 1_000;

/// Identical tasks that were started in a row, with no result in between.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Starts {
    call: Fingerprint,
    rounds: u64,
    asked_at: Time,
    announced: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Repeats {
    /// The loops found. If the policy refuses loops, they stay until a release or a change; otherwise they also go
    /// when the agent moves on.
    pub loops: Vec<Loop>,
    pub echo: Option<Echo>,
    pub retries: Retries,
    steps: Steps,
    last_asked: Time,
    starts: Option<Starts>,
    /// The cursors of each listing since its first page.
    #[serde(with = "crate::domain::pairs")]
    cursors: BTreeMap<ToolRef, VecDeque<Fingerprint>>,
}

impl Repeats {
    pub fn loop_of(&self, call: &Call) -> Option<&Loop> {
        let wanted = (!self.loops.is_empty()).then(|| identify(call))?;
        self.loops.iter().find(|found| found.holds(wanted))
    }

    /// Looks for a listing that repeats a cursor. Results are ignored, since pages may differ while the listing never
    /// ends.
    pub fn asked(&mut self, call: &Call, policy: &Policy) {
        if call.role != Role::Request || !call.name.ends_with("/list") || policy.on_loop == Response::Off {
            return;
        }
        if !call.signature.has_cursor || self.cursors.len() >= MAX_TOOLS {
            self.cursors.remove(&call.tool());
            return;
        }
        let (cursor, seen) = (identify(call), self.cursors.entry(call.tool()).or_default());
        push_bounded(seen, cursor, history_length(policy));
        let rounds = seen.iter().filter(|earlier| **earlier == cursor).count() as u64;
        if rounds >= policy.loop_rounds && self.loop_of(call).is_none() {
            let calls = vec![(call.tool(), cursor)];
            self.latch(Loop::new(Shape::Cursor, calls, rounds, policy.loop_rounds, call.id));
        }
    }

    /// Looks for an agent that starts the same task repeatedly and never fetches a result. A fetched result goes to
    /// `answered`.
    pub fn started_task(
        &mut self,
        Pending { call, at, position: asked, .. }: &Pending,
        position: i64,
        policy: &Policy,
    ) {
        let id = identify(call);
        let earlier = self.starts.filter(|starts| starts.call == id);
        // Calls in flight together count once.
        let rounds = earlier.map_or(1, |earlier| earlier.rounds + u64::from(*asked > earlier.announced));
        self.starts = Some(Starts { call: id, rounds, asked_at: *at, announced: position });
        let is_paced = earlier.is_some_and(|earlier| at.since(earlier.asked_at).as_secs() >= policy.poll_seconds);
        // The limit is doubled, since an agent may start a few identical tasks before it collects their results.
        let usual = (2 * policy.loop_rounds).max(if is_paced || is_poll(call) { policy.poll_rounds } else { 0 });
        let limit = policy.loop_rounds_per_tool.get(call).unwrap_or(usual);
        if rounds >= limit && policy.on_loop != Response::Off && self.loop_of(call).is_none() {
            let calls = vec![(call.tool(), id)];
            self.latch(Loop::new(Shape::Restarted, calls, rounds, limit, call.id));
        }
    }

    pub fn answered(&mut self, pending: &Pending, reply: &Reply, position: i64, at: Time, policy: &Policy) {
        let call = &pending.call;
        match reply.outcome {
            _ if matches!(call.role, Role::Routine | Role::FromServer) => return,
            Outcome::Error(class) if class.is_transient() => return,
            Outcome::Error(_) if policy.sees_progress => self.retries.failed(pending, reply, position, at, policy),
            Outcome::Ok | Outcome::Uninspected | Outcome::Error(_) => {}
            _ => return,
        }
        let is_watched = call.role.is_tool() || matches!(call.name.as_str(), "resources/read" | "prompts/get");
        // The server asked for input, so the call's result is still to come.
        let is_unfinished = reply.outcome == Outcome::Ok && reply.result == Fingerprint::default();
        let added = if is_watched && !is_unfinished { self.add_step(pending, reply, position, policy) } else { None };
        if !matches!(reply.outcome, Outcome::Error(_)) {
            self.retries.succeeded(&call.tool(), added);
        }
    }

    /// Adds a finished call to the history, and looks for a loop that ends in it.
    fn add_step(&mut self, pending: &Pending, reply: &Reply, position: i64, policy: &Policy) -> Option<Added> {
        let call = &pending.call;
        self.starts = None;
        let pause = pending.at.since(std::mem::replace(&mut self.last_asked, pending.at));
        let added = self.steps.add(pending, reply, position, pause, policy)?;
        let Added { is_repeat, is_new, change, .. } = added;
        self.loops.retain(|found| !(found.is_movement && is_new));
        if change >= Effect::Command {
            // The calls of a loop may now bring something new. A change does nothing for a listing or a task.
            self.loops.retain(|found| matches!(found.shape, Shape::Cursor | Shape::Restarted));
        }
        if policy.on_loop == Response::Off {
            return Some(added);
        }
        if policy.on_loop < Response::Refuse {
            self.drop_abandoned_loops(call, is_repeat);
        }
        if is_repeat
            && self.loop_of(call).is_none()
            && !self.is_left_to_storm_guard(call, policy)
            && let Some(found) = self.steps.cycle(policy, None).or_else(|| self.steps.padded(policy))
        {
            self.latch(found);
        }
        self.echo = self.steps.echo(policy);
        Some(added)
    }

    /// Whether the storm guard refuses this call until something changes. Calling it a loop too would page twice.
    fn is_left_to_storm_guard(&self, call: &Call, policy: &Policy) -> bool {
        let is_refused =
            |failing: &Failing| failing.cause != Cause::Temporary && failing.is_refused(policy, failing.at);
        policy.on_loop != Response::Kill && self.retries.of(call).is_some_and(is_refused)
    }

    /// Counts a refusal of a loop's call, and returns the refusals that count toward a kill. The first refusal of each
    /// call counts as one in all, since the agent may have sent the whole round before it read any of them.
    pub fn count_refusal(&mut self, call: &Call) -> u64 {
        let id = identify(call);
        let Some(found) = self.loops.iter_mut().find(|found| found.holds(id)) else { return 0 };
        found.refusals += 1;
        if found.refused.insert(id.0) { 1 } else { found.refusals }
    }

    /// Looks for a long cycle that this call continues, just before the iteration cap refuses the call.
    pub fn met_cap(&mut self, call: &Call, policy: &Policy) {
        if policy.on_loop >= Response::Refuse && self.loop_of(call).is_none() {
            let found = self.steps.cycle(policy, Some(ROUNDS_AT_CAP)).filter(|found| found.holds(identify(call)));
            if let Some(found) = found.filter(|found| found.calls.len() > MAX_POLL_PERIOD) {
                self.latch(found);
            }
        }
    }

    fn latch(&mut self, found: Loop) {
        if self.loops.len() >= MAX_LOOPS {
            self.loops.remove(0);
        }
        self.loops.push(found);
    }

    fn drop_abandoned_loops(&mut self, call: &Call, is_repeat: bool) {
        let (steps, latest) = (&self.steps, identify(call));
        self.loops
            .retain(|found| (is_repeat || !found.holds(latest)) && steps.latest_calls().any(|call| found.holds(call)));
    }
}
