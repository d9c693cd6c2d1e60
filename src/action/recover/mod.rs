//! Recovery: end the first attempt, then start one fresh one on half the limits.

mod by_hand;
mod detached;
mod launch;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail, ensure};

use self::launch::{START_TIMEOUT, attempt, has_started, shown};
use super::{Target, kill, wait_until};
use crate::domain::event::{Actor, Without};
use crate::domain::id::{Fingerprint, SessionId};
use crate::domain::state::session::Session;
use crate::domain::view::plan::{Consent, Instructions, Line, Outcome, Plan, Request, items};
use crate::domain::view::summary::Coverage;
use crate::host::{Input, Prepared, Restart};
use crate::log::OrLog;
use crate::process;
use crate::recorder::Recorder;
use crate::store::launch::{Attempt, Launch, Stdin};
use crate::store::{Context, files};
use crate::supervise::prior_work::PriorWork;
use crate::supervise::{brief, retry};

const MAX_LISTED: usize = 20;

fn has_supervisor(session: &Session) -> bool {
    session.ended.is_none() && session.opening.supervisor.is_some_and(process::is_alive)
}

/// Identifies the run, whether its supervisor lives, and how many kills it has had. Without the supervisor, the retry
/// gets the operator's environment.
fn fingerprint(session: &Session) -> Fingerprint {
    session.opening.run.and(Fingerprint::of(format!("{} {}", has_supervisor(session), session.kill_requests.len())))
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
    if let Some(killer) = session.kill_requests.last().filter(|_| session.ended.is_none() && summary.is_live) {
        bail!(
            "{id} is being killed by {}, so nothing was started; if that kill was interrupted, kill it again first",
            killer.by()
        );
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
        target: fingerprint(session),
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
        lines.extend(detached::preview(target, &launch)?);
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

pub fn run(
    context: &Context,
    target: &Target,
    planned: Fingerprint,
    without: Without,
    task: Option<&str>,
    instructions: &Instructions,
    by: Actor,
) -> anyhow::Result<Outcome> {
    let id = &target.dir.id;
    if target.summary.coverage != Coverage::Supervised {
        return by_hand::run(context, target, without, instructions.text());
    }
    let recorder = Recorder::attach(context, id)?;
    ensure!(
        recorder.read(fingerprint) == planned,
        "{id} has ended or been killed since that plan was made, so nothing was started; look at it again"
    );
    let edited = matches!(instructions, Instructions::Edited(_)).then(|| instructions.text());
    let retry = claim(&recorder, target, without, task, edited)?;
    let retry = context.state.session(&retry);
    ensure!(recorder.is_written(), "cannot write the journal of {id}, so nothing was started");

    let mut lines = Vec::new();
    if kill::is_needed(target) {
        let killed = kill::carry_out(&recorder, &BTreeSet::new(), by);
        ensure!(killed.verified, "{} No retry was started beside them.", killed.summary);
        lines.extend(killed.lines);
    }
    let supervisor = recorder.read(|session| session.opening.supervisor.filter(|_| session.recovery_at_end.is_some()));
    match supervisor {
        Some(supervisor) if process::is_alive(supervisor) => {
            _ = wait_until(START_TIMEOUT, || has_started(&retry) || !process::is_alive(supervisor))
        }
        _ if retry.exists() => {}
        _ => {
            detached::start(context, target, &retry)?;
            lines.push(Line::Text(format!("Follow its output in {}.", attempt(target).retry_log().display())));
        }
    }
    let (has_started, killer) = (has_started(&retry), recorder.read(|session| session.retry_killer().cloned()));
    let verified = has_started && killer.is_none();
    let summary = match killer {
        Some(killer) => format!("{id} was not recovered, since {} killed it meanwhile, with its retry.", killer.by()),
        None if has_started => format!(
            "Recovered {id} as {}, {}, with {}.",
            retry.id,
            without.in_words(),
            target.session.policy().halved().limits_in_words()
        ),
        None => format!("The retry of {id} did not start; the output of its `mcpops run` says why."),
    };
    Ok(Outcome { verified, summary, lines, started: verified.then_some(retry.id) })
}

/// Records the request for a retry, and returns the retry's id. The task and the instructions are written first, since
/// a supervisor may start the retry at once.
fn claim(
    recorder: &Recorder,
    target: &Target,
    without: Without,
    task: Option<&str>,
    instructions: Option<&str>,
) -> anyhow::Result<SessionId> {
    let (id, first) = (&target.dir.id, attempt(target));
    let inputs = [(first.task(recorder.writer()), task), (first.instructions(recorder.writer()), instructions)];
    let write =
        |(path, text): &(PathBuf, Option<&str>)| text.map_or(Ok(()), |text| files::replace(path, text.as_bytes()));
    let claimed = inputs.iter().try_for_each(write).context("cannot hand over the task and the brief").and_then(|()| {
        retry::request(recorder, without, target.session.kill_requests.len()).with_context(|| {
            recorder.read(|session| match (&session.recovery, session.kill_requests.last()) {
                (None, Some(killer)) => format!("{} has just killed {id}, so nothing was started", killer.by()),
                _ => format!("someone else has just recovered {id}"),
            })
        })
    });
    if claimed.is_err() {
        for (path, _) in inputs.iter().filter(|(_, text)| text.is_some()) {
            std::fs::remove_file(path).or_log("remove an input of the retry");
        }
    }
    claimed
}
