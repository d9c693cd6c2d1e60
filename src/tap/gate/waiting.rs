//! Requests that wait, as during a hold. Other traffic goes on past them.
//!
//! The calls of one session leave in the order that they came. One that its client has given up on never leaves.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::pending::InFlight;
use super::writes::Stop;
use super::{Gate, GateDecision, Onward, Sender, Via, fairness};
use crate::domain::event::{Event, Outcome};
use crate::domain::guard;
use crate::domain::id::{EntryId, Fingerprint};
use crate::domain::verdict::{Refusal, Verdict};
use crate::wire::json::{self, Json};
use crate::wire::jsonrpc::{self, Message};
use crate::wire::mcp::Ask;

/// For one session. Each waits on a thread, with its bytes in memory.
const MAX_WAITING: usize = 512;
const POLL: Duration = Duration::from_millis(50);
/// Hosts that restart their timeout on progress need it well within 60 s; a person wants it sooner.
const PROGRESS_EVERY: Duration = Duration::from_secs(2);

const REPLY_TIMEOUT: Duration = Duration::from_secs(15);

/// A transport, as a waiting request needs it.
pub trait Transport {
    fn to_client(&self, message: &[u8]);
    fn to_server(&self, message: &[u8]);
    fn has_client_left(&self) -> bool;

    /// Says that the client gets nothing more for this request, though the tap goes on asking the server.
    fn release_client(&self) {}

    fn has_headers(&self) -> bool {
        false
    }

    /// Sends a request of the tap's own, with the HTTP headers that repeat its body.
    fn ask_server(&self, message: &[u8], _headers: &[(String, String)]) {
        self.to_server(message);
    }
}

/// A request, whole, that is neither admitted nor refused yet.
pub struct Parked {
    flight: InFlight,
    message: Vec<u8>,
    is_in_batch: bool,
}

impl Parked {
    /// It goes on, or is answered, in a batch of its own.
    pub(super) fn in_batch(self) -> Parked {
        Parked { is_in_batch: true, ..self }
    }

    /// It will go on in this exchange, apart from whatever came with it.
    pub fn move_to(&mut self, exchange: u64) {
        self.flight.via.exchange = exchange;
    }

    fn framed(&self, message: &[u8]) -> Vec<u8> {
        if self.is_in_batch { json::array([message]) } else { message.to_vec() }
    }
}

struct Place {
    id: Fingerprint,
    flight: InFlight,
    stage: Stage,
    is_vetted: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Waiting,
    /// Too late to evict, but not yet with the server.
    Leaving,
    /// It keeps its place until its stash is complete.
    Forwarded,
}

impl Place {
    /// Protected writes have a queue of their own, so that reads go on while one waits for a person.
    fn is_in_queue_of(&self, flight: &InFlight, is_vetted: bool) -> bool {
        let is_protected = |flight: &InFlight, is_vetted: bool| is_vetted || flight.call.needs_review;
        Arc::ptr_eq(&self.flight.recorder, &flight.recorder)
            && is_protected(&self.flight, self.is_vetted) == is_protected(flight, is_vetted)
    }
}

#[derive(Default)]
pub struct WaitingRoom {
    /// Oldest first.
    places: Mutex<Vec<Place>>,
    changed: Condvar,
}

impl WaitingRoom {
    /// A call must not overtake those that have waited.
    pub fn has_queue_for(&self, flight: &InFlight) -> bool {
        flight.call.role.is_tool() && self.lock().iter().any(|place| place.is_in_queue_of(flight, false))
    }

    /// Takes out the request with this id. One that is leaving is waited for, so that its cancellation follows it.
    pub fn evict(&self, via: &Via, id: Json<'_>) -> Option<InFlight> {
        let id = jsonrpc::id_key(id);
        let is_meant = |place: &Place| place.id == id && place.flight.via.channel == via.channel;
        let is_leaving =
            |places: &mut Vec<Place>| places.iter().any(|place| is_meant(place) && place.stage == Stage::Leaving);
        let mut places = self.changed.wait_while(self.lock(), is_leaving).unwrap_or_else(PoisonError::into_inner);
        let index = places.iter().position(|place| is_meant(place) && place.stage == Stage::Waiting)?;
        self.changed.notify_all();
        Some(places.remove(index).flight)
    }

    pub fn evict_all(&self) -> Vec<InFlight> {
        self.lock().extract_if(.., |place| place.stage == Stage::Waiting).map(|place| place.flight).collect()
    }

    /// Whether the request is first in its queue; `None` once it has been evicted.
    fn is_first(&self, flight: &InFlight, is_vetted: bool) -> Option<bool> {
        let places = self.lock();
        let mut queue = places.iter().filter(|place| place.is_in_queue_of(flight, is_vetted));
        queue.position(|place| place.flight.call.id == flight.call.id).map(|position| position == 0)
    }

    /// Returns whether it is still here.
    fn set_stage(&self, entry: EntryId, stage: Stage) -> bool {
        let mut places = self.lock();
        self.changed.notify_all();
        places.iter_mut().find(|place| place.flight.call.id == entry).map(|place| place.stage = stage).is_some()
    }

    pub fn remove(&self, entry: EntryId) {
        self.lock().retain(|place| place.flight.call.id != entry);
        self.changed.notify_all();
    }

    fn pause(&self) {
        drop(self.changed.wait_timeout(self.lock(), POLL));
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Place>> {
        self.places.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Gate {
    pub(super) fn park(&self, mut flight: InFlight, id: Json<'_>, message: &[u8]) -> GateDecision {
        let mut places = self.waiting.lock();
        let own = places.iter().filter(|place| Arc::ptr_eq(&place.flight.recorder, &flight.recorder)).count();
        if own >= fairness::share(MAX_WAITING, places.len()) {
            let (waiting, whose) = if own >= MAX_WAITING { (own, "this session") } else { (places.len(), "this tap") };
            let sentence = Refusal::because(format_args!(
                "{waiting} requests of {whose} are waiting already, so no more can wait"
            ))
            .sentence;
            flight.end(Outcome::Refused, &sentence);
            return GateDecision {
                answer: flight.address.map(|address| address.refusal(&sentence)),
                ..GateDecision::onward(Onward::Nothing)
            };
        }
        flight.call.has_waited = true;
        places.push(Place {
            id: jsonrpc::id_key(id),
            flight: flight.clone(),
            stage: Stage::Waiting,
            is_vetted: self.is_vetted(&flight.call),
        });
        let parked = Parked { flight, message: message.to_vec(), is_in_batch: false };
        GateDecision { parked: vec![parked], ..GateDecision::onward(Onward::Nothing) }
    }

    /// Blocks until the request has been forwarded, answered or given up.
    pub fn wait(&self, parked: &Parked, transport: &dyn Transport) {
        if self.contained(|| self.see_through(parked, transport)).is_none() {
            self.contained(|| {
                self.refuse_parked(parked, Refusal::because("it could not be inspected while it waited"), transport)
            });
        }
        self.waiting.remove(parked.flight.call.id);
    }

    fn see_through(&self, parked: &Parked, transport: &dyn Transport) {
        let Parked { flight, .. } = parked;
        let mut last_beat = None::<Instant>;
        while let Some(is_first) = self.waiting.is_first(flight, self.is_vetted(&flight.call)) {
            // It is refused at once, whatever it waits for.
            if flight.is_for_retired() && self.try_to_leave(parked, transport) {
                return;
            }
            let (delay, is_shown) = flight.recorder.read(|session| {
                let is_shown = session.waiting.contains_key(&flight.call.id);
                (guard::delay_call(session, &flight.call), is_shown && !guard::opens_review(session, &flight.call))
            });
            let delay = delay.or_else(|| self.backoff(flight));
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
                    // A write that a guard stood against when it came may open the review only now.
                    if let Some(Message::Request(request)) = Message::parse(Json::unchecked(&parked.message))
                        && let Some(refusal) = self.offer_for_review(flight, Ask::of(&request).arguments)
                    {
                        return self.refuse_parked(parked, refusal, transport);
                    }
                    flight.recorder.record(Event::Waiting(flight.call.clone()));
                }
                if last_beat.is_none_or(|beat| beat.elapsed() >= PROGRESS_EVERY) {
                    last_beat = Some(Instant::now());
                    self.report_wait(flight, &reason).into_iter().for_each(|progress| transport.to_client(&progress));
                }
            }
            self.waiting.pause();
        }
    }

    /// Returns false when it must wait again.
    fn try_to_leave(&self, parked: &Parked, transport: &dyn Transport) -> bool {
        let Some(Message::Request(request)) = Message::parse(Json::unchecked(&parked.message)) else { return true };
        let (ask, entry) = (Ask::of(&request), parked.flight.call.id);
        // No judge is paid, and nothing is read, for a write that would be refused anyway.
        let is_doomed = parked.flight.is_for_retired()
            || parked.flight.recorder.read(|session| guard::refuse_call(session, &parked.flight.call).is_some());
        let (stashing, bar) = match (self.is_vetted(&parked.flight.call), is_doomed) {
            (true, false) => match self.vet(&parked.flight, &ask, transport) {
                Ok(stashing) => (stashing, None),
                Err(Stop::Refused(refusal)) => (None, parked.flight.refuse_retired().or(Some(refusal))),
                Err(Stop::Held) => return false,
            },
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
        let refusal = match self.decide(&flight, bar) {
            Verdict::Waits(_) => return !self.waiting.set_stage(entry, Stage::Waiting),
            Verdict::Refused(refusal) => Some(refusal),
            Verdict::Accepted | Verdict::TooLate => {
                let unvetted = (is_doomed && self.is_vetted(&flight.call))
                    .then(|| Refusal::because("its session changed while it waited, so make the call again"));
                unvetted
                    .or_else(|| stashing.as_ref()?.save().err())
                    // Syncing the stash may have taken a while.
                    .or_else(|| flight.refuse_retired())
                    .inspect(|refusal| flight.end(Outcome::Refused, &refusal.sentence))
            }
        };
        let answer = match refusal {
            Some(refusal) => flight.address.map(|address| address.refusal(&refusal.sentence)),
            None => self.await_reply(Sender::Client, request.id, flight),
        };
        if let Some(answer) = answer {
            transport.to_client(&parked.framed(&answer));
            return true;
        }
        transport.to_server(&parked.framed(&parked.message));
        self.waiting.set_stage(entry, Stage::Forwarded);
        if let Some(stashing) = stashing {
            let deliver = |reply: &[u8]| transport.to_client(&parked.framed(reply));
            self.read_back(&parked.flight.recorder, stashing, receive(reply, transport), ask.meta, transport, deliver);
        }
        true
    }

    fn refuse_parked(&self, parked: &Parked, refusal: Refusal, transport: &dyn Transport) {
        if self.waiting.set_stage(parked.flight.call.id, Stage::Leaving) {
            parked.flight.end(Outcome::Refused, &refusal.sentence);
            parked
                .flight
                .address
                .iter()
                .for_each(|address| transport.to_client(&parked.framed(&address.refusal(&refusal.sentence))));
        }
    }
}

/// `None` when the call was cancelled or lost, or its client left long ago.
fn receive(reply: Receiver<Vec<u8>>, transport: &dyn Transport) -> Option<Vec<u8>> {
    loop {
        let had_left = transport.has_client_left();
        match reply.recv_timeout(REPLY_TIMEOUT) {
            Err(RecvTimeoutError::Timeout) if !had_left => {}
            result => return result.ok(),
        }
    }
}
