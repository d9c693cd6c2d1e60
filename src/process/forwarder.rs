//! Keeps the children that this process inherited apart from those that it starts.
//!
//! A shell that does `exec mcpops` leaves us its children, and pid 1 is given every orphan of its namespace. Their
//! orphans cannot be told from an agent's, so such a process forks. The parent, called the forwarder, keeps them and
//! only passes on signals and the exit status. The child does the work, and everything below it is its own.

use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use rustix::process::{WaitId, WaitIdOptions};

use super::{Change, Inbox, PASSED_ON, Process, Signal, arguments, inspect, platform};
use crate::domain::id::ProcessId;

/// The pid of our forwarder, if we have one.
static FORWARDER: OnceLock<u32> = OnceLock::new();

/// Forks if needed, so that the caller goes on in a process that has no children and is not pid 1. Call it before any
/// thread is started.
#[expect(unsafe_code)]
pub fn leave_inherited_children() -> io::Result<()> {
    let us = std::process::id();
    let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if us != 1 && rustix::process::waitid(WaitId::All, without_reaping).is_err() {
        return Ok(());
    }
    // SAFETY: the default action runs no code of ours. Were the signal ignored, an early exit status would be lost.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    // SAFETY: there is one thread, so the child inherits no lock that is held.
    match u32::try_from(unsafe { libc::fork() }) {
        Err(_) => Err(io::Error::last_os_error()),
        Ok(0) => {
            _ = FORWARDER.set(us);
            platform::signal_on_parent_death()?;
            if std::os::unix::process::parent_id() != us {
                // The forwarder was killed before the line above could tie us to it.
                super::die_by(Signal::KILL);
            }
            Ok(())
        }
        Ok(child) => std::process::exit(forward_to(super::id_of(child))?),
    }
}

/// Passes signals to the child, and stops and ends as it does. Returns its exit status.
fn forward_to(child: ProcessId) -> io::Result<i32> {
    let mut inbox = Inbox::catching(&PASSED_ON)?;
    let (mut was_asked_to_stop, mut is_stopped) = (false, false);
    loop {
        match super::reap(child.pid) {
            Some(Change::Exited(code)) => return Ok(code),
            Some(Change::Signalled(number)) => {
                if let Some(signal) = Signal::from_named_raw(number) {
                    super::die_by(signal);
                }
                return Ok(128 + number);
            }
            Some(Change::Stopped) => is_stopped = true,
            None => {}
        }
        is_stopped &= super::find(child).is_some_and(|child| child.is_stopped);
        if is_stopped && (std::mem::take(&mut was_asked_to_stop) || super::is_in_foreground()) {
            // The shell waits for us, so it gets its terminal back only if we stop too.
            super::stop_with(child);
            is_stopped = false;
        }
        for delivery in inbox.wait(Duration::MAX) {
            was_asked_to_stop |= delivery.signal == Signal::TSTP;
            if !delivery.from_terminal {
                super::signal(child, delivery.signal);
            }
        }
    }
}

pub(super) fn ours() -> Option<u32> {
    FORWARDER.get().copied()
}

/// The forwarder of another process. It is known by the command line, which a fork leaves the same.
pub(super) fn of(process: &Process) -> Option<Process> {
    let parent = process.is_mcpops().then(|| inspect(process.parent))??;
    (arguments(parent.id.pid) == arguments(process.id.pid)).then_some(parent)
}

/// The pid of our parent, or of our forwarder's. It changes when the process that started us ends.
pub fn parent_id() -> u32 {
    match ours() {
        Some(forwarder) => inspect(forwarder).map_or(0, |forwarder| forwarder.parent),
        None => std::os::unix::process::parent_id(),
    }
}

/// Continues a supervisor or a tap that is stopped, and its forwarder.
pub fn resume(process: &Process) {
    if process.is_stopped {
        super::signal(process.id, Signal::CONT);
    }
    // A signal that stopped the whole group may not have taken effect in the forwarder yet. CONT cancels it.
    if let Some(forwarder) = of(process).filter(|forwarder| forwarder.is_stopped || process.is_stopped) {
        super::signal(forwarder.id, Signal::CONT);
    }
}
