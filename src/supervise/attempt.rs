//! One agent, from its start to the record of its end.

use std::fs::{self, File};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context as _;

use super::{Job, STOPPED_BY_GUARD, stdin};
use crate::domain::event::{Ending, Event, Identity, Actor, Opening};
use crate::domain::guard;
use crate::domain::id::{self, ProcessId};
use crate::domain::text::count;
use crate::process::{self, Change, Inbox, KILL_GRACE, Signal, Terminal, Tree};
use crate::store::launch::{Attempt, Launch, Stdin};
use crate::store::{Context, Recorder, Reuse, audit, files, incidents};
use crate::tap::identity::SESSION_VARIABLE;
use crate::tap::meter::Meter;
use crate::wire::redact::redact_command;

/// A kill does not wait for this: its writer wakes us.
const TICK: Duration = Duration::from_millis(200);

pub struct Finished {
    pub status: i32,
    pub is_to_be_retried: bool,
    /// A key such as Ctrl-C ended the agent.
    pub died_of_key: Option<Signal>,
}

struct Supervisor<'a> {
    recorder: Arc<Recorder>,
    say: &'a dyn Fn(String),
    /// Set with a person at the keyboard, whose screen the agent owns until it ends.
    terminal: Option<Terminal>,
    files: Attempt,
    launch: Launch,
    detections_told: usize,
    last_key: Option<Signal>,
}

pub fn run(context: &Context, job: &Job, inbox: &mut Inbox, say: &dyn Fn(String)) -> anyhow::Result<Finished> {
    let recorder = Arc::new(Recorder::open(context, &job.id, opening(context, job), Reuse::Never, None)?);
    let _mark = files::open_append(&recorder.dir.supervisor_mark());
    let files = Attempt::of(&recorder.dir, job.tenant.as_ref());
    let launch = launch(job, &recorder);
    _ = files.save(&launch);
    let mut supervisor =
        Supervisor { recorder, say, terminal: Terminal::save(), files, launch, detections_told: 0, last_key: None };
    supervisor.announce(job);
    let change = supervisor.start_and_watch(job, inbox);
    let finished = supervisor.finish(*change.as_ref().unwrap_or(&Some(Change::Exited(1))));
    change.map(|_| finished)
}

fn opening(context: &Context, job: &Job) -> Opening {
    Opening {
        identity: Identity::Run,
        program: std::path::Path::new(&job.command[0]).file_name().map(|name| id::name(&name.to_string_lossy())),
        directory: std::env::current_dir().ok().filter(|directory| directory.to_str().is_some()),
        config: context.config_path().map(Into::into),
        tenant: job.tenant.clone(),
        policy: job.policy.clone(),
        supervisor: Some(process::current()),
        metered: job.metered,
        recovery: job.recovery.clone(),
        ..Opening::default()
    }
}

fn launch(job: &Job, recorder: &Recorder) -> Launch {
    let words: Vec<String> = job.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let command = redact_command(&words);
    Launch {
        is_exact: command.iter().zip(&job.command).all(|(saved, real)| real == saved.as_str()),
        command,
        variables: std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned()).collect(),
        stdin: stdin::at_start(),
        at: recorder
            .dir
            .journal()
            .metadata()
            .and_then(|journal| journal.modified())
            .unwrap_or_else(|_| SystemTime::now()),
    }
}

impl Supervisor<'_> {
    fn announce(&self, job: &Job) {
        let Job { id, policy, .. } = job;
        let retry =
            job.recovery.as_ref().map(|retry| format!(", the retry of {} {}", retry.of, retry.without.in_words()));
        (self.say)(format!(
            "session {id}{}: profile {}, {}",
            retry.unwrap_or_default(),
            policy.profile,
            policy.limits_in_words()
        ));
        if let Some(ceiling) = policy.max_cost.filter(|_| !job.metered) {
            (self.say)(format!(
                "WARNING: the cost ceiling of {ceiling} is NOT enforced, since nothing reports this agent's cost; pass --meter on"
            ));
        }
    }

    /// How the agent ended; `None` when the session was killed first.
    fn start_and_watch(&mut self, job: &Job, inbox: &mut Inbox) -> anyhow::Result<Option<Change>> {
        let context = &self.recorder.context;
        let meter = job.metered.then(|| Meter::start(self.recorder.clone(), &context.config)).transpose()?;
        let mut command = Command::new(&job.command[0]);
        command.args(&job.command[1..]).envs(meter.iter().flat_map(Meter::variables));
        command.env(SESSION_VARIABLE, job.id.as_str()).env("MCPOPS_STATE_DIR", context.state.path());
        command.envs(context.config_path().map(|path| ("MCPOPS_CONFIG", path)));
        command.env_remove("MCPOPS_BRIEF").envs(job.brief.iter().map(|path| ("MCPOPS_BRIEF", path)));
        if let Some(task) = &job.task {
            command.stdin(File::open(task).context("cannot read the task")?);
            _ = fs::remove_file(task);
        }
        let agent = match command.spawn() {
            Ok(child) => process::id_of(child.id()),
            Err(error) => {
                let (status, cause) = process::spawn_error(&command, &error);
                (self.say)(cause);
                return Ok(Some(Change::Exited(status)));
            }
        };
        self.recorder.record(Event::AgentStarted(agent));
        let change = self.watch(agent, inbox);
        if self.recorder.read(|session| session.killed.is_some()) {
            // The meter outlives the tree, or a dying agent would blame its provider.
            process::terminate(|process| process.parent == std::process::id(), KILL_GRACE);
            return Ok(change.or(process::reap(agent.pid)));
        }
        Ok(change)
    }

    fn watch(&mut self, agent: ProcessId, inbox: &mut Inbox) -> Option<Change> {
        let mut was_asked_to_stop = false;
        loop {
            let change = process::reap(agent.pid);
            self.tick();
            match change {
                Some(Change::Stopped) if std::mem::take(&mut was_asked_to_stop) || process::is_in_foreground() => {
                    // The shell waits for us, not for the agent, so it gets its terminal back only if we stop too.
                    process::stop_self();
                    process::signal(agent, Signal::CONT);
                }
                Some(Change::Exited(_) | Change::Signalled(_)) => return change,
                Some(Change::Stopped) | None => {}
            }
            if self.recorder.read(|session| session.killed.is_some()) {
                return None;
            }
            for delivery in inbox.wait(TICK) {
                was_asked_to_stop |= delivery.signal == Signal::TSTP;
                if delivery.from_terminal {
                    self.last_key = Some(delivery.signal);
                } else {
                    process::signal(agent, delivery.signal);
                }
            }
        }
    }

    fn tick(&mut self) {
        self.recorder.tick().into_iter().for_each(self.say);
        if self.launch.stdin == Stdin::Idle && stdin::has_stirred() {
            self.launch.stdin = Stdin::Data;
            _ = self.files.save(&self.launch);
        }
        if self.terminal.is_none() {
            self.tell_detections();
        }
    }

    fn tell_detections(&mut self) {
        let lines = self.recorder.read(|session| {
            let new =
                session.detections.iter().skip(std::mem::replace(&mut self.detections_told, session.detections.len()));
            let tell = |(at, fault)| {
                let incident = incidents::path_for(&self.recorder.context, session, at, fault);
                [
                    format!("{}: {}. {}", fault.kind.as_str(), fault.message, fault.advice),
                    format!("incident: {}", incident.display()),
                ]
            };
            new.map(|(at, fault)| (*at, fault)).flat_map(tell).collect::<Vec<_>>()
        });
        lines.into_iter().for_each(self.say);
    }

    fn finish(mut self, change: Option<Change>) -> Finished {
        let kill = self.recorder.read(|session| session.killed.clone()).map(|(_, kill)| kill);
        let left = if kill.is_some() { Tree::below_us() } else { Tree::default() };
        let status = change.and_then(Change::status);
        self.recorder.record(Event::Ended(Ending {
            status,
            survivors: left.members.iter().map(|process| process.id).collect(),
        }));
        self.recorder.leave();
        if let Some(terminal) = self.terminal.take().filter(|_| kill.is_some()) {
            terminal.restore();
        }
        self.tell_detections();
        if let Some(kill) = &kill {
            self.report_kill(kill, &left);
        }
        let (was_stopped, is_to_be_retried) =
            self.recorder.read(|session| (guard::was_stopped(session), session.recovery_at_end.is_some()));
        Finished {
            status: status.filter(|_| !was_stopped).unwrap_or(STOPPED_BY_GUARD),
            // Two copies of one job must never run side by side.
            is_to_be_retried: is_to_be_retried && left.members.is_empty(),
            died_of_key: self.last_key.filter(|key| !was_stopped && change == Some(Change::Signalled(key.as_raw()))),
        }
    }

    fn report_kill(&self, kill: &Actor, left: &Tree) {
        let id = &self.recorder.dir.id;
        let result = match left.members.len() {
            0 => "no process of it is left".to_owned(),
            survivors => format!("{} survived: {}", count(survivors as u64, "process"), process::list(&left.members)),
        };
        (self.say)(format!("session {id} was killed by {}; {result}", kill.by()));
        for (process, reason) in &left.spared {
            (self.say)(format!("spared {process}, as it is {reason}"));
        }
        if let Actor::Guard(kind) = kill {
            let intent = audit::Entry {
                guard: Some(kind.as_str().into()),
                ..audit::Entry::intent("kill", id.as_str(), None, "")
            };
            _ = intent.outcome(left.members.is_empty(), &result).append(&self.recorder.context.state);
        }
    }
}
