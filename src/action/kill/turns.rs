//! A session's turns on a daemon that its host shares between sessions. A signal would stop every session's turn.

use std::time::Duration;

use anyhow::{Context as _, ensure};

use crate::action::wait_until;
use crate::domain::event::Link;
use crate::domain::state::session::Session;
use crate::domain::view::plan::Line;
use crate::host::{self, Host};

const TIMEOUT: Duration = Duration::from_secs(5);

/// The plan's lines about the turns that a kill interrupts. Empty when no daemon runs any.
pub fn preview(session: &Session) -> Vec<Line> {
    let describe = |(host, link): (&dyn Host, &Link)| {
        let title = host.title();
        match host.daemon(link).and_then(|daemon| daemon.map(|mut it| it.turns()).transpose()) {
            Ok(turns) => {
                let interrupts =
                    |id| format!("Interrupts turn {id} on the {title} daemon, whose other sessions go on.");
                turns.into_iter().flatten().map(|turn| Line::Text(interrupts(turn.id))).collect()
            }
            Err(error) => vec![Line::Warning(format!("the {title} daemon may be running its turn, but {error:#}"))],
        }
    };
    with_hosts(&session.links).flat_map(describe).collect()
}

/// Interrupts the turns, waits until none is in progress, and returns their number. An error starts with the daemon's
/// name.
pub fn interrupt(links: &[Link]) -> anyhow::Result<u64> {
    with_hosts(links).map(|(host, link)| interrupt_on(host, link).context(format!("the {} daemon", host.title()))).sum()
}

fn interrupt_on(host: &dyn Host, link: &Link) -> anyhow::Result<u64> {
    let Some(mut daemon) = host.daemon(link)? else { return Ok(0) };
    let turns = daemon.turns()?;
    // A turn that has just ended by itself gives an error too, so only the turns that remain count.
    let refusal = turns.iter().filter_map(|turn| daemon.interrupt(turn).err()).last();
    ensure!(
        turns.is_empty() || wait_until(TIMEOUT, || daemon.turns().is_ok_and(|left| left.is_empty())),
        refusal.map_or("it is still in progress".to_owned(), |error| format!("{error:#}"))
    );
    Ok(turns.len() as u64)
}

fn with_hosts(links: &[Link]) -> impl Iterator<Item = (&dyn Host, &Link)> {
    links.iter().filter_map(|link| Some((host::named(&link.host)? as &dyn Host, link)))
}
