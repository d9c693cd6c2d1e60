//! What a journal cannot say about its session: whether it still runs, and on which machine and day.

use std::sync::LazyLock;

use super::clock;
use crate::domain::id::{Name, SessionId};
use crate::domain::session::Session;
use crate::domain::summary::{Outside, Summary};
use crate::domain::time::Time;
use crate::process;

/// Whether any process of the session still runs.
pub fn is_live(session: &Session) -> bool {
    if let Some((_, ending)) = &session.ended {
        return ending.survivors.iter().copied().any(process::is_alive);
    }
    let taps = session.taps.iter().map(|tap| tap.process);
    let mut members =
        session.opening.supervisor.into_iter().chain(session.agent).chain(taps).chain(session.hosts.iter().copied());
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
