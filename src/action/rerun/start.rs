//! Runs the command of a rerun, and watches for the job's new run.

use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context as _, anyhow, ensure};

use super::{Rerun, ensure_none_is_going};
use crate::action::wait_until;
use crate::domain::event::RunOutcome;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::plan::{Line, Outcome};
use crate::history::run_ids;
use crate::process;
use crate::store::launch::Attempt;
use crate::store::{Context, clock, files};
use crate::tap::identity::SESSION_VARIABLE;

/// How long the command may take to start the agent, which includes any pre-flight.
const START_TIMEOUT: Duration = Duration::from_secs(20);
/// How long to go on looking after a command such as `systemctl start` has returned.
const AFTER_EXIT: Duration = Duration::from_secs(3);

pub fn run(context: &Context, rerun: &Rerun) -> anyhow::Result<Outcome> {
    // Two reruns may pass their checks at the same moment, so each looks again once the other's run has started.
    let lock = files::open_append(&context.state.path().join("rerun.lock")).context("cannot open rerun.lock")?;
    files::lock_within(&lock, START_TIMEOUT + AFTER_EXIT);
    let job = &rerun.job;
    ensure!(
        ensure_none_is_going(context, job)? == rerun.latest,
        "{job} was just started again, so no second copy is started"
    );
    let began = clock::now();
    let exits = spawn(context, rerun)?;
    let (mut run, mut exit) = (None, None);
    let mut look = || {
        run = new_run(context, rerun, began);
        run.as_ref().is_some_and(|run| run.agent.is_some() || run.opening.supervisor.is_none() || run.ended.is_some())
    };
    let mut has_exited = || {
        exit = exits.try_recv().ok();
        exit.is_some()
    };
    wait_until(START_TIMEOUT, || look() || has_exited());
    wait_until(if exit.is_some_and(|status| status.success()) { AFTER_EXIT } else { Duration::ZERO }, &mut look);

    let not_started = run.as_ref().and_then(|run| {
        let why = run.ended.as_ref()?.1.not_started.map(|why| why.in_words().to_owned());
        why.or_else(|| run.killed.as_ref().map(|(_, by)| format!("it was killed by {}", by.by())))
    });
    let started = run.filter(|run| run.agent.is_some() || run.opening.supervisor.is_none());
    let mut lines =
        Vec::from_iter(log(context, rerun).map(|log| Line::Text(format!("Its output is in {}.", log.display()))));
    let (verified, summary) = match (&started, not_started, exit) {
        (Some(run), ..) => {
            let outcome = run.ended.as_ref().and(run.outcome(false)).filter(|it| *it != RunOutcome::Succeeded);
            lines
                .extend(outcome.map(|outcome| Line::Warning(format!("the new run has already {}.", outcome.as_str()))));
            (true, format!("Started {job} again, as {}.", run.run_id(job)))
        }
        (None, Some(why), _) => (false, format!("{job} did not start, since {why}.")),
        (None, None, Some(status)) if status.success() => (
            true,
            format!("The command exited with 0. No new run of {job} has been seen yet; `mcpops jobs` will show it."),
        ),
        (None, None, Some(status)) => {
            (false, format!("The command failed ({status}), and no new run of {job} was seen."))
        }
        (None, None, None) => (
            false,
            format!("The command still runs, but no new run of {job} was seen within {} s.", START_TIMEOUT.as_secs()),
        ),
    };
    Ok(Outcome { verified, summary, lines, started: started.map(|_| job.clone()) })
}

/// Starts the command detached, since it may last as long as the job. Its exit status arrives on the channel.
fn spawn(context: &Context, rerun: &Rerun) -> anyhow::Result<mpsc::Receiver<ExitStatus>> {
    let mut command = Command::new(&rerun.command[0]);
    command.args(&rerun.command[1..]).current_dir(&rerun.directory).env_remove(SESSION_VARIABLE);
    // A `mcpops run` within a configured command must record where this action looks.
    command.env("MCPOPS_STATE_DIR", context.state.path()).envs(context.config_path().map(|it| ("MCPOPS_CONFIG", it)));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if let Some(log) = log(context, rerun).as_deref().map(files::open_append).transpose()? {
        command.stdout(log.try_clone()?).stderr(log);
    }
    let spawned = process::detach(&mut command).spawn();
    let mut child = spawned.map_err(|error| anyhow!(process::spawn_error(&command, &error).1))?;
    let (sender, exits) = mpsc::channel();
    std::thread::Builder::new().spawn(move || child.wait().map(|status| sender.send(status)))?;
    Ok(exits)
}

/// The file for the command's output. It is filed under the past run's tenant, and moves when that run is renamed.
fn log(context: &Context, rerun: &Rerun) -> Option<PathBuf> {
    let past = rerun.past.as_ref()?;
    let dir = context.state.session(&run_ids::session_of(context, &past.summary.run_id).ok()??);
    dir.exists().then(|| Attempt::of(&dir, past.session.opening.tenant.as_ref()).rerun_log())
}

fn new_run(context: &Context, rerun: &Rerun, began: Time) -> Option<Session> {
    let session = context.state.session(&rerun.job).outline().ok()?;
    (session.opened_at >= Some(began) && Some(session.run_id(&rerun.job)) != rerun.latest).then_some(session)
}
