//! How calls are told apart, and how many of them are remembered.

use std::collections::VecDeque;

use crate::domain::event::policy::Policy;
use crate::domain::event::{Call, Role};
use crate::domain::id::Fingerprint;

/// The most calls that a cycle may have.
pub const MAX_PERIOD: usize = 6;
const MAX_STEPS: usize = 6_000;

pub fn identify(call: &Call) -> Fingerprint {
    let arguments = call.signature.arguments.unwrap_or(call.arguments);
    Fingerprint::of(&call.server).and(Fingerprint::of(&call.name)).and(arguments)
}

pub fn is_poll(call: &Call) -> bool {
    let waits = |word: &str| ["wait", "sleep", "poll"].iter().any(|verb| word.eq_ignore_ascii_case(verb));
    call.signature.is_idle || call.role == Role::Request || call.name.split(['_', '-', '.']).any(waits)
}

pub fn history_length(policy: &Policy) -> usize {
    let rounds = policy.loop_rounds.max(policy.poll_rounds).max(policy.loop_rounds_per_tool.largest());
    rounds.saturating_mul(MAX_PERIOD as u64).max(policy.loop_window).min(MAX_STEPS as u64) as usize
}

pub fn push_bounded<T>(items: &mut VecDeque<T>, item: T, length: usize) {
    if items.len() >= length {
        items.pop_front();
    }
    items.push_back(item);
}
