//! Starts a pass about once an hour, from whichever of our processes happens to run. It also starts a sender for the
//! pages that have lost theirs.

use std::fs::File;
use std::io;
use std::time::{Duration, Instant, SystemTime};

use super::ledger::Ledger;
use crate::log::OrLog;
use crate::process;
use crate::store::{Context, detached, pages};

const PASS_EVERY: Duration = Duration::from_hours(1);
const LOOK_EVERY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Schedule {
    looked: Option<Instant>,
}

impl Schedule {
    /// Starts a pass if one is due. It looks once a minute, and the pass runs in a separate process.
    pub fn tick(&mut self, context: &Context) {
        if self.looked.is_none_or(|at| at.elapsed() >= LOOK_EVERY) {
            self.looked = Some(Instant::now());
            start_if_due(context).or_log("start a retention pass");
            pages::resume(context).or_log("start a sender of pages");
        }
    }
}

fn start_if_due(context: &Context) -> io::Result<()> {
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
