//! Numbered session ids, such as `cron.5` and `cron-retry2`. A higher number is always a later session.
//!
//! Retention removes old sessions, so the highest number of each series is kept in a file of its own.

use std::path::PathBuf;

use super::{SessionDir, StateDir, files};
use crate::domain::id::SessionId;
use crate::domain::state::session::Session;
use crate::log::OrLog;

impl StateDir {
    /// The next id of a series: the stem, the separator, and a number above all earlier ones. It does not reserve the
    /// id.
    pub fn unused_id(&self, stem: &str, separator: &str) -> SessionId {
        let series = Series { state: self, stem, separator };
        series.id(series.next())
    }

    /// Reserves the next id of a series, so that its number is never given out again.
    pub fn take_unused_id(&self, stem: &str, separator: &str) -> SessionId {
        let id = self.unused_id(stem, separator);
        self.mark_used(stem, separator, &id);
        id
    }

    /// Reserves an id that [`StateDir::unused_id`] gave.
    pub fn mark_used(&self, stem: &str, separator: &str, id: &SessionId) {
        let series = Series { state: self, stem, separator };
        if let Some(number) = series.number_of(id.as_str()) {
            // On a full disk the session's own folder still marks the number as taken.
            files::replace(&series.counter(), number.to_string().as_bytes()).or_log("save a session's number");
        }
    }
}

impl SessionDir {
    /// The name that the runs of the session's job share.
    ///
    /// A journal that records no job may have been set aside, or may have a name such as `v1.2` that only looks
    /// numbered. The run that set it aside has its old name, and is never pruned before it.
    pub fn job(&self, session: &Session) -> SessionId {
        let job = session.job(&self.id);
        let stem = job.without_number(".").filter(|_| session.opening.job.is_none());
        stem.filter(|stem| self.state.session(stem).exists()).unwrap_or(job)
    }
}

struct Series<'a> {
    state: &'a StateDir,
    stem: &'a str,
    separator: &'a str,
}

impl Series<'_> {
    fn id(&self, number: u64) -> SessionId {
        SessionId::derived(self.stem, &format!("{}{number}", self.separator))
    }

    fn counter(&self) -> PathBuf {
        self.state.path().join("numbers").join(SessionId::derived(self.stem, self.separator).as_str())
    }

    fn next(&self) -> u64 {
        let mut number = u64::from(files::read_json(&self.counter()).unwrap_or_else(|_| self.highest_kept())) + 1;
        while self.state.session(&self.id(number)).path().exists() {
            number += 1;
        }
        number
    }

    fn number_of(&self, name: &str) -> Option<u32> {
        let (stem, number) = name.rsplit_once(self.separator)?;
        // A long stem is cut to make room for the number.
        let number: u32 = number.parse().ok().filter(|_| self.stem.starts_with(stem))?;
        (self.id(number.into()).as_str() == name).then_some(number)
    }

    /// The highest number among the stored sessions, for a series that has no counter yet.
    fn highest_kept(&self) -> u32 {
        let names = files::names(&self.state.sessions()).unwrap_or_default();
        names.iter().filter_map(|name| self.number_of(name)).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn no_number_is_used_twice_whatever_was_removed() {
        for separator in [".", "-", "-retry"] {
            let folder = tempfile::tempdir().unwrap();
            let state = StateDir::new(folder.path().to_owned());
            for name in [format!("cron{separator}5"), format!("cron2{separator}9")] {
                fs::create_dir_all(state.sessions().join(name)).unwrap();
            }
            assert_eq!(state.unused_id("cron", separator).as_str(), format!("cron{separator}6"));
            assert_eq!(state.take_unused_id("cron", separator).as_str(), format!("cron{separator}6"));
            fs::remove_dir_all(state.sessions()).unwrap();
            assert_eq!(state.take_unused_id("cron", separator).as_str(), format!("cron{separator}7"));
        }
    }
}
