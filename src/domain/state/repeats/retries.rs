//! The error that each tool keeps giving, and how often the agent has retried the same call with nothing changed.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::history::{identify, push_bounded};
use super::steps::Added;
use crate::domain::event::effect::Effect;
use crate::domain::event::policy::{Policy, Response};
use crate::domain::event::{Call, Cause, Reply, ToolRef};
use crate::domain::id::{EntryId, Fingerprint};
use crate::domain::state::pending::Pending;
use crate::domain::time::Time;

/// Bounds memory when an agent invents tool names.
const MAX_TOOLS: usize = 256;
/// The tries that a call has left once its errors are a storm.
const TRIES_AFTER_WARNING: u64 = 2;

/// One error from one tool, repeated with no success from that tool and no change in between.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failing {
    /// The latest call that failed: its entry, its identity, and when its error came.
    pub entry: EntryId,
    pub call: Fingerprint,
    pub at: Time,
    pub cause: Cause,
    /// How often the error came, whatever the arguments.
    pub errors: u64,
    /// How many of the latest errors were for `call`.
    pub tries: u64,
    /// How many times in a row `call` got the error, even if other calls saw changes in between.
    #[serde(default)]
    pub repeats: u64,
    /// The tries after which `call` is refused.
    pub limit: u64,
    /// `storm_errors` of those tries fell within one error window.
    pub is_storm: bool,
    pub refusals: u64,
    error: Fingerprint,
    /// The journal position of the latest error.
    answered: i64,
    /// The times of the last `storm_errors` errors.
    times: VecDeque<Time>,
}

impl Failing {
    /// Whether the last `storm_errors` errors fell within one error window.
    pub fn is_rapid(&self, policy: &Policy) -> bool {
        self.times.len() as u64 >= policy.storm_errors
            && self.times.front().is_some_and(|first| self.at.since(*first) < policy.error_window())
    }

    /// Whether the policy refuses the call now. After a temporary error, it may be tried once in each error window.
    pub fn is_refused(&self, policy: &Policy, now: Time) -> bool {
        policy.on_error_storm == Response::Refuse
            && self.is_storm
            && self.tries >= self.limit
            && (self.cause != Cause::Temporary || now.since(self.at) < policy.error_window())
    }

    /// The repeats that get a warning, however much else changes in between.
    pub fn repeats_to_warn(&self) -> u64 {
        self.limit.saturating_mul(2)
    }

    fn forget_errors(&mut self) {
        self.forget_tries();
        (self.errors, self.answered) = (0, 0);
        self.times.clear();
    }

    fn forget_tries(&mut self) {
        (self.tries, self.is_storm, self.refusals) = (0, false, 0);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Retries {
    #[serde(with = "crate::domain::pairs")]
    tools: BTreeMap<ToolRef, Failing>,
}

impl Retries {
    pub fn iter(&self) -> impl Iterator<Item = (&ToolRef, &Failing)> {
        self.tools.iter()
    }

    /// The errors of this very call, if it is the one that its tool failed last.
    pub fn of(&self, call: &Call) -> Option<&Failing> {
        let tool = (!self.tools.is_empty()).then(|| call.tool())?;
        self.tools.get(&tool).filter(|failing| failing.call == identify(call))
    }

    /// Counts a refusal of the call, and returns how many it has had since it last ran.
    pub fn count_refusal(&mut self, call: &Call) -> u64 {
        let Some(failing) = self.tools.get_mut(&call.tool()) else { return 0 };
        failing.refusals += 1;
        failing.refusals
    }

    pub(super) fn failed(&mut self, pending: &Pending, reply: &Reply, position: i64, at: Time, policy: &Policy) {
        let (call, tool, is_miss) = (&pending.call, pending.call.tool(), reply.cause == Cause::Missing);
        // Edits that match nothing share one error, though each quotes its own text.
        let is_unmatched_edit = is_miss && call.effect() == Effect::Edit;
        let error = if is_unmatched_edit { Fingerprint::default() } else { reply.result };
        if self.tools.len() >= MAX_TOOLS && !self.tools.contains_key(&tool) {
            self.tools.retain(|_, failing| failing.is_storm);
        }
        let failing = self.tools.entry(tool).or_default();
        // A call made before the last error arrived is no retry, so calls in flight together count once.
        if failing.error == error && pending.position < failing.answered {
            return;
        }
        let is_retry = failing.call == identify(call);
        // Each item that is missing is an answer of its own.
        if failing.error != error || is_miss && !is_retry && !is_unmatched_edit {
            *failing = Failing { error, ..Failing::default() };
        }
        if !is_retry {
            failing.forget_tries();
            failing.repeats = 0;
        }
        if !failing.is_refused(policy, pending.at) {
            failing.refusals = 0;
        }
        let tries = policy.storm_errors.saturating_mul(if reply.cause == Cause::Temporary { 2 } else { 1 });
        let polls = if call.signature.is_idle { policy.poll_rounds } else { 0 };
        let limit = tries.saturating_add(TRIES_AFTER_WARNING).max(polls);
        failing.limit = policy.loop_rounds_per_tool.get(call).map_or(limit, |allowed| allowed.max(limit));
        (failing.entry, failing.call, failing.cause) = (call.id, identify(call), reply.cause);
        (failing.at, failing.answered) = (at, position);
        failing.errors += 1;
        failing.tries += 1;
        failing.repeats += 1;
        push_bounded(&mut failing.times, at, usize::try_from(policy.storm_errors).unwrap_or(usize::MAX));
        failing.is_storm |= failing.tries >= policy.storm_errors && failing.is_rapid(policy);
    }

    /// Notes a success of `tool`, and what it changed. A call whose effect is unknown may have cured an error, so it
    /// prevents a refusal, but not a warning.
    pub(super) fn succeeded(&mut self, tool: &ToolRef, added: Option<Added>) {
        self.tools.remove(tool);
        let Some(Added { change, only_saw_change, .. }) = added else { return };
        match change {
            _ if only_saw_change => self.tools.values_mut().for_each(Failing::forget_errors),
            Effect::Read => {}
            Effect::Unknown => self.tools.values_mut().for_each(Failing::forget_tries),
            _ => self.tools.clear(),
        }
    }
}
