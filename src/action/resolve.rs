//! Resolves a request to its target, once. The plan describes that target, and the run acts on the same value.

use anyhow::{Context as _, bail};

use super::{
    Target, contain, incident, install, kill, killed_job, order, preflight, purge, recover, rerun, restart_loop,
    retire, review, rollback, silence,
};
use crate::domain::event::Actor;
use crate::domain::id::Fingerprint;
use crate::domain::view::plan::{Containment, Outcome, Plan, Progress, Request};
use crate::store::{Context, descendants};

/// What a run needs besides its target.
pub struct Execution<'a> {
    pub by: Actor,
    pub reason: Option<&'a str>,
    pub progress: &'a mut dyn FnMut(Progress),
}

/// Acts on the target that it holds.
pub type Run<'a> = Box<dyn FnOnce(Execution<'_>) -> anyhow::Result<Outcome> + 'a>;

/// The request's plan, and the run that carries it out. Nothing changes until the run is called.
pub fn plan<'a>(context: &'a Context, request: &'a Request) -> anyhow::Result<(Plan, Run<'a>)> {
    Ok(match request {
        Request::Install { .. } | Request::Uninstall { .. } => {
            let survey = install::Survey::take(context, request)?;
            (install::plan(request, &survey), Box::new(move |_| install::run(context, request, &survey)))
        }
        Request::Kill { session, reach } => {
            let target = Target::outline(context, session)?;
            let (plan, hosts) = kill::plan(context, &target, *reach)?;
            (plan, Box::new(move |it| kill::run(context, &target, &hosts, it.by)))
        }
        Request::KillOrphans => {
            let orphans = descendants::orphans(&context.state);
            (kill::orphans::plan(&orphans)?, Box::new(move |_| Ok(kill::orphans::run(&orphans))))
        }
        Request::Recover { session, without, task, instructions } => {
            let (target, task) = (Target::load(context, session)?, task.as_deref());
            let plan = recover::plan(context, &target, without.as_ref(), task, instructions)?;
            let planned = plan.target;
            let run = move |it: Execution<'_>| {
                let without = without.as_ref().context("no retry was chosen, so nothing was started")?;
                recover::run(context, &target, planned, without, task, instructions, it.by)
            };
            (plan, Box::new(run))
        }
        Request::Rerun { session } => {
            let rerun = rerun::Rerun::of(context, session)?;
            (rerun.plan(request), Box::new(move |_| rerun::run(context, &rerun)))
        }
        Request::Contain { session, how: Containment::Release }
            if let Some(job) = restart_loop::job_named(context, session) =>
        {
            (restart_loop::plan(context, request, &job)?, Box::new(move |it| restart_loop::run(context, &job, &it.by)))
        }
        Request::Contain { session, how: Containment::Release }
            if let Some(job) = killed_job::named(context, session) =>
        {
            (killed_job::plan(context, request, &job)?, Box::new(move |_| killed_job::run(context, &job)))
        }
        Request::Contain { session, how } => {
            let target = contain::target(context, session, how)?;
            (contain::plan(context, &target, how)?, Box::new(move |it| contain::run(context, &target, how, it.by)))
        }
        Request::Order { selector, stop: Some(stop), .. } => {
            (order::plan(context, selector, *stop)?, Box::new(move |it| order::run(context, selector, *stop, &it.by)))
        }
        Request::Order { selector, stop: None, keeps_holds, .. } => {
            let lifting = order::Lifting::of(context, selector, *keeps_holds)?;
            (lifting.plan(selector), Box::new(move |it| lifting.run(context, selector, &it.by)))
        }
        Request::Review { session, approve } => {
            let target = Target::load(context, session)?;
            (review::plan(&target, *approve)?, Box::new(move |it| review::run(context, &target, *approve, it.by)))
        }
        Request::ExtendBudget { budget, limit } => {
            let change = super::budget::Change::of(context, budget, *limit)?;
            (super::budget::plan(context, request, &change)?, Box::new(move |_| super::budget::run(context, &change)))
        }
        Request::LiftGate { server, tool } => {
            let gates = review::gates_named(context, server, tool)?;
            (review::plan_lift(context, server, tool)?, Box::new(move |_| review::lift(context, server, tool, &gates)))
        }
        Request::Rollback { session } => {
            let target = Target::load(context, session)?;
            (rollback::plan(context, &target)?, Box::new(move |it| rollback::run(context, &target, it.progress)))
        }
        Request::Incident { id, how } => {
            (incident::plan(context, id, how)?, Box::new(move |it| incident::run(context, id, how, &it.by, it.reason)))
        }
        Request::Silence { id, terms: Some(terms) } => (
            silence::plan(context, id, terms)?,
            Box::new(move |it| silence::run(context, id, terms, &it.by, it.reason)),
        ),
        Request::Silence { id, terms: None } => {
            (silence::plan_undo(context, id)?, Box::new(move |_| silence::undo(context, id)))
        }
        Request::Preflight { server } => {
            let servers = preflight::chosen(context, server.as_ref())?;
            (preflight::plan(server.as_ref(), &servers)?, Box::new(move |_| Ok(preflight::run(context, &servers))))
        }
        Request::AcceptDrift { server } => {
            let changes = preflight::accept::pending(context, server)?;
            let plan = preflight::accept::plan(context, server, &changes)?;
            (plan, Box::new(move |_| preflight::accept::run(context, server, &changes)))
        }
        Request::Purge { tenant, scope } => {
            let subject = purge::Subject::of(context, tenant, scope)?;
            let plan = purge::plan(context, tenant, scope, &subject)?;
            (plan, Box::new(move |it| purge::run(context, tenant, scope, &subject, &it.by, it.reason, it.progress)))
        }
        Request::Reinstate { tenant } => {
            let retirement = purge::reinstate::retirement_of(context, tenant)?;
            let plan = purge::reinstate::plan(tenant, &retirement);
            (plan, Box::new(move |_| purge::reinstate::run(context, tenant, &retirement)))
        }
        Request::RetireMachine { machine, joined_at } => {
            (retire::plan(context, machine, *joined_at)?, Box::new(move |_| retire::run(context, machine, *joined_at)))
        }
        Request::Several(_) | Request::Planned { .. } | Request::FleetWide(_) => {
            bail!("each part of this action must be planned first")
        }
    })
}

/// The target's fingerprint just before a run, and that run. A purge skips the scan of its plan, which can take minutes.
pub fn recheck<'a>(context: &'a Context, request: &'a Request) -> anyhow::Result<(Fingerprint, Run<'a>)> {
    let Request::Purge { tenant, scope } = request else {
        return plan(context, request).map(|(plan, run)| (plan.target, run));
    };
    let subject = purge::Subject::of(context, tenant, scope)?;
    let current = purge::recheck(context, scope, &subject)?;
    Ok((current, Box::new(move |it| purge::run(context, tenant, scope, &subject, &it.by, it.reason, it.progress))))
}
