//! What one retention pass saves for the next: its reading of the clock, and how much of the past is removed.
//!
//! A clock that jumps forward would make everything look old at once. So each pass compares the wall clock with the
//! time since boot, and what it cannot account for adds to nothing's age.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::domain::time::Time;
use crate::process::{self, Uptime};
use crate::store::{StateDir, clock, files};

/// The most time that counts as passed across a reboot, since being off cannot be told from a clock that jumped.
const LONGEST_BELIEVED_GAP: Duration = Duration::from_hours(3 * 24);
const DRIFT: Duration = Duration::from_mins(1);
const MAX_JUMPS: usize = 256;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    now: Option<Time>,
    uptime: Option<Uptime>,
    jumps: Vec<Range<Time>>,
    /// The last change of the newest session that was removed.
    pub removed_through: Option<Time>,
}

impl Ledger {
    pub fn path(state: &StateDir) -> PathBuf {
        state.path().join("retention.json")
    }

    pub fn read(state: &StateDir) -> Ledger {
        files::read_json(&Ledger::path(state)).unwrap_or_default()
    }

    /// The stored ledger, advanced to now.
    pub fn current(state: &StateDir) -> Ledger {
        Ledger::read(state).advanced(clock::now(), process::uptime())
    }

    pub fn save(&self, state: &StateDir) -> io::Result<()> {
        files::replace(&Ledger::path(state), &serde_json::to_vec(self)?)
    }

    fn advanced(mut self, now: Time, uptime: Option<Uptime>) -> Ledger {
        let measured = uptime.zip(self.uptime).and_then(|(uptime, before)| uptime.since(before));
        let believed = self.now.unwrap_or(now) + measured.unwrap_or(LONGEST_BELIEVED_GAP);
        if now.since(believed) > DRIFT {
            self.jumps.push(believed..now);
        }
        // If the clock was corrected, the time to come must not stay marked as a jump.
        for jump in &mut self.jumps {
            jump.end = jump.end.min(now);
        }
        self.jumps.retain(|jump| !jump.is_empty());
        self.jumps.drain(..self.jumps.len().saturating_sub(MAX_JUMPS));
        Ledger { now: Some(now), uptime, ..self }
    }

    pub fn age(&self, changed: Time) -> Duration {
        let jumped = self.jumps.iter().map(|jump| jump.end.since(jump.start.max(changed)));
        jumped.fold(self.now.unwrap_or(changed).since(changed), Duration::saturating_sub)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::id::Fingerprint;

    fn days(days: u64) -> Duration {
        Duration::from_hours(24 * days)
    }

    /// The age of a file of day 100, after passes at these days of the wall clock, boots, and days since boot.
    fn age_after(passes: &[(u64, u64, u64)]) -> Duration {
        let pass = |ledger: Ledger, &(wall, boot, up): &(u64, u64, u64)| {
            let uptime = Uptime { boot: Fingerprint(boot), seconds: days(up).as_secs() };
            ledger.advanced(Time(0) + days(wall), Some(uptime))
        };
        passes.iter().fold(Ledger::default(), pass).age(Time(0) + days(100))
    }

    #[test]
    fn only_time_that_is_known_to_have_passed_ages_a_file() {
        assert_eq!(age_after(&[(101, 1, 0), (141, 1, 40)]), days(41), "a long pause");
        assert_eq!(age_after(&[(101, 1, 0), (467, 1, 1), (469, 1, 3)]), days(4), "a jump");
        assert_eq!(age_after(&[(101, 1, 0), (467, 2, 0)]), days(4), "a jump across a reboot");
        assert_eq!(age_after(&[(101, 1, 0), (467, 1, 1), (102, 1, 1), (140, 1, 39)]), days(40), "a jump put right");
        assert_eq!(age_after(&[(101, 1, 0), (50, 1, 1)]), days(0), "a clock set back");
    }
}
