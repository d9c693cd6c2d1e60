//! Compares the ledger with the journals and adds what it lacks, and drops the charges that no window needs.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use memchr::memmem::Finder;
use tempfile::NamedTempFile;

use super::charge::{Charge, Payer};
use super::end_mark::{EndMark, LastCharge, Place};
use super::ledger::{self, Access, Check, Entry};
use super::saved;
use super::totals::{Grouping, KEPT_FOR, Totals};
use crate::domain::event::{Event, Record};
use crate::domain::id::{Fingerprint, SessionId};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::store::lines::Cursor;
use crate::store::retention::ledger::Ledger as RetentionLedger;
use crate::store::{SessionDir, StateDir, clock, files, records};

/// A file's time of change comes from a coarser clock than ours, and may be this far behind.
const CLOCK_MARGIN: Duration = Duration::from_secs(2);
/// How long past `KEPT_FOR` the oldest charge may be before the ledger is rewritten, so that this happens rarely.
const TRIM_EVERY: Duration = Duration::from_hours(7 * 24);

/// Which journals a check reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// Those that changed since the last check, unless the ledger is damaged.
    Changed,
    All,
}

/// What a check found.
#[derive(Default)]
pub struct Checked {
    /// How many charges the ledger lacked.
    pub lacked: u64,
    /// What should have been appended and was not.
    pub unwritten: Vec<Entry>,
    pub problem: Option<String>,
}

pub fn check(state: &StateDir, extent: Extent, access: Access) -> Checked {
    let (now, path) = (clock::now(), ledger::path(state));
    let mut failure = None;
    if access == Access::Write {
        // This ends a torn last line and notes a lost end, so that both are counted below.
        let ended = files::open_append(&path).and_then(|mut file| file.write_all(b"\n"));
        failure = ended.and_then(|()| ledger::append(state, &[])).err();
    }
    let (unnoted_cut, mut cuts) = (ledger::lost_end(state), Vec::new());
    let identity = |charge: &Charge| (charge.id, charge.cost, charge.basis as u8);
    let (mut known, mut notes) = (HashSet::new(), Totals::new(Grouping::default(), now));
    let read = File::open(&path).and_then(|file| {
        ledger::read(&file, &mut Cursor::default(), |entry| match entry {
            Some(Entry::Charge(charge)) => _ = known.insert(identity(&charge)),
            other => {
                if let Some(Entry::Cut(last)) = &other {
                    cuts.push(*last);
                }
                notes.apply(other);
                // An earlier check has dealt with them.
                cuts.retain(|_| notes.is_damaged);
            }
        })
    });
    // Retention checks the ledger before it removes a journal, so an intact ledger has a later check than any removal.
    let removed_through = RetentionLedger::read(state).removed_through;
    let last = notes.check.filter(|_| !notes.is_damaged && unnoted_cut.is_none() && matches!(read, Ok(true)));
    let lost_through = removed_through.filter(|removed| last.is_none_or(|last| last.at < *removed));
    let since = last.filter(|last| extent == Extent::Changed && last.at <= now).map(|last| last.at - CLOCK_MARGIN);

    let (charges, unreadable) = charges_in_journals(state, since.unwrap_or_default().max(now - KEPT_FOR));
    // If no journal has the last charge that the ledger lost, journals are lost too.
    let is_gone = |cut: &LastCharge| charges.iter().all(|charge| charge.id != cut.id);
    let gone_through = cuts.into_iter().chain(unnoted_cut).filter(is_gone).map(|cut| cut.at).max();
    let lacks_through = notes.check.and_then(|last| last.lacks_through).max(lost_through).max(gone_through);
    let lacking = charges.into_iter().filter(|charge| charge.at >= now - KEPT_FOR && known.insert(identity(charge)));
    let mut entries: Vec<Entry> = lacking.map(Entry::Charge).collect();
    let lacked = entries.len() as u64;
    entries.push(Entry::Check(Check { at: now, bad_lines: notes.bad_lines, lacks_through }));
    if access == Access::Write {
        failure = failure.or_else(|| ledger::append(state, &entries).err());
        if failure.is_none() {
            entries.clear();
        }
    }
    let failure = failure.or(read.err().filter(|error| error.kind() != ErrorKind::NotFound));
    let problem = failure.map(|error| cannot_use(state, &error)).or(unreadable);
    Checked { lacked, unwritten: entries, problem }
}

/// Has the ledger take what it lacks, before retention removes a journal that last changed at this time. Returns whether
/// it ran a check, which then serves for the rest of the pass.
pub fn keep_charges(state: &StateDir, changed: Time) -> bool {
    let is_needed = clock::now().since(changed) < KEPT_FOR;
    if is_needed && let Some(problem) = check(state, Extent::Changed, Access::Write).problem {
        tracing::warn!("{problem}");
    }
    is_needed
}

pub fn cannot_use(state: &StateDir, error: &io::Error) -> String {
    let path = ledger::path(state);
    format!("cannot use the ledger {}: {error}; budgets miss what other processes spend meanwhile", path.display())
}

/// The charges in the journals that changed since this time, and a message if a journal cannot be read.
fn charges_in_journals(state: &StateDir, since: Time) -> (Vec<Charge>, Option<String>) {
    let (mut charges, mut parent_jobs, mut problem) = (Vec::new(), HashMap::new(), None);
    let mut note = |place: std::path::PathBuf, error: io::Error| {
        if ![ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) {
            problem = Some(format!("cannot read {}: {error}; budgets may miss its cost", place.display()));
        }
    };
    for id in state.session_ids().map_err(|error| note(state.sessions(), error)).unwrap_or_default() {
        let dir = state.session(&id);
        let changed = dir.journal().metadata().and_then(|journal| journal.modified());
        if changed.is_ok_and(|changed| clock::time_of(changed) < since) {
            continue;
        }
        charges
            .extend(charges_of(&dir, &mut parent_jobs).map_err(|error| note(dir.journal(), error)).unwrap_or_default());
    }
    (charges, problem)
}

/// `parent_jobs` keeps the job of each parent run that was looked up.
fn charges_of(dir: &SessionDir, parent_jobs: &mut HashMap<Fingerprint, Option<SessionId>>) -> io::Result<Vec<Charge>> {
    let (file, mut session, mut turns) = (File::open(dir.journal())?, Session::default(), Vec::new());
    // Other records are skipped by name, since parsing them would take nearly all of the time.
    let wanted = [Finder::new(r#""turn""#), Finder::new(r#""opened""#)];
    Cursor::default().read(&file, file.metadata()?.len(), records::MAX_RECORD_BYTES, |line| {
        match records::parse(line.filter(|line| wanted.iter().any(|name| name.find(line).is_some()))) {
            Some(Record { at, event: Event::Turn(turn), .. }) => turns.push((at, turn)),
            Some(record @ Record { event: Event::Opened(_), .. }) => _ = session.apply(&record),
            _ => {}
        }
    })?;
    let parent_job = session.opening.parent.as_ref().filter(|_| !turns.is_empty()).and_then(|parent| {
        parent_jobs.entry(parent.run).or_insert_with(|| Payer::job_of_parent(&dir.state, parent)).clone()
    });
    let payer = Payer::of(dir, &session, parent_job);
    Ok(turns.iter().map(|(at, turn)| Charge::of(*at, turn, session.opening.run, payer.clone())).collect())
}

/// Drops the old entries, for retention. `age` says how long ago a time is known to be.
pub fn trim(state: &StateDir, age: impl Fn(Time) -> Duration) -> io::Result<()> {
    let path = ledger::path(state);
    let old = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    saved::remove_unused(state)?;
    let age_of = |entry: &Entry| match entry {
        Entry::Charge(charge) => age(charge.at),
        Entry::Extension(extension) => age(extension.at),
        Entry::Check(check) => age(check.at),
        Entry::Cut(last) => age(last.at),
    };
    let mut is_due = false;
    ledger::read(&old, &mut Cursor::default(), |entry| {
        is_due |= entry.is_some_and(|entry| age_of(&entry) > KEPT_FOR + TRIM_EVERY);
    })?;
    if !is_due {
        return Ok(());
    }
    // The check makes up for the damaged lines, which are not copied.
    if let Some(problem) = check(state, Extent::Changed, Access::Write).problem {
        return Err(io::Error::other(problem));
    }
    let mut cursor = Cursor::default();
    let mut rest = || {
        let mut kept = Vec::new();
        ledger::read(&old, &mut cursor, |entry| {
            let is_kept = |entry: &Entry| age_of(entry) <= KEPT_FOR && !matches!(entry, Entry::Cut(_));
            kept.extend(entry.filter(is_kept).map(|entry| match entry {
                Entry::Check(check) => Entry::Check(Check { bad_lines: 0, ..check }),
                other => other,
            }));
        })
        .map(|_| kept)
    };
    let staged = NamedTempFile::new_in(ledger::folder(state))?;
    ledger::append_to(staged.as_file(), &rest()?)?;
    staged.as_file().sync_all()?;
    // The start is the only place that both files have.
    if let Some(mark) = EndMark::read(state) {
        EndMark { place: Place::at(&old, 0)?, ..mark }.write(state)?;
    }
    staged.persist(&path)?;
    // A writer that appends to the old file from here on sees that it was replaced, and appends again.
    ledger::append(state, &rest()?)
}
