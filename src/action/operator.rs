//! Plans, checks, audits and runs actions on this machine.

use anyhow::{Context as _, ensure};
use tracing::debug;

use super::resolve::{self, Execution, Run};
use super::{Act, several};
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

/// The person who sent a request from another machine, and that request's id.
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

/// Whether the config decides what the action does. An action on several sessions is checked part by part.
fn depends_on_config(request: &Request) -> bool {
    !matches!(
        request,
        Request::Kill { .. }
            | Request::KillOrphans
            | Request::Contain { .. }
            | Request::Order { .. }
            | Request::Review { .. }
            | Request::Incident { .. }
            | Request::Silence { .. }
            | Request::Several(_)
            | Request::Planned { .. }
            | Request::FleetWide(_)
    )
}

impl Act for Operator {
    fn plan(&self, request: &Request) -> anyhow::Result<Plan> {
        let current = self.current(request)?;
        let planned = match request {
            Request::Several(requests) => several::plan(&current, requests),
            Request::Planned { parts, .. } => several::plan_again(&current, parts),
            Request::FleetWide(request) => current.plan(request),
            _ => resolve::plan(&current.context, request).map(|(plan, _)| plan),
        };
        debug!(action = request.verb(), on = request.target(), is_possible = planned.is_ok(), "planned");
        planned.map(|plan| Plan { target: current.with_config(request, plan.target), ..plan })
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
    /// Runs a plan, unless its target has changed.
    fn run_audited(
        &self,
        plan: &Plan,
        reason: Option<&str>,
        progress: &mut (dyn FnMut(Progress) + Send),
    ) -> anyhow::Result<Outcome> {
        let (action, on, state) = (plan.request.verb(), plan.request.target(), &self.context.state);
        ensure!(!self.read_only, "this console is read-only, so it cannot {action}");
        if let Request::Planned { parts, unreached } = &plan.request {
            return Ok(several::run(self, parts, unreached, reason));
        }
        let run = self.check(plan);
        debug!(action, on, is_unchanged = run.is_ok(), "checked the target");
        let run = run?;

        let mut intent = audit::Entry::intent(action, on, reason, &plan.title);
        if let Some(Asker { person, request }) = self.asker.clone() {
            (intent.user, intent.sudo_user, intent.request) = (person, None, Some(request));
        }
        let mut audited = intent.append(state).with_context(|| format!("cannot write {}", state.audit_log().display()));
        debug!(action, on, is_written = audited.is_ok(), "audited the intent");
        if !plan.request.is_urgent() {
            audited =
                Ok(audited.with_context(|| format!("cannot {action} without an audit record, so nothing was done"))?);
        }

        let mut result = run(Execution { by: Actor::Operator(intent.person().clone()), reason, progress });
        let (verified, summary) = match &result {
            Ok(outcome) => (outcome.verified, outcome.summary.clone()),
            Err(error) => (false, format!("{error:#}")),
        };
        let entry = intent.outcome(verified, &summary);
        if let Some(session) = plan.request.session().and_then(|id| state.session(id).outline().ok()) {
            incidents::log_action(&self.context, &session, &entry);
        }
        // The summary is not logged, since it may quote a server.
        debug!(action, on, has_failed = result.is_err(), verified, "finished");
        let audited = audited.and_then(|()| Ok(entry.append(state)?));
        debug!(action, on, is_written = audited.is_ok(), "audited the outcome");
        if let (Ok(outcome), Err(error)) = (&mut result, audited) {
            outcome.lines.push(Line::Warning(format!("this is missing from the audit log: {error:#}")));
        }
        result
    }

    /// Resolves the plan's target anew, and returns what acts on it if it is the one that was confirmed.
    fn check<'a>(&'a self, plan: &'a Plan) -> anyhow::Result<Run<'a>> {
        let on = plan.request.target();
        ensure!(plan.consent != Consent::Task, "{on} read its task on stdin; give the task again with --task");
        ensure!(!matches!(plan.consent, Consent::Blocked { .. }), "a check failed, so nothing was done");
        let (current, run) = resolve::recheck(&self.context, &plan.request)?;
        let or_config = if depends_on_config(&plan.request) { " or the config" } else { "" };
        ensure!(
            self.with_config(&plan.request, current) == plan.target,
            "{on}{or_config} has changed since that plan was made, so nothing was done; look at it again"
        );
        Ok(run)
    }
}
