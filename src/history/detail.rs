//! Caches the details of the one session whose page is open.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::sessions::Sessions;
use crate::domain::id::{ProcessId, SessionId};
use crate::domain::state::session::Session;
use crate::domain::view::detail::{SessionDetail, Trend};
use crate::domain::view::summary::Summary;
use crate::process::{Process, Tree};

const LEAST_PAUSE: Duration = Duration::from_millis(500);
/// The pause between updates, as a multiple of the time that one takes. Each reads the whole journal.
const PAUSE_PER_WORK: u32 = 10;
const MAX_PROCESSES: usize = 200;

pub struct DetailCache {
    pub detail: Arc<SessionDetail>,
    summary: Arc<Summary>,
    due: Instant,
}

impl DetailCache {
    /// The details of a session. `None` if its journal cannot be read, which `sessions` already reports.
    pub fn of(id: &SessionId, sessions: &Sessions, last: Option<DetailCache>) -> Option<DetailCache> {
        let (summary, start) = (sessions.get(id)?.clone(), Instant::now());
        let is_current = |last: &DetailCache| {
            let is_still = !summary.is_live && Arc::ptr_eq(&last.summary, &summary);
            last.detail.session == *id && (is_still || start < last.due)
        };
        last.filter(is_current).or_else(|| {
            let mut trend = Trend::default();
            let session = sessions.replay(id, &mut |step| trend.note(step.record.at, step.session)).ok()??;
            let processes = if summary.is_live { processes(&session) } else { Vec::new() };
            let detail = Arc::new(SessionDetail { session: id.clone(), trend: Arc::new(trend), processes });
            Some(DetailCache {
                detail,
                summary,
                due: Instant::now() + LEAST_PAUSE.max(start.elapsed() * PAUSE_PER_WORK),
            })
        })
    }
}

fn processes(session: &Session) -> Vec<(usize, String)> {
    // After the end, a supervisor's children belong to the retry.
    let roots: BTreeSet<ProcessId> = match &session.ended {
        Some((_, ending)) => ending.survivors.iter().copied().collect(),
        None => (session.opening.supervisor.into_iter().chain(session.agent))
            .chain(session.taps.iter().map(|tap| tap.process))
            .chain(session.servers.iter().copied())
            .collect(),
    };
    let members = Tree::of(|process| roots.contains(&process.id)).members;
    let is_top = |process: &&Process| members.iter().all(|other| other.id.pid != process.parent);
    let mut unvisited: Vec<(usize, &Process)> = members.iter().rev().filter(is_top).map(|top| (0, top)).collect();
    let mut listed = Vec::new();
    while let Some((depth, process)) = unvisited.pop_if(|_| listed.len() < MAX_PROCESSES) {
        listed.push((depth, process.describe()));
        let children = members.iter().rev().filter(|child| child.parent == process.id.pid);
        unvisited.extend(children.map(|child| (depth + 1, child)));
    }
    let rest = members.len().saturating_sub(listed.len());
    listed.extend((rest > 0).then(|| (0, format!("and {rest} more"))));
    listed
}
