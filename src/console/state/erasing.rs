//! A purge reaches the copies that the console holds: paused rows, an open call and a list of writes.

use std::sync::Arc;

use super::{Console, Page};
use crate::console::message::Effect;
use crate::console::reader::Reader;
use crate::domain::deed::Deed;
use crate::domain::snapshot::Snapshot;
use crate::domain::traffic::Entry;

/// Whether the audit log shows that a purge has begun or ended between two snapshots, whoever ran it.
pub fn has_purge_between(earlier: &Snapshot, later: &Snapshot) -> bool {
    let is_purge = |deed: &&Deed| deed.action == "purge";
    !Arc::ptr_eq(&earlier.audit, &later.audit)
        && earlier.audit.iter().filter(is_purge).ne(later.audit.iter().filter(is_purge))
}

impl Console {
    /// Any reply may quote the tenant, so every excerpt goes. The feed brings back those that are still stored.
    pub(super) fn forget_excerpts(&mut self) {
        self.lists.pause.iter_mut().for_each(|pause| pause.forget_excerpts());
        match &mut self.page {
            Some((Page::Entry(reader), _)) => {
                **reader = Reader::new(&Entry { request: None, response: None, ..reader.entry.clone() });
            }
            Some((Page::Writes { subject, radius, .. }, _)) => {
                *radius = None;
                self.effects.push(Effect::Survey(subject.clone()));
            }
            _ => {}
        }
    }
}
