//! Receiving signals in an ordinary loop, and waking another of our processes.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithOrigin;

use super::{Signal, signal};
use crate::domain::id::ProcessId;

/// Ignored by default, so it harms nothing that does not expect it.
const NUDGE: Signal = Signal::URG;

/// Tells a tap or a supervisor to read its journal now.
pub fn nudge(process: ProcessId) {
    signal(process, NUDGE);
}

/// A write past `ulimit -f` then fails as on a full disk. Unlike an ignored signal, a caught one is not inherited.
pub fn survive_file_size_limit() {
    if !is_ignored(Signal::XFSZ) {
        _ = signal_hook::flag::register(Signal::XFSZ.as_raw(), Arc::new(AtomicBool::new(false)));
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    pub signal: Signal,
    /// A terminal signals its whole foreground group, so our child has this one already.
    pub from_terminal: bool,
}

pub struct Inbox(SignalDelivery<UnixStream, WithOrigin>);

impl Inbox {
    /// Also wakes for a nudge and for a change in a child.
    pub fn catching(signals: &[Signal]) -> io::Result<Inbox> {
        // Catching an ignored signal would make it deadly again for our children, which undoes `nohup`.
        let wanted = signals.iter().copied().filter(|signal| !is_ignored(*signal)).chain([NUDGE, Signal::CHILD]);
        let (read, write) = UnixStream::pair()?;
        SignalDelivery::with_pipe(read, write, WithOrigin::default(), wanted.map(Signal::as_raw)).map(Inbox)
    }

    /// Waits for any wake-up, at most this long, and returns the signals that were asked for.
    pub fn wait(&mut self, timeout: Duration) -> Vec<Delivery> {
        let timeout = Timespec::try_from(timeout).ok();
        _ = rustix::event::poll(&mut [PollFd::new(self.0.get_read(), PollFlags::IN)], timeout.as_ref());
        let deliveries = self.0.pending().filter_map(|origin| {
            let signal =
                Signal::from_named_raw(origin.signal).filter(|signal| ![NUDGE, Signal::CHILD].contains(signal))?;
            let has_sender = origin.process.is_some_and(|sender| sender.pid != 0);
            Some(Delivery { signal, from_terminal: !has_sender && super::is_in_foreground() })
        });
        deliveries.collect()
    }

    /// Ends the current or the next `wait`, from any thread.
    pub fn wake() {
        _ = rustix::process::kill_process(rustix::process::getpid(), NUDGE);
    }
}

#[expect(unsafe_code)]
fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with a null new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal.as_raw(), std::ptr::null(), &raw mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}
