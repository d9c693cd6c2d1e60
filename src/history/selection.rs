//! The live sessions that an action may be for, found without reading their traffic.

use std::sync::Arc;

use crate::domain::id::SessionId;
use crate::domain::state::session::Session;
use crate::domain::view::summary::Summary;
use crate::store::{self, StateDir, clock};

/// The summaries of the live sessions that can be read. Their counts and costs may be missing.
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
