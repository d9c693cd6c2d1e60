//! Spares a burst of messages from each asking the disk whether a shared file has changed.

use std::time::{Duration, Instant};

/// A change that was this recent would have raced with the message anyway.
const FRESH_FOR: Duration = Duration::from_micros(500);

#[derive(Default)]
pub struct Recency(Option<Instant>);

impl Recency {
    /// Whether to look now.
    pub fn is_due(&mut self) -> bool {
        let now = Instant::now();
        let is_due = self.0.is_none_or(|looked| now - looked >= FRESH_FOR);
        if is_due {
            self.0 = Some(now);
        }
        is_due
    }
}
