//! SESSION arguments, which may be the start of an id.

use anyhow::ensure;

use super::output;
use crate::backend::Backend;
use crate::domain::id::SessionId;
use crate::domain::view::prefix::is_sibling;

/// The whole id, for a command that only reads. A note says what a prefix stands for.
pub fn noted(backend: &Backend, typed: &SessionId) -> anyhow::Result<SessionId> {
    let id = backend.whole_id(typed)?;
    if let Some(expansion) = expansion(typed, &id) {
        output::note(expansion);
    }
    Ok(id)
}

/// The whole id, for an action whose plan nobody reads first. A script that names a session which has gone must not hit
/// the next one of its series.
pub fn unconfirmed(backend: &Backend, typed: &SessionId) -> anyhow::Result<SessionId> {
    let id = backend.whole_id(typed)?;
    ensure!(!is_sibling(typed, &id), "there is no session `{typed}`; if you mean `{id}`, give its whole id");
    Ok(id)
}

/// Says what a prefix stands for. `None` if the whole id was typed.
pub fn expansion(typed: &SessionId, id: &SessionId) -> Option<String> {
    (typed != id).then(|| format!("`{typed}` stands for the session {id}."))
}
