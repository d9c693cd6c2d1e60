//! Releases the name of a killed job whose run is over, which a proxy or a meter outside that run goes on refusing.

use anyhow::Context as _;

use super::Target;
use crate::domain::id::SessionId;
use crate::domain::state::session::Session;
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Request};
use crate::store::{Context, opening};

/// The job, if it is killed, its run is over, and it still has the name that its requests give.
pub fn named(context: &Context, id: &SessionId) -> Option<Target> {
    let has_name = |job: &Session| job.opening.job.as_ref() == Some(id) || id.without_number(".").is_none();
    let target = context.state.session(id).exists().then(|| Target::outline(context, id).ok())??;
    (target.session.ended_run_if_killed().is_some() && has_name(&target.session)).then_some(target)
}

pub fn plan(context: &Context, request: &Request, Target { dir, session, .. }: &Target) -> anyhow::Result<Plan> {
    Target::ensure_operator_is_outside_all(context)?;
    let effect = "It was killed, and its run is over. The next request with its name starts a new session.";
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
