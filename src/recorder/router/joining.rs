//! Joining a session as a tap, and never one of another tenant.

use std::sync::Arc;

use crate::domain::event::{Identity, Opening, Tap};
use crate::domain::id::{Fingerprint, Name, ProcessId, SessionId, TenantId};
use crate::process;
use crate::recorder::Recorder;
use crate::store::{self, Context, OpenError, Reuse};

pub fn tap(server: &Name, host: Option<ProcessId>, is_shared: bool) -> Tap {
    Tap {
        writer: Recorder::new_writer(),
        server: server.clone(),
        process: process::current(),
        host,
        is_shared,
        port: None,
    }
}

/// Joins a tap's first session. It fails if the operator named that session, and it belongs to another tenant.
pub fn join_first(context: &Context, id: &SessionId, opening: Opening, tap: Tap) -> Result<Arc<Recorder>, OpenError> {
    match opening.identity {
        Identity::Explicit | Identity::Run => open(context, id, &opening, &tap),
        Identity::Job | Identity::Host | Identity::Ancestor => Ok(join(context, id, opening, tap)),
    }
}

/// Joins the session `id`, or `ID+TENANT` where `id` belongs to another tenant.
pub fn join(context: &Context, id: &SessionId, opening: Opening, tap: Tap) -> Arc<Recorder> {
    let mut id = id.clone();
    loop {
        let separate = separate_id(context, &id, opening.tenant.as_ref());
        // A tenant keeps its separate session even when `id` is free again, or it would lose its counts and its kill.
        let is_separate = context.state.session(&separate).load().is_ok_and(|session| store::goes_on(&session));
        if !is_separate && let Ok(recorder) = open(context, &id, &opening, &tap) {
            return recorder;
        }
        id = separate;
    }
}

pub fn separate_id(context: &Context, id: &SessionId, tenant: Option<&TenantId>) -> SessionId {
    let tenant = tenant.map_or("no-tenant", |tenant| context.config.tenants.canonical(tenant.as_str()));
    id_for(&format!("{id}+{tenant}"))
}

/// The name itself if it is a valid id, or else an id that resembles it and is the same each time.
pub fn id_for(name: &str) -> SessionId {
    name.parse().unwrap_or_else(|_| SessionId::derived(name, &format!("-{:08x}", Fingerprint::of(name).0 >> 32)))
}

fn open(context: &Context, id: &SessionId, opening: &Opening, tap: &Tap) -> Result<Arc<Recorder>, OpenError> {
    // A tap that joins the run's own session must not make the run its own parent.
    let parent = opening.parent.clone().filter(|parent| parent.id != *id);
    let opening = Opening { parent, ..opening.clone() };
    Recorder::open(context, id, opening.clone(), Reuse::of(opening.identity), Some(tap.clone())).map(Arc::new)
}
