//! Which source has reported what, so that a session seen by a tap, a hook, the meter and a transcript counts once.
//!
//! Turns are matched by their response id in `spend`, and a hook's calls by `Call::join_key`. Otherwise a tap or the
//! meter wins over a transcript.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;

use serde::{Deserialize, Serialize};

use crate::domain::event::usage::{Compaction, ModelError, Source};
use crate::domain::event::{Call, Cause, Event, Reply, plain_name as plain};
use crate::domain::id::{EntryId, Fingerprint, Name};

const MAX_NAMES: usize = 1_000;
/// How many ids of each kind an abridged session keeps.
const KEPT_IDS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources {
    pub has_meter: bool,
    /// Old ids have been forgotten, so an old row or call would look new.
    pub is_abridged: bool,
    tapped_servers: HashSet<Name>,
    tapped_tools: HashSet<Name>,
    /// The tap's name for each server that a hook has called by another.
    wrapped_as: BTreeMap<Name, Name>,
    /// The rows taken from transcripts, which are read again whenever a reader restarts.
    transcribed: Ids<EntryId>,
    /// The host's ids of the calls taken from transcripts.
    transcribed_calls: Ids<Fingerprint>,
    /// The calls of hooks that have been admitted or refused.
    decided: Ids<EntryId>,
    /// The join keys of the calls that hooks have recorded.
    hooked: Ids<Fingerprint>,
}

/// A set that knows which of its members were inserted last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Ids<K: Eq + Hash> {
    inserted: u64,
    order: HashMap<K, u64>,
}

impl<K: Eq + Hash> Ids<K> {
    fn insert(&mut self, id: K) {
        self.inserted += 1;
        self.order.insert(id, self.inserted);
    }

    fn contains(&self, id: &K) -> bool {
        self.order.contains_key(id)
    }

    fn abridge(&mut self) {
        self.order.retain(|_, place| self.inserted - *place < KEPT_IDS as u64);
    }
}

impl Sources {
    pub fn note(&mut self, event: &Event) {
        match event {
            Event::TapJoined(tap) => _ = self.tapped_servers.insert(plain(&tap.server)),
            Event::Call(call) if call.hooked => self.note_hooked(call),
            Event::Call(call) if call.role.is_tool() && self.tapped_tools.len() < MAX_NAMES => {
                _ = self.tapped_tools.insert(plain(&call.name))
            }
            Event::Observed(observed) if observed.0.hooked => {
                self.note_hooked(&observed.0);
                self.note_decided(&observed.0);
            }
            Event::Observed(observed) => {
                self.transcribed.insert(observed.0.id);
                observed.0.host_id.into_iter().for_each(|id| self.transcribed_calls.insert(id));
            }
            Event::ModelError(error) if error.source == Source::Transcript => self.transcribed.insert(error.id),
            Event::Compacted(compaction) => self.transcribed.insert(compaction.id),
            Event::ModelError(_) => self.has_meter = true,
            Event::Turn(turn) => self.has_meter |= turn.source == Source::Meter,
            _ => {}
        }
    }

    /// Whether a call that is reported after its result is not counted yet. A tap that saw it has recorded it by then.
    pub fn is_new_call(&self, call: &Call) -> bool {
        self.is_unrecorded(call) && !self.is_tapped(call)
    }

    /// Whether a transcript reports a call that its host denied, which therefore never reached its server's tap.
    pub fn is_new_denial(&self, (call, reply): &(Call, Reply)) -> bool {
        reply.cause == Cause::Denied && self.is_unrecorded(call)
    }

    fn is_unrecorded(&self, call: &Call) -> bool {
        let is_counted = if call.hooked { self.is_counted(call) } else { self.transcribed.contains(&call.id) };
        !is_counted && !self.hooked.contains(&call.join_key())
    }

    /// Whether a tap stands before the call's server. The tool is compared too, since a tap and its host may name the
    /// server differently.
    pub fn is_tapped(&self, call: &Call) -> bool {
        !call.builtin
            && (self.tapped_servers.contains(&plain(&call.server)) || self.tapped_tools.contains(&plain(&call.name)))
    }

    /// Whether this call or error was taken from a transcript.
    pub fn is_transcribed(&self, entry: EntryId) -> bool {
        self.transcribed.contains(&entry)
    }

    /// Whether another hook has had this hook's call admitted or refused, or a transcript has reported it.
    pub fn is_counted(&self, hooked: &Call) -> bool {
        self.decided.contains(&hooked.id) || hooked.host_id.is_some_and(|id| self.transcribed_calls.contains(&id))
    }

    pub fn note_decided(&mut self, call: &Call) {
        if call.hooked {
            self.decided.insert(call.id);
        }
    }

    pub fn note_hooked(&mut self, call: &Call) {
        if call.hooked {
            self.hooked.insert(call.join_key());
        }
    }

    /// Notes that a tap has seen the call that a hook saw first.
    pub fn note_wrapped(&mut self, hooked: &Call, tapped: &Call) {
        if self.wrapped_as.len() < MAX_NAMES {
            self.wrapped_as.insert(hooked.server.clone(), tapped.server.clone());
        }
    }

    /// Whether a tap's server is the one that a hook's call is for.
    pub fn is_server_of(&self, tapped: &Name, hooked: &Call) -> bool {
        plain(tapped) == plain(&hooked.server) || self.wrapped_as.get(&hooked.server) == Some(tapped)
    }

    /// Forgets the taps and the meter, once they have exited. What hooks saw is matched by id, and stays known.
    pub fn forget_relays(&mut self) {
        *self = Sources { hooked: std::mem::take(&mut self.hooked), ..Sources::default() };
    }

    pub fn abridge(&mut self) {
        self.is_abridged = true;
        [&mut self.transcribed, &mut self.decided].into_iter().for_each(Ids::abridge);
        [&mut self.transcribed_calls, &mut self.hooked].into_iter().for_each(Ids::abridge);
    }

    pub fn is_new_compaction(&self, compaction: &Compaction) -> bool {
        !self.transcribed.contains(&compaction.id)
    }

    pub fn is_new_error(&self, error: &ModelError) -> bool {
        error.source == Source::Meter
            || !self.transcribed.contains(&error.id) && (error.gave_up || !self.is_echo(error))
    }

    /// Whether this is a transcript's copy of an error that the meter has counted. It can add only that the host gave
    /// up.
    pub fn is_echo(&self, error: &ModelError) -> bool {
        error.source == Source::Transcript && self.has_meter
    }
}
