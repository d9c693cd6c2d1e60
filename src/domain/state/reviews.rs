//! What a person and a judge have said about a session's writes.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::domain::event::Call;
use crate::domain::event::policy::Policy;
use crate::domain::event::reviews::{Decision, Judgement, Ruling};
use crate::domain::time::Time;

/// The session's first write to a gated tool. The decision on it applies to all of the session's writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub call: Call,
    pub since: Time,
    pub decision: Option<Decision>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReviewState {
    pub review: Option<Review>,
    /// The latest rulings since the last release.
    rulings: VecDeque<Ruling>,
    /// The judgement on which the session is held.
    pub halt: Option<Judgement>,
}

impl ReviewState {
    pub fn pending_review(&self) -> Option<&Review> {
        self.review.as_ref().filter(|review| review.decision.is_none())
    }

    pub fn decision(&self) -> Option<&Decision> {
        self.review.as_ref()?.decision.as_ref()
    }

    /// Adds a judgement, and returns whether the session must now be held.
    pub fn add(&mut self, judgement: &Judgement, policy: &Policy) -> bool {
        self.rulings.push_back(judgement.ruling);
        if self.rulings.len() as u64 > policy.judge_window {
            self.rulings.pop_front();
        }
        let must_hold = judgement.ruling == Ruling::Unclear || self.failures() > policy.judge_failures;
        if must_hold {
            self.halt.get_or_insert_with(|| judgement.clone());
        }
        must_hold
    }

    pub fn failures(&self) -> u64 {
        self.rulings.iter().filter(|ruling| **ruling == Ruling::Fail).count() as u64
    }

    pub fn judged(&self) -> u64 {
        self.rulings.len() as u64
    }

    /// Lifts the judge's hold. An operator has seen the failures, so counting starts again.
    pub fn release(&mut self) {
        if self.halt.take().is_some() {
            self.rulings.clear();
        }
    }
}
