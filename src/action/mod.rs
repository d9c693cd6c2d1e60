//! The one path for dangerous actions, from the console and the command line alike.
//!
//! An action is planned, shown and confirmed. Then its intent is audited, it runs, it is verified, and its outcome
//! is audited.

pub mod doctor;
pub mod install;
mod kill;
mod purge;
mod recover;

use std::time::{Duration, Instant};

use anyhow::{Context as _, bail, ensure};

use crate::domain::event::Actor;
use crate::domain::id::SessionId;
use crate::domain::plan::{Consent, Line, Outcome, Plan, Progress, Request};
use crate::domain::session::Session;
use crate::domain::summary::Summary;
use crate::store::{self, Context, SessionDir, audit};

#[derive(Clone, Debug)]
pub struct Operator {
    context: Context,
    read_only: bool,
}

impl Operator {
    pub fn new(context: Context, read_only: bool) -> Operator {
        Operator { context, read_only }
    }

    /// Changes nothing.
    pub fn plan(&self, request: &Request) -> anyhow::Result<Plan> {
        let context = &self.context;
        match request {
            Request::Install { .. } | Request::Uninstall { .. } => install::plan(context, request),
            Request::Kill { session } => kill::plan(&Target::load(context, session)?),
            Request::Recover { session, without, task } => {
                recover::plan(context, &Target::load(context, session)?, *without, task.as_deref())
            }
            Request::Purge { tenant } => purge::plan(context, tenant),
        }
    }

    pub fn execute(
        &self,
        plan: &Plan,
        reason: Option<&str>,
        progress: &mut dyn FnMut(Progress),
    ) -> anyhow::Result<Outcome> {
        let (verb, target) = (plan.request.verb(), plan.request.target());
        ensure!(!self.read_only, "this console is read-only, so it cannot {verb}");
        ensure!(plan.consent != Consent::Task, "{target} read its task on stdin; give the task again with --task");
        if self.plan(&plan.request)?.target != plan.target {
            bail!("{target} has changed since that plan was made, so nothing was done; look at it again");
        }
        let intent = audit::Entry::intent(verb, target, reason, &plan.title);
        let audited = intent
            .append(&self.context.state)
            .with_context(|| format!("cannot write {}", self.context.state.audit_log().display()));
        // Stopping an agent is urgent, and deletes nothing.
        let audited = match (&plan.request, audited) {
            (Request::Kill { .. }, audited) => audited,
            (_, audited) => {
                Ok(audited.with_context(|| format!("cannot {verb} without an audit record, so nothing was done"))?)
            }
        };

        let mut result = self.run(&plan.request, Actor::Operator(intent.person().clone()), progress);
        let entry = match &result {
            Ok(outcome) => intent.outcome(outcome.verified, &outcome.summary),
            Err(error) => intent.outcome(false, &format!("{error:#}")),
        };
        if let (Ok(outcome), Err(error)) = (&mut result, audited.and_then(|()| Ok(entry.append(&self.context.state)?)))
        {
            outcome.lines.push(Line::Warning(format!("this is missing from the audit log: {error:#}")));
        }
        result
    }

    fn run(&self, request: &Request, by: Actor, progress: &mut dyn FnMut(Progress)) -> anyhow::Result<Outcome> {
        let context = &self.context;
        match request {
            Request::Install { .. } | Request::Uninstall { .. } => install::run(context, request),
            Request::Kill { session } => kill::run(context, session, by),
            Request::Recover { session, without, task } => {
                recover::run(context, session, *without, task.as_deref(), by)
            }
            Request::Purge { tenant } => purge::run(context, tenant, progress),
        }
    }
}

/// A session as it is now.
struct Target {
    dir: SessionDir,
    session: Session,
    summary: Summary,
}

impl Target {
    fn load(context: &Context, id: &SessionId) -> anyhow::Result<Target> {
        let dir = context.state.existing(id)?;
        let session = dir.load().with_context(|| format!("cannot read {}", dir.journal().display()))?;
        let summary = store::summarize(id, &session, store::is_live(&session), store::clock::now());
        Ok(Target { dir, session, summary })
    }
}

/// Returns whether the condition came to hold in time.
fn wait_until(patience: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > patience {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}
