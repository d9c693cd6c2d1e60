//! Keeps one process's totals up to date with the ledger, and has the ledger repaired when it is not as it was.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::charge::Charge;
use super::end_mark::{EndMark, Place};
use super::ledger::{self, Access, Check, Entry};
use super::repair::{self, Extent};
use super::saved;
use super::totals::{Grouping, Totals};
use crate::domain::time::Time;
use crate::log::OrLog;
use crate::store::lines::Cursor;
use crate::store::{StateDir, files};

/// Totals below this size are saved after every charge, so that they show a loss of both the ledger and a journal. Larger
/// ones are saved once the ledger has grown by an eighth of their size, which keeps the work for a charge constant.
const ALWAYS_SAVED_BYTES: u64 = 16 * 1024;
/// How long totals that could not be written to the ledger serve, before the journals are read again.
const RETRY_AFTER: Duration = Duration::from_mins(1);
const MAX_UNWRITTEN: usize = 100_000;

/// What changes whenever a file does. `None` for a file that is missing.
pub type Stamp = Option<(u64, u64, i64, i64)>;

pub fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

pub struct Reader {
    state: StateDir,
    path: PathBuf,
    access: Access,
    pub totals: Totals,
    /// `None` while the ledger cannot be read.
    place: Option<Place>,
    stamp: Stamp,
    /// When the ledger was last seen to be as it should.
    seen_at: Time,
    /// The offset and the size of the totals that were last read or saved.
    saved: (u64, u64),
    /// This process's charges that the ledger would not take. They are in `totals`.
    unwritten: Vec<Entry>,
    /// Set while `totals` holds what only the journals have, to the time when those were read.
    rebuilt_in_memory: Option<Time>,
    pub problem: Option<String>,
}

/// Why totals cannot be brought up to date from the ledger's end.
#[derive(Clone, Copy, PartialEq)]
enum Obstacle {
    /// The ledger is intact, but must be summed from its start.
    Abridged,
    /// The ledger may lack something.
    Unverified,
}

impl Reader {
    pub fn open(state: &StateDir, grouping: Grouping, access: Access, now: Time) -> Reader {
        let mut reader = Reader {
            state: state.clone(),
            path: ledger::path(state),
            access,
            totals: Totals::new(grouping, now),
            place: None,
            stamp: None,
            seen_at: now,
            saved: (0, 0),
            unwritten: Vec::new(),
            rebuilt_in_memory: None,
            problem: None,
        };
        reader.load(None, now);
        reader
    }

    /// Reads what is new. Returns whether anything may have changed. With no change it costs one `stat`.
    pub fn refresh(&mut self, now: Time) -> bool {
        let is_retry_due =
            self.problem.is_some() && self.rebuilt_in_memory.is_some_and(|at| now.since(at) >= RETRY_AFTER);
        let stamp = stamp(&self.path);
        let has_changed = stamp != self.stamp || !self.totals.covers(now) || is_retry_due;
        self.stamp = stamp;
        if has_changed {
            match self.read_on(now).err() {
                None if !is_retry_due => {}
                Some(Obstacle::Abridged) => self.load(None, now),
                _ => self.load(Some(self.seen_at), now),
            }
        }
        self.seen_at = now;
        has_changed
    }

    /// Sums the lines after `place`. Returns whether the last one is whole.
    fn read_on(&mut self, now: Time) -> Result<bool, Obstacle> {
        let mark = EndMark::read(&self.state);
        let file = File::open(&self.path).map_err(|_| Obstacle::Unverified)?;
        let has_its_end = mark.is_none_or(|mark| mark.place.is_in(&file));
        let place = self.place.filter(|place| has_its_end && place.is_in(&file)).ok_or(Obstacle::Unverified)?;
        let is_whole = self.sum_from(&file, place.offset).map_err(|_| Obstacle::Unverified)?;
        match &self.totals {
            totals if totals.is_damaged => Err(Obstacle::Unverified),
            totals if totals.has_missed || !totals.covers(now) => Err(Obstacle::Abridged),
            _ => Ok(is_whole),
        }
    }

    fn sum_from(&mut self, file: &File, offset: u64) -> std::io::Result<bool> {
        let mut cursor = Cursor { offset };
        let is_whole = ledger::read(file, &mut cursor, |entry| self.totals.apply(entry))?;
        self.place = Some(Place::at(file, cursor.offset)?);
        Ok(is_whole)
    }

    /// Starts again from the saved totals, or else from the ledger's start. If the ledger has lost something since
    /// `suspect_since`, only totals that were checked after that time will do.
    fn load(&mut self, suspect_since: Option<Time>, now: Time) {
        if self.restore(suspect_since, now).is_ok() {
            return;
        }
        // The lock only spares the others the same work, so nobody waits long for it.
        let lock = File::open(ledger::folder(&self.state));
        if let (Ok(lock), Access::Write) = (&lock, self.access) {
            files::lock_briefly(lock);
        }
        let Err(obstacle) = self.restore(suspect_since, now) else { return };
        if obstacle == Obstacle::Abridged && self.sum_whole(Vec::new(), now) {
            return self.save();
        }
        let checked = repair::check(&self.state, Extent::All, self.access);
        tracing::debug!(lacked = checked.lacked, "checked the ledger against the journals");
        self.problem = checked.problem;
        let (before, mut repairs) = (self.totals.clone(), checked.unwritten);
        self.sum_whole(repairs.clone(), now);
        // A total that has fallen shows that journals were lost too, which retention's own record cannot.
        if self.totals.is_below(&before, now) {
            let loss = [Entry::Check(Check { lacks_through: Some(now), ..self.totals.check.unwrap_or_default() })];
            if self.access == Access::Read || !repairs.is_empty() || ledger::append(&self.state, &loss).is_err() {
                repairs.extend(loss);
            }
            self.sum_whole(repairs, now);
        }
        self.save();
    }

    fn restore(&mut self, suspect_since: Option<Time>, now: Time) -> Result<(), Obstacle> {
        let (totals, place, size) = saved::read(&self.state, &self.totals.grouping).ok_or(Obstacle::Unverified)?;
        (self.totals, self.place, self.saved) = (totals, Some(place), (place.offset, size));
        (self.stamp, self.rebuilt_in_memory) = (stamp(&self.path), None);
        // A line that is being appended may look torn for an instant.
        let read = self.read_on(now).and_then(|is_whole| if is_whole { Ok(true) } else { self.read_on(now) });
        let is_checked = suspect_since.is_none_or(|since| self.totals.check.is_some_and(|check| check.at > since));
        if !is_checked || !read? {
            return Err(Obstacle::Unverified);
        }
        if !self.unwritten.is_empty() {
            return Err(Obstacle::Abridged);
        }
        self.problem = None;
        self.totals.abridge(now);
        self.save_if_due(false);
        Ok(())
    }

    /// Sums the whole ledger, and then what a repair could not write to it. Returns whether the ledger is intact.
    fn sum_whole(&mut self, repairs: Vec<Entry>, now: Time) -> bool {
        self.totals = Totals::new(self.totals.grouping.clone(), now);
        (self.place, self.stamp) = (None, stamp(&self.path));
        let is_read = File::open(&self.path).and_then(|file| self.sum_from(&file, 0)).is_ok();
        let is_intact = is_read && !self.totals.is_damaged;
        self.rebuilt_in_memory = (!repairs.is_empty()).then_some(now);
        for entry in repairs.into_iter().chain(self.unwritten.iter().cloned()) {
            self.totals.apply(Some(entry));
        }
        self.totals.abridge(now);
        is_intact
    }

    /// Saves the totals if the ledger has grown enough. `has_charged` says that this process has just appended to it.
    pub fn save_if_due(&mut self, has_charged: bool) {
        let (offset, size) = self.saved;
        let grown = self.place.map_or(0, |place| place.offset.saturating_sub(offset));
        if grown > 0 && (has_charged && size < ALWAYS_SAVED_BYTES || grown >= size / 8) {
            self.save();
        }
    }

    fn save(&mut self) {
        let is_from_ledger = self.unwritten.is_empty() && self.rebuilt_in_memory.is_none();
        if let Some(place) = self.place.filter(|_| is_from_ledger && self.access == Access::Write) {
            let written = saved::write(&self.state, &self.totals, place);
            self.saved = (place.offset, *written.as_ref().unwrap_or(&self.saved.1));
            written.or_log("save the budgets' totals");
        }
    }

    /// Counts a charge that the ledger would not take, and keeps it for `write_again`.
    pub fn count_unwritten(&mut self, charge: Charge, error: &std::io::Error) {
        self.problem = Some(repair::cannot_use(&self.state, error));
        self.totals.apply(Some(Entry::Charge(charge.clone())));
        if self.unwritten.len() < MAX_UNWRITTEN {
            self.unwritten.push(Entry::Charge(charge));
        }
    }

    pub fn write_again(&mut self) {
        if !self.unwritten.is_empty() && ledger::append(&self.state, &self.unwritten).is_ok() {
            self.unwritten.clear();
            self.problem.take_if(|_| self.rebuilt_in_memory.is_none());
        }
    }
}
