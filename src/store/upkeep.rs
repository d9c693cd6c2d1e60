//! The chores that any running process of ours starts when they are due, since there is no daemon.

use std::time::{Duration, Instant};

use super::{Context, pages, retention};
use crate::log::OrLog;

const LOOK_EVERY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Upkeep {
    looked: Option<Instant>,
}

impl Upkeep {
    /// Once a minute, starts a retention pass that is due, and a sender for the pages that have lost theirs.
    pub fn tick(&mut self, context: &Context) {
        if self.looked.is_none_or(|at| at.elapsed() >= LOOK_EVERY) {
            self.looked = Some(Instant::now());
            retention::start_if_due(context).or_log("start a retention pass");
            pages::resume(context).or_log("start a sender of pages");
        }
    }
}
