//! What has become of an incident's agents. It is checked as each page is sent, and never assumed.

use std::time::Duration;

use crate::domain::event::NotStarted;
use crate::domain::event::detection::{Kind, Severity};
use crate::domain::event::policy::Response;
use crate::domain::guard;
use crate::domain::id::{RunId, SessionId};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::paging::Notice;
use crate::history::jobs::live_run;
use crate::process::KILL_GRACE;
use crate::store::incident_record::Record;
use crate::store::{Context, clock, is_live};

/// How long a first page waits to see whether an agent whose calls are refused ends, or is killed.
const REFUSAL_WAIT: Duration = Duration::from_secs(1);
/// How long a first page waits for a kill under way to be verified.
const KILL_WAIT: Duration = KILL_GRACE.saturating_add(Duration::from_secs(1));

/// An agent's state, from the most to the least in need of a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Running,
    /// It has no journal: only its transcript shows it, or the journal cannot be read.
    Unknown,
    /// A kill refuses its calls, and some process of it still runs.
    Refused,
    Held,
    /// None of its taps is left, but no supervisor has checked its processes.
    Ended,
    /// Its supervisor has recorded its end, and no process of it is left.
    Stopped,
}

impl State {
    pub fn is_running(self) -> bool {
        self < State::Ended
    }

    pub fn in_words(self) -> &'static str {
        match self {
            State::Running => "STILL RUNNING",
            State::Unknown => "MAY STILL BE RUNNING",
            State::Refused => "STILL RUNNING, with its calls refused",
            State::Held => "STILL RUNNING, with its calls held",
            State::Ended => "ENDED",
            State::Stopped => "STOPPED",
        }
    }
}

/// The id that the notice's session has now.
pub fn session_id(notice: &Notice, record: Option<&Record>) -> Option<SessionId> {
    // The record may be about another session that met the same fault.
    let is_same = |record: &&Record| record.field("run_id").as_deref() == notice.run_id.as_ref().map(RunId::as_str);
    let renamed = record.filter(is_same).and_then(|record| record.field("session"));
    renamed.as_deref().or(notice.session.as_deref())?.parse().ok()
}

/// The state of a run. `session` is what the journal of its id holds, if that can be read.
pub fn state(id: &SessionId, run_id: Option<&RunId>, session: Option<&Session>) -> State {
    let Some(session) = session else { return State::Unknown };
    match (is_live(session), &session.ended) {
        // Only a session that is over gives up its id.
        _ if run_id.is_some_and(|run_id| *run_id != session.run_id(id)) => State::Ended,
        (true, _) if guard::refuse_killed(session).is_some() => State::Refused,
        (true, _) if session.held.is_some() => State::Held,
        (true, _) => State::Running,
        (false, Some(_)) if session.opening.supervisor.is_some() => State::Stopped,
        // A conversation may go on in a host that no tap or hook reports on.
        (false, None) if !session.links.is_empty() && session.hosts.is_empty() => State::Unknown,
        (false, _) => State::Ended,
    }
}

/// The live run of the job, if `refused` was not started because of one. That run is the agent to worry about.
pub fn run_in_the_way(context: &Context, id: &SessionId, refused: &Session) -> Option<(SessionId, Session)> {
    refused.ended.as_ref().filter(|(_, ending)| ending.not_started == Some(NotStarted::StillRunning))?;
    let (dir, _) = live_run(&context.state, &refused.job(id))?;
    dir.recent().ok().filter(|run| run.opened_at <= refused.opened_at).map(|run| (dir.id, run))
}

/// The time until which a first page waits, while its agent is about to be stopped. Sent sooner, it would call a person
/// to an agent that is gone a moment later.
pub fn settled_by(context: &Context, notice: &Notice, record: Option<&Record>) -> Option<Time> {
    if notice.severity < Severity::Critical || clock::now().since(notice.time) >= KILL_WAIT {
        return None;
    }
    let id = session_id(notice, record)?;
    let session = context.state.session(&id).outline().ok().filter(|session| session.opening.supervisor.is_some())?;
    let wait = match notice.response? {
        _ if !state(&id, notice.run_id.as_ref(), Some(&session)).is_running() => return None,
        _ if session.killed.is_some() || notice.category == Kind::JobFailed.as_str() => KILL_WAIT,
        Response::Kill => KILL_WAIT,
        Response::Refuse => REFUSAL_WAIT,
        Response::Alert | Response::Off => return None,
    };
    // A clock that was set back must not hold the page.
    (notice.time <= clock::now()).then(|| notice.time + wait)
}
