//! Takes a request through its wait, as during a hold. Other traffic passes meanwhile.
//!
//! A request that its client has given up on is never forwarded.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tracing::debug;

use super::Gate;
use super::admission::Arrival;
use super::decision::{GateDecision, Onward};
use super::flight::InFlight;
use super::transport::Transport;
use super::via::Sender;
use super::waiting_room::{Parked, Stage};
use super::writes::Stop;
use crate::domain::event::{Event, Outcome};
use crate::domain::guard;
use crate::domain::verdict::{Refusal, Verdict};
use crate::wire::json::Json;
use crate::wire::jsonrpc::Message;
use crate::wire::mcp::Ask;

/// How often a waiting call reports progress. Hosts that restart their timeout on progress need it within 60 s.
const PROGRESS_EVERY: Duration = Duration::from_secs(2);

const REPLY_TIMEOUT: Duration = Duration::from_secs(15);

impl Gate {
    pub(super) fn park(&self, mut flight: InFlight, id: Json<'_>, message: &[u8]) -> GateDecision {
        flight.call.has_waited = true;
        if let Err(refusal) = self.waiting.enter(&flight, id, self.protections.is_vetted(&flight.call)) {
            flight.log("refused", Some("too many requests are waiting"));
            flight.end(Outcome::Refused, &refusal.sentence);
            return GateDecision::answered(flight.answer(&refusal));
        }
        GateDecision { parked: vec![Parked::new(flight, message)], ..GateDecision::onward(Onward::Nothing) }
    }

    /// Blocks until the request has been forwarded, answered or given up.
    pub fn wait(&self, parked: &Parked, transport: &dyn Transport) {
        let _span = parked.span.enter();
        if self.tap.contained(|| self.wait_for_turn(parked, transport)).is_none() {
            self.tap.contained(|| {
                self.refuse_parked(parked, Refusal::because("it could not be inspected while it waited"), transport)
            });
        }
        self.waiting.remove(parked.flight.call.id);
    }

    fn wait_for_turn(&self, parked: &Parked, transport: &dyn Transport) {
        let Parked { flight, .. } = parked;
        let mut last_report = None::<Instant>;
        while let Some(is_first) = self.waiting.is_first(flight, self.protections.is_vetted(&flight.call)) {
            // A retired tenant's call is refused at once, whatever it waits for.
            if flight.is_for_retired() && self.try_to_leave(parked, transport) {
                return;
            }
            let (delay, is_shown) = flight.recorder.read(|session| {
                let is_shown = session.waiting.contains_key(&flight.call.id);
                (guard::delay_call(session, &flight.call), is_shown && !guard::opens_review(session, &flight.call))
            });
            let delay = delay.or_else(|| self.contracts.backoff(flight));
            if delay.is_some() && transport.has_client_left() {
                return flight.end(Outcome::Cancelled, "the client left while the call waited");
            }
            if is_first && delay.is_none() && self.try_to_leave(parked, transport) {
                return;
            }
            if let Some(reason) = delay {
                if flight.call.needs_review && !flight.recorder.is_written() {
                    return self.refuse_parked(
                        parked,
                        Refusal::because(
                            "it needs a review, and nobody can be asked while the journal cannot be written",
                        ),
                        transport,
                    );
                }
                if !is_shown {
                    // A cancellation must not come between the look and the record, or the call would wait for ever.
                    if !self.waiting.set_stage(flight.call.id, Stage::Leaving) {
                        return;
                    }
                    // If a guard would have refused this write when it came, it may open its review only now.
                    if let Some(Message::Request(request)) = Message::parse(Json::unchecked(&parked.message))
                        && let Some(refusal) = self.protections.offer_for_review(flight, Ask::of(&request).arguments)
                    {
                        return self.refuse_parked(parked, refusal, transport);
                    }
                    flight.log("still waits", Some(&reason));
                    flight.recorder.record(Event::Waiting(flight.call.clone()));
                    self.waiting.set_stage(flight.call.id, Stage::Waiting);
                }
                if last_report.is_none_or(|at| at.elapsed() >= PROGRESS_EVERY) {
                    last_report = Some(Instant::now());
                    if let Some(progress) = self.progress.report_wait(flight, &reason) {
                        transport.to_client(&progress);
                    }
                }
            }
            self.waiting.pause();
        }
    }

    /// Admits or refuses a request whose turn has come. Returns false if it must wait again.
    fn try_to_leave(&self, parked: &Parked, transport: &dyn Transport) -> bool {
        let Some(Message::Request(request)) = Message::parse(Json::unchecked(&parked.message)) else { return true };
        let (ask, entry) = (Ask::of(&request), parked.flight.call.id);
        // No judge is paid, and nothing is read, for a write that would be refused anyway.
        let is_vetted = self.protections.is_vetted(&parked.flight.call);
        let will_be_refused = is_vetted && self.would_refuse(&parked.flight);
        let (stashing, failed_vetting) = match (is_vetted, will_be_refused) {
            (true, false) => {
                match self.protections.vet(&parked.flight, &ask, &self.own_calls, &self.tenants, transport) {
                    Ok(stashing) => (stashing, None),
                    Err(Stop::Refused(refusal)) => (None, Some(refusal)),
                    Err(Stop::Held) => return false,
                }
            }
            _ => (None, None),
        };
        if !self.waiting.set_stage(entry, Stage::Leaving) {
            return true;
        }
        let (reply_to, reply) = mpsc::sync_channel(1);
        let flight = InFlight {
            since: Instant::now(),
            reply_to: stashing.is_some().then_some(reply_to),
            ..parked.flight.clone()
        };
        let refusal = match self.admit(&flight, Arrival::Waited { failed_vetting }) {
            Verdict::Waits(_) => return !self.waiting.set_stage(entry, Stage::Waiting),
            Verdict::Refused(refusal) => Some(refusal),
            Verdict::Accepted | Verdict::TooLate => {
                let unvetted = will_be_refused
                    .then(|| Refusal::because("its session changed while it waited, so make the call again"));
                unvetted
                    .or_else(|| stashing.as_ref()?.save().err())
                    // The tenant may have been retired while the stash was synced to disk.
                    .or_else(|| flight.refuse_retired())
                    .inspect(|refusal| {
                        flight.log("refused", Some("its session, its stash or its tenant changed after its admission"));
                        flight.end(Outcome::Refused, &refusal.sentence);
                    })
            }
        };
        let answer = match refusal {
            Some(refusal) => flight.answer(&refusal),
            None => self.await_reply(Sender::Client, request.id, flight),
        };
        if let Some(answer) = answer {
            transport.to_client(&parked.framed(&answer));
            return true;
        }
        debug!("forwarded after its wait");
        transport.to_server(&parked.framed(&parked.message));
        self.waiting.set_stage(entry, Stage::Forwarded);
        if let Some(stashing) = stashing {
            let deliver = |reply: &[u8]| transport.to_client(&parked.framed(reply));
            let (reply, caller) =
                (receive(reply, transport), self.own_calls.caller(transport, ask.meta, stashing.timeout()));
            stashing.read_back(reply, &caller, &self.tasks, transport, deliver, || self.waiting.remove(entry));
        }
        true
    }

    /// Whether something that can change during a wait refuses the call now.
    fn would_refuse(&self, flight: &InFlight) -> bool {
        flight.is_for_retired()
            || self.contracts.refuse(flight).is_some()
            || flight.recorder.read(|session| guard::refuse_call(session, &flight.call).is_some())
    }

    fn refuse_parked(&self, parked: &Parked, refusal: Refusal, transport: &dyn Transport) {
        if self.waiting.set_stage(parked.flight.call.id, Stage::Leaving) {
            parked.flight.log("refused", Some("it could not be inspected or offered for review"));
            parked.flight.end(Outcome::Refused, &refusal.sentence);
            if let Some(answer) = parked.flight.answer(&refusal) {
                transport.to_client(&parked.framed(&answer));
            }
        }
    }
}

/// Waits for a stashed write's reply. `None` if the call was cancelled or lost, or its client left long ago.
fn receive(reply: Receiver<Vec<u8>>, transport: &dyn Transport) -> Option<Vec<u8>> {
    loop {
        let had_left = transport.has_client_left();
        match reply.recv_timeout(REPLY_TIMEOUT) {
            Err(RecvTimeoutError::Timeout) if !had_left => {}
            result => return result.ok(),
        }
    }
}
