//! Runs `mcpops demo`: starts every process, and leaves no process or file behind.
//!
//! ```text
//! mcpops demo ── stage ─┬─ the console
//!                       ├─ the model API
//!                       └─ each `mcpops run`, and each recovery that the console detaches
//! ```
//!
//! `mcpops demo` and its `demo stage` child each clean up when the other ends, so SIGKILL of either leaks nothing. The
//! child has its own process group, to outlive a signal to the shell's job. The console rejoins that job, to own the
//! terminal. With `--shell`, bash takes the console's place, and the user starts the runs.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::process::{CommandExt, ExitStatusExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::{Child, ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::directory::{Directory, confined, scenario_path};
use super::shell;
use crate::domain::id::ProcessId;
use crate::domain::text::printable;
use crate::process::{self, Inbox, KILL_GRACE, Process, Signal};

const PARENT_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// What the user gets.
pub enum Kind {
    /// The console, with these flags.
    Console(Vec<String>),
    Shell,
}

pub fn open(kind: &Kind) -> Result<ExitCode> {
    process::leave_inherited_children().context("cannot start the demo's process")?;
    let mut inbox = catch_signals()?;
    let directory = TempDir::with_prefix("mcpops-demo-").context("cannot make a temporary directory; check TMPDIR")?;
    let root = directory.path().canonicalize()?;
    leaving_nothing(&root, || {
        let mut stage = std::process::Command::new(std::env::current_exe()?);
        stage.args(["demo", "stage"]).arg(&root).arg(std::process::id().to_string());
        match kind {
            Kind::Console(flags) => stage.arg("--").args(flags),
            Kind::Shell => stage.arg("--shell"),
        };
        watch(stage.process_group(0).spawn()?, &mut inbox, || true)
    })
}

pub fn run(root: &Path, parent: u32, kind: &Kind) -> Result<ExitCode> {
    let mut inbox = catch_signals()?;
    let is_empty = fs::read_dir(root).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(is_empty, "{} is not an empty directory, and the demo would remove it", root.display());
    leaving_nothing(root, || {
        let front = process::inspect(parent).context("the demo has already ended")?;
        match kind {
            Kind::Console(flags) => run_console(root, &front, flags, &mut inbox),
            Kind::Shell => run_shell(root, &front, &mut inbox),
        }
    })
}

fn run_console(root: &Path, front: &Process, flags: &[String], inbox: &mut Inbox) -> Result<ExitCode> {
    let directory = Directory::build(root)?;
    let scenarios = directory.sessions.iter().map(|session| session.scenario.clone());
    let provider = [("ANTHROPIC_BASE_URL", start_model_api(root, scenarios)?)];
    let mut runs = Vec::new();
    for session in &directory.sessions {
        runs.push((session.id, directory.run(session)?.envs(provider.clone()).spawn()?));
    }
    // A recovery whose supervisor has gone inherits the console's environment.
    let console = directory.mcpops().args(flags).envs(provider).process_group(front.group.cast_signed()).spawn()?;
    let mut share_suspension = suspension_sharer(process::id_of(console.id()), front.id);
    let status = watch(console, inbox, || {
        share_suspension();
        parent_id() == front.id.pid
    })?;
    runs.iter_mut().try_for_each(|(id, run)| check_started(&directory, id, run))?;
    Ok(status)
}

fn run_shell(root: &Path, front: &Process, inbox: &mut Inbox) -> Result<ExitCode> {
    let mut bash = shell::prepare(root)?;
    bash.env("ANTHROPIC_BASE_URL", start_model_api(root, shell::agents().map(|name| scenario_path(root, name)))?);
    let bash = bash.process_group(front.group.cast_signed()).spawn().context("cannot start bash; is it installed?")?;
    watch(bash, inbox, || parent_id() == front.id.pid)
}

fn catch_signals() -> Result<Inbox> {
    Ok(Inbox::catching(&[Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT])?)
}

/// Returns a check that stops `front` when the console suspends itself, since the shell sees only its own child.
fn suspension_sharer(console: ProcessId, front: ProcessId) -> impl FnMut() {
    let mut was_stopped = false;
    move || {
        let is_stopped = process::find(console).is_some_and(|console| console.is_stopped);
        if is_stopped && !was_stopped {
            process::signal(front, Signal::TSTP);
        }
        was_stopped = is_stopped;
    }
}

/// Starts the model API, and returns its base URL.
fn start_model_api(root: &Path, scenarios: impl Iterator<Item = PathBuf>) -> Result<String> {
    let mut command = confined(std::env::current_exe()?, root);
    command.args(["demo", "model-api"]).args(scenarios);
    let stdout = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?.stdout;
    let url = stdout.and_then(|stdout| BufReader::new(stdout).lines().next()?.ok());
    url.context("the demo's model API did not start")
}

/// Fails if a run could not start. The demo's directory is about to go, and its log with it.
fn check_started(directory: &Directory, session: &str, run: &mut Child) -> Result<()> {
    if let Some(2 | 126 | 127) = run.try_wait()?.and_then(|status| status.code()) {
        let log = fs::read_to_string(directory.log(session))?;
        bail!("the demo's session {session} failed: {}", printable(log.lines().last().unwrap_or_default()));
    }
    Ok(())
}

/// Waits for the child. Returns its status, or that of a signal that came first.
fn watch(mut child: Child, inbox: &mut Inbox, mut is_wanted: impl FnMut() -> bool) -> Result<ExitCode> {
    let by_signal = |number: i32| 128 + number;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status.code().or(status.signal().map(by_signal));
        }
        if !is_wanted() {
            break None;
        }
        if let Some(delivery) = inbox.wait(PARENT_CHECK_INTERVAL).first() {
            break Some(by_signal(delivery.signal.as_raw()));
        }
    };
    Ok(status.and_then(|status| u8::try_from(status).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}

/// Does the work and, however it ends, stops every process that it started and removes the directory.
fn leaving_nothing(root: &Path, work: impl FnOnce() -> Result<ExitCode>) -> Result<ExitCode> {
    process::become_subreaper();
    let outcome = work();
    let survivors = process::terminate(|child| child.parent == std::process::id(), KILL_GRACE);
    match fs::remove_dir_all(root) {
        Err(error) if error.kind() != ErrorKind::NotFound => bail!("cannot remove {}: {error}", root.display()),
        _ => survivors.first().map_or(outcome, |survivor| bail!("{survivor} outlived the demo")),
    }
}
