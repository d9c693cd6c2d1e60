//! Polling for the effect of an action.

use std::time::{Duration, Instant};

/// Returns whether the condition came to hold in time.
pub fn wait_until(max_wait: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > max_wait {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}
