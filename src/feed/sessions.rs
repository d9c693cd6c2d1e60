//! Follows the journals of the live sessions, and keeps one summary of each past one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::domain::id::{SessionId, TenantId};
use crate::domain::session::Session;
use crate::domain::spend::BURN_WINDOW;
use crate::domain::summary::Summary;
use crate::domain::time::Time;
use crate::store::lines::Cursor;
use crate::store::{self, SessionDir, StateDir, content, journal};

/// Asking after a process costs several system calls, so quiet sessions take turns.
const LIVENESS_CHECKS_PER_TICK: usize = 100;

/// A session whose figures can still change.
#[derive(Default)]
struct Followed {
    session: Session,
    cursor: Cursor,
    inode: u64,
    is_live: bool,
    checked_at: Time,
}

impl Followed {
    fn read(&mut self, dir: &SessionDir) -> io::Result<()> {
        let file = File::open(dir.journal())?;
        let metadata = file.metadata()?;
        // A new run has taken over the id.
        if metadata.ino() != self.inode || metadata.len() < self.cursor.offset {
            *self = Followed { inode: metadata.ino(), ..Followed::default() };
        }
        journal::read(&file, &mut self.cursor, metadata.len(), |record| _ = self.session.apply(record))
    }

    /// Whether its burn rate and error window have run out, so that time alone changes nothing.
    fn is_settled(&self, now: Time) -> bool {
        now.since(self.session.active_at)
            > BURN_WINDOW.max(self.session.policy().error_window()) + Duration::from_secs(5)
    }
}

pub struct Sessions {
    state: StateDir,
    followed: BTreeMap<SessionId, Followed>,
    summaries: BTreeMap<SessionId, Arc<Summary>>,
    /// Past sessions that are yet to be read; `None` before they are listed.
    backlog: Option<Vec<SessionId>>,
    ranked: Option<Vec<Arc<Summary>>>,
    pub tenants: BTreeSet<TenantId>,
    /// By the session or folder that cannot be read.
    pub problems: BTreeMap<String, String>,
}

impl Sessions {
    /// Reads the live sessions only.
    pub fn open(state: StateDir, now: Time) -> Sessions {
        let (followed, summaries, tenants, problems) = Default::default();
        let mut sessions = Sessions { state, followed, summaries, backlog: None, ranked: None, tenants, problems };
        sessions.find_live(now);
        sessions
    }

    pub fn find_live(&mut self, now: Time) {
        for id in self.listed("live", self.state.maybe_live_ids()) {
            if !self.followed.contains_key(&id) {
                self.refresh(&id, now);
            }
        }
    }

    fn listed(&mut self, folder: &str, ids: io::Result<Vec<SessionId>>) -> Vec<SessionId> {
        self.problems.remove(&format!("/{folder}"));
        ids.unwrap_or_else(|error| {
            self.problems.insert(format!("/{folder}"), error.to_string());
            Vec::new()
        })
    }

    /// Reads past sessions for about this long. Returns whether all are read.
    pub fn read_history(&mut self, budget: Duration, now: Time) -> bool {
        let start = Instant::now();
        let mut backlog = self.backlog.take().unwrap_or_else(|| self.listed("sessions", self.state.session_ids()));
        while let Some(id) = backlog.pop_if(|_| start.elapsed() < budget) {
            if !self.summaries.contains_key(&id) {
                self.refresh(&id, now);
            }
        }
        self.backlog.insert(backlog).is_empty()
    }

    /// After changes were missed.
    pub fn rescan(&mut self, now: Time) {
        self.backlog = None;
        self.followed_ids().iter().for_each(|id| self.refresh(id, now));
        self.find_live(now);
    }

    /// Reads what is new in one session's journal.
    pub fn refresh(&mut self, id: &SessionId, now: Time) {
        let dir = self.state.session(id);
        let mut followed = self.followed.remove(id).unwrap_or_default();
        let is_new = followed.inode == 0;
        self.problems.remove(id.as_str());
        if let Err(error) = followed.read(&dir) {
            if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) {
                self.problems.insert(id.to_string(), format!("cannot read {}: {error}", dir.journal().display()));
            }
            self.summaries.remove(id);
            self.ranked = None;
            return;
        }
        // Its first record is on its way, and its mark in the live list will announce it.
        if followed.cursor.offset == 0 {
            return;
        }
        let was_live = std::mem::replace(&mut followed.is_live, store::is_live(&followed.session));
        followed.checked_at = now;
        if is_new || was_live != followed.is_live {
            self.tenants.extend(content::tenants(&dir).chain(followed.session.opening.tenant.clone()));
        }
        self.summarize(id, &followed, now);
        if followed.is_live || !followed.is_settled(now) {
            self.followed.insert(id.clone(), followed);
        }
    }

    fn summarize(&mut self, id: &SessionId, followed: &Followed, now: Time) {
        let summary = store::summarize(id, &followed.session, followed.is_live, now);
        if self.summaries.get(id).is_none_or(|known| **known != summary) {
            self.summaries.insert(id.clone(), Arc::new(summary));
            self.ranked = None;
        }
    }

    /// Call it once a second: windows slide, and a process can die without writing a word.
    pub fn tick(&mut self, now: Time) {
        let (mut quiet, busy): (Vec<_>, Vec<_>) =
            self.followed.iter().partition(|(_, followed)| followed.is_settled(now));
        quiet.sort_by_key(|(_, followed)| followed.checked_at);
        let due = busy.into_iter().chain(quiet.into_iter().take(LIVENESS_CHECKS_PER_TICK));
        due.map(|(id, _)| id.clone()).collect::<Vec<_>>().iter().for_each(|id| self.refresh(id, now));
    }

    pub fn get(&self, id: &SessionId) -> Option<&Arc<Summary>> {
        self.summaries.get(id)
    }

    pub fn followed_ids(&self) -> BTreeSet<SessionId> {
        self.followed.keys().cloned().collect()
    }

    /// Worst first.
    pub fn ranked(&mut self) -> &[Arc<Summary>] {
        self.ranked.get_or_insert_with(|| {
            let mut ranked: Vec<_> = self.summaries.values().cloned().collect();
            ranked.sort_by_cached_key(|summary| summary.rank());
            ranked
        })
    }
}
