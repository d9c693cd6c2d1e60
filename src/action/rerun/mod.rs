//! Starts a past run again: by its job's `rerun` command, or else as it was recorded.

mod recorded;
mod start;

use std::path::PathBuf;

use anyhow::{bail, ensure};

pub use self::start::run;
use super::{Target, kill};
use crate::domain::id::{Fingerprint, RunId, SessionId, TenantId};
use crate::domain::state::job::JobKey;
use crate::domain::view::plan::{Consent, Line, Plan, Request};
use crate::history::jobs::runs_among;
use crate::store::tenants::Retired;
use crate::store::{self, Context, clock, jobs};
use crate::wire::redact::redact_command;

/// What a rerun starts.
pub struct Rerun {
    job: SessionId,
    /// The run that is started again. A job with a `rerun` command need not have one.
    past: Option<Target>,
    /// The job's latest run when this was planned.
    latest: Option<RunId>,
    command: Vec<String>,
    directory: PathBuf,
    lines: Vec<Line>,
}

impl Rerun {
    /// Fails if nothing may be started, and says why.
    pub fn of(context: &Context, id: &SessionId) -> anyhow::Result<Rerun> {
        let (key, past) = match job_without_session(context, id) {
            Some(key) => (key, None),
            None => {
                let past = Target::load(context, id)?;
                (jobs::key_of(context, &past.dir, &past.session), Some(past))
            }
        };
        let job = key.name.clone();
        // An agent with a shell could otherwise give itself fresh limits.
        Target::ensure_operator_is_outside_all(context)?;
        if let Some(tenant) = key.tenant.as_ref().and_then(|tenant| retired(context, tenant)) {
            bail!("{id} worked for {tenant}, which is retired, so it is not started again");
        }
        let latest = ensure_none_is_going(context, &job)?;
        ensure!(
            past.as_ref().is_none_or(|past| !past.summary.is_live),
            "{id} is still running; wait for it, or kill it"
        );
        ensure!(
            !jobs::is_in_restart_loop(context, &key),
            "{key} is in a restart loop; fix its cause, then `mcpops release {}`",
            key.id()
        );
        let (command, directory, lines) = match (context.config.job(&job).rerun(), &past) {
            (Some(command), _) => {
                let lead = format!(
                    "Runs the `rerun` command of [jobs.{job}], with your environment (in a fleet, that of its `watch`):"
                );
                let lines = vec![Line::Text(lead), Line::Item(shell_words::join(redact_command(command)))];
                (command.to_vec(), PathBuf::from("."), lines)
            }
            (None, Some(past)) => recorded::start_of(context, past, &job)?,
            (None, None) => bail!("no run of {job} is kept; {}", advice_on_command(&job)),
        };
        Ok(Rerun { job, past, latest, command, directory, lines })
    }

    pub fn plan(&self, request: &Request) -> Plan {
        let past = self.past.as_ref().map(|past| &past.summary.run_id);
        Plan {
            request: request.clone(),
            // Two operators who each agreed to one more run must not start two.
            target: Fingerprint::of(format!("{} {past:?} {:?}", self.job, self.latest)),
            title: format!("Run {} again?", self.job),
            lines: self.lines.clone(),
            consent: Consent::Yes,
        }
    }
}

/// The job of the config that `id` names, if no session has that id.
fn job_without_session(context: &Context, id: &SessionId) -> Option<JobKey> {
    if context.state.session(id).exists() {
        return None;
    }
    let job = jobs::with_id(context, id).unwrap_or_else(|| JobKey::without_tenant(id.clone()));
    context.config.jobs.contains_key(&job.name).then_some(job)
}

/// The retired tenant that has this name or alias.
fn retired(context: &Context, tenant: &TenantId) -> Option<TenantId> {
    let names = context.config.tenants.names_of(tenant);
    let mut all = Retired::read(&context.state).into_iter();
    all.find(|retirement| retirement.names().any(|name| names.contains(name))).map(|retirement| retirement.tenant)
}

/// Fails if a run of the job still goes on, or has left a process behind. Returns the job's latest run.
fn ensure_none_is_going(context: &Context, job: &SessionId) -> anyhow::Result<Option<RunId>> {
    let runs = runs_among(&context.state, job, context.state.session_ids()?);
    let latest = runs.first().map(|(dir, session)| session.run_id(&dir.id));
    for (dir, session) in runs {
        let summary = store::summarize(&dir.id, &session, store::is_live(&session), clock::now());
        let target = Target { dir, session, summary };
        let id = &target.dir.id;
        ensure!(
            !target.summary.is_live,
            "{id} is still running, so no second copy is started; wait for it, or kill it"
        );
        ensure!(!kill::is_needed(&target), "{id} has left processes running; `mcpops kill {id}` ends them");
    }
    Ok(latest)
}

fn advice_on_command(job: &SessionId) -> String {
    let is_bare_key = job.as_str().chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let quote = if is_bare_key { "" } else { "\"" };
    format!("start it yourself, or give it a `rerun` command in [jobs.{quote}{job}{quote}]")
}
