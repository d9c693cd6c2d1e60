//! Follows the traffic of this machine's sessions, for `mcpops tail`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use super::sessions::Sessions;
use super::tail::Tail;
use crate::config::Config;
use crate::domain::id::{SessionId, TenantId};
use crate::domain::view::filter::Filter;
use crate::domain::view::summary::Coverage;
use crate::domain::view::traffic::Entry;
use crate::log::OrLog;
use crate::store::{self, StateDir, clock};

const POLL: Duration = Duration::from_millis(100);
/// Looking for new transcripts and ended sessions costs far more than a poll, so it is done less often.
const POLLS_PER_SCAN: u32 = 10;
/// How many past sessions are shown when no session is named.
pub const RECENT_SESSIONS: usize = 10;
/// How much of each journal's end is read when no session is named.
const RECENT_BYTES: u64 = 256 * 1024;

/// Follows one named session, or all live and recent ones.
pub struct Follower {
    pub sessions: Sessions,
    named: Option<SessionId>,
    tails: BTreeMap<SessionId, Tail>,
}

impl Follower {
    /// Finds the sessions. Their traffic is opened by `open_tails`.
    pub fn new(state: StateDir, config: &Config, named: Option<SessionId>) -> Follower {
        let mut sessions = Sessions::open(state, config, clock::now());
        sessions.read_recent(if named.is_some() { 0 } else { RECENT_SESSIONS }, named.as_ref(), clock::now());
        Follower { sessions, named, tails: BTreeMap::new() }
    }

    /// Returns whether there is any session to show. Fails if the named one does not exist.
    pub fn open_tails(&mut self) -> anyhow::Result<bool> {
        if let Some(id) = &self.named {
            self.tails.insert(id.clone(), Tail::open(self.sessions.existing(id)?, &self.sessions, u64::MAX)?);
        } else {
            let mut ids = recent_ids(&self.sessions.state)?;
            let observed = self.sessions.ranked().iter().filter(|session| session.coverage == Coverage::Observed);
            ids.extend(observed.map(|session| session.id.clone()));
            self.add(ids);
        }
        Ok(!self.tails.is_empty())
    }

    /// Passes each poll's finished entries to `show`, until the named session ends. With `is_once` it polls one time.
    /// The last poll includes the calls that are still pending.
    pub fn run(
        &mut self,
        filter: Option<&Filter>,
        is_once: bool,
        mut show: impl FnMut(Vec<(&SessionId, Entry)>) -> io::Result<()>,
    ) -> io::Result<()> {
        for poll in 0.. {
            self.sessions.read_purges(clock::now());
            let is_scan = poll % POLLS_PER_SCAN == 0;
            if is_scan && poll > 0 {
                self.sessions.rescan(clock::now());
                self.sessions.read_recent(0, self.named.as_ref(), clock::now());
            }
            if self.named.is_none() {
                let marked = self.sessions.state.maybe_live_ids()?;
                let live = self.sessions.ranked().iter().filter(|session| session.is_live);
                let ids = live.map(|session| session.id.clone()).chain(marked).collect();
                self.add(ids);
            }
            let has_ended = is_scan && self.named.as_ref().is_some_and(|id| self.has_ended(id));
            let is_last = is_once || has_ended;
            let mut ready = Vec::new();
            for (id, tail) in &mut self.tails {
                tail.read(&self.sessions)?;
                tail.traffic.abandon(|_| has_ended);
                let (pending, mut finished) =
                    tail.traffic.entries.drain(..).partition(|entry| entry.is_pending() && !is_last);
                tail.traffic.entries = pending;
                if let Some(filter) = filter.filter(|_| !finished.is_empty()) {
                    let tenant = tenant_of(id, &self.sessions);
                    finished.retain(|entry| filter.passes_under(tenant.as_ref(), entry, clock::now()));
                }
                ready.extend(finished.into_iter().map(|entry| (id, entry)));
            }
            show(ready)?;
            if is_last {
                break;
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    fn has_ended(&self, id: &SessionId) -> bool {
        !self.sessions.get(id).is_some_and(|session| session.is_live)
            && !self.sessions.state.session(id).load().is_ok_and(|session| store::is_live(&session))
    }

    /// Opens a tail for each session that has none, or whose id a new run has taken.
    fn add(&mut self, ids: Vec<SessionId>) {
        for id in ids {
            match self.tails.get_mut(&id) {
                Some(tail) if tail.is_replaced() => tail.reopen(&self.sessions).or_log("open a new run's journal"),
                Some(_) => {}
                None => {
                    let tail = Tail::open(self.sessions.state.session(&id), &self.sessions, RECENT_BYTES);
                    self.tails.extend(tail.map(|tail| (id, tail)));
                }
            }
        }
    }
}

/// Falls back on the journal, since a session's first calls can come before the next scan lists it.
fn tenant_of(id: &SessionId, sessions: &Sessions) -> Option<TenantId> {
    match sessions.get(id) {
        Some(session) => session.tenant.clone(),
        None => sessions.state.session(id).load().ok()?.opening.tenant,
    }
}

fn recent_ids(state: &StateDir) -> io::Result<Vec<SessionId>> {
    let mut ids = state.session_ids()?;
    ids.sort_by_cached_key(|id| {
        Reverse(state.session(id).journal().metadata().and_then(|journal| journal.modified()).ok())
    });
    ids.truncate(RECENT_SESSIONS);
    Ok(ids)
}
