//! What the gate tells a transport to do with a message.

use super::waiting_room::Parked;
use crate::wire::json::{self, Edit};

/// What a transport must do with one line or body.
#[derive(Default)]
pub struct GateDecision {
    pub onward: Onward,
    /// The tap's own answer to the sender.
    pub answer: Option<Vec<u8>>,
    /// Requests that must wait. The transport calls `Gate::wait` for each, on a thread that reads no traffic.
    pub parked: Vec<Parked>,
}

impl GateDecision {
    pub(super) fn in_words(&self) -> &'static str {
        match self.onward {
            Onward::Unchanged => "forwarded unchanged",
            Onward::Changed(_) => "forwarded with changes",
            Onward::Nothing if self.answer.is_some() => "answered by the tap",
            Onward::Nothing if self.parked.is_empty() => "not forwarded",
            Onward::Nothing => "queued",
        }
    }

    pub(super) fn onward(onward: Onward) -> GateDecision {
        GateDecision { onward, ..GateDecision::default() }
    }

    pub(super) fn answered(answer: Option<Vec<u8>>) -> GateDecision {
        GateDecision { answer, ..GateDecision::onward(Onward::Nothing) }
    }
}

#[derive(Debug, Default, PartialEq)]
pub enum Onward {
    #[default]
    Unchanged,
    Changed(Vec<u8>),
    Nothing,
}

pub fn edited(bytes: &[u8], edits: Vec<Edit>) -> Onward {
    if edits.is_empty() { Onward::Unchanged } else { Onward::Changed(json::splice(bytes, edits)) }
}
