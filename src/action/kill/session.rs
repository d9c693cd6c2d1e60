//! Finds and ends the processes of one session.

use std::collections::BTreeSet;
use std::time::Duration;

use super::turns;
use crate::action::{Target, claims, wait_until};
use crate::domain::event::{Actor, Ending, Event};
use crate::domain::id::{Fingerprint, ProcessId, SessionId};
use crate::domain::state::session::Session;
use crate::domain::text::count;
use crate::domain::view::plan::{Line, Outcome, items};
use crate::domain::view::summary::Coverage;
use crate::process::{self, KILL_GRACE, Process, Tree};
use crate::recorder::Recorder;
use crate::store::{StateDir, descendants};

const MAX_LISTED: usize = 200;
/// How long to wait for a supervisor, which needs time to send TERM and then KILL.
pub const TIMEOUT: Duration = Duration::from_secs(6);

/// The processes that a kill ends: a supervised session's whole tree, or a tapped one's servers, and any hosts.
pub fn tree(state: &StateDir, session: &Session, hosts: &BTreeSet<ProcessId>) -> Tree {
    let taps = session.own_taps();
    let mut roots: BTreeSet<ProcessId> = session.servers.union(hosts).copied().collect();
    if session.opening.supervisor.is_some() {
        roots.extend(session.agent.into_iter().chain(taps));
        roots.extend(session.ended.iter().flat_map(|(_, ending)| &ending.survivors));
    }
    roots.extend(dead_controllers(session).flat_map(|controller| descendants::of(state, controller)));
    let parents: Vec<u32> = controllers(session).iter().map(|controller| controller.id.pid).collect();
    // A job has no process of its own, and a kill of thousands must not read the process table for each.
    if roots.is_empty() && parents.is_empty() {
        return Tree::default();
    }
    Tree::of(|process| roots.contains(&process.id) || parents.contains(&process.parent))
}

/// The live supervisor, or else the taps, which end their children on a kill. An ended session has no supervisor here,
/// since that one's children belong to the retry.
fn controllers(session: &Session) -> Vec<Process> {
    match session.opening.supervisor {
        Some(supervisor) => process::find(supervisor).filter(|_| session.ended.is_none()).into_iter().collect(),
        None => session.own_taps().filter_map(process::find).collect(),
    }
}

/// Dead supervisors and taps of a session with no recorded end.
fn dead_controllers(session: &Session) -> impl Iterator<Item = ProcessId> {
    let all = session.opening.supervisor.into_iter().chain(session.taps.iter().map(|tap| tap.process));
    all.filter(|controller| session.ended.is_none() && !process::is_alive(*controller))
}

/// Whether the session is live, or a dead supervisor or tap of it left a process running.
pub fn is_needed(Target { dir, session, summary }: &Target) -> bool {
    summary.is_live
        || dead_controllers(session)
            .flat_map(|controller| descendants::of(&dir.state, controller))
            .any(process::is_alive)
}

/// The plan's lines for a [`carry_out`] that ends no host.
pub fn preview(target: &Target) -> Vec<Line> {
    [preview_processes(target, &BTreeSet::new()), turns::preview(&target.session)].concat()
}

pub fn preview_processes(Target { dir, session, summary }: &Target, hosts: &BTreeSet<ProcessId>) -> Vec<Line> {
    let Tree { members, spared } = tree(&dir.state, session, hosts);
    let refuses = format!("Refuses all further {}", claims::refused_by_kill(session));
    let effect = match members.len() {
        total if summary.coverage == Coverage::Observed => format!("Ends {}:", terms(total)),
        0 if session.taps.iter().any(|tap| tap.is_shared) => {
            format!("{refuses}. Its servers go on, as other jobs share them.")
        }
        0 if summary.is_live && session.opening.supervisor.is_none() => format!("{refuses}. It ends no process."),
        0 => format!("{refuses}. No process is left to end."),
        total => format!("{refuses}, and ends {}:", terms(total)),
    };
    let mut lines = [vec![Line::Text(effect)], listing(&members)].concat();
    lines.extend(spared.iter().map(|(process, reason)| Line::Text(format!("Spares {process}, as it is {reason}."))));
    if session.opening.supervisor.is_some_and(|supervisor| dead_controllers(session).any(|dead| dead == supervisor)) {
        let warning = "its supervisor has died, so a process that has since left its parent cannot be found.";
        lines.push(Line::Warning(warning.to_owned()));
    }
    lines
}

pub fn fingerprint(processes: impl IntoIterator<Item = ProcessId>) -> Fingerprint {
    let add = |all: Fingerprint, id: ProcessId| all.and(Fingerprint(id.pid.into())).and(Fingerprint(id.started));
    processes.into_iter().fold(Fingerprint::default(), add)
}

pub fn terms(processes: usize) -> String {
    format!("{} (TERM, then KILL after {} s)", count(processes as u64, "process"), KILL_GRACE.as_secs())
}

pub fn listing(processes: &[Process]) -> Vec<Line> {
    items(processes.iter().map(Process::describe), MAX_LISTED)
}

pub fn carry_out(recorder: &Recorder, hosts: &BTreeSet<ProcessId>, by: Actor) -> Outcome {
    let has_ended = || recorder.read(|session| session.ended.is_some());
    let current_tree = || {
        let read = || recorder.read(|session| tree(&recorder.dir.state, session, hosts));
        let (had_ended, found) = (has_ended(), read());
        // If the session ended while the processes were read, its supervisor's children may be the retry's.
        if had_ended == has_ended() { found } else { read() }
    };
    let (before, is_supervised) = (current_tree(), recorder.read(|session| session.opening.supervisor.is_some()));
    let refused = recorder.read(claims::refused_by_kill);
    let mut to_end: BTreeSet<ProcessId> = before.members.iter().map(|process| process.id).collect();
    recorder.record(Event::Killed(by));
    let jobs = recorder.possible_jobs();
    let turns = turns::interrupt(&recorder.read(|session| session.links.clone()));

    // Supervisors and taps never end a host, so a kill that includes one does not wait for them.
    if recorder.is_written() && hosts.is_empty() {
        let are_servers_gone = || !is_supervised && !to_end.iter().copied().any(process::is_alive);
        wait_until(TIMEOUT, || {
            let controllers = recorder.read(controllers);
            // Resume them on every round: a suspended agent that wakes and reads the terminal stops its whole group
            // again.
            for controller in &controllers {
                process::resume(controller);
            }
            controllers.is_empty() || are_servers_gone()
        });
    }
    crate::tap::await_cancelled_tasks(recorder);
    to_end.extend(current_tree().members.iter().map(|process| process.id));
    let terminate = || process::terminate(|process| to_end.contains(&process.id), KILL_GRACE);
    let survivors = if to_end.is_empty() { Vec::new() } else { terminate() };
    tracing::debug!(session = %recorder.dir.id, processes = to_end.len(), survivors = survivors.len(), "killed");
    // A live supervisor has done this already.
    let unfenced_jobs = recorder.pass_on_to(jobs);
    if is_supervised && recorder.read(|session| session.ended.is_none() && controllers(session).is_empty()) {
        recorder.record(Event::Ended(Ending {
            survivors: survivors.iter().map(|process| process.id).collect(),
            ..Ending::default()
        }));
    }
    recorder.leave();

    let processes = count(to_end.len() as u64, "process");
    let ended = match is_supervised || !hosts.is_empty() {
        true => format!("{processes} ended"),
        false => format!("its {refused} are refused, and {processes} of its servers ended"),
    };
    let has_no_turns = matches!(turns, Ok(0));
    let mut outcome = outcome(&recorder.dir.id, Some(ended), &before, &survivors, turns);
    if to_end.is_empty() && !is_supervised && has_no_turns {
        outcome.summary =
            format!("Killed {}: its {refused} are refused. It had no process of its own to end.", recorder.dir.id);
    }
    let unfenced = |job| Line::Warning(format!("the journal of its job {job} cannot be written"));
    outcome.lines.extend(unfenced_jobs.iter().map(unfenced));
    if !recorder.is_written() {
        let warning = "the journal cannot be written, so a server that is restarted will not be refused";
        outcome.lines.push(Line::Warning(warning.to_owned()));
    }
    outcome
}

pub fn outcome(
    id: &SessionId,
    ended: Option<String>,
    before: &Tree,
    survivors: &[Process],
    turns: anyhow::Result<u64>,
) -> Outcome {
    let verified = survivors.is_empty() && turns.is_ok();
    let summary = match turns {
        _ if !survivors.is_empty() => {
            format!(
                "Killed {id}, but {} survived: {}.",
                count(survivors.len() as u64, "process"),
                process::list(survivors)
            )
        }
        Err(error) => format!("The turn of {id} may go on in {error:#}. Press Esc in its terminal."),
        Ok(turns) => {
            let turns = (turns > 0 || ended.is_none()).then(|| format!("{} interrupted", count(turns, "turn")));
            format!("Killed {id}: {}, verified gone.", turns.into_iter().chain(ended).collect::<Vec<_>>().join(", "))
        }
    };
    let lines =
        before.spared.iter().map(|(process, reason)| Line::Warning(format!("spared {process}, as it is {reason}")));
    Outcome::new(verified, summary, lines.collect())
}
