//! After a purge, drops the console's own copies of content: paused rows, an open call, a list of writes and a
//! comparison.

use std::sync::Arc;

use super::Console;
use crate::console::message::Effect;
use crate::console::reader::Reader;
use crate::console::screen::Page;
use crate::domain::view::machine::Machine;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::traffic::Entry;

/// Whether a purge has begun or ended between two snapshots, whoever ran it and on whichever machine.
fn has_purge_between(earlier: &Snapshot, later: &Snapshot) -> bool {
    let Some((before, now)) = earlier.machines.as_ref().zip(later.machines.as_ref()) else {
        return !Arc::ptr_eq(&earlier.audit, &later.audit) && earlier.purges() != later.purges();
    };
    let has_purged = |machine: &Machine| machine.purges != before.get(&machine.id).and_then(|known| known.purges);
    now.values().any(has_purged)
}

impl Console {
    /// Drops every excerpt, since any reply may quote the tenant. Later snapshots bring back those that are still
    /// stored.
    pub(super) fn forget_excerpts_after_purge(&mut self, next: &Snapshot) {
        if !has_purge_between(&self.lists.snapshot, next) {
            return;
        }
        self.restart_search();
        if let Some(pause) = &mut self.lists.pause {
            pause.forget_excerpts();
        }
        match self.screen.page_mut() {
            Some(Page::Entry(reader)) => {
                **reader = Reader::new(&Entry { request: None, response: None, ..reader.entry.clone() });
            }
            Some(Page::Writes { subject, radius, .. }) => {
                *radius = None;
                self.effects.push(Effect::Survey(subject.clone()));
            }
            Some(Page::Comparison { runs, found }) => {
                *found = None;
                self.effects.push(Effect::Compare(runs.clone()));
            }
            _ => {}
        }
    }
}
