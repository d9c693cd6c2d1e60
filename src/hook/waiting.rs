//! Waits while a session is held.
//!
//! A host runs the call if its hook times out or dies, so a wait that cannot go on ends with a stop.

use std::path::PathBuf;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

use super::Hook;
use crate::domain::id::ProcessId;
use crate::domain::time::Time;
use crate::process::{self, Inbox, Signal};
use crate::store::clock;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The bounds of the time that is left for answering before the host's timeout.
const MIN_MARGIN: Duration = Duration::from_secs(1);
const MAX_MARGIN: Duration = Duration::from_hours(1);

/// A journal and its length when it was last read.
pub struct Seen {
    pub path: PathBuf,
    pub length: Option<u64>,
}

impl Seen {
    pub fn now(path: PathBuf) -> Seen {
        Seen { length: path.metadata().ok().map(|file| file.len()), path }
    }

    fn has_changed(&self) -> bool {
        Seen::now(self.path.clone()).length != self.length
    }
}

pub struct Wait {
    host: Option<ProcessId>,
    deadline: Time,
    signals: Option<Inbox>,
    failure: Option<&'static str>,
}

impl Wait {
    pub fn begin(hook: &Hook<'_>) -> Wait {
        let patience = hook.host.patience(hook.event);
        let margin = (patience / 10).clamp(MIN_MARGIN, MAX_MARGIN);
        Wait {
            host: hook.start.host.as_ref().map(|host| host.id),
            deadline: clock::now() + patience.saturating_sub(margin),
            signals: Inbox::catching(&[Signal::TERM, Signal::INT, Signal::HUP]).ok(),
            failure: None,
        }
    }

    /// Why the wait cannot go on, if it cannot.
    pub fn failure(&self) -> Option<&'static str> {
        self.failure
    }

    /// Returns once the journal has changed, or the wait has failed.
    pub fn until_change(&mut self, journal: &Seen) {
        while self.failure.is_none() && !journal.has_changed() {
            self.failure = self.pause();
        }
        // A journal that keeps changing must not keep the hook past its deadline.
        self.failure = self.failure.or_else(|| self.pause());
    }

    fn pause(&mut self) -> Option<&'static str> {
        match &mut self.signals {
            Some(signals) => {
                if !signals.wait(POLL_INTERVAL).is_empty() {
                    return Some("its wait was interrupted");
                }
            }
            None => std::thread::sleep(POLL_INTERVAL),
        }
        if self.host.is_some_and(|host| !process::is_alive(host)) || is_output_closed() {
            return Some("its host has stopped waiting");
        }
        (clock::now() >= self.deadline).then_some("the host's hook cannot wait any longer")
    }
}

/// Whether nobody is left to read the answer.
fn is_output_closed() -> bool {
    let stdout = std::io::stdout();
    let mut polled = [PollFd::new(&stdout, PollFlags::empty())];
    rustix::event::poll(&mut polled, Some(&Timespec::default())).is_ok()
        && polled[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}
