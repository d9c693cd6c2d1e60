//! Kill is fence, signal, verify.
//!
//! The fence makes the supervisor and the taps end what they started, as they can see orphans that we cannot.
//! Whatever they leave, we end ourselves.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::bail;

use super::{Target, wait_until};
use crate::domain::event::{Actor, Ending, Event};
use crate::domain::id::{ProcessId, SessionId};
use crate::domain::plan::{Consent, Line, Outcome, Plan, Request, items};
use crate::domain::session::Session;
use crate::domain::text::count;
use crate::process::{self, KILL_GRACE, Process, Signal, Tree};
use crate::store::{Context, Recorder, StateDir, census};

const MAX_LISTED: usize = 40;
/// Long enough for a supervisor to go through TERM and KILL.
const PATIENCE: Duration = Duration::from_secs(6);

/// The processes that a kill ends: a supervised session's whole tree, or a tapped one's servers.
fn tree(state: &StateDir, session: &Session) -> Tree {
    let taps = session.own_taps();
    let mut roots: BTreeSet<ProcessId> = session.servers.clone();
    if session.opening.supervisor.is_some() {
        roots.extend(session.agent.into_iter().chain(taps));
        roots.extend(session.ended.iter().flat_map(|(_, ending)| &ending.survivors));
    }
    roots.extend(lost_keepers(session).flat_map(|keeper| census::of(state, keeper)));
    let parents: Vec<u32> = keepers(session).iter().map(|keeper| keeper.id.pid).collect();
    Tree::of(|process| roots.contains(&process.id) || parents.contains(&process.parent))
}

/// Those that act on the fence. After the end, a supervisor's children belong to the retry.
fn keepers(session: &Session) -> Vec<Process> {
    match session.opening.supervisor {
        Some(supervisor) => process::find(supervisor).filter(|_| session.ended.is_none()).into_iter().collect(),
        None => session.own_taps().filter_map(process::find).collect(),
    }
}

/// Those that died without a word, and so left their orphans to nobody.
fn lost_keepers(session: &Session) -> impl Iterator<Item = ProcessId> {
    let all = session.opening.supervisor.into_iter().chain(session.taps.iter().map(|tap| tap.process));
    all.filter(|keeper| session.ended.is_none() && !process::is_alive(*keeper))
}

/// A session that is over may still have left something running.
pub fn is_needed(Target { dir, session, summary }: &Target) -> bool {
    summary.is_live || lost_keepers(session).flat_map(|keeper| census::of(&dir.state, keeper)).any(process::is_alive)
}

pub fn plan(target: &Target) -> anyhow::Result<Plan> {
    let Target { dir, session, summary } = target;
    if let Some(obstacle) = summary.kill_obstacle().filter(|_| !is_needed(target)) {
        bail!(obstacle);
    }
    let mut lines = preview(target);
    if session.opening.supervisor.is_none() {
        let warning =
            "the agent itself was not started by `mcpops run`. It keeps running, and model spending can go on.";
        lines.push(Line::Warning(warning.to_owned()));
    }
    let request = Request::Kill { session: dir.id.clone() };
    Ok(Plan { request, target: session.opening.run, title: format!("Kill {}?", dir.id), lines, consent: Consent::Yes })
}

pub fn preview(Target { dir, session, .. }: &Target) -> Vec<Line> {
    let Tree { members, spared } = tree(&dir.state, session);
    let effect = match members.len() {
        0 => "Refuses every further call. No process is left to end.".to_owned(),
        total => format!(
            "Refuses every further call, and ends {} (TERM, then KILL after {} s):",
            count(total as u64, "process"),
            KILL_GRACE.as_secs()
        ),
    };
    let mut lines = vec![Line::Text(effect)];
    lines.extend(items(members.iter().map(Process::to_string), MAX_LISTED));
    lines.extend(spared.iter().map(|(process, reason)| Line::Text(format!("Spares {process}, as it is {reason}."))));
    if session.opening.supervisor.is_some_and(|supervisor| lost_keepers(session).any(|lost| lost == supervisor)) {
        let warning = "its supervisor has died, so a process that has since left its parent cannot be found.";
        lines.push(Line::Warning(warning.to_owned()));
    }
    lines
}

pub fn run(context: &Context, id: &SessionId, by: Actor) -> anyhow::Result<Outcome> {
    Ok(carry_out(&Recorder::attach(context, id)?, by))
}

pub fn carry_out(recorder: &Recorder, by: Actor) -> Outcome {
    let id = &recorder.dir.id;
    let tree = |session: &Session| tree(&recorder.dir.state, session);
    let (before, is_supervised) = recorder.read(|session| (tree(session), session.opening.supervisor.is_some()));
    let mut doomed: BTreeSet<ProcessId> = before.members.iter().map(|process| process.id).collect();
    recorder.record(Event::Killed(by));

    if recorder.is_written() {
        for keeper in recorder.read(keepers).iter().filter(|keeper| keeper.is_stopped) {
            process::signal(keeper.id, Signal::CONT);
        }
        let are_servers_gone = || !is_supervised && !doomed.iter().copied().any(process::is_alive);
        wait_until(PATIENCE, || recorder.read(keepers).is_empty() || are_servers_gone());
    }
    doomed.extend(recorder.read(tree).members.iter().map(|process| process.id));
    let survivors = process::terminate(|process| doomed.contains(&process.id), KILL_GRACE);
    if is_supervised && recorder.read(|session| session.ended.is_none() && keepers(session).is_empty()) {
        recorder.record(Event::Ended(Ending {
            status: None,
            survivors: survivors.iter().map(|process| process.id).collect(),
            goal_met: None,
        }));
    }
    recorder.leave();

    let mut lines: Vec<Line> = before
        .spared
        .iter()
        .map(|(process, reason)| Line::Warning(format!("spared {process}, as it is {reason}")))
        .collect();
    if !recorder.is_written() {
        lines.push(Line::Warning(
            "the journal cannot be written, so a server that is restarted will not be refused".to_owned(),
        ));
    }
    let ended = count(doomed.len() as u64, "process");
    let summary = match (survivors.len(), is_supervised) {
        (0, true) => format!("Killed {id}: {ended} ended, verified gone."),
        (0, false) => format!("Killed {id}: calls are refused, and {ended} of its servers ended, verified gone."),
        (left, _) => {
            format!("Killed {id}, but {} survived: {}.", count(left as u64, "process"), process::list(&survivors))
        }
    };
    Outcome { verified: survivors.is_empty(), summary, lines, started: None }
}
