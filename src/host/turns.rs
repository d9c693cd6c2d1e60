//! Interrupts a session's turns on a daemon that its host shares between sessions. A signal would stop them all.

use std::time::Duration;

use anyhow::{Context as _, ensure};

use super::{Host, named};
use crate::domain::event::Link;
use crate::store::clock::wait_until;

const TIMEOUT: Duration = Duration::from_secs(5);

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

pub fn with_hosts(links: &[Link]) -> impl Iterator<Item = (&dyn Host, &Link)> {
    links.iter().filter_map(|link| Some((named(&link.host)? as &dyn Host, link)))
}
