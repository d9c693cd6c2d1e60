//! What a journal cannot say about its session: whether it still runs, and on which machine and day.

use std::sync::LazyLock;
use std::time::Duration;

use super::clock;
use crate::domain::event::Identity;
use crate::domain::id::{Name, SessionId};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::summary::{Outside, Summary};
use crate::process;

/// How long an unfinished task keeps its job from being idle. The agent may never ask about it again, and the job's
/// name must not stay tied to one budget for ever.
const MAX_TASK_AGE: Duration = Duration::from_secs(6 * 3600);

/// Whether any process of the session still runs. A killed job's taps count only until it is idle.
pub fn is_live(session: &Session) -> bool {
    // The parent of a tap with `--session` may be any script or shell, so it does not keep the session live.
    let has_true_host = session.opening.identity != Identity::Explicit || !session.links.is_empty();
    let is_held_job = session.held.is_some() && session.killed.is_none() && can_call_again(session);
    has_members(session) && !is_killed_and_idle_job(session)
        || has_true_host && has_host(session)
        || is_held_job
        || has_unknown_host(session)
}

/// Whether hooks fire in it from a host whose process is unknown, such as a daemon. It then counts as running until a
/// hook reports its end, or the idle gap passes.
fn has_unknown_host(session: &Session) -> bool {
    let is_unknown = session.outlasts_host() && !session.hooks.fired.is_empty() && session.hooks.processes.is_empty();
    is_unknown && (session.held.is_some() && session.killed.is_none() || !has_idle_gap_passed(session))
}

/// Whether it is a job whose tap still runs. Such a job can be killed or held even after it has ended by being idle.
pub fn can_call_again(session: &Session) -> bool {
    is_unfinished_job(session) && session.last_tap.is_some_and(process::is_alive)
}

/// Whether it is a job whose name still stands for it. The name of one that has ended is free, unless it was killed.
fn is_unfinished_job(session: &Session) -> bool {
    session.opening.identity == Identity::Job && (session.ended.is_none() || session.killed.is_some())
}

/// Whether a tap that starts now joins this session, instead of starting a new one with the same id.
pub fn goes_on(session: &Session) -> bool {
    // Restarting a server must not reset the session's limits.
    let may_return = is_unfinished_job(session) || has_host(session);
    let is_stopped = session.outlasts_host() && (session.killed.is_some() || session.held.is_some());
    is_live(session) || stays_killed(session) || is_stopped || may_return && !has_idle_gap_passed(session)
}

/// Whether it is a killed job that is no longer live, while a tap that served it still runs.
pub fn stays_killed(session: &Session) -> bool {
    is_killed_and_idle_job(session) && (has_members(session) || can_call_again(session))
}

/// Whether no call or task is open, and nothing has happened for the profile's idle gap.
pub fn is_idle(session: &Session) -> bool {
    let has_task =
        session.killed.is_none() && session.tasks.values().any(|task| clock::now().since(task.at) < MAX_TASK_AGE);
    session.pending.is_empty() && session.waiting.is_empty() && !has_task && has_idle_gap_passed(session)
}

/// Whether the idle gap has passed. A kill or hold restarts it, so one that comes as a job ends still stops the job's
/// next call.
fn has_idle_gap_passed(session: &Session) -> bool {
    let stops = session.killed.iter().chain(&session.held).map(|(at, _)| *at);
    clock::now().since(stops.fold(session.active_at, Time::max)) >= session.policy().idle_gap()
}

/// Whether it is a killed job that has gone idle. A conversation counts as a job when all of its taps are shared.
fn is_killed_and_idle_job(session: &Session) -> bool {
    let is_job = matches!(session.opening.identity, Identity::Job | Identity::Host);
    let is_shared = || session.taps.iter().all(|tap| tap.is_shared && tap.port.is_none());
    session.killed.is_some() && is_job && is_shared() && is_idle(session)
}

fn has_host(session: &Session) -> bool {
    session.ended.is_none() && session.hosts.iter().copied().any(process::is_alive)
}

fn has_members(session: &Session) -> bool {
    if let Some((_, ending)) = &session.ended {
        return ending.survivors.iter().copied().any(process::is_alive);
    }
    let taps = session.taps.iter().map(|tap| tap.process);
    let mut members = session.opening.supervisor.into_iter().chain(session.agent).chain(taps);
    members.any(process::is_alive)
}

pub fn summarize(id: &SessionId, session: &Session, is_live: bool, now: Time) -> Summary {
    static MACHINE: LazyLock<Name> = LazyLock::new(process::machine);
    Summary::new(
        id.clone(),
        session,
        &Outside { machine: MACHINE.clone(), is_live, now, midnight: clock::midnight(now) },
    )
}
