//! Turns a run id, or the start of a session's id, into the session's whole id.

use super::Backend;
use crate::domain::id::{RunId, SessionId};
use crate::domain::view::prefix;
use crate::history::selection::ids_starting_with;

impl Backend {
    /// The session that has this id, or the only one whose id starts with it. Otherwise `typed` is returned, unless
    /// several ids start with it.
    pub fn whole_id(&self, typed: &SessionId) -> anyhow::Result<SessionId> {
        let ids = match (self, typed.machine()) {
            (Backend::Local { context, .. }, None) => ids_starting_with(context, typed)?,
            (Backend::Fleet(fleet), Some(machine)) => fleet.ids_starting_with(&machine, &typed.local()),
            (Backend::Fleet(fleet), None) if RunId::typed_as(typed).is_some() => fleet.sessions_with_run_id(typed),
            _ => Vec::new(),
        };
        Ok(prefix::choose(typed, ids)?)
    }
}
