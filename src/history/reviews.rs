//! The writes that wait for a person.

use std::io;

use serde::{Deserialize, Serialize};

use crate::domain::event::ToolRef;
use crate::domain::id::{SessionId, TenantId};
use crate::domain::time::Time;
use crate::store::{self, StateDir, reviews};

#[derive(Serialize, Deserialize)]
pub struct Pending {
    pub session: SessionId,
    pub tenant: Option<TenantId>,
    pub tool: ToolRef,
    pub since: Time,
    /// The whole arguments, as the agent sent them.
    pub arguments: String,
}

pub fn pending(state: &StateDir) -> io::Result<Vec<Pending>> {
    let of_session = |id: SessionId| {
        let dir = state.session(&id);
        let session = dir.load().ok().filter(|session| session.killed.is_none() && store::is_live(session))?;
        let review = session.reviews.pending_review()?;
        let arguments = std::fs::read(reviews::arguments_path(&dir, &session, &review.call)).unwrap_or_default();
        Some(Pending {
            session: id,
            tenant: review.call.tenant.clone().or(session.opening.tenant.clone()),
            tool: review.call.tool(),
            since: review.since,
            arguments: String::from_utf8_lossy(&arguments).into_owned(),
        })
    };
    Ok(state.maybe_live_ids()?.into_iter().filter_map(of_session).collect())
}
