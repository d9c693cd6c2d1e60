//! Recovery: end the first attempt, then start one fresh one on half the limits.

mod by_hand;
mod detached;
mod fit;
mod launch;
mod result;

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
use crate::store::{Context, SessionDir, files};
use crate::supervise::prior_work::PriorWork;
use crate::supervise::{brief, retry};

const MAX_LISTED: usize = 20;

fn has_supervisor(session: &Session) -> bool {
    session.ended.is_none() && session.opening.supervisor.is_some_and(process::is_alive)
}

/// Identifies the run, whether its supervisor lives, how many kills it has had, and which retry is next. Without the
/// supervisor, the retry gets the operator's environment.
fn fingerprint(dir: &SessionDir, session: &Session) -> Fingerprint {
    let facts = format!("{} {} {}", has_supervisor(session), session.kill_requests.len(), retry::next_id(dir));
    session.opening.run.and(Fingerprint::of(facts))
}

/// Plans the chosen retry, or without a choice the one that fits the fault. The plan's request names that retry.
pub fn plan(
    context: &Context,
    target: &Target,
    chosen: Option<&Without>,
    task: Option<&str>,
    instructions: &Instructions,
) -> anyhow::Result<Plan> {
    let Target { dir, session, summary } = target;
    let id = &dir.id;
    if let Some(obstacle) = summary.recovery_obstacle().filter(|_| retry::unused_one(dir, session).is_none()) {
        bail!(obstacle);
    }
    // A killed job stays live while the tap that it shares runs.
    let is_ending = session.ended.is_none() && summary.is_live && !summary.is_job();
    if let Some(killer) = session.kill_requests.last().filter(|_| is_ending) {
        bail!(
            "{id} is being killed by {}, so nothing was started; if that kill was interrupted, kill it again first",
            killer.by()
        );
    }
    let request = |without, instructions| Request::Recover {
        session: id.clone(),
        without,
        task: task.map(str::to_owned),
        instructions,
    };
    let plan = |request, lines, consent| Plan {
        request,
        target: fingerprint(dir, session),
        title: format!("Recover {id}?"),
        lines,
        consent,
    };
    let without = &match chosen.map_or_else(|| fit::choose(context, target), |without| Ok(without.clone())) {
        Ok(without) => without,
        Err(fault) => {
            let remedy = Some(request(Some(Without::Nothing), instructions.clone()).into());
            return Ok(plan(
                request(None, instructions.clone()),
                fit::refusal(target, fault),
                Consent::Blocked { remedy },
            ));
        }
    };
    let instructions = match instructions {
        Instructions::Standard(_) => Instructions::Standard(brief::retry_instructions(id, session, without)),
        edited => edited.clone(),
    };
    let (mut lines, consent) = match summary.coverage {
        Coverage::Supervised => preview(context, target, without, task)?,
        _ => (by_hand::preview(target, without)?, Consent::Yes),
    };
    lines.splice(0..0, fit::warning(context, target, without));
    lines.push(Line::Text("Its brief opens with these instructions, and the facts follow:".to_owned()));
    lines.extend(instructions.text().lines().map(|line| Line::Item(line.to_owned())));
    if let Some(fault) = summary.repeated_failure().filter(|fault| fault.tool.is_some()) {
        lines.push(Line::Text(format!("The brief quotes the failing call of its {}.", fault.status())));
    }
    Ok(plan(request(Some(without.clone()), instructions), lines, consent))
}

/// The retry's command. The facts of its brief are gathered only once the first attempt has ended.
fn command(target: &Target, launch: &Launch, without: &Without, has_task: bool) -> anyhow::Result<Prepared> {
    let Target { dir, session, .. } = target;
    let retry = dir.state.session(&retry::next_id(dir));
    let restart = Restart {
        brief: "",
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
    without: &Without,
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
    lines.extend(command.takes_brief_on_stdin.then(|| Line::Text("It gets its brief on stdin.".to_owned())));
    if has_supervisor(session) {
        lines.push(Line::Text("Its `mcpops run` starts the retry, in the same environment.".to_owned()));
    } else {
        lines.extend(detached::preview(target, &launch)?);
    }
    if *without == Without::ImageTools {
        let seen = session.image_tools.iter().map(ToString::to_string);
        let hidden: Vec<String> = seen.chain(context.config.recovery.image_tools.patterns.iter().cloned()).collect();
        lines.push(Line::Text(format!("The retry cannot use the tools that match: {}.", hidden.join(", "))));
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
    without: &Without,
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
        recorder.read(|session| fingerprint(&target.dir, session)) == planned,
        "{id} has ended or been killed since that plan was made, so nothing was started; look at it again"
    );
    if let Some(unused) = retry::unused_one(&target.dir, &target.session) {
        retry::give_back(&target.dir, &unused);
    }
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
    let has_starter_gone = match supervisor {
        Some(supervisor) if process::is_alive(supervisor) => {
            wait_until(START_TIMEOUT, || has_started(&retry) || !process::is_alive(supervisor));
            !process::is_alive(supervisor)
        }
        _ if retry.exists() => false,
        _ => {
            let started = detached::start(context, target, &retry);
            lines.push(Line::Text(format!("Follow its output in {}.", attempt(target).retry_log().display())));
            started.inspect_err(|_| retry::give_back(&target.dir, &retry.id))?
        }
    };
    let outcome = result::watch(&recorder, target, &retry, without, lines);
    if has_starter_gone && !retry.exists() {
        retry::give_back(&target.dir, &retry.id);
    }
    Ok(outcome)
}

/// Records the request for a retry, and returns the retry's id. The task and the instructions are written first, since
/// a supervisor may start the retry at once.
fn claim(
    recorder: &Recorder,
    target: &Target,
    without: &Without,
    task: Option<&str>,
    instructions: Option<&str>,
) -> anyhow::Result<SessionId> {
    let (id, first) = (&target.dir.id, attempt(target));
    let inputs = [(first.task(recorder.writer()), task), (first.instructions(recorder.writer()), instructions)];
    let write =
        |(path, text): &(PathBuf, Option<&str>)| text.map_or(Ok(()), |text| files::replace(path, text.as_bytes()));
    let claimed = inputs.iter().try_for_each(write).context("cannot hand over the task and the brief").and_then(|()| {
        retry::request(recorder, without.clone(), target.session.kill_requests.len()).with_context(|| {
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
