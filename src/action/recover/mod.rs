//! Recovery: end the first attempt, then start one fresh one on half the limits.

mod by_hand;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};

use super::{Target, kill, wait_until};
use crate::domain::event::{Actor, Without};
use crate::domain::id::{Fingerprint, SessionId};
use crate::domain::plan::{Consent, Instructions, Line, Outcome, Plan, Request, items};
use crate::domain::session::Session;
use crate::domain::summary::Coverage;
use crate::host::{Input, Prepared, Restart};
use crate::process;
use crate::store::launch::{Attempt, Launch, Stdin};
use crate::store::{Context, Recorder, SessionDir, files};
use crate::supervise::prior_work::PriorWork;
use crate::supervise::{brief, retry};
use crate::wire::redact::redact_command;

const MAX_LISTED: usize = 20;
const START_PATIENCE: Duration = Duration::from_secs(20);
/// Shells and terminals set these for each session, so their absence means nothing.
const INCIDENTAL_VARIABLES: [&str; 6] = ["_", "OLDPWD", "PWD", "SHLVL", "TMUX", "TMUX_PANE"];

fn has_supervisor(session: &Session) -> bool {
    session.ended.is_none() && session.opening.supervisor.is_some_and(process::is_alive)
}

fn attempt(target: &Target) -> Attempt {
    Attempt::of(&target.dir, target.session.opening.tenant.as_ref())
}

pub fn plan(
    context: &Context,
    target: &Target,
    without: Without,
    task: Option<&str>,
    instructions: &Instructions,
) -> anyhow::Result<Plan> {
    let Target { dir, session, summary } = target;
    let id = &dir.id;
    if let Some(obstacle) = summary.recovery_obstacle() {
        bail!(obstacle);
    }
    let instructions = match instructions {
        Instructions::Standard(_) => Instructions::Standard(brief::retry_instructions(id, session, without)),
        edited => edited.clone(),
    };
    let (mut lines, consent) = match summary.coverage {
        Coverage::Supervised => preview(context, target, without, task)?,
        _ => (by_hand::preview(target, without)?, Consent::Yes),
    };
    lines.push(Line::Text("Its brief opens with these instructions, and the facts follow:".to_owned()));
    lines.extend(instructions.text().lines().map(|line| Line::Item(line.to_owned())));
    Ok(Plan {
        request: Request::Recover { session: id.clone(), without, task: task.map(str::to_owned), instructions },
        // Whose environment the retry gets is part of what was agreed to.
        target: session.opening.run.and(Fingerprint(has_supervisor(session).into())),
        title: format!("Recover {id}?"),
        lines,
        consent,
    })
}

/// The retry's command. The facts of its brief are gathered only once the first attempt has ended.
fn command(target: &Target, launch: &Launch, without: Without, has_task: bool) -> anyhow::Result<Prepared> {
    let Target { dir, session, .. } = target;
    let retry = dir.state.session(&retry::next_id(dir));
    let restart = Restart {
        brief: "<the brief>",
        brief_file: &Attempt::of(&retry, session.opening.tenant.as_ref()).brief(),
        without: Some(without),
        image_tools: &Vec::from_iter(session.image_tools.iter().cloned()),
        input: match launch.stdin {
            stdin if has_task || stdin == Stdin::Data => Input::Task,
            Stdin::Terminal if has_supervisor(session) => Input::Person,
            _ => Input::Nothing,
        },
        directory: session.opening.directory.as_deref().unwrap_or(Path::new(".")),
        link: session.links.last(),
    };
    restart.prepare(&launch.command.iter().map(Into::into).collect::<Vec<_>>())
}

fn shown(prepared: &Prepared) -> String {
    let words: Vec<String> = prepared.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    shell_words::join(redact_command(&words))
}

fn preview(
    context: &Context,
    target: &Target,
    without: Without,
    task: Option<&str>,
) -> anyhow::Result<(Vec<Line>, Consent)> {
    let Target { dir, session, .. } = target;
    let id = &dir.id;
    let launch = attempt(target)
        .load()
        .with_context(|| format!("the command of {id} was purged or never saved; start a new run"))?;
    let has_task = task.is_some_and(|task| !task.trim().is_empty());
    let command = command(target, &launch, without, has_task).with_context(|| format!("{id} cannot be retried"))?;
    let limits = session.policy().halved().limits_in_words();
    let mut lines = vec![
        Line::Text(format!("Starts one fresh attempt {}, with {limits}:", without.in_words())),
        Line::Item(shown(&command)),
    ];
    if has_supervisor(session) {
        lines.push(Line::Text("Its supervisor relaunches it, with its own environment.".to_owned()));
    } else {
        lines.extend(detached_preview(target, &launch)?);
    }
    if without == Without::ImageTools {
        let seen = session.image_tools.iter().map(ToString::to_string);
        let hidden: Vec<String> = seen.chain(context.config.recovery.image_tools.patterns.iter().cloned()).collect();
        lines.push(Line::Text(format!("Hides and refuses: {}.", hidden.join(", "))));
    }
    for (title, list) in PriorWork::of(dir, session).lists() {
        lines.push(Line::Text(title));
        lines.extend(items(list.iter().cloned(), MAX_LISTED));
    }
    if kill::is_needed(target) {
        lines.push(Line::Text(format!("{id} is killed first.")));
        lines.extend(kill::preview(target));
    }
    let needs_task = launch.stdin == Stdin::Data && !has_task;
    if needs_task {
        lines.insert(
            0,
            Line::Warning(
                "the first attempt was given input on stdin, which was not kept; the retry needs its task again."
                    .to_owned(),
            ),
        );
    }
    if launch.stdin == Stdin::Idle && task.is_none() {
        let warning =
            "the first attempt had an open pipe on stdin; if its task came that way, give it again with --task.";
        lines.push(Line::Warning(warning.to_owned()));
    }
    Ok((lines, if needs_task { Consent::Task } else { Consent::Yes }))
}

fn detached_preview(target: &Target, launch: &Launch) -> anyhow::Result<Vec<Line>> {
    let id = &target.dir.id;
    ensure!(
        launch.is_exact,
        "the command of {id} held a secret, which was not kept; start it again yourself: {}",
        shell_words::join(&launch.command)
    );
    let directory = target.session.opening.directory.as_ref().filter(|directory| directory.is_dir());
    let directory = directory.with_context(|| format!("the working directory of {id} is gone; start a new run"))?;
    let mut lines = vec![
        Line::Text(format!(
            "Its supervisor has gone, so it runs detached in {}, with your environment (through a fleet: that of `watch`).",
            directory.display()
        )),
        Line::Text(format!("Its output goes to {}.", attempt(target).retry_log().display())),
    ];
    let is_missing = |name: &&str| {
        std::env::var_os(name).is_none() && !INCIDENTAL_VARIABLES.contains(name) && !name.starts_with("MCPOPS_")
    };
    let missing: Vec<&str> = launch.variables.iter().map(String::as_str).filter(is_missing).collect();
    if !missing.is_empty() {
        lines.push(Line::Warning(format!("the first run had these variables, and you do not: {}", missing.join(", "))));
    }
    if launch.stdin == Stdin::Terminal {
        lines.push(Line::Warning("the first run had a terminal, and the retry has none.".to_owned()));
    }
    Ok(lines)
}

pub fn run(
    context: &Context,
    id: &SessionId,
    without: Without,
    task: Option<&str>,
    instructions: &Instructions,
    by: Actor,
) -> anyhow::Result<Outcome> {
    let target = Target::load(context, id)?;
    if target.summary.coverage != Coverage::Supervised {
        return by_hand::run(context, &target, without, instructions.text());
    }
    let recorder = Recorder::attach(context, id)?;
    let edited = matches!(instructions, Instructions::Edited(_)).then(|| instructions.text());
    let retry = claim(&recorder, &attempt(&target), without, task, edited)?;
    let retry = context.state.session(&retry);
    ensure!(recorder.is_written(), "cannot write the journal of {id}, so nothing was started");

    let mut lines = Vec::new();
    if kill::is_needed(&target) {
        let killed = kill::carry_out(&recorder, &BTreeSet::new(), by);
        ensure!(killed.verified, "{} No retry was started beside them.", killed.summary);
        lines.extend(killed.lines);
    }
    let supervisor = recorder.read(|session| session.opening.supervisor.filter(|_| session.recovery_at_end.is_some()));
    match supervisor {
        Some(supervisor) if process::is_alive(supervisor) => {
            _ = wait_until(START_PATIENCE, || has_started(&retry) || !process::is_alive(supervisor))
        }
        _ if retry.exists() => {}
        _ => {
            start_detached(context, &target, &retry)?;
            lines.push(Line::Text(format!("Follow its output in {}.", attempt(&target).retry_log().display())));
        }
    }
    let verified = has_started(&retry);
    let summary = match verified {
        true => format!(
            "Recovered {id} as {}, {}, with {}.",
            retry.id,
            without.in_words(),
            target.session.policy().halved().limits_in_words()
        ),
        false => format!("The retry of {id} did not start; the output of its `mcpops run` says why."),
    };
    Ok(Outcome { verified, summary, lines, started: verified.then_some(retry.id) })
}

/// A supervisor may start the retry the moment that it is claimed, so what it needs is written first.
fn claim(
    recorder: &Recorder,
    first: &Attempt,
    without: Without,
    task: Option<&str>,
    instructions: Option<&str>,
) -> anyhow::Result<SessionId> {
    let parcels = [(first.task(recorder.writer()), task), (first.instructions(recorder.writer()), instructions)];
    let write =
        |(path, text): &(PathBuf, Option<&str>)| text.map_or(Ok(()), |text| files::replace(path, text.as_bytes()));
    let claimed =
        parcels.iter().try_for_each(write).context("cannot hand over the task and the brief").and_then(|()| {
            retry::request(recorder, without)
                .with_context(|| format!("someone else has just recovered {}", recorder.dir.id))
        });
    if claimed.is_err() {
        parcels.iter().for_each(|(path, _)| _ = std::fs::remove_file(path));
    }
    claimed
}

fn has_started(retry: &SessionDir) -> bool {
    retry.load().is_ok_and(|session| session.agent.is_some())
}

fn start_detached(context: &Context, target: &Target, retry: &SessionDir) -> anyhow::Result<()> {
    let (first, opening) = (attempt(target), &target.session.opening);
    let launch = first.load()?;
    detached_preview(target, &launch)?;
    let log = files::open_append(&first.retry_log())?;
    let mut command = Command::new(process::own_program()?);
    command.arg("--state-dir").arg(context.state.path());
    if let Some(config) = opening.config.as_deref().filter(|config| config.exists()).or(context.config_path()) {
        command.arg("--config").arg(config);
    }
    command.args(["run", "--retry-of", target.dir.id.as_str()]);
    command.args(launch.done_when.iter().map(|goal| format!("--done-when={goal}"))).arg("--").args(&launch.command);
    command.current_dir(opening.directory.as_deref().context("no working directory")?);
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    let mut child = process::detach(&mut command).spawn().context("cannot start the retry")?;
    let reaper = std::thread::spawn(move || child.wait());
    wait_until(START_PATIENCE, || has_started(retry) || reaper.is_finished());
    Ok(())
}
