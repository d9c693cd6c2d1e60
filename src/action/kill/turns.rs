//! Interrupts a session's turns on the shared Codex daemon. A signal would stop the turns of every session.

use std::time::Duration;

use anyhow::ensure;

use crate::action::wait_until;
use crate::domain::event::Link;
use crate::domain::state::session::Session;
use crate::domain::view::plan::Line;
use crate::host::Daemon;

const TIMEOUT: Duration = Duration::from_secs(5);

/// The plan's lines about turns. Empty when the daemon runs no turn of the session.
pub fn preview(session: &Session) -> Vec<Line> {
    let describe = |link| match Daemon::of(link).and_then(|daemon| daemon.map(|mut it| it.turns()).transpose()) {
        Ok(turns) => {
            let interrupts = |id| format!("Interrupts turn {id} on the Codex daemon, whose other sessions go on.");
            turns.into_iter().flatten().map(|turn| Line::Text(interrupts(turn.id))).collect()
        }
        Err(error) => vec![Line::Warning(format!("the Codex daemon may be running its turn, but {error:#}"))],
    };
    session.links.iter().flat_map(describe).collect()
}

/// Interrupts the turns and waits until none is in progress. Returns how many there were.
pub fn interrupt(links: &[Link]) -> anyhow::Result<u64> {
    let mut total = 0;
    for link in links {
        let Some(mut daemon) = Daemon::of(link)? else { continue };
        let turns = daemon.turns()?;
        total += turns.len() as u64;
        // Interrupting a turn that has just ended fails too, so an error matters only if a turn remains.
        let refusal = turns.iter().filter_map(|turn| daemon.interrupt(turn).err()).last();
        ensure!(
            turns.is_empty() || wait_until(TIMEOUT, || daemon.turns().is_ok_and(|left| left.is_empty())),
            refusal.map_or("it is still in progress".to_owned(), |error| format!("{error:#}"))
        );
    }
    Ok(total)
}
