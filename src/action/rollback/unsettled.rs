//! Writes that have not ended, or whose end is unknown. An item that holds its old value may yet get such a write.

use std::io;
use std::time::{Duration, Instant};

use super::authorship;
use crate::config::Config;
use crate::domain::time::Time;
use crate::domain::view::plan::Progress;
use crate::process;
use crate::store::SessionDir;
use crate::store::stash::{self, Ending, Stashed};

/// How long an unconfirmed write may still take effect, in three cases: its local server has exited, it is a task that
/// the tap lost track of, or it is any other request.
const AFTER_LOCAL_EXIT: Duration = Duration::from_secs(10);
const AS_LOST_TASK: Duration = Duration::from_hours(24);
const AS_REQUEST: Duration = Duration::from_mins(10);
const POLL: Duration = Duration::from_millis(100);

/// Whether a tap still awaits the write's reply, or the end of its task.
pub fn is_in_flight(write: &Stashed) -> bool {
    write.ended.is_none() && write.before.tap.is_some_and(process::is_alive)
}

/// Whether the write is known to have had all the effect that it will have.
pub fn has_landed(write: &Stashed) -> bool {
    let Some(ended) = &write.ended else { return authorship::is_no_change(&write.before) };
    let has_changed = ended.fields.as_ref().map(|fields| *fields != write.before.fields);
    let is_seen = match ended.ending {
        // A server may accept a write, and apply it later.
        Ending::Succeeded => has_changed != Some(false),
        Ending::Failed => true,
        Ending::Cancelled | Ending::Unknown => {
            let is_agents = |fields| authorship::of(write, fields, false) == authorship::Author::Agent;
            has_changed == Some(true) && ended.fields.as_ref().is_some_and(is_agents)
        }
    };
    is_seen || authorship::is_no_change(&write.before)
}

pub fn may_still_land(config: &Config, write: &Stashed, now: Time) -> bool {
    let (since, ending) = write.ended.as_ref().map_or((write.before.at, Ending::Unknown), |end| (end.at, end.ending));
    let is_local = !config.server(&write.before.server).command.is_empty();
    let window = match ending {
        _ if is_local && !write.before.tap.is_some_and(process::is_alive) => AFTER_LOCAL_EXIT,
        Ending::Unknown if write.is_task => AS_LOST_TASK,
        _ => AS_REQUEST,
    };
    !has_landed(write) && now.since(since) < window
}

/// Whether `earlier` may have landed after `later` was stashed.
pub fn overlaps(earlier: &Stashed, later: &Stashed) -> bool {
    !has_landed(earlier) || earlier.ended.as_ref().is_some_and(|ended| ended.at > later.before.at)
}

/// Waits until no write is in flight, or until the deadline. Returns the writes that are not restored yet, and the
/// number of those that are admitted but not yet in the stash.
pub fn wait(
    config: &Config,
    dir: &SessionDir,
    deadline: Instant,
    report: &mut dyn FnMut(Progress),
) -> io::Result<(Vec<Stashed>, usize)> {
    loop {
        // A write is in the journal before it is in the stash, so the journal is read first.
        let session = dir.load()?;
        let mut writes = stash::of_session(dir)?;
        let has_live_tap =
            |writer| session.taps.iter().any(|tap| tap.writer == writer && process::is_alive(tap.process));
        let unstashed = session.pending.values().map(|pending| &pending.call).filter(|call| {
            config.server(&call.server).stashes.iter().any(|stash| stash.write == call.name)
                && has_live_tap(call.id.writer())
                && writes.iter().all(|write| write.before.id != call.id)
        });
        let unstashed = unstashed.count();
        writes.retain(|write| !write.is_restored);
        if unstashed == 0 && !writes.iter().any(is_in_flight) || Instant::now() >= deadline {
            return Ok((writes, unstashed));
        }
        report(Progress { step: "waiting for writes in flight".to_owned(), done: 0, total: writes.len() as u64 });
        std::thread::sleep(POLL);
    }
}
