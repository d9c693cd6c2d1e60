//! Requests that await their reply.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::Instant;

use super::tenant::Asked;
use super::{Scope, Sender, Via, fairness};
use crate::domain::event::tenancy::Problem;
use crate::domain::event::{Call, Event, Outcome, Reply, Role};
use crate::domain::guard;
use crate::domain::id::Fingerprint;
use crate::domain::view::traffic::Side;
use crate::recorder::Recorder;
use crate::wire::json::Json;
use crate::wire::jsonrpc;
use crate::wire::mcp::ReturnAddress;

/// Past this, the oldest of the session with most is forgotten: its reply is still relayed.
const MAX_IN_FLIGHT: usize = 10_000;
/// Later rounds of one call count as iterations, so that a server cannot keep an agent going for ever.
const MAX_INPUT_ROUNDS: u32 = 20;

#[derive(Clone)]
pub struct InFlight {
    /// Of the session that it belongs to.
    pub recorder: Arc<Recorder>,
    pub call: Call,
    pub asked: Asked,
    pub via: Via,
    /// Set while a stash holds the reply back, to read the item again before the agent goes on.
    pub reply_to: Option<SyncSender<Vec<u8>>>,
    pub since: Instant,
    /// How many requests for input came before it.
    pub round: u32,
    /// The task that it asks about.
    pub task: Option<Fingerprint>,
    /// Of the page that it asks for.
    pub cursor: Option<Fingerprint>,
    /// Absent for the server's own requests, which we never answer.
    pub address: Option<ReturnAddress>,
    /// The `_meta` of a tool call that names its protocol version there, as the cancellation of its task must.
    pub meta: Option<Arc<[u8]>>,
}

impl InFlight {
    pub fn new(recorder: Arc<Recorder>, call: Call, asked: Asked, via: Via) -> InFlight {
        let (reply_to, round, task, cursor, address, meta) = Default::default();
        InFlight { recorder, call, asked, via, reply_to, since: Instant::now(), round, task, cursor, address, meta }
    }

    pub fn micros(&self) -> u64 {
        self.since.elapsed().as_micros().try_into().unwrap_or(u64::MAX)
    }

    /// Records that it ended with no reply from its peer.
    pub fn end(&self, outcome: Outcome, reason: &str) {
        self.excerpt(Side::Response, reason);
        self.recorder.record(Event::Reply(Reply::without_result(self.call.id, outcome, self.micros())));
    }

    /// Records that its server has gone, and returns the answer for the client.
    pub fn lose(&self, cause: &str) -> Option<Vec<u8>> {
        let fence = self.recorder.read(guard::refuse_killed);
        let sentence = fence.as_ref().map_or(cause, |refusal| &refusal.sentence);
        self.end(Outcome::Lost, sentence);
        self.address
            .as_ref()
            .map(|address| if fence.is_some() { address.refusal(sentence) } else { address.failure(sentence) })
    }

    /// Write it before the record that it belongs to, so that whoever reads the record finds it.
    pub fn excerpt(&self, side: Side, text: &str) {
        // It may be filed under another tenant, such as the session's.
        if matches!(self.asked.problem, Some(Problem::RetiredRequest(_))) {
            return;
        }
        self.recorder.excerpt(self.call.id, side, self.call.tenant.as_ref(), text);
    }
}

#[derive(Default)]
pub struct Pending {
    /// Oldest first. Each side numbers its requests by itself.
    calls: VecDeque<(Sender, Fingerprint, InFlight)>,
    /// Calls that were told `input_required`, with the round that each has reached.
    awaiting_input: VecDeque<AwaitingInput>,
}

struct AwaitingInput {
    owner: Fingerprint,
    call: Fingerprint,
    round: u32,
}

impl Pending {
    /// Returns whether the id was already in use. Replies to it are then matched in order.
    pub fn insert(&mut self, sender: Sender, id: Json<'_>, call: InFlight) -> bool {
        let is_duplicate = self.position(&call.via, sender, id).is_some();
        let entry = (sender, jsonrpc::id_key(id), call);
        fairness::push(&mut self.calls, entry, MAX_IN_FLIGHT, |(_, _, flight)| fairness::owner(&flight.recorder));
        is_duplicate
    }

    pub fn take(&mut self, via: &Via, sender: Sender, id: Json<'_>) -> Option<InFlight> {
        self.calls.remove(self.position(via, sender, id)?).map(|(_, _, call)| call)
    }

    /// Of two with one id, the one that was asked in the same exchange.
    fn position(&self, via: &Via, sender: Sender, id: Json<'_>) -> Option<usize> {
        let key = jsonrpc::id_key(id);
        let find = |scope: Scope| {
            self.calls.iter().position(|(from, id, flight)| (*from, *id) == (sender, key) && scope.has(flight))
        };
        find(Scope::Exchange(via.exchange)).or_else(|| find(Scope::Channel(via.channel)))
    }

    pub fn has(&self, scope: Scope) -> bool {
        self.calls.iter().any(|(_, _, flight)| scope.has(flight))
    }

    /// The client's calls that a reply may answer: the one with its id, or all on its channel while the id is unknown.
    pub fn answerable_by(&self, via: &Via, id: Json<'_>) -> Vec<InFlight> {
        let known = self.position(via, Sender::Client, id);
        let scope = if via.exchange == 0 { Scope::Channel(via.channel) } else { Scope::Exchange(via.exchange) };
        let calls = self.calls.iter().enumerate().filter(|(index, (from, _, flight))| match id.is_null() {
            true => *from == Sender::Client && flight.call.role != Role::Routine && scope.has(flight),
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
        while let Some(index) = self.calls.iter().position(|(_, _, flight)| scope.has(flight)) {
            taken.extend(self.calls.remove(index).map(|(_, _, flight)| flight));
        }
        taken
    }

    pub fn drain(&mut self) -> Vec<InFlight> {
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
