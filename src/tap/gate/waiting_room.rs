//! The queues of requests that wait. The calls of one session leave in the order in which they came.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tracing::Span;

use super::fairness;
use super::flight::InFlight;
use super::via::Via;
use crate::domain::id::{EntryId, Fingerprint};
use crate::domain::verdict::Refusal;
use crate::wire::json::{self, Json};
use crate::wire::jsonrpc;

/// How many requests of one session may wait. Each takes a thread, and keeps its bytes in memory.
const MAX_WAITING: usize = 512;
const POLL: Duration = Duration::from_millis(50);

/// A waiting request, with its bytes.
pub struct Parked {
    pub(super) flight: InFlight,
    pub(super) message: Vec<u8>,
    is_in_batch: bool,
    /// Names the message in the log, on the thread where it waits.
    pub(super) span: Span,
}

impl Parked {
    pub(super) fn new(flight: InFlight, message: &[u8]) -> Parked {
        Parked { flight, message: message.to_vec(), is_in_batch: false, span: Span::current() }
    }

    /// Marks a member of a batch. It is later forwarded or answered as a batch of one.
    pub(super) fn in_batch(self) -> Parked {
        Parked { is_in_batch: true, ..self }
    }

    /// Gives the request an HTTP exchange of its own, apart from the rest of its batch.
    pub fn move_to(&mut self, exchange: u64) {
        self.flight.via.exchange = exchange;
    }

    pub(super) fn framed(&self, message: &[u8]) -> Vec<u8> {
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
pub enum Stage {
    Waiting,
    /// It is being admitted or recorded, so an eviction waits for that.
    Leaving,
    /// It has been sent, and blocks its queue until its stash is complete.
    Forwarded,
}

impl Place {
    /// Whether this and the call share a queue. Protected writes have their own, so that reads go on during a review.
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
    /// Puts a request at the end of its queue, unless its session has no room left.
    pub fn enter(&self, flight: &InFlight, id: Json<'_>, is_vetted: bool) -> Result<(), Refusal> {
        let mut places = self.places.lock();
        let own = places.iter().filter(|place| Arc::ptr_eq(&place.flight.recorder, &flight.recorder)).count();
        if own >= fairness::share(MAX_WAITING, places.len()) {
            let (waiting, whose) = if own >= MAX_WAITING { (own, "this session") } else { (places.len(), "this tap") };
            let reason = format!("{waiting} requests of {whose} are waiting already, so no more can wait");
            return Err(Refusal::because(reason));
        }
        places.push(Place { id: jsonrpc::id_key(id), flight: flight.clone(), stage: Stage::Waiting, is_vetted });
        Ok(())
    }

    /// Whether earlier calls wait in this call's queue. It must not overtake them.
    pub fn has_queue_for(&self, flight: &InFlight) -> bool {
        flight.call.role.is_tool() && self.places.lock().iter().any(|place| place.is_in_queue_of(flight, false))
    }

    /// Removes the waiting request with this id. If it is being admitted, this waits until it is sent, so that its
    /// cancellation reaches the server after it.
    pub fn evict(&self, via: &Via, id: Json<'_>) -> Option<InFlight> {
        let id = jsonrpc::id_key(id);
        let is_meant = |place: &Place| place.id == id && place.flight.via.channel == via.channel;
        let is_leaving =
            |places: &mut Vec<Place>| places.iter().any(|place| is_meant(place) && place.stage == Stage::Leaving);
        let mut places = self.places.lock();
        self.changed.wait_while(&mut places, is_leaving);
        let index = places.iter().position(|place| is_meant(place) && place.stage == Stage::Waiting)?;
        self.changed.notify_all();
        Some(places.remove(index).flight)
    }

    pub fn evict_all(&self) -> Vec<InFlight> {
        self.places.lock().extract_if(.., |place| place.stage == Stage::Waiting).map(|place| place.flight).collect()
    }

    /// Whether the request is first in its queue; `None` once it has been evicted.
    pub fn is_first(&self, flight: &InFlight, is_vetted: bool) -> Option<bool> {
        let places = self.places.lock();
        let mut queue = places.iter().filter(|place| place.is_in_queue_of(flight, is_vetted));
        queue.position(|place| place.flight.call.id == flight.call.id).map(|position| position == 0)
    }

    /// Returns false if the request has been evicted.
    pub fn set_stage(&self, entry: EntryId, stage: Stage) -> bool {
        let mut places = self.places.lock();
        self.changed.notify_all();
        places.iter_mut().find(|place| place.flight.call.id == entry).map(|place| place.stage = stage).is_some()
    }

    pub fn remove(&self, entry: EntryId) {
        self.places.lock().retain(|place| place.flight.call.id != entry);
        self.changed.notify_all();
    }

    /// Sleeps until a queue changes, or it is time to look at the journal again.
    pub fn pause(&self) {
        self.changed.wait_for(&mut self.places.lock(), POLL);
    }
}
