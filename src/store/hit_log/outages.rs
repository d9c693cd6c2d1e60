//! Counts the requests that a server or provider fails in a row, across all sessions. A success removes the count.
//!
//! No lock is taken. Two writers at once can lose one error, which only delays the incident by a request.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::domain::event::group::Target;
use crate::domain::id::Fingerprint;
use crate::domain::state::overload::Overload;
use crate::domain::time::Time;
use crate::store::{StateDir, files};

pub const EXTENSION: &str = "failures";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Failures {
    pub first_at: Time,
    pub overload: Overload,
    /// The runs that ended while their last request to it had failed.
    pub ended_runs: BTreeSet<Fingerprint>,
}

/// What is counted together: one tool of a server, or all the models of a provider, since an agent that has fallen
/// back on another model is still served.
pub fn subject(target: &Target) -> Fingerprint {
    match &target.server {
        Some(server) => Fingerprint::of(format!("{server}/{}", target.name)),
        None => target.account.address,
    }
}

fn path(state: &StateDir, subject: Fingerprint) -> PathBuf {
    super::folder(state).join(format!("{:016x}.{EXTENSION}", subject.0))
}

pub fn read(state: &StateDir, subject: Fingerprint) -> Option<Failures> {
    files::read_json(&path(state, subject)).ok()
}

pub fn save(state: &StateDir, subject: Fingerprint, failures: &Failures) -> io::Result<()> {
    files::replace(&path(state, subject), &serde_json::to_vec(failures)?)
}

pub fn clear(state: &StateDir, subject: Fingerprint) {
    _ = std::fs::remove_file(path(state, subject));
}
