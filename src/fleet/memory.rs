//! One process's copy of the machines that have joined the fleet, kept in step with its file.

use crate::store::Context;
use crate::store::machines::{self, KnownMachines};

#[derive(Default)]
pub struct Memory {
    pub known: KnownMachines,
    /// Why the file cannot be read, in which case `known` may lack machines.
    pub read_failure: Option<String>,
    write_failure: Option<String>,
}

impl Memory {
    /// Adds what the file holds. If `may_write`, it also adds to the file what that lacks.
    pub fn sync(&mut self, context: &Context, may_write: bool) {
        let stored = machines::load(context);
        if let Ok(stored) = &stored {
            self.known.merge(stored);
        }
        let is_behind = may_write && stored.as_ref().is_ok_and(|stored| *stored != self.known);
        let saved = if is_behind { machines::save(context, &self.known) } else { Ok(()) };
        self.read_failure = stored.err().map(|error| format!("{error:#}"));
        self.write_failure = saved.err().map(|error| format!("{error:#}"));
    }

    pub fn problem(&self) -> Option<String> {
        self.read_failure.clone().or_else(|| self.write_failure.clone())
    }
}
