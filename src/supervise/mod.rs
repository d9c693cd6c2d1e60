//! `mcpops run`: starts an agent, enforces its guards with nobody watching, and starts its retry.
//!
//! The agent shares our process group and our terminal, so keys and job control reach it as they would without us.

mod attempt;
pub mod brief;
mod conclusion;
mod cost_watch;
mod goal;
mod hooks;
mod host_scanner;
mod interruption;
mod metering;
pub mod prior_work;
pub mod refusal;
mod reporter;
pub mod retry;
mod stdin;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Context as _;

use self::brief::Brief;
pub use self::metering::{ensure_in_reach, has_full_transcript};
use crate::domain::event::policy::Policy;
use crate::domain::event::{NotStarted, Recovery};
use crate::domain::id::{SessionId, TenantId};
use crate::meter;
use crate::process::{self, Inbox};
use crate::store::config_change;
use crate::store::{self, Context, OpenError, clock, descendants};

/// The agent was killed, ended stuck, or ran into its cap or ceiling. `timeout` uses the same status.
const STOPPED_BY_GUARD: i32 = 124;

/// One attempt, before it starts.
#[derive(Clone, Debug)]
pub struct Job {
    pub id: SessionId,
    /// The name that the job's runs share, if one was given.
    pub name: Option<SessionId>,
    pub tenant: Option<TenantId>,
    pub policy: Policy,
    pub metered: bool,
    /// The agent's host gets our hooks for this attempt.
    pub hooks: bool,
    /// The agent's command line, which is never empty.
    pub command: Vec<OsString>,
    /// The options that a rerun passes to `run` again. A retry has none.
    pub options: Option<Vec<String>>,
    pub recovery: Option<Recovery>,
    pub brief: Option<Brief>,
    /// A shell command that passes once the job is done.
    pub done_when: Option<String>,
    pub auto_recover: bool,
    /// A file that the agent gets on stdin, in place of ours.
    pub task: Option<PathBuf>,
}

/// Gives the recovery back if this was a retry that died unused. Otherwise says which recovery fits.
fn after_failure(context: &Context, id: &SessionId, say: &dyn Fn(String)) {
    let Ok(session) = context.state.session(id).load() else { return };
    // Another run may have the id, as when this one was refused for that reason.
    if session.opening.supervisor != Some(process::current()) {
        return;
    }
    if let Some(Recovery { of, .. }) = session.opening.recovery.as_ref().filter(|_| retry::is_unused(&session)) {
        retry::give_back(&context.state.session(of), id);
        say(format!("{id} ended before its first call or model response, so {of} can be recovered again"));
    }
    reporter::advice_on_recovery(&store::summarize(id, &session, false, clock::now())).into_iter().for_each(say);
}

/// Runs the job and any retry, and returns the exit status. `say` prints one line for the operator.
///
/// A kill ends every child of this process, so call [`process::leave_inherited_children`] first.
pub fn run(context: &Context, mut job: Job, say: &dyn Fn(String)) -> anyhow::Result<i32> {
    // A mistyped program gets one line of error, without the lines that announce a run.
    if job.recovery.is_none() && process::is_missing(&job.command[0]) {
        let (status, cause) = process::spawn_error(&Command::new(&job.command[0]), &ErrorKind::NotFound.into());
        say(cause);
        refusal::record(context, &job, NotStarted::Program, Some(status), say);
        return Ok(status);
    }
    let load_metering = |job: &Job| metering::load(&context.config, job);
    let mut metering = match load_metering(&job) {
        Err(error) if job.recovery.is_none() => {
            refusal::record(context, &job, NotStarted::Setup, None, say);
            return Err(error);
        }
        loaded => loaded,
    };
    metering.iter().flatten().flat_map(meter::Settings::warnings).cloned().chain(metering::warning(&job)).for_each(say);
    let mut inbox = Inbox::catching(&process::PASSED_ON).context("cannot catch signals")?;
    process::become_subreaper();
    let descendants = descendants::keep(&context.state);
    config_change::adopt(context);
    store::pages::await_at_exit(context);
    loop {
        let finished = attempt::run(context, &job, metering, &mut inbox, say);
        if finished.as_ref().is_err_and(|error| matches!(error.downcast_ref(), Some(OpenError::Live(_)))) {
            refusal::record(context, &job, NotStarted::StillRunning, None, say);
        }
        if !finished.as_ref().is_ok_and(|finished| finished.status == 0 || finished.is_to_be_retried) {
            after_failure(context, &job.id, say);
        }
        let finished = finished?;
        if finished.is_to_be_retried {
            job = Job::retry_of(context, &job.id, job.command, job.done_when)?;
            metering = load_metering(&job);
            continue;
        }
        if let Some(signal) = finished.died_of_key {
            drop(descendants);
            process::die_by(signal);
        }
        return Ok(finished.status);
    }
}
