//! Releases the name of a job that was killed with its run, which a proxy or a meter outside that run goes on refusing.

use anyhow::Context as _;

use super::Target;
use crate::domain::id::SessionId;
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Request};
use crate::store::{Context, opening};

/// The job, if it was killed with a run that is over, and still has the name that its requests give.
pub fn named(context: &Context, id: &SessionId) -> Option<Target> {
    let is_killed = context.state.session(id).outline().is_ok_and(|job| job.killed_with_run().is_some());
    (is_killed && id.without_number(".").is_none()).then(|| Target::outline(context, id).ok())?
}

pub fn plan(context: &Context, request: &Request, Target { dir, session, .. }: &Target) -> anyhow::Result<Plan> {
    Target::ensure_operator_is_outside_all(context)?;
    let effect = "It was killed with its run, which is over. The next request with its name starts a new session.";
    Ok(Plan {
        request: request.clone(),
        target: session.opening.run,
        title: format!("Release {}?", dir.id),
        lines: vec![Line::Text(effect.to_owned())],
        consent: Consent::Yes,
    })
}

pub fn run(context: &Context, Target { dir, session, .. }: &Target) -> anyhow::Result<Outcome> {
    opening::free_name(context, dir, session).with_context(|| format!("cannot move {}", dir.path().display()))?;
    Ok(Outcome::new(true, format!("Released the name {}.", dir.id), Vec::new()))
}
