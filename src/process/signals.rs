//! Receiving signals in an ordinary loop, and waking another of our processes.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithOrigin;

use super::{Signal, forwarder, signal};
use crate::domain::id::ProcessId;
use crate::log::OrLog;

/// The signal that wakes another mcpops. It is ignored by default, so it cannot harm a process that does not expect it.
const NUDGE: Signal = Signal::URG;

/// The signals that are passed on to a child that runs in our place.
pub const PASSED_ON: [Signal; 7] =
    [Signal::TERM, Signal::HUP, Signal::INT, Signal::QUIT, Signal::TSTP, Signal::USR1, Signal::USR2];
const SENT_BY_TERMINALS: [Signal; 4] = [Signal::INT, Signal::QUIT, Signal::TSTP, Signal::HUP];
/// A signal to our whole group comes twice within this time: directly, and then from our forwarder.
const DUPLICATE_WINDOW: Duration = Duration::from_secs(1);

/// Tells a tap or a supervisor to read its journal now.
pub fn nudge(process: ProcessId) {
    signal(process, NUDGE);
}

/// Catches SIGXFSZ, so that a write past `ulimit -f` fails as on a full disk. Unlike an ignored signal, a caught one is
/// not inherited.
pub fn survive_file_size_limit() {
    if !is_ignored(Signal::XFSZ) {
        signal_hook::flag::register(Signal::XFSZ.as_raw(), Arc::new(AtomicBool::new(false))).or_log("catch SIGXFSZ");
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    pub signal: Signal,
    /// Whether the terminal sent it. A terminal signals its whole foreground group, so our child has it already.
    pub from_terminal: bool,
}

pub struct Inbox {
    signals: SignalDelivery<UnixStream, WithOrigin>,
    /// The last signal that another process sent us directly, and when.
    last_direct: Option<(Signal, Instant)>,
}

impl Inbox {
    /// Catches these signals. `wait` also returns at a nudge, and when a child stops or ends.
    pub fn catching(signals: &[Signal]) -> io::Result<Inbox> {
        // Catching an ignored signal would make it deadly again for our children, which undoes `nohup`.
        let wanted = signals.iter().copied().filter(|signal| !is_ignored(*signal)).chain([NUDGE, Signal::CHILD]);
        let (read, write) = UnixStream::pair()?;
        let signals = SignalDelivery::with_pipe(read, write, WithOrigin::default(), wanted.map(Signal::as_raw))?;
        Ok(Inbox { signals, last_direct: None })
    }

    /// Waits for any wake-up, at most this long, and returns the signals that were asked for.
    pub fn wait(&mut self, timeout: Duration) -> Vec<Delivery> {
        let timeout = Timespec::try_from(timeout).ok();
        _ = rustix::event::poll(&mut [PollFd::new(self.signals.get_read(), PollFlags::IN)], timeout.as_ref());
        let deliveries = self.signals.pending().filter_map(|origin| {
            let signal =
                Signal::from_named_raw(origin.signal).filter(|signal| ![NUDGE, Signal::CHILD].contains(signal))?;
            // A sender outside our pid namespace has no pid in it.
            let sender = origin.process.map(|sender| sender.pid.unsigned_abs()).filter(|pid| *pid != 0);
            if sender.is_some() && sender == forwarder::ours() {
                let direct = self.last_direct.take_if(|(last, at)| *last == signal && at.elapsed() < DUPLICATE_WINDOW);
                return direct.is_none().then_some(Delivery { signal, from_terminal: false });
            }
            let from_terminal = sender.is_none() && SENT_BY_TERMINALS.contains(&signal) && super::is_in_foreground();
            if !from_terminal {
                self.last_direct = Some((signal, Instant::now()));
            }
            Some(Delivery { signal, from_terminal })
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
