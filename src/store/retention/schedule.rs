//! Starts a pass about once an hour, in a separate process.

use std::fs::File;
use std::io;
use std::time::{Duration, SystemTime};

use super::ledger::Ledger;
use crate::process;
use crate::store::{Context, detached};

const PASS_EVERY: Duration = Duration::from_hours(1);

pub fn start_if_due(context: &Context) -> io::Result<()> {
    let (state, now) = (&context.state, SystemTime::now());
    let stamp = match Ledger::path(state).metadata() {
        Ok(ledger) => ledger.modified()?,
        // The first pass needs an earlier reading of the clock to compare with.
        Err(_) if state.path().is_dir() => return Ledger::current(state).save(state),
        Err(error) => return Err(error),
    };
    if now.duration_since(stamp).unwrap_or_else(|ahead| ahead.duration()) < PASS_EVERY {
        return Ok(());
    }
    File::open(Ledger::path(state))?.set_modified(now)?;
    detached::start(context, &process::PRUNER)
}
