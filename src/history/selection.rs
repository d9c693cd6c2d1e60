//! The sessions that a command may be for: the live ones, or those whose ids start with what was typed.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use super::run_ids;
use super::sessions::Sessions;
use crate::domain::id::{RunId, SessionId};
use crate::domain::state::session::Session;
use crate::domain::view::summary::Summary;
use crate::store::{self, Context, StateDir, clock, jobs};

/// A prefix with more candidates than this is ambiguous, without a look at any of them.
const MAX_CANDIDATES_READ: usize = 8;

/// The summaries of the live sessions that can be read, without their traffic. Counts and costs may be missing.
pub fn live_outlines(state: &StateDir) -> Vec<Arc<Summary>> {
    let summarize = |id: SessionId| {
        let dir = state.session(&id);
        let outline = dir.outline().ok().filter(store::is_live)?;
        // An outline does not say whether a placeholder has made calls.
        let session = if is_listed(&outline) { outline } else { dir.load().ok().filter(is_listed)? };
        Some(Arc::new(store::summarize(&id, &session, true, clock::now())))
    };
    let mut all: Vec<_> = state.maybe_live_ids().unwrap_or_default().into_iter().filter_map(summarize).collect();
    all.sort_by_cached_key(|summary| summary.rank());
    all
}

/// Whether a session appears in lists. A placeholder in which nothing has happened does not.
pub(super) fn is_listed(session: &Session) -> bool {
    let is_placeholder = session.opening.is_provisional || session.is_superseded;
    !is_placeholder || session.iterations > 0 || !session.detections.is_empty()
}

/// The sessions and conversations that `typed` may stand for, sorted. A journal with that very id is found at once,
/// and a run id gives the session that has it.
pub fn ids_starting_with(context: &Context, typed: &SessionId) -> io::Result<Vec<SessionId>> {
    // A job's whole name stands for no other session, even when none of its own is kept.
    let is_job = || {
        context.config.jobs.contains_key(typed)
            || jobs::with_id(context, typed).is_some_and(|job| context.config.jobs.contains_key(&job.name))
            || !jobs::restart_loops_named(context, typed).is_empty()
    };
    if context.state.session(typed).exists() || is_job() {
        return Ok(vec![typed.clone()]);
    }
    if let Some(run) = RunId::typed_as(typed) {
        return run_ids::session_of(context, &run).map(Vec::from_iter);
    }
    let mut sessions = Sessions::new(context.state.clone(), &context.config);
    sessions.transcripts.index.list();
    let all = context.state.session_ids()?.into_iter().chain(sessions.transcripts.index.conversations.keys().cloned());
    let ids: BTreeSet<SessionId> = all.filter(|id| id.as_str().starts_with(typed.as_str())).collect();
    if ids.contains(typed) {
        return Ok(vec![typed.clone()]);
    }
    // A placeholder, or a conversation that a run owns whole, is in no list and so makes no prefix ambiguous.
    if (2..=MAX_CANDIDATES_READ).contains(&ids.len()) {
        for id in &ids {
            sessions.read_recent(0, Some(id), clock::now());
        }
        let is_shown = |id: &&SessionId| sessions.get(id).is_some() || sessions.problems.contains_key(id.as_str());
        let shown: Vec<SessionId> = ids.iter().filter(is_shown).cloned().collect();
        if !shown.is_empty() {
            return Ok(shown);
        }
    }
    Ok(Vec::from_iter(ids))
}
