//! Which source has reported what, so that a session seen by a tap, a hook, the meter and a transcript counts once.
//!
//! Turns are matched by their response id in `spend`, and a hook's calls by `Call::join_key`. Otherwise a tap or the
//! meter wins over a transcript.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::domain::event::usage::{Compaction, ModelError, Source};
use crate::domain::event::{Call, Event, plain_name as plain};
use crate::domain::id::{EntryId, Fingerprint, Name};

const MAX_NAMES: usize = 1_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources {
    pub has_meter: bool,
    tapped_servers: HashSet<Name>,
    tapped_tools: HashSet<Name>,
    /// The calls and errors taken from transcripts, which are read again whenever a reader restarts.
    transcribed: HashSet<EntryId>,
    /// The calls of hooks that have been admitted or refused.
    decided: HashSet<EntryId>,
    /// The join keys of the calls that hooks have recorded.
    hooked: HashSet<Fingerprint>,
}

impl Sources {
    pub fn note(&mut self, event: &Event) {
        match event {
            Event::TapJoined(tap) => _ = self.tapped_servers.insert(plain(&tap.server)),
            Event::Call(call) if call.hooked => _ = self.hooked.insert(call.join_key()),
            Event::Call(call) if call.role.is_tool() && self.tapped_tools.len() < MAX_NAMES => {
                _ = self.tapped_tools.insert(plain(&call.name))
            }
            Event::Observed(observed) => _ = self.transcribed.insert(observed.0.id),
            Event::ModelError(error) if error.source == Source::Transcript => _ = self.transcribed.insert(error.id),
            Event::Compacted(compaction) => _ = self.transcribed.insert(compaction.id),
            Event::ModelError(_) => self.has_meter = true,
            Event::Turn(turn) => self.has_meter |= turn.source == Source::Meter,
            _ => {}
        }
    }

    /// Whether a transcript's call is not counted yet. A transcript reports a call after its result, so a tap that saw
    /// it has recorded it by then. The tool is compared too, since a tap and its host may name the server differently.
    pub fn is_new_call(&self, call: &Call) -> bool {
        let is_tapped =
            || self.tapped_servers.contains(&plain(&call.server)) || self.tapped_tools.contains(&plain(&call.name));
        !self.transcribed.contains(&call.id)
            && !self.hooked.contains(&call.join_key())
            && (call.builtin || !is_tapped())
    }

    pub fn is_decided(&self, hooked_call: EntryId) -> bool {
        self.decided.contains(&hooked_call)
    }

    pub fn note_decided(&mut self, call: &Call) {
        if call.hooked {
            self.decided.insert(call.id);
        }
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
