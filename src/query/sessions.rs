//! The summaries of sessions, worst first.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{AnyQuery, Listed, Query, rows};
use crate::domain::id::MachineId;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::summary::Summary;
use crate::history::sessions::Sessions;
use crate::store::{Context, clock};

/// Every session that is kept, live or ended.
pub struct AllSessions;

impl Query for AllSessions {
    type Answer = Vec<Arc<Summary>>;

    fn run(&self, context: &Context) -> anyhow::Result<Listed<Self::Answer>> {
        Ok(listed(Sessions::with_history(context)))
    }

    fn wire_form(&self) -> AnyQuery {
        AnyQuery::Sessions
    }

    fn merge(&self, parts: Vec<(MachineId, Self::Answer)>) -> Self::Answer {
        let mut all = rows(parts, |session, machine| Arc::new(Arc::unwrap_or_clone(session).on(machine)));
        all.sort_by_cached_key(|session| session.rank());
        all
    }

    fn add_published(all: &mut Self::Answer, fleet: &Snapshot, silent: &BTreeSet<MachineId>) {
        let is_silent = |session: &&Arc<Summary>| session.id.machine().is_some_and(|it| silent.contains(&it));
        all.extend(fleet.sessions.iter().filter(is_silent).cloned());
        all.sort_by_cached_key(|session| session.rank());
    }
}

/// The sessions that may be live on this machine. It is no `Query`, since a fleet's come from the bucket.
pub fn maybe_live(context: &Context) -> Listed<Vec<Arc<Summary>>> {
    let now = clock::now();
    let mut sessions = Sessions::open(context.state.clone(), &context.config, now);
    sessions.read_recent(0, None, now);
    sessions.read_runs_and_jobs(now);
    listed(sessions)
}

fn listed(mut sessions: Sessions) -> Listed<Vec<Arc<Summary>>> {
    let all = sessions.ranked().to_vec();
    Listed {
        warnings: Vec::from_iter(sessions.state.full_disk_warning()),
        place: sessions.state.path().display().to_string(),
        ..Listed::from_sessions(all, &sessions)
    }
}
