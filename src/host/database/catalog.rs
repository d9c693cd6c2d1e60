//! The conversations in a host's database. It is polled, since its folder holds too much else to be watched.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use super::file::{Stamp, problem, read};
use crate::domain::id::SessionId;
use crate::domain::time::Time;
use crate::host::interface::{Database, Listed};
use crate::store::clock;

/// A conversation that changed this lately is read again at each change of the database, since its listed time may miss
/// a call that ends in the middle of a step.
pub const LATELY: Duration = Duration::from_secs(600);

pub struct Catalog {
    pub host: &'static dyn Database,
    pub path: PathBuf,
    pub problem: Option<String>,
    stamp: Option<Stamp>,
    modified: HashMap<SessionId, Time>,
}

impl Catalog {
    pub fn of(host: &'static dyn Database) -> Option<Catalog> {
        Some(Catalog { host, path: host.path()?, problem: None, stamp: None, modified: HashMap::new() })
    }

    /// The conversations that are new, or may have changed since the last call.
    pub fn changed(&mut self) -> Vec<Listed> {
        let stamp = Stamp::of(&self.path);
        if stamp == self.stamp && self.problem.is_none() {
            return Vec::new();
        }
        (self.stamp, self.problem) = (stamp.filter(Stamp::is_settled), None);
        let listed = stamp.map_or(Ok(Vec::new()), |_| read(&self.path, |database| self.host.conversations(database)));
        let mut all = listed.unwrap_or_else(|error| {
            self.problem = Some(problem(self.host, &self.path, &error));
            Vec::new()
        });
        let now = clock::now();
        all.retain(|Listed { id, modified, .. }| {
            self.modified.insert(id.clone(), *modified) != Some(*modified) || now.since(*modified) < LATELY
        });
        all
    }
}
