//! Finds the session that has a run id now.

use std::io;

use super::sessions::Sessions;
use crate::domain::id::{Fingerprint, RunId, SessionId};
use crate::store::Context;

/// The present id of the run, if it is kept. Only the first record of each journal is read, those of live sessions
/// first.
pub fn session_of(context: &Context, run: &RunId) -> io::Result<Option<SessionId>> {
    let state = &context.state;
    let is_run = |id: &SessionId| state.session(id).opened().is_ok_and(|session| session.run_id(id) == *run);
    if let Some(id) = state.maybe_live_ids()?.into_iter().chain(state.session_ids()?).find(is_run) {
        return Ok(Some(id));
    }
    let mut sessions = Sessions::new(state.clone(), &context.config);
    sessions.transcripts.index.list();
    let mut conversations = sessions.transcripts.index.conversations.keys();
    Ok(conversations.find(|id| RunId::new(Fingerprint::of(id.as_str())) == *run).cloned())
}
