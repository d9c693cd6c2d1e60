//! Joining a session as a tap, and never one of another tenant or a job of another run.

use std::sync::Arc;

use crate::domain::event::{Identity, Opening, Tap};
use crate::domain::id::RunId;
use crate::domain::id::{Name, ProcessId, SessionId, TenantId};
use crate::domain::state::session::Session;
use crate::history::jobs::live_run;
use crate::history::run_ids;
use crate::log::OrLog;
use crate::process;
use crate::recorder::Recorder;
use crate::store::budgets::Payer;
use crate::store::{self, Context, OpenError, Reuse, opening};

pub fn tap(server: &Name, host: Option<ProcessId>, is_shared: bool) -> Tap {
    Tap {
        writer: Recorder::new_writer(),
        server: server.clone(),
        process: process::current(),
        host,
        is_shared,
        port: None,
        tenant: None,
    }
}

/// Joins a tap's first session. It fails if the operator named that session, and it belongs to another tenant.
pub fn join_first(context: &Context, id: &SessionId, opening: Opening, tap: Tap) -> Result<Arc<Recorder>, OpenError> {
    match opening.identity {
        Identity::Explicit | Identity::Run => open(context, id, &opening, &tap),
        Identity::Job | Identity::Host | Identity::Ancestor => Ok(join(context, id, opening, tap)),
    }
}

/// Joins the session `id`. Where that belongs to another tenant it joins `ID+TENANT`, and where it is a live job of
/// another run, `ID+RUN`.
pub fn join(context: &Context, id: &SessionId, opening: Opening, tap: Tap) -> Arc<Recorder> {
    let mut id = id.clone();
    let going_on = |id: &SessionId| context.state.session(id).load().ok().filter(store::goes_on);
    loop {
        if opening.identity == Identity::Job && opening.parent.is_none() {
            free_for_next_run(context, &id);
        }
        let for_tenant = separate_id(context, &id, opening.tenant.as_ref());
        let for_run = opening.parent.as_ref().map(|run| SessionId::for_name(&format!("{id}+{}", run.id)));
        let is_ours = |id: &&SessionId| going_on(id).is_some_and(|job| job.opening.parent == opening.parent);
        // A separate session is kept even when `id` is free again, or it would lose its counts and its kill.
        id = if let Some(separate) = for_run.as_ref().filter(is_ours) {
            separate.clone()
        } else if going_on(&for_tenant).is_some_and(|job| !job.opening.is_of_other_run(&opening)) {
            for_tenant
        } else {
            match open(context, &id, &opening, &tap) {
                Ok(recorder) => return recorder,
                Err(OpenError::Live(_)) => for_run.unwrap_or(for_tenant),
                Err(_) => for_tenant,
            }
        };
    }
}

/// Frees the name of a killed job whose run is over, while a retry of that run or a later run of its name is live. A
/// proxy outside them cannot tell whose a request is, and would refuse the new run's.
pub fn free_for_next_run(context: &Context, id: &SessionId) {
    let dir = context.state.session(id);
    let Ok(job) = dir.outline() else { return };
    let Some(parent) = job.ended_run_if_killed() else { return };
    let name = Payer::job_of_parent(&context.state, parent).unwrap_or_else(|| parent.id.clone());
    let earlier_tenant = || {
        let earlier = run_ids::session_of(context, &RunId::new(parent.run)).ok()??;
        context.state.session(&earlier).outline().ok()?.opening.tenant
    };
    let is_successor = |Session { opening: run, .. }: &Session| {
        let is_for = |tenant: Option<&TenantId>| opening::is_same_tenant(context, run.tenant.as_ref(), tenant);
        let may_be_its =
            || run.tenant.is_none() || is_for(job.opening.tenant.as_ref()) || is_for(earlier_tenant().as_ref());
        run.supervisor.is_some() && run.run != parent.run && may_be_its()
    };
    if live_run(&context.state, &name).is_some_and(|(_, run)| is_successor(&run)) {
        opening::free_name(context, &dir, &job).or_log("free the name of a killed job");
    }
}

pub fn separate_id(context: &Context, id: &SessionId, tenant: Option<&TenantId>) -> SessionId {
    let tenant = tenant.map_or("no-tenant", |tenant| context.config.tenants.canonical(tenant.as_str()));
    SessionId::for_name(&format!("{id}+{tenant}"))
}

fn open(context: &Context, id: &SessionId, opening: &Opening, tap: &Tap) -> Result<Arc<Recorder>, OpenError> {
    let tap = Tap { tenant: opening.tenant.clone(), ..tap.clone() };
    Recorder::open(context, id, opening.clone(), Reuse::of(opening.identity), Some(tap)).map(Arc::new)
}
