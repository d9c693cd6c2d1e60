//! Errors in a row that say that a server or provider cannot serve now, such as 503 and 529.

use serde::{Deserialize, Serialize};

use crate::domain::event::policy::Policy;
use crate::domain::time::Time;

/// An outage lasts this many error windows, or has this many times `storm_errors` errors. By default that is a minute,
/// or one attempt more than the eleven of Claude Code.
const OUTAGE_WINDOWS: u32 = 2;
const OUTAGE_STORMS: u64 = 4;
/// A pause of this many error windows restarts the timing, since the overload may have ended unseen.
const PAUSE_WINDOWS: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overload {
    /// Requests in flight together count once.
    pub errors: u64,
    since: Time,
    /// When the last counted error came.
    latest: Time,
}

impl Overload {
    /// The overload after one more error, to a request that was sent at `asked_at`.
    pub fn extended(earlier: Option<Overload>, asked_at: Time, at: Time, policy: &Policy) -> Overload {
        match earlier {
            None => Overload { errors: 1, since: at, latest: at },
            Some(earlier) if asked_at < earlier.latest => earlier,
            Some(Overload { errors, since, latest }) => {
                let has_paused = asked_at.since(latest) >= policy.error_window().saturating_mul(PAUSE_WINDOWS);
                Overload { errors: errors + 1, since: if has_paused { at } else { since }, latest: at }
            }
        }
    }

    /// Whether it has outlasted a client's retries.
    pub fn is_outage(&self, policy: &Policy) -> bool {
        self.has_lasted(policy) || self.errors >= policy.storm_errors.saturating_mul(OUTAGE_STORMS)
    }

    /// Whether it has gone on for long enough to be an outage, however few clients meet it.
    pub fn has_lasted(&self, policy: &Policy) -> bool {
        let lasted = self.latest.since(self.since);
        self.errors > policy.storm_errors && lasted >= policy.error_window().saturating_mul(OUTAGE_WINDOWS)
    }
}
