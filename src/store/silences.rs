//! The silences, one file for each. A file that cannot be read silences nothing.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use super::{StateDir, clock, files};
use crate::domain::id::SessionId;
use crate::domain::view::silence::{self, Aliases, Silence, Silencer};
use crate::log::OrLog;
use crate::process;

const EXTENSION: &str = ".json";

#[derive(Default, PartialEq)]
pub struct Silences {
    /// Those in force, the first to end first.
    pub active: Vec<Silence>,
    /// The files that cannot be read.
    pub problems: Vec<String>,
}

impl Silences {
    /// Where none was ever set, this costs one system call.
    pub fn read(state: &StateDir) -> Silences {
        let (mut all, now) = (Silences::default(), clock::now());
        let ids = ids(state).inspect_err(|error| all.problems.push(format!("{error}, so nothing is silenced")));
        for id in ids.unwrap_or_default() {
            match read(state, &id) {
                Ok(silence) => all.active.extend((now < silence.until).then_some(silence)),
                // It was undone just now.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => all.problems.push(format!(
                    "{} cannot be read ({error}), so it silences nothing; `mcpops silence --undo {id}` removes it",
                    path(state, &id).display()
                )),
            }
        }
        all.active.sort_by(|a, b| (a.until, &a.id).cmp(&(b.until, &b.id)));
        all
    }
}

/// Matches this machine's incidents.
pub fn silencer(silences: &[Silence], aliases: &Aliases) -> Silencer {
    Silencer::new(silences, process::machine().parse().ok(), aliases.clone())
}

fn folder(state: &StateDir) -> PathBuf {
    state.path().join("silences")
}

fn path(state: &StateDir, id: &str) -> PathBuf {
    folder(state).join(format!("{id}{EXTENSION}"))
}

pub fn ids(state: &StateDir) -> io::Result<Vec<String>> {
    let mut names = files::finished_names(&folder(state))?;
    names.sort();
    Ok(names.iter().filter_map(|name| name.strip_suffix(EXTENSION)).map(str::to_owned).collect())
}

pub fn new_id() -> String {
    format!("{:08x}", getrandom::u32().unwrap_or_else(|_| clock::now().0 as u32))
}

/// An id becomes a file name, so it must pass the same check as a session's id.
fn check(id: &str) -> io::Result<()> {
    id.parse::<SessionId>().map(drop).map_err(|_| io::ErrorKind::NotFound.into())
}

/// A silence, whether or not it has expired.
pub fn read(state: &StateDir, id: &str) -> io::Result<Silence> {
    check(id)?;
    let stored: Silence = serde_json::from_slice(&crate::config::bounded::read_settings(&path(state, id))?)?;
    silence::parse_filter(&stored.filter).map_err(io::Error::other)?;
    Ok(Silence { id: id.to_owned(), ..stored })
}

pub fn add(state: &StateDir, silence: &Silence) -> io::Result<()> {
    check(&silence.id)?;
    remove_expired(state);
    let is_new = files::create_once(&path(state, &silence.id), &serde_json::to_vec_pretty(silence)?)?;
    if is_new { Ok(()) } else { Err(io::ErrorKind::AlreadyExists.into()) }
}

pub fn remove(state: &StateDir, id: &str) -> io::Result<()> {
    check(id)?;
    fs::remove_file(path(state, id))?;
    // A crash must not bring the silence back.
    File::open(folder(state))?.sync_all()
}

fn remove_expired(state: &StateDir) {
    for id in ids(state).unwrap_or_default() {
        if read(state, &id).is_ok_and(|silence| silence.until <= clock::now()) {
            fs::remove_file(path(state, &id)).or_log("remove an expired silence");
        }
    }
}

/// Takes the lock of the one sender that stays to page when silences end. `None` if another holds it.
pub fn claim_waiting(state: &StateDir) -> Option<File> {
    files::open_append(&folder(state).join("sender.lock")).ok().filter(|lock| lock.try_lock().is_ok())
}
