//! Requests that wait, as during a hold. Other traffic goes on past them.
//!
//! The calls of one session leave in the order that they came. One that its client has given up on never leaves.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::pending::InFlight;
use super::{Gate, Onward, Passage, Sender};
use crate::domain::event::{Event, Outcome};
use crate::domain::guard::{self, Refusal};
use crate::domain::id::{EntryId, Fingerprint};
use crate::domain::session::Verdict;
use crate::wire::json::{self, Json};
use crate::wire::jsonrpc;

/// Each waits on a thread, with its bytes in memory.
const MAX_WAITING: usize = 512;
const POLL: Duration = Duration::from_millis(50);
/// Hosts that restart their timeout on progress need it well within 60 s; a person wants it sooner.
const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// A transport, as a waiting request needs it.
pub trait Wire {
    fn to_client(&self, message: &[u8]);
    fn to_server(&self, message: &[u8]);
    fn has_client_left(&self) -> bool;
}

/// A request, whole, that is neither admitted nor refused yet.
pub struct Parked {
    flight: InFlight,
    id: Vec<u8>,
    message: Vec<u8>,
    is_in_batch: bool,
}

impl Parked {
    /// It goes on, or is answered, in a batch of its own.
    pub(super) fn in_batch(self) -> Parked {
        Parked { is_in_batch: true, ..self }
    }

    fn framed(&self, message: &[u8]) -> Vec<u8> {
        if self.is_in_batch { json::array([message]) } else { message.to_vec() }
    }
}

struct Place {
    id: Fingerprint,
    flight: InFlight,
    /// It is on its way out, and too late to evict.
    is_leaving: bool,
}

#[derive(Default)]
pub struct WaitingRoom {
    /// Oldest first.
    places: Mutex<Vec<Place>>,
    changed: Condvar,
}

impl WaitingRoom {
    pub fn has_queue_for(&self, flight: &InFlight) -> bool {
        flight.call.role.is_tool()
            && self.lock().iter().any(|place| Arc::ptr_eq(&place.flight.recorder, &flight.recorder))
    }

    /// Takes out the request with this id. One that is leaving is waited for, so that its cancellation follows it.
    pub fn evict(&self, id: Json<'_>) -> Option<InFlight> {
        let id = jsonrpc::id_key(id);
        let is_leaving = |places: &mut Vec<Place>| places.iter().any(|place| place.id == id && place.is_leaving);
        let mut places = self.changed.wait_while(self.lock(), is_leaving).unwrap_or_else(PoisonError::into_inner);
        let index = places.iter().position(|place| place.id == id)?;
        self.changed.notify_all();
        Some(places.remove(index).flight)
    }

    pub fn evict_all(&self) -> Vec<InFlight> {
        self.lock().extract_if(.., |place| !place.is_leaving).map(|place| place.flight).collect()
    }

    /// Whether the request is first in its session; `None` once it has been evicted.
    fn is_first(&self, flight: &InFlight) -> Option<bool> {
        let places = self.lock();
        let mut session = places.iter().filter(|place| Arc::ptr_eq(&place.flight.recorder, &flight.recorder));
        session.position(|place| place.flight.call.id == flight.call.id).map(|position| position == 0)
    }

    /// Returns whether it is still here.
    fn set_leaving(&self, entry: EntryId, is_leaving: bool) -> bool {
        let mut places = self.lock();
        self.changed.notify_all();
        places
            .iter_mut()
            .find(|place| place.flight.call.id == entry)
            .map(|place| place.is_leaving = is_leaving)
            .is_some()
    }

    fn remove(&self, entry: EntryId) -> bool {
        self.changed.notify_all();
        self.lock().extract_if(.., |place| place.flight.call.id == entry).count() > 0
    }

    fn pause(&self) {
        drop(self.changed.wait_timeout(self.lock(), POLL));
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Place>> {
        self.places.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Gate {
    pub(super) fn park(&self, mut flight: InFlight, id: Json<'_>, message: &[u8]) -> Passage {
        let mut places = self.waiting.lock();
        if places.len() >= MAX_WAITING {
            let sentence =
                Refusal::because(format_args!("{MAX_WAITING} requests are waiting already, which is the limit"))
                    .sentence;
            flight.end(Outcome::Refused, &sentence);
            return Passage {
                answer: flight.address.map(|address| address.refusal(&sentence)),
                ..Passage::onward(Onward::Nothing)
            };
        }
        flight.call.has_waited = true;
        places.push(Place { id: jsonrpc::id_key(id), flight: flight.clone(), is_leaving: false });
        let parked = Parked { flight, id: id.bytes().to_vec(), message: message.to_vec(), is_in_batch: false };
        Passage { parked: vec![parked], ..Passage::onward(Onward::Nothing) }
    }

    /// Blocks until the request has been forwarded, answered or given up.
    pub fn wait(&self, parked: &Parked, wire: &dyn Wire) {
        let is_done = self.contained(|| self.see_through(parked, wire)).is_some();
        if self.waiting.remove(parked.flight.call.id) && !is_done {
            let sentence = Refusal::because("it could not be inspected while it waited").sentence;
            parked
                .flight
                .address
                .iter()
                .for_each(|address| wire.to_client(&parked.framed(&address.refusal(&sentence))));
        }
    }

    fn see_through(&self, parked: &Parked, wire: &dyn Wire) {
        let Parked { flight, .. } = parked;
        let (mut beats, mut last_beat) = (0, None::<Instant>);
        while let Some(is_first) = self.waiting.is_first(flight) {
            let (delay, is_shown) = flight.recorder.read(|session| {
                (guard::delay_call(session, &flight.call), session.waiting.contains_key(&flight.call.id))
            });
            if delay.is_some() && wire.has_client_left() {
                return flight.end(Outcome::Cancelled, "the client left while the call waited");
            }
            if is_first && delay.is_none() && self.try_to_leave(parked, wire) {
                return;
            }
            if let Some(reason) = delay {
                if !is_shown {
                    flight.recorder.record(Event::Waiting(flight.call.clone()));
                }
                if last_beat.is_none_or(|beat| beat.elapsed() >= PROGRESS_EVERY) {
                    (beats, last_beat) = (beats + 1, Some(Instant::now()));
                    let progress = flight
                        .address
                        .as_ref()
                        .and_then(|address| address.progress(beats, &format!("mcpops: {reason}")));
                    progress.into_iter().for_each(|progress| wire.to_client(&progress));
                }
            }
            self.waiting.pause();
        }
    }

    /// Returns false when it must wait again.
    fn try_to_leave(&self, parked: &Parked, wire: &dyn Wire) -> bool {
        let flight = InFlight { since: Instant::now(), ..parked.flight.clone() };
        if !self.waiting.set_leaving(flight.call.id, true) {
            return true;
        }
        let answer = match self.judge(&flight) {
            Verdict::Waits(_) => return !self.waiting.set_leaving(flight.call.id, false),
            Verdict::Refused(refusal) => flight.address.map(|address| address.refusal(&refusal.sentence)),
            Verdict::Accepted | Verdict::TooLate => {
                self.await_reply(Sender::Client, Json::unchecked(&parked.id), flight)
            }
        };
        match answer {
            Some(answer) => wire.to_client(&parked.framed(&answer)),
            None => wire.to_server(&parked.framed(&parked.message)),
        }
        true
    }
}
