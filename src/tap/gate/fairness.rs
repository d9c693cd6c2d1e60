//! How the sessions of one tap share its bounded tables, so that a busy session cannot crowd the others out.

use std::collections::{HashMap, VecDeque};

use crate::domain::id::Fingerprint;
use crate::recorder::Recorder;

/// The key of a session in a table.
pub fn owner(recorder: &Recorder) -> Fingerprint {
    Fingerprint::of(recorder.dir.id.as_str())
}

/// Adds an entry to a table that is kept oldest first. A full table loses the oldest entry of the owner that has most.
pub fn push<T>(table: &mut VecDeque<T>, entry: T, limit: usize, owner_of: impl Fn(&T) -> Fingerprint) {
    if table.len() >= limit {
        let mut counts: HashMap<Fingerprint, usize> = HashMap::new();
        for entry in table.iter() {
            *counts.entry(owner_of(entry)).or_default() += 1;
        }
        let most = counts.values().max();
        let oldest = table.iter().position(|entry| counts.get(&owner_of(entry)) == most);
        table.remove(oldest.unwrap_or(0));
    }
    table.push_back(entry);
}

/// How many entries a session may have in a table that cannot forget any, when the table holds `total`.
///
/// `limit` applies until the table holds twice that. The rest of its room is kept for sessions that have few.
pub fn share(limit: usize, total: usize) -> usize {
    match total / limit {
        0..2 => limit,
        2..8 => limit / 32,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_displaces_only_its_own_entries() {
        let mut table = VecDeque::new();
        for entry in [(1, 0), (2, 0)].into_iter().chain((0..100).map(|number| (3, number))) {
            push(&mut table, entry, 4, |(owner, _)| Fingerprint(*owner));
        }
        assert_eq!(table, [(1, 0), (2, 0), (3, 98), (3, 99)]);
    }

    #[test]
    fn a_hundred_sessions_that_take_all_they_can_leave_room_for_another() {
        let mut total = 0;
        for _ in 0..100 {
            total += (0..).take_while(|own| *own < share(512, total + own)).count();
        }
        assert_eq!(share(512, total), 16);
    }
}
