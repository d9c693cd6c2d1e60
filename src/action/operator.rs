//! Plans, checks, audits and runs actions on this machine.

use anyhow::{Context as _, bail, ensure};

use super::{
    Act, Target, contain, incident, install, kill, preflight, purge, recover, retire, review, rollback, several,
};
use crate::domain::event::Actor;
use crate::domain::id::{Fingerprint, Name};
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Progress, Request};
use crate::store::{Context, audit, incidents};

/// Acts on this machine.
#[derive(Clone, Debug)]
pub struct Operator {
    context: Context,
    read_only: bool,
    asker: Option<Asker>,
}

/// Someone who asks from another machine.
#[derive(Clone, Debug)]
pub struct Asker {
    pub person: Name,
    pub request: Name,
}

impl Operator {
    pub fn new(context: Context, read_only: bool) -> Operator {
        Operator { context, read_only, asker: None }
    }

    pub fn on_behalf_of(asker: Asker, context: Context) -> Operator {
        Operator { context, read_only: false, asker: Some(asker) }
    }

    /// This operator on the config as it is now. A broken config stops only the actions that depend on it.
    fn current(&self, request: &Request) -> anyhow::Result<Operator> {
        match self.context.reload() {
            Ok(context) => Ok(Operator { context, ..self.clone() }),
            Err(error) if depends_on_config(request) => Err(error.into()),
            Err(_) => Ok(self.clone()),
        }
    }

    /// Ties a plan's target to the config that it was made on, if its action depends on that.
    fn with_config(&self, request: &Request, target: Fingerprint) -> Fingerprint {
        if depends_on_config(request) { target.and(self.context.config_fingerprint()) } else { target }
    }
}

/// Whether the config decides what the action does. The parts of an action on several sessions answer for themselves.
fn depends_on_config(request: &Request) -> bool {
    !matches!(
        request,
        Request::Kill { .. }
            | Request::KillOrphans
            | Request::Contain { .. }
            | Request::Review { .. }
            | Request::Incident { .. }
            | Request::Several(_)
            | Request::Planned { .. }
            | Request::FleetWide(_)
    )
}

impl Act for Operator {
    fn plan(&self, request: &Request) -> anyhow::Result<Plan> {
        let current = self.current(request)?;
        let plan = current.make_plan(request)?;
        Ok(Plan { target: current.with_config(request, plan.target), ..plan })
    }

    fn execute(
        &self,
        plan: &Plan,
        reason: Option<&str>,
        progress: &mut (dyn FnMut(Progress) + Send),
    ) -> anyhow::Result<Outcome> {
        self.current(&plan.request)?.run_audited(plan, reason, progress)
    }
}

impl Operator {
    fn make_plan(&self, request: &Request) -> anyhow::Result<Plan> {
        let context = &self.context;
        match request {
            Request::Install { .. } | Request::Uninstall { .. } => install::plan(context, request),
            Request::Kill { session, reach } => kill::plan(context, &Target::outline(context, session)?, *reach),
            Request::KillOrphans => kill::orphans::plan(&context.state),
            Request::Recover { session, without, task, instructions } => {
                recover::plan(context, &Target::load(context, session)?, *without, task.as_deref(), instructions)
            }
            Request::Contain { session, how } => contain::plan(&contain::target(context, session, how)?, how),
            Request::Review { session, approve } => review::plan(&Target::load(context, session)?, *approve),
            Request::LiftGate { server, tool } => review::plan_lift(context, server, tool),
            Request::Rollback { session } => rollback::plan(context, &Target::load(context, session)?),
            Request::Incident { id, how } => incident::plan(context, id, how),
            Request::Preflight { server } => preflight::plan(context, server.as_ref()),
            Request::AcceptDrift { server } => preflight::accept::plan(context, server),
            Request::Several(requests) => several::plan(self, requests),
            Request::Planned { parts, .. } => several::plan_again(self, parts),
            Request::FleetWide(request) => self.plan(request),
            Request::Purge { tenant, scope } => purge::plan(context, tenant, scope),
            Request::Reinstate { tenant } => purge::reinstate::plan(context, tenant),
            Request::RetireMachine { machine, joined_at } => retire::plan(context, machine, *joined_at),
        }
    }

    /// Runs a plan, unless its target has changed.
    fn run_audited(
        &self,
        plan: &Plan,
        reason: Option<&str>,
        progress: &mut (dyn FnMut(Progress) + Send),
    ) -> anyhow::Result<Outcome> {
        let (verb, target) = (plan.request.verb(), plan.request.target());
        ensure!(!self.read_only, "this console is read-only, so it cannot {verb}");
        if let Request::Planned { parts, unreached } = &plan.request {
            return Ok(several::run(self, parts, unreached, reason));
        }
        ensure!(plan.consent != Consent::Task, "{target} read its task on stdin; give the task again with --task");
        ensure!(!matches!(plan.consent, Consent::Blocked { .. }), "a check failed, so nothing was done");
        let current = match &plan.request {
            Request::Purge { tenant, scope } => purge::recheck(&self.context, tenant, scope)?,
            request => self.make_plan(request)?.target,
        };
        if self.with_config(&plan.request, current) != plan.target {
            let or_config = if depends_on_config(&plan.request) { " or the config" } else { "" };
            bail!("{target}{or_config} has changed since that plan was made, so nothing was done; look at it again");
        }
        let mut intent = audit::Entry::intent(verb, target, reason, &plan.title);
        if let Some(Asker { person, request }) = self.asker.clone() {
            (intent.user, intent.sudo_user, intent.request) = (person, None, Some(request));
        }
        let audited = intent
            .append(&self.context.state)
            .with_context(|| format!("cannot write {}", self.context.state.audit_log().display()));
        let audited = match plan.request.is_urgent() {
            true => audited,
            false => {
                Ok(audited.with_context(|| format!("cannot {verb} without an audit record, so nothing was done"))?)
            }
        };

        let mut result = self.run(&plan.request, current, Actor::Operator(intent.person().clone()), reason, progress);
        let entry = match &result {
            Ok(outcome) => intent.outcome(outcome.verified, &outcome.summary),
            Err(error) => intent.outcome(false, &format!("{error:#}")),
        };
        if let Some(session) = plan.request.session().and_then(|id| self.context.state.session(id).outline().ok()) {
            incidents::log_action(&self.context, &session, &entry);
        }
        if let (Ok(outcome), Err(error)) = (&mut result, audited.and_then(|()| Ok(entry.append(&self.context.state)?)))
        {
            outcome.lines.push(Line::Warning(format!("this is missing from the audit log: {error:#}")));
        }
        result
    }

    fn run(
        &self,
        request: &Request,
        planned: Fingerprint,
        by: Actor,
        reason: Option<&str>,
        progress: &mut dyn FnMut(Progress),
    ) -> anyhow::Result<Outcome> {
        let context = &self.context;
        match request {
            Request::Install { .. } | Request::Uninstall { .. } => install::run(context, request),
            Request::Kill { session, reach } => kill::run(context, &Target::outline(context, session)?, *reach, by),
            Request::KillOrphans => Ok(kill::orphans::run(&context.state)),
            Request::Recover { session, without, task, instructions } => {
                recover::run(context, session, planned, *without, task.as_deref(), instructions, by)
            }
            Request::Contain { session, how } => {
                contain::run(context, &contain::target(context, session, how)?, how, by)
            }
            Request::Review { session, approve } => {
                review::run(context, &Target::load(context, session)?, *approve, by)
            }
            Request::LiftGate { server, tool } => review::lift(context, server, tool),
            Request::Rollback { session } => rollback::run(context, &Target::load(context, session)?, progress),
            Request::Incident { id, how } => incident::run(context, id, how, &by, reason),
            Request::Preflight { server } => preflight::run(context, server.as_ref()),
            Request::AcceptDrift { server } => preflight::accept::run(context, server),
            Request::Several(_) | Request::Planned { .. } | Request::FleetWide(_) => {
                bail!("each part of this action must be planned first")
            }
            Request::Purge { tenant, scope } => purge::run(context, tenant, scope, &by, reason, progress),
            Request::Reinstate { tenant } => purge::reinstate::run(context, tenant),
            Request::RetireMachine { machine, joined_at } => retire::run(context, machine, *joined_at),
        }
    }
}
