//! The blast radius of an incident, or of a whole session.

use anyhow::Context as _;

use super::incidents::Incidents;
use super::selection::ids_starting_with;
use super::sessions::Sessions;
use super::writes;
use crate::domain::event::detection::Kind;
use crate::domain::id::SessionId;
use crate::domain::state::session::Session;
use crate::domain::view::prefix;
use crate::domain::view::writes::Radius;
use crate::store::{Context, incidents};

/// The writes that may be affected. `subject` is the id of a session or of an incident, or the start of a
/// session's id.
pub fn of(context: &Context, subject: &str) -> anyhow::Result<Radius> {
    let session_named = subject.parse::<SessionId>().ok().filter(|id| context.state.session(id).exists());
    let incident = session_named
        .is_none()
        .then(|| Incidents::open(context).all.iter().find(|incident| incident.id == subject).cloned())
        .flatten();
    let id: SessionId = match &incident {
        Some(incident) => incident.session_id().with_context(|| format!("incident {subject} names no session"))?,
        None => {
            let typed = subject.parse()?;
            prefix::choose(&typed, ids_starting_with(context, &typed)?)?
        }
    };
    let sessions = Sessions::of_one(context.state.clone(), &context.config, &id);
    let dir = sessions.existing(&id)?;
    // Without a journal there is no suspect reply, since only a tap checks tenants.
    let session = if dir.exists() { dir.load()? } else { Session::default() };
    let suspect = session.detections.iter().find(|recorded| {
        let fault = &recorded.1;
        let is_this =
            incident.as_ref().is_some_and(|incident| incidents::path_for(context, &session, recorded) == incident.path);
        is_this && matches!(fault.kind, Kind::TenantMismatch | Kind::RetiredTenant)
    });
    let writes = writes::for_display(&sessions, &dir, suspect.and_then(|(_, fault)| fault.evidence))?;
    Ok(Radius { session: id, since: suspect.map(|(at, _)| *at), writes })
}
