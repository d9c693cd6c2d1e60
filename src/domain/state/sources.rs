//! Which source has reported what, so that a session seen by a tap, the meter and a transcript counts once.
//!
//! Turns are matched by their response id in `spend`. Calls and errors share no id across sources, so a tap or the
//! meter wins over a transcript.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::domain::event::usage::{ModelError, Source};
use crate::domain::event::{Call, Event};
use crate::domain::id::{EntryId, Name};

const MAX_NAMES: usize = 1_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources {
    pub has_meter: bool,
    tapped_servers: HashSet<Name>,
    tapped_tools: HashSet<Name>,
    /// The calls and errors taken from transcripts, which are read again whenever a reader restarts.
    transcribed: HashSet<EntryId>,
}

impl Sources {
    pub fn note(&mut self, event: &Event) {
        match event {
            Event::TapJoined(tap) => _ = self.tapped_servers.insert(plain(&tap.server)),
            Event::Call(call) if call.role.is_tool() && self.tapped_tools.len() < MAX_NAMES => {
                _ = self.tapped_tools.insert(plain(&call.name))
            }
            Event::Observed(observed) => _ = self.transcribed.insert(observed.0.id),
            Event::ModelError(error) if error.source == Source::Transcript => _ = self.transcribed.insert(error.id),
            Event::ModelError(_) => self.has_meter = true,
            Event::Turn(turn) => self.has_meter |= turn.source == Source::Meter,
            _ => {}
        }
    }

    /// Whether a transcript's call is not counted yet. A transcript reports a call after its result, so a tap that saw
    /// it has recorded it by then. The tool is compared too, since a tap and its host may name the server differently.
    pub fn is_new_call(&self, call: &Call) -> bool {
        !self.transcribed.contains(&call.id)
            && !self.tapped_servers.contains(&plain(&call.server))
            && !self.tapped_tools.contains(&plain(&call.name))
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

/// The name without its punctuation, which each host rewrites in its own way.
fn plain(name: &str) -> Name {
    name.chars().filter(|c| c.is_alphanumeric()).collect()
}
