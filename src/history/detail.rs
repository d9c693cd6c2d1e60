//! Follows the details of the one session whose page is open.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::sessions::Sessions;
use super::story::StoryReader;
use crate::domain::id::{ProcessId, SessionId};
use crate::domain::state::session::Session;
use crate::domain::view::detail::SessionDetail;
use crate::domain::view::summary::Summary;
use crate::process::{Process, Tree};

const LEAST_PAUSE: Duration = Duration::from_millis(500);
/// The pause between updates, as a multiple of the time that one takes.
const PAUSE_PER_WORK: u32 = 10;
const MAX_PROCESSES: usize = 200;

pub struct DetailCache {
    /// A new `Arc` whenever the details change.
    pub detail: Arc<SessionDetail>,
    reader: StoryReader,
    /// The session's summary when the details were made. `None` before that.
    summary: Option<Arc<Summary>>,
    due: Instant,
}

impl DetailCache {
    /// The details of a session. It reads on from `last`, if that is the same session's. `None` if its journal cannot
    /// be read, which `sessions` already reports.
    pub fn of(id: &SessionId, sessions: &Sessions, last: Option<DetailCache>) -> Option<DetailCache> {
        let (summary, start) = (sessions.get(id)?.clone(), Instant::now());
        let mut cache = last.filter(|last| last.detail.session == *id).unwrap_or_else(|| {
            let (trend, processes, story) = Default::default();
            let detail = Arc::new(SessionDetail { session: id.clone(), trend, processes, story });
            DetailCache { detail, reader: StoryReader::new(sessions.state.session(id)), summary: None, due: start }
        });
        // An action does not wait for the pause, since it may be a purge.
        let has_action = cache.reader.read_actions(sessions);
        let has_changed = cache.summary.as_ref().is_none_or(|known| !Arc::ptr_eq(known, &summary));
        if !has_action && (start < cache.due || !summary.is_live && !has_changed) {
            return Some(cache);
        }
        let mut detail = SessionDetail::clone(&cache.detail);
        if cache.reader.read(sessions, has_changed).ok()? || has_action {
            detail.trend = Arc::new(cache.reader.timeline.trend().clone());
            detail.story = Some(Arc::new(cache.reader.story(sessions, &summary)));
        }
        detail.processes = if summary.is_live { processes(cache.reader.timeline.session()) } else { Vec::new() };
        if detail != *cache.detail {
            cache.detail = Arc::new(detail);
        }
        // The first reading is of the whole session, and so says nothing of the next.
        let work = if cache.summary.replace(summary).is_some() { start.elapsed() } else { Duration::ZERO };
        cache.due = Instant::now() + LEAST_PAUSE.max(work * PAUSE_PER_WORK);
        Some(cache)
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
