//! One agent, from its start to the record of its end.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context as _;
use tempfile::TempDir;

use super::brief::Brief;
use super::conclusion::Circumstances;
use super::cost_watch::CostWatch;
use super::goal::Goal;
use super::host_scanner::{HostScanner, Left};
use super::interruption::Interruption;
use super::reporter::StatusReporter;
use super::{Job, STOPPED_BY_GUARD, conclusion, hooks, metering, retry, stdin};
use crate::domain::event::{Actor, Ending, Event, Identity, NotStarted, Opening, RunOutcome, Without};
use crate::domain::guard;
use crate::domain::id::{self, ProcessId};
use crate::host::hook_setup::Agent;
use crate::host::{Input, Prepared, Restart};
use crate::log::OrLog;
use crate::meter::{self, Meter};
use crate::process::{self, Change, Delivery, Inbox, KILL_GRACE, Signal, Terminal, Tree};
use crate::recorder::Recorder;
use crate::store::launch::{Attempt, Launch, Stdin};
use crate::store::upkeep::Upkeep;
use crate::store::{Context, Reuse, audit, files};
use crate::tap::identity::SESSION_VARIABLE;
use crate::wire::redact::{redact, redact_command};

/// How often the timers run. A kill does not wait for this, since the process that records it wakes us.
const TICK: Duration = Duration::from_millis(100);

pub struct Finished {
    pub status: i32,
    pub is_to_be_retried: bool,
    /// The signal of the key, such as Ctrl-C, that ended the agent.
    pub died_of_key: Option<Signal>,
}

struct Supervisor<'a> {
    job: &'a Job,
    recorder: Arc<Recorder>,
    inbox: &'a mut Inbox,
    reporter: StatusReporter<'a>,
    host_scanner: HostScanner,
    upkeep: Upkeep,
    meter: Option<Meter>,
    goal: Option<Goal>,
    /// The terminal's saved settings, if a person is at the keyboard. The agent then owns the screen until it ends.
    terminal: Option<Terminal>,
    launch: Launch,
    last_key: Option<Signal>,
    /// A signal asked us to end, so no retry may start by itself.
    was_told_to_end: bool,
    interruption: Interruption,
    not_started: Option<NotStarted>,
    /// We ended the agent's tree.
    has_terminated: bool,
    /// Whether the run was held at the last tick.
    was_held: bool,
}

/// Runs one attempt. An error in `metering` is returned only after the session has opened and ended, so that a failed
/// retry is on record.
pub fn run(
    context: &Context,
    job: &Job,
    metering: anyhow::Result<Option<meter::Settings>>,
    inbox: &mut Inbox,
    say: &dyn Fn(String),
) -> anyhow::Result<Finished> {
    let recorder = Arc::new(Recorder::open(context, &job.id, opening(context, job), Reuse::Never, None)?);
    let _marks = recorder.read(|session| recorder.dir.mark_supervised(&session.opening));
    let terminal = Terminal::save();
    let is_unattended = terminal.is_none() || job.policy.profile == "unattended";
    let mut supervisor = Supervisor {
        job,
        inbox,
        reporter: StatusReporter::announcing(job, say),
        host_scanner: HostScanner::new(CostWatch::new(is_unattended)),
        upkeep: Upkeep::default(),
        meter: None,
        goal: job.done_when.as_ref().map(|script| Goal::new(script, &job.id)),
        terminal,
        launch: launch(job, &recorder),
        last_key: None,
        was_told_to_end: false,
        interruption: Interruption::default(),
        not_started: None,
        has_terminated: false,
        was_held: false,
        recorder,
    };
    supervisor.save_launch();
    let change = metering.and_then(|settings| supervisor.start_and_watch(settings));
    supervisor.not_started = supervisor.not_started.or(change.is_err().then_some(NotStarted::Setup));
    let finished = supervisor.finish(*change.as_ref().unwrap_or(&Some(Change::Exited(1))));
    change.map(|_| finished)
}

pub(super) fn opening(context: &Context, job: &Job) -> Opening {
    Opening {
        identity: Identity::Run,
        job: job.name.clone(),
        program: Path::new(&job.command[0]).file_name().map(|name| id::name(&name.to_string_lossy())),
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

pub(super) fn launch(job: &Job, recorder: &Recorder) -> Launch {
    let words: Vec<String> = job.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let (command, done_when) =
        (redact_command(&words), job.done_when.as_deref().map(|script| redact(script).into_owned()));
    Launch {
        is_exact: done_when == job.done_when
            && command.iter().zip(&job.command).all(|(saved, real)| real == saved.as_str()),
        command,
        done_when,
        variables: std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned()).collect(),
        stdin: stdin::at_start(),
        no_hooks: !job.hooks,
        options: job.options.clone(),
        at: recorder
            .dir
            .journal()
            .metadata()
            .and_then(|journal| journal.modified())
            .unwrap_or_else(|_| SystemTime::now()),
    }
}

impl Supervisor<'_> {
    /// Saves how the agent was started. A failure is only logged: the journal reports a full disk, and a recovery says
    /// what it lacks.
    fn save_launch(&self) {
        Attempt::of(&self.recorder.dir, self.job.tenant.as_ref()).save(&self.launch).or_log("save the launch");
    }

    /// How the agent ended; `None` when it was killed before its start, or when even KILL did not end it.
    fn start_and_watch(&mut self, metering: Option<meter::Settings>) -> anyhow::Result<Option<Change>> {
        if let Some(killer) = retry::killer_of(&self.recorder) {
            self.recorder.record(Event::Killed(killer));
        }
        if self.recorder.refuse_start() {
            (self.goal, self.not_started) = (None, Some(NotStarted::Budget));
            (self.reporter.say)(format!("session {} is not started, since a budget is spent", self.job.id));
        }
        if self.not_started.is_some() || self.is_killed() {
            self.job.task.iter().try_for_each(fs::remove_file).or_log("remove the task file");
            return Ok(None);
        }
        self.meter = metering.map(|settings| Meter::start(self.recorder.clone(), settings)).transpose()?;
        if let Some(meter) = &self.meter {
            self.host_scanner.cost_watch.set_meter(meter.address.to_string());
        }
        let (mut command, _hook_files) = self.command()?;
        let agent = match command.spawn() {
            Ok(child) => process::id_of(child.id()),
            Err(error) => {
                let (status, cause) = process::spawn_error(&command, &error);
                (self.reporter.say)(cause);
                (self.goal, self.not_started) = (None, Some(NotStarted::Program));
                return Ok(Some(Change::Exited(status)));
            }
        };
        self.recorder.record(Event::AgentStarted(agent));
        tracing::debug!(session = %self.job.id, pid = agent.pid, metered = self.meter.is_some(), "started the agent");
        let change = self.watch(agent);
        self.has_terminated = change.is_none() || !self.watch_what_is_left() || self.is_killed();
        if self.has_terminated {
            let (recorder, jobs) = (&*self.recorder, self.recorder.possible_jobs());
            // Thousands of jobs must not delay the signals, nor be served while the agent ignores TERM.
            std::thread::scope(|scope| {
                if !jobs.is_empty() {
                    let fencing = std::thread::Builder::new().spawn_scoped(scope, || recorder.pass_on_to(jobs));
                    fencing.or_log("kill the run's jobs");
                }
                crate::tap::await_cancelled_tasks(recorder);
                process::terminate(|process| process.parent == std::process::id(), KILL_GRACE);
            });
        }
        Ok(change.or_else(|| process::reap(agent.pid)))
    }

    /// The agent's command, and the folder of its hooks, which must last as long as it runs.
    fn command(&self) -> anyhow::Result<(Command, Option<TempDir>)> {
        let (job, context) = (self.job, &self.recorder.context);
        let save =
            |brief: &Brief| brief.save(&self.recorder.dir, job.tenant.as_ref()).context("cannot write the brief");
        let brief_file = job.brief.as_ref().map(save).transpose()?;
        let Prepared { command: mut words, file, takes_brief_on_stdin } =
            match job.brief.as_ref().zip(brief_file.as_deref()) {
                Some((brief, file)) => self.prepare(&brief.text, file, job.recovery.as_ref().map(|it| &it.without))?,
                None => Prepared { command: job.command.clone(), ..Prepared::default() },
            };
        if let Some(meter) = &self.meter {
            metering::point_at(meter, &mut words);
        }
        if let Some((file, text)) = file {
            files::replace(&file, text.as_bytes()).with_context(|| format!("cannot write {}", file.display()))?;
        }
        let mut agent = Agent { words, variables: Vec::new() };
        let hook_files = job.hooks.then(|| hooks::inject(&mut agent, &self.recorder, self.reporter.say)).flatten();
        let mut command = Command::new(&agent.words[0]);
        command.args(&agent.words[1..]).envs(agent.variables).envs(self.meter.iter().flat_map(Meter::variables));
        command.env(SESSION_VARIABLE, job.id.as_str()).env("MCPOPS_STATE_DIR", context.state.path());
        command.envs(context.config_path().map(|path| ("MCPOPS_CONFIG", path)));
        command.env_remove("MCPOPS_BRIEF").envs(brief_file.map(|file| ("MCPOPS_BRIEF", file)));
        let task = job.task.as_ref().map(File::open).transpose().context("cannot read the task")?;
        job.task.iter().try_for_each(fs::remove_file).or_log("remove the task file");
        let brief = job.brief.as_ref().filter(|_| takes_brief_on_stdin).map(|brief| brief.text.as_str());
        command.stdin(stdin::for_agent(brief, task, self.launch.stdin).context("cannot hand over the brief")?);
        Ok((command, hook_files))
    }

    /// The job's command, with what a known host needs to take the brief and to go without tools.
    fn prepare(&self, brief: &str, brief_file: &Path, without: Option<&Without>) -> anyhow::Result<Prepared> {
        let input = match (&self.job.task, self.launch.stdin) {
            (Some(_), _) | (None, Stdin::Data) => Input::Task,
            (None, Stdin::Terminal) => Input::Person,
            // A retry's pipe has been silent throughout its first attempt.
            (None, Stdin::Idle) if without.is_none() => Input::Unknown,
            (None, Stdin::Empty | Stdin::Idle) => Input::Nothing,
        };
        let image_tools = self.job.recovery.as_ref().map_or(&[][..], |recovery| &recovery.image_tools);
        let directory = Path::new(".");
        Restart { brief, brief_file, without, image_tools, input, directory, link: None }.prepare(&self.job.command)
    }

    fn is_killed(&self) -> bool {
        self.recorder.read(|session| session.killed.is_some())
    }

    /// `None` when the agent must be ended: its session is killed, or its goal is met.
    fn watch(&mut self, agent: ProcessId) -> Option<Change> {
        let mut was_asked_to_stop = false;
        while !self.is_killed() {
            let changes = process::reap_all();
            if let Some(goal) = &mut self.goal {
                goal.tick(
                    &changes,
                    self.recorder.read(|session| session.progress.checkpoint.as_ref().map_or(0, |at| at.calls())),
                );
            }
            match changes.get(&agent.pid) {
                Some(Change::Stopped) if std::mem::take(&mut was_asked_to_stop) || process::is_in_foreground() => {
                    // The shell waits for us, not for the agent, so it gets its terminal back only if we stop too.
                    process::stop_with(agent);
                }
                Some(ended @ (Change::Exited(_) | Change::Signalled(_))) => return Some(*ended),
                _ if self.goal.as_ref().is_some_and(|goal| goal.is_met) => return None,
                _ => self.tick(),
            }
            for delivery in self.inbox.wait(TICK) {
                was_asked_to_stop |= delivery.signal == Signal::TSTP;
                self.note(delivery);
                if !delivery.from_terminal {
                    process::signal(agent, delivery.signal);
                }
            }
        }
        None
    }

    fn note(&mut self, delivery: Delivery) {
        self.interruption.note(delivery);
        self.was_told_to_end |= [Signal::TERM, Signal::HUP].contains(&delivery.signal)
            || !delivery.from_terminal && [Signal::INT, Signal::QUIT].contains(&delivery.signal);
        if delivery.from_terminal {
            self.last_key = Some(delivery.signal);
        }
    }

    /// Guards any host that the agent has left at work, as a script does with `&`. Returns false if it must be ended.
    fn watch_what_is_left(&mut self) -> bool {
        while !self.was_told_to_end && self.last_key.is_none() {
            match self.host_scanner.left(&self.recorder) {
                Some(Left::Task(host, child)) => {
                    (self.reporter.say)(format!("the agent has exited, but {host} is still running; waiting for it"));
                    if self.watch(child).is_none() {
                        return false;
                    }
                }
                Some(Left::Service(handover)) if !self.is_killed() => {
                    (self.reporter.say)(format!("WARNING: {handover}, which goes on unguarded"));
                    self.host_scanner.cost_watch.raise(&self.recorder, &handover);
                    break;
                }
                Some(Left::Starting) => std::thread::sleep(TICK / 10),
                _ => break,
            }
        }
        true
    }

    fn tick(&mut self) {
        // A panic in a transcript's parser must not stop the guards.
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.host_scanner.tick(&self.recorder))).is_err() {
            self.recorder.record(Event::Gap(1));
        }
        self.recorder.tick().into_iter().chain(self.meter.iter().flat_map(Meter::tick)).for_each(self.reporter.say);
        self.follow_jobs();
        self.host_scanner.cost_watch.tick(&self.recorder, None);
        self.upkeep.tick(&self.recorder.context);
        if self.launch.stdin == Stdin::Idle && stdin::is_readable() {
            self.launch.stdin = Stdin::Data;
            self.save_launch();
        }
        if self.terminal.is_none() {
            self.reporter.report_news(&self.recorder, false);
        }
    }

    /// Passes a guard's hold on to the run's jobs, and takes note when the meter sees their model requests.
    fn follow_jobs(&mut self) {
        let is_held = self.recorder.read(|session| session.held.is_some());
        if std::mem::replace(&mut self.was_held, is_held) != is_held {
            self.recorder.pass_on_to_jobs();
        }
        if self.meter.as_ref().is_some_and(Meter::has_jobs) {
            self.host_scanner.cost_watch.has_metered_jobs = true;
            self.reporter.has_metered_jobs = true;
        }
    }

    fn finish(mut self, change: Option<Change>) -> Finished {
        for delivery in self.interruption.last_signals(self.inbox, change) {
            self.note(delivery);
        }
        let was_signalled = self.interruption.has_come();
        let killer = self.recorder.read(|session| session.killed.clone()).map(|(_, by)| by);
        let left = if self.has_terminated { Tree::below_us() } else { Tree::default() };
        if let Some(terminal) = self.terminal.take().filter(|_| self.has_terminated) {
            terminal.restore();
        }
        // The meter stops only after the agent's processes, or they would report a provider error. The last tick reads
        // the transcript to its end.
        self.meter.iter().filter_map(Meter::note_on_jobs).for_each(self.reporter.say);
        self.follow_jobs();
        self.meter = None;
        self.host_scanner.end_backoff();
        self.tick();
        self.host_scanner.cost_watch.tick(&self.recorder, Some(change == Some(Change::Exited(0))));
        let was_interrupted = self.last_key.filter(|key| change == Some(Change::Signalled(key.as_raw())));
        let may_be_done = !killer.as_ref().is_some_and(Actor::is_person) && was_interrupted.is_none();
        let goal_met =
            self.goal.as_mut().filter(|_| may_be_done).map(|goal| goal.settle(self.inbox, &mut self.interruption));
        let status = change.and_then(Change::status);
        tracing::debug!(status, goal_met, survivors = left.members.len(), "the agent ended");
        self.recorder.checkpoint();
        let survivors = left.members.iter().map(|process| process.id).collect();
        let ending = Ending { status, survivors, goal_met, outcome: None, not_started: self.not_started };
        let outcome = match self.not_started {
            Some(NotStarted::Budget) => Some(RunOutcome::Stopped),
            Some(_) => Some(RunOutcome::Failed),
            // An agent that exits with 0 when it is told to end has not done its work.
            None if goal_met != Some(true) && (was_signalled || self.interruption.has_come()) => {
                Some(RunOutcome::Stopped)
            }
            None => self.recorder.read(|session| session.outcome_of(&ending)),
        };
        self.recorder.record(Event::Ended(Ending { outcome, ..ending }));
        self.recorder.end_jobs();
        self.recorder.leave();
        self.report(killer.as_ref(), &left, goal_met);

        let (was_stopped, was_asked_to_retry) =
            self.recorder.read(|session| (guard::was_stopped(session), session.recovery_at_end.is_some()));
        let finished = Finished {
            status: match (goal_met, was_stopped) {
                (Some(true), _) => 0,
                (_, true) => STOPPED_BY_GUARD,
                (Some(false), false) => 1,
                (None, false) => status.unwrap_or(STOPPED_BY_GUARD),
            },
            // Two copies of one job must never run side by side.
            is_to_be_retried: left.members.is_empty()
                && (was_asked_to_retry || may_be_done && goal_met != Some(true) && self.auto_recover())
                && process::terminate(|process| process.parent == std::process::id(), KILL_GRACE).is_empty(),
            died_of_key: was_interrupted.filter(|_| !was_stopped),
        };
        let (is_to_be_retried, was_terminated) = (finished.is_to_be_retried, self.interruption.is_termination());
        conclusion::conclude(&self.recorder, Circumstances { is_to_be_retried, was_terminated }, self.reporter.say);
        finished
    }

    fn report(&mut self, killer: Option<&Actor>, left: &Tree, goal_met: Option<bool>) {
        let id = &self.job.id;
        self.reporter.report_news(&self.recorder, true);
        if let Some(killer) = killer {
            let result = self.reporter.report_kill(id, killer, left);
            if let Actor::Guard(kind) = killer {
                let intent = audit::Entry::of_guard(kind.as_str(), "kill", id, None, "");
                let entry = intent.outcome(left.members.is_empty(), &result);
                entry.append(&self.recorder.context.state).or_log("audit the kill");
            }
        }
        match goal_met {
            Some(true) => (self.reporter.say)(format!("session {id} is done: --done-when passed")),
            Some(false) => (self.reporter.say)(format!("session {id} ended without meeting --done-when")),
            None => {}
        }
    }

    /// Requests the retry of a stuck session under `--auto-recover`. Returns whether the request was accepted.
    fn auto_recover(&self) -> bool {
        if !self.job.auto_recover || self.was_told_to_end || !self.recorder.read(guard::is_stuck) {
            return false;
        }
        let id = &self.job.id;
        if self.launch.stdin == Stdin::Data {
            (self.reporter.say)(format!(
                "not retrying, since the task may have come on stdin; use `mcpops recover {id} --task TEXT`"
            ));
            return false;
        }
        if let Err(obstacle) = self.prepare("", Path::new(""), Some(&Without::ImageTools)) {
            (self.reporter.say)(format!("not retrying {id}: {obstacle:#}"));
            return false;
        }
        let Some(retry) = retry::request(&self.recorder, Without::ImageTools, 0) else { return false };
        let intent = audit::Entry::of_guard("auto_recover", "recover", id, Some("the session ended stuck"), "");
        let entry = intent.outcome(true, &format!("retrying as {retry}"));
        entry.append(&self.recorder.context.state).or_log("audit the retry");
        true
    }
}
