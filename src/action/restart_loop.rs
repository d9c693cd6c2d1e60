//! Releases a job from its restart loop.

use anyhow::Context as _;

use super::Target;
use crate::domain::event::Actor;
use crate::domain::id::{Fingerprint, SessionId};
use crate::domain::text::count;
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Request};
use crate::store::{self, Context, jobs, resolution};

/// The job in a restart loop that `id` names, or that it is an ended run of. A live session is released itself.
pub fn job_named(context: &Context, id: &SessionId) -> Option<SessionId> {
    let dir = context.state.session(id);
    let job = match dir.outline() {
        Ok(session) if store::is_live(&session) => return None,
        Ok(session) => dir.job(&session),
        Err(_) => id.clone(),
    };
    jobs::is_in_restart_loop(context, &job).then_some(job)
}

pub fn plan(context: &Context, request: &Request, job: &SessionId) -> anyhow::Result<Plan> {
    Target::ensure_operator_is_outside_all(context)?;
    let record = jobs::read(&context.state, job);
    let refused = record.restart_loop.map_or(0, |restart_loop| restart_loop.refused_starts);
    let lines = [
        format!("{job} is in a restart loop, and has had {} refused.", count(refused, "start")),
        "Lets it start again, and forgets its stops. A process manager may start it at once.".to_owned(),
    ];
    Ok(Plan {
        request: request.clone(),
        // More refused starts leave the plan valid, but a new loop does not.
        target: Fingerprint::of(format!("{job} {:?}", record.stops)),
        title: format!("Release {job} from its restart loop?"),
        lines: lines.map(Line::Text).into(),
        consent: Consent::Yes,
    })
}

pub fn run(context: &Context, job: &SessionId, by: &Actor) -> anyhow::Result<Outcome> {
    let (incident, saved) = jobs::update(&context.state, job, |record| record.release());
    saved.with_context(|| format!("cannot write the record of {job}, so it is still refused"))?;
    let resolve = |id: String| resolution::cure(context, &id, &format!("{} released the job", by.by())).err();
    let warning = incident.and_then(resolve).map(|error| Line::Warning(format!("its incident stays open: {error}")));
    let summary = format!("Released {job}. Nothing was started; `mcpops rerun {job}` starts it now.");
    Ok(Outcome::new(true, summary, Vec::from_iter(warning)))
}
