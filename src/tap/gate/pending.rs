//! Requests that await their reply.

use std::collections::VecDeque;
use std::sync::Arc;

use super::fairness;
use super::flight::InFlight;
use super::via::{Scope, Sender, Via};
use crate::domain::event::{Call, Role};
use crate::domain::id::Fingerprint;
use crate::recorder::Recorder;
use crate::wire::json::Json;
use crate::wire::jsonrpc;

/// Past this, the oldest call of the busiest session is forgotten. Its reply is still relayed.
const MAX_IN_FLIGHT: usize = 10_000;
/// Rounds of input past this count as iterations, so that a server cannot keep an agent going for ever.
const MAX_INPUT_ROUNDS: u32 = 20;

#[derive(Default)]
pub struct Pending {
    /// Oldest first. The sender is part of the key, because each side chooses its own request ids.
    calls: VecDeque<(Sender, Fingerprint, InFlight)>,
    /// Calls that were told `input_required`, with the round that each has reached.
    awaiting_input: VecDeque<AwaitingInput>,
    /// Why the server will answer nothing more.
    pub closed: Option<String>,
}

struct AwaitingInput {
    owner: Fingerprint,
    call: Fingerprint,
    round: u32,
}

impl Pending {
    /// Returns whether the id was already in use. Replies to such an id are matched in order.
    pub fn insert(&mut self, sender: Sender, id: Json<'_>, call: InFlight) -> bool {
        let is_duplicate = self.position(&call.via, sender, id).is_some();
        let entry = (sender, jsonrpc::id_key(id), call);
        fairness::push(&mut self.calls, entry, MAX_IN_FLIGHT, |(_, _, flight)| fairness::owner(&flight.recorder));
        is_duplicate
    }

    pub fn take(&mut self, via: &Via, sender: Sender, id: Json<'_>) -> Option<InFlight> {
        self.calls.remove(self.position(via, sender, id)?).map(|(_, _, call)| call)
    }

    /// Finds the request with this id, and prefers one from the same HTTP exchange.
    fn position(&self, via: &Via, sender: Sender, id: Json<'_>) -> Option<usize> {
        let key = jsonrpc::id_key(id);
        let find = |scope: Scope| {
            self.calls.iter().position(|(from, id, flight)| (*from, *id) == (sender, key) && scope.has(&flight.via))
        };
        find(Scope::Exchange(via.exchange)).or_else(|| find(Scope::Channel(via.channel)))
    }

    /// The first of the client's calls that meets the condition.
    pub fn find_mut(&mut self, condition: impl Fn(&InFlight) -> bool) -> Option<&mut InFlight> {
        let asked = self.calls.iter_mut().filter(|(from, ..)| *from == Sender::Client);
        asked.map(|(_, _, flight)| flight).find(|flight| condition(flight))
    }

    pub fn has(&self, scope: Scope) -> bool {
        self.calls.iter().any(|(_, _, flight)| scope.has(&flight.via))
    }

    /// The client's calls that a reply may answer: the one with its id, or all on its channel while the id is unknown.
    pub fn answerable_by(&self, via: &Via, id: Json<'_>) -> Vec<InFlight> {
        let known = self.position(via, Sender::Client, id);
        let scope = if via.exchange == 0 { Scope::Channel(via.channel) } else { Scope::Exchange(via.exchange) };
        let calls = self.calls.iter().enumerate().filter(|(index, (from, _, flight))| match id.is_null() {
            true => *from == Sender::Client && flight.call.role != Role::Routine && scope.has(&flight.via),
            false => Some(*index) == known,
        });
        calls.map(|(_, (_, _, flight))| flight.clone()).collect()
    }

    pub fn asker(&self, via: &Via) -> Option<Arc<Recorder>> {
        let mut flights = self.calls.iter().map(|(_, _, flight)| flight);
        flights.find(|flight| flight.via.exchange == via.exchange).map(|flight| flight.recorder.clone())
    }

    pub fn take_all(&mut self, scope: Scope) -> Vec<InFlight> {
        let mut taken = Vec::new();
        while let Some(index) = self.calls.iter().position(|(_, _, flight)| scope.has(&flight.via)) {
            taken.extend(self.calls.remove(index).map(|(_, _, flight)| flight));
        }
        taken
    }

    /// Takes out every call, and keeps the cause for those that come later.
    pub fn close(&mut self, cause: &str) -> Vec<InFlight> {
        self.closed = Some(cause.to_owned());
        self.calls.drain(..).map(|(_, _, call)| call).collect()
    }

    pub fn owed(&self) -> usize {
        let is_owed = |call: &Call| call.role != Role::FromServer && call.name != "subscriptions/listen";
        self.calls.iter().filter(|(_, _, flight)| is_owed(&flight.call)).count()
    }

    pub fn expect_input(&mut self, flight: &InFlight) {
        if flight.round < MAX_INPUT_ROUNDS {
            let (owner, call) = (fairness::owner(&flight.recorder), input_key(&flight.call));
            let entry = AwaitingInput { owner, call, round: flight.round + 1 };
            fairness::push(&mut self.awaiting_input, entry, MAX_IN_FLIGHT, |entry| entry.owner);
        }
    }

    /// The round that this call continues, if its server did ask its session for input.
    pub fn take_input_round(&mut self, flight: &InFlight) -> Option<u32> {
        let wanted = (fairness::owner(&flight.recorder), input_key(&flight.call));
        let index = self.awaiting_input.iter().rposition(|entry| (entry.owner, entry.call) == wanted)?;
        self.awaiting_input.remove(index).map(|entry| entry.round)
    }
}

fn input_key(call: &Call) -> Fingerprint {
    Fingerprint::of(&call.name).and(call.arguments)
}
