//! Reads the hosts that keep all their conversations in one SQLite database.

mod catalog;
mod file;

use std::path::PathBuf;

pub use self::catalog::{Catalog, LATELY};
pub use self::file::read;
use self::file::{Stamp, problem};
use super::interface::{Database, DatabaseReader};
use super::rows::Rows;
use crate::domain::event::Link;
use crate::domain::text::count;

/// Follows one conversation. While the database is unchanged, a read does not open it.
pub struct Follower {
    host: &'static dyn Database,
    path: PathBuf,
    reader: Box<dyn DatabaseReader>,
    stamp: Option<Stamp>,
    pub unreadable_rows: u64,
    failure: Option<String>,
}

impl Follower {
    pub fn new(host: &'static dyn Database, link: &Link) -> Follower {
        let (path, reader) = (link.home.clone(), host.reader(&link.conversation));
        Follower { host, path, reader, stamp: None, unreadable_rows: 0, failure: None }
    }

    /// Adds the new rows to `out`, oldest first.
    pub fn read(&mut self, out: &mut Rows<'_>) {
        let stamp = Stamp::of(&self.path);
        if stamp.is_none() || stamp == self.stamp {
            return;
        }
        let known = out.rows.len();
        match read(&self.path, |database| self.reader.read(database, out)) {
            Ok(skipped) => {
                (self.stamp, self.failure) = (stamp.filter(Stamp::is_settled), None);
                self.unreadable_rows += skipped;
            }
            Err(error) => self.failure = Some(problem(self.host, &self.path, &error)),
        }
        out.rows[known..].sort_by_key(|row| row.record.at);
    }

    pub fn problem(&self) -> Option<String> {
        let skipped =
            || format!("skipped {} in {}", count(self.unreadable_rows, "unreadable row"), self.path.display());
        self.failure.clone().or_else(|| (self.unreadable_rows > 0).then(skipped))
    }
}
