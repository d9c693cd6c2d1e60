//! Totals that are saved beside the ledger, so that a new process reads only the ledger's end. Any may be deleted.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use super::end_mark::Place;
use super::ledger;
use super::totals::{Grouping, Totals};
use crate::domain::id::Fingerprint;
use crate::store::{StateDir, files};

/// Totals that have not been saved for this long belong to an earlier config, and retention removes them.
const UNUSED_AFTER: Duration = Duration::from_hours(7 * 24);

fn folder(state: &StateDir) -> PathBuf {
    ledger::folder(state).join("totals")
}

fn path(state: &StateDir, grouping: &Grouping) -> PathBuf {
    let name = Fingerprint::of(format!("{} {grouping:?}", env!("CARGO_PKG_VERSION")));
    folder(state).join(format!("{:016x}", name.0))
}

/// The totals, how much of the ledger they sum, and their size in bytes. `None` if they are missing or damaged.
pub fn read(state: &StateDir, grouping: &Grouping) -> Option<(Totals, Place, u64)> {
    let text = fs::read_to_string(path(state, grouping)).ok()?;
    let (sum, body) = text.split_once('\n')?;
    let (totals, place) = serde_json::from_str(body).ok().filter(|_| sum.parse() == Ok(Fingerprint::of(body).0))?;
    Some((totals, place, text.len() as u64))
}

/// Returns their size in bytes.
pub fn write(state: &StateDir, totals: &Totals, place: Place) -> io::Result<u64> {
    let body = serde_json::to_string(&(totals, place))?;
    let text = format!("{}\n{body}", Fingerprint::of(&body).0);
    files::replace(&path(state, &totals.grouping), text.as_bytes()).map(|()| text.len() as u64)
}

pub fn remove_unused(state: &StateDir) -> io::Result<()> {
    for name in files::names(&folder(state))? {
        let path = folder(state).join(name);
        if path.symlink_metadata()?.modified()?.elapsed().is_ok_and(|age| age > UNUSED_AFTER) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
