//! Releases a job from its restart loop.

use anyhow::{Context as _, bail};

use super::Target;
use crate::domain::event::Actor;
use crate::domain::id::{Fingerprint, SessionId};
use crate::domain::state::job::JobKey;
use crate::domain::text::count;
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Request};
use crate::history::jobs::runs_of;
use crate::store::{self, Context, jobs, resolution};

/// The jobs in a restart loop that `id` names, or that it is an ended run of. A live session is released itself.
pub fn job_named(context: &Context, id: &SessionId) -> Option<Vec<JobKey>> {
    let dir = context.state.session(id);
    let session = dir.outline().ok();
    if session.as_ref().is_some_and(store::is_live) {
        return None;
    }
    let own = session.map(|it| jobs::key_of(context, &dir, &it)).filter(|job| jobs::is_in_restart_loop(context, job));
    Some(jobs::restart_loops_named(context, id)).filter(|named| !named.is_empty()).or(own.map(|job| vec![job]))
}

/// The one job among those that were named, or an error that tells them apart.
fn only(named: &[JobKey]) -> anyhow::Result<&JobKey> {
    let [job] = named else {
        let ids: Vec<String> = named.iter().map(|job| job.id().to_string()).collect();
        bail!("the job is in a restart loop for several tenants; release one of {}", ids.join(", "));
    };
    Ok(job)
}

pub fn plan(context: &Context, request: &Request, named: &[JobKey]) -> anyhow::Result<Plan> {
    Target::ensure_operator_is_outside_all(context)?;
    let job = only(named)?;
    let record = jobs::read(context, job);
    let refused = record.restart_loop.map_or(0, |restart_loop| restart_loop.refused_starts);
    let lines = [
        format!("{job} is in a restart loop, which has refused {}.", count(refused, "start")),
        "Lets it start again, and resets its count of stops. A process manager may start it at once.".to_owned(),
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

pub fn run(context: &Context, named: &[JobKey], by: &Actor) -> anyhow::Result<Outcome> {
    let job = only(named)?;
    let (incident, saved) = jobs::update(context, job, |record| record.release());
    saved.with_context(|| format!("cannot write the record of {job}, so it is still refused"))?;
    let resolve = |id: String| resolution::cure(context, &id, &format!("{} released the job", by.by())).err();
    let warning = incident.and_then(resolve).map(|error| Line::Warning(format!("its incident stays open: {error}")));
    // The job's name alone may lead to another tenant's run.
    let latest = runs_of(context, job).unwrap_or_default().first().map(|(dir, run)| run.run_id(&dir.id).to_string());
    let run = latest.unwrap_or_else(|| job.id().to_string());
    let summary = format!("Released {job}. Nothing was started; `mcpops rerun {run}` starts it now.");
    Ok(Outcome::new(true, summary, Vec::from_iter(warning)))
}
