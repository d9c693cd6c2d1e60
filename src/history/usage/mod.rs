//! Keeps the usage of all sessions up to date, for the console's charts.
//!
//! The usage is always the sum of the sessions' cells. A session's history is read once. From then on, what its
//! summary gains is added at the time of its last activity.

mod cells;
mod reading;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::cells::{Cell, Draft, Labels, Measure, Names, Totals};
use self::reading::Reading;
use super::sessions::Sessions;
use crate::domain::event::Identity;
use crate::domain::id::SessionId;
use crate::domain::time::Time;
use crate::domain::view::series::KEPT;
use crate::domain::view::summary::Summary;
use crate::domain::view::usage::Usage;
use crate::log::OrLog;
use crate::store::clock;

const COMPACT_EVERY: Duration = Duration::from_secs(60);
/// After a longer pause between updates, as when the console was suspended, a session's growth may have come at any
/// time. Its history is then read again.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

struct Entry {
    summary: Arc<Summary>,
    cells: Box<[Cell]>,
    /// Kept only while the session is live.
    totals: Option<Box<Totals>>,
    is_unread: bool,
}

#[derive(Default)]
pub struct UsageTracker {
    /// The usage as last published. `None` until the sessions are known.
    pub published: Option<Arc<Usage>>,
    sum: Sum,
    /// In the order of the ranked sessions, so that the latest are read first.
    entries: Vec<Entry>,
    reading: Option<Reading>,
    has_unread: bool,
    has_read_all: bool,
    updated_at: Time,
    compacted_at: Time,
}

/// The sum of the entries' cells.
#[derive(Default)]
struct Sum {
    usage: Usage,
    names: Names,
    has_changed: bool,
}

impl Sum {
    /// Gives an entry a new summary and new cells.
    fn replace(&mut self, entry: &mut Entry, summary: Arc<Summary>, cells: Option<Box<[Cell]>>) {
        let (before, after) = (Labels::of(&entry.summary), Labels::of(&summary));
        let (old, new) = (&entry.cells, cells.as_ref().unwrap_or(&entry.cells));
        let same = if before == after { old.iter().zip(new).take_while(|(a, b)| a == b).count() } else { 0 };
        before.subtract(&mut self.usage, &old[same..], &self.names);
        after.add(&mut self.usage, &new[same..], &self.names);
        self.has_changed |= same < old.len().max(new.len());
        entry.summary = summary;
        if let Some(cells) = cells {
            entry.cells = cells;
        }
    }

    fn set_cells(&mut self, entry: &mut Entry, cells: Box<[Cell]>) {
        let summary = entry.summary.clone();
        self.replace(entry, summary, Some(cells));
    }
}

impl UsageTracker {
    /// Whether `update` has more to read at once.
    pub fn is_behind(&self) -> bool {
        self.has_unread
    }

    /// Keeps the usage of each group from now on.
    pub fn keep_groups(&mut self) {
        if !self.sum.usage.has_groups {
            self.sum.usage = Usage { has_groups: true, ..Usage::default() };
            for entry in &self.entries {
                Labels::of(&entry.summary).add(&mut self.sum.usage, &entry.cells, &self.sum.names);
            }
        }
    }

    /// Takes in the sessions' changes, and reads histories for about as long as `budget`.
    pub fn update(&mut self, sessions: &mut Sessions, removed_through: Option<Time>, budget: Duration, now: Time) {
        self.follow(sessions, now);
        if self.has_unread {
            self.has_unread = !self.read(sessions, Instant::now() + budget, now);
        }
        if now.since(self.compacted_at) >= COMPACT_EVERY {
            self.compacted_at = now;
            for entry in self.entries.iter_mut().filter(|entry| cells::have_aged(&entry.cells, now)) {
                let cells = Draft::from(&entry.cells, now).finish();
                self.sum.set_cells(entry, cells);
            }
        }
        self.has_read_all |= !self.has_unread;
        let is_new_second = now.0 / 1000 != std::mem::replace(&mut self.updated_at, now).0 / 1000;
        let Sum { usage, has_changed, .. } = &mut self.sum;
        (usage.is_partial, usage.removed_through) = (!self.has_read_all, removed_through);
        let flags = |usage: &Usage| (usage.is_partial, usage.has_groups, usage.removed_through);
        if is_new_second && *has_changed || self.published.as_deref().map(flags) != Some(flags(usage)) {
            *has_changed = false;
            self.published = Some(Arc::new(Usage { clock_change: clock::offset_change(now, KEPT), ..usage.clone() }));
        }
    }

    /// Makes the entries match the ranked sessions. Only the stretch of the list that has changed is looked at.
    fn follow(&mut self, sessions: &mut Sessions, now: Time) {
        let ranked = sessions.ranked();
        let is_same = |(entry, summary): &(&Entry, &Arc<Summary>)| Arc::ptr_eq(&entry.summary, summary);
        let start = self.entries.iter().zip(ranked).take_while(is_same).count();
        let same_end = self.entries[start..].iter().rev().zip(ranked[start..].iter().rev()).take_while(is_same).count();
        let changed = ranked[start..ranked.len() - same_end].to_vec();
        let stale = self.entries.drain(start..self.entries.len() - same_end);
        let mut stale: HashMap<SessionId, Entry> = stale.map(|entry| (entry.summary.id.clone(), entry)).collect();
        let mut fresh = Vec::with_capacity(changed.len());
        for summary in changed {
            let entry = match stale.remove(&summary.id) {
                Some(entry) if Arc::ptr_eq(&entry.summary, &summary) => entry,
                Some(entry) => self.revised(entry, summary, sessions, now),
                None => {
                    let is_unread = now.since(summary.active_at) < KEPT;
                    Entry { summary, cells: Box::default(), totals: None, is_unread }
                }
            };
            self.has_unread |= entry.is_unread;
            fresh.push(entry);
        }
        self.entries.splice(start..start, fresh);
        stale.values_mut().for_each(|gone| self.sum.set_cells(gone, Box::default()));
    }

    fn revised(&mut self, mut entry: Entry, summary: Arc<Summary>, sessions: &Sessions, now: Time) -> Entry {
        let counts = |it: &Summary| {
            let answers: u64 = it.server_use.iter().map(|(_, used)| used.calls).sum();
            [it.iterations + it.builtin_calls, it.errors, answers]
        };
        let (old, new) = (&*entry.summary.clone(), &*summary);
        let has_new_cost = (old.turns, old.cost) != (new.turns, new.cost);
        let mut cells = None;
        if !entry.is_unread && (has_new_cost || counts(old) != counts(new) || old.started_at != new.started_at) {
            // Such a session counts its calls from zero again after an idle gap.
            let is_renewed =
                new.identity == Identity::Ancestor && new.active_at.since(old.active_at) >= new.policy.idle_gap();
            let has_only_grown = old.started_at == new.started_at
                && !is_renewed
                && counts(old).iter().zip(counts(new)).all(|(before, after)| *before <= after);
            let is_fresh = now.since(self.updated_at.min(new.active_at)) < LONGEST_PAUSE;
            cells = entry.totals.as_mut().filter(|_| has_only_grown && is_fresh).and_then(|totals| {
                let (mut draft, names) = (Draft::from(&entry.cells, now), &mut self.sum.names);
                if has_new_cost {
                    draft.set_costs(sessions.followed_session(&new.id)?.as_ref(), names);
                }
                let servers = new.server_use.iter().map(|(name, used)| (name, used));
                draft.add_results(new.active_at, totals, new.errors, servers, names);
                draft.add(new.active_at, Measure::Calls, cells::raise(&mut totals.calls, counts(new)[0]));
                Some(draft.finish())
            });
            entry.is_unread = cells.is_none();
        }
        entry.totals.take_if(|_| !new.is_live);
        self.sum.replace(&mut entry, summary, cells);
        entry
    }

    /// Reads the unread sessions until the deadline. Returns whether all are read.
    fn read(&mut self, sessions: &Sessions, deadline: Instant, now: Time) -> bool {
        let begun = self
            .reading
            .take()
            .and_then(|reading| Some((self.entries.iter().position(|entry| reading.is_of(&entry.summary))?, reading)));
        if let Some((index, reading)) = begun
            && !self.read_entry(index, reading, sessions, deadline)
        {
            return false;
        }
        (0..self.entries.len()).all(|index| {
            let Entry { summary, is_unread, .. } = &self.entries[index];
            if !is_unread {
                return true;
            }
            let reading = Reading::new(summary, now);
            self.read_entry(index, reading, sessions, deadline) && Instant::now() < deadline
        })
    }

    /// Returns whether the session is done with. If not, its reading is kept for the next update.
    fn read_entry(&mut self, index: usize, mut reading: Reading, sessions: &Sessions, deadline: Instant) -> bool {
        // `sessions` already reports a journal that cannot be read.
        let has_ended = reading.advance(sessions, &mut self.sum.names, deadline);
        if matches!(has_ended, Ok(false)) {
            self.reading = Some(reading);
            return false;
        }
        has_ended.map(drop).or_log("read a session for the charts");
        let (entry, (cells, totals)) = (&mut self.entries[index], reading.finish(&mut self.sum.names));
        (entry.totals, entry.is_unread) = (entry.summary.is_live.then(|| Box::new(totals)), false);
        self.sum.set_cells(entry, cells);
        true
    }
}
