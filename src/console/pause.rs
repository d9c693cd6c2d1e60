//! A copy of the traffic, paused for reading. Snapshots keep only the latest entries, so a busy session would scroll it
//! away.

use std::collections::{HashMap, HashSet};

use crate::domain::id::EntryId;
use crate::domain::view::traffic::Entry;

pub struct Pause {
    pub entries: Vec<Entry>,
    /// How many entries have arrived since the pause began.
    pub missed: usize,
    /// Every entry changed between two snapshots, so `missed` may be too low.
    pub is_lower_bound: bool,
    counted: HashSet<EntryId>,
}

impl Pause {
    pub fn new(live: &[Entry]) -> Pause {
        let counted = live.iter().map(|entry| entry.id).collect();
        Pause { entries: live.to_vec(), missed: 0, is_lower_bound: false, counted }
    }

    pub fn forget_excerpts(&mut self) {
        for entry in &mut self.entries {
            (entry.request, entry.response) = (None, None);
        }
    }

    /// Counts new entries, and updates the paused ones with their replies, so that the timer of an ended call stops.
    pub fn watch(&mut self, live: &[Entry]) {
        let fresh = live.iter().filter(|entry| !self.counted.contains(&entry.id)).count();
        self.missed += fresh;
        self.is_lower_bound |= fresh > 0 && fresh == live.len() && !self.counted.is_empty();
        let live: HashMap<EntryId, &Entry> = live.iter().map(|entry| (entry.id, entry)).collect();
        self.entries.retain_mut(|held| match live.get(&held.id) {
            Some(entry) => {
                held.clone_from(entry);
                true
            }
            None => !held.is_pending(),
        });
        self.counted = live.into_keys().collect();
    }
}
