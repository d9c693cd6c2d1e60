//! The life of a wrapped server: it ends by itself, with its client, on a signal, or with a killed session.

use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use tracing::debug;

use super::relay::Relay;
use super::stopped::StopCheck;
use crate::domain::event::NoteKind;
use crate::domain::id::ProcessId;
use crate::domain::text::count;
use crate::process::{self, Change, Inbox, KILL_GRACE, Signal};
use crate::store::upkeep::Upkeep;
use crate::tap::gate::{Gate, Loss, Sender, Transport, await_cancelled_tasks};
use crate::tap::stderr::STDERR;

const TICK: Duration = Duration::from_millis(250);
/// After the client has closed its output: how long a server may take to exit, and to send outstanding replies.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
/// The TypeScript client sends KILL to us 2 s after TERM, and the server must be gone by then.
const TERM_TIMEOUT: Duration = Duration::from_millis(1500);
/// How long a process that outlived the server may keep its output open and silent.
const ORPHAN_TIMEOUT: Duration = Duration::from_millis(300);

pub struct Lifecycle<'a> {
    pub gate: &'a Arc<Gate>,
    pub relay: &'a Arc<Relay>,
    pub inbox: Inbox,
    /// The tap's parent and host when it started. When both have gone, so has the client.
    pub owners: (u32, Option<ProcessId>),
    /// The signal that told the tap to end.
    pub told_to_end: Option<Signal>,
    pub upkeep: Upkeep,
}

impl Lifecycle<'_> {
    /// Returns the exit status.
    pub fn watch(mut self, server: Option<ProcessId>) -> i32 {
        if let Some(server) = server {
            let status = self.await_exit(server);
            let is_killed = status.is_none();
            debug!(pid = server.pid, status, is_killed, "the server is ending");
            self.clean_up(server, is_killed);
            self.gate.tap.router.server_stopped();
            self.report_exit(status);
            if let Some(status) = status {
                return status;
            }
        }
        self.stay_fenced()
    }

    /// Waits for the server's exit status. `None` if the session is killed first.
    fn await_exit(&mut self, server: ProcessId) -> Option<i32> {
        let (mut waiting_since, mut owed, mut terminated_at) = (Instant::now(), 0, None);
        let (mut stop_check, trimmed) = (StopCheck::new(&self.gate.tap, server), Once::new());
        loop {
            for signal in self.tick(TICK) {
                process::signal_group(server.pid, Some(signal));
                terminated_at = terminated_at.or(self.told_to_end.map(|_| Instant::now()));
            }
            // Parsing the command line and the config leaves free pages. The first reply should not wait for this.
            trimmed.call_once(process::trim_heap);
            if self.gate.tap.router.must_stop_server() {
                self.relay.cancel_killed_tasks();
                await_cancelled_tasks(&self.gate.tap.router.own());
                return None;
            }
            if let Some(status) = process::reap(server.pid).and_then(Change::status) {
                return Some(status);
            }
            let is_orphaned = self.is_orphaned();
            let made_progress =
                std::mem::replace(&mut owed, self.gate.owed()) != owed || self.relay.is_busy(Sender::Server);
            stop_check.tick(owed > 0 && !made_progress);
            if !is_orphaned && (made_progress || !self.relay.has_ended(Sender::Client)) {
                waiting_since = Instant::now();
            }
            let max_wait = if owed > 0 && !is_orphaned { REPLY_TIMEOUT } else { EXIT_TIMEOUT };
            match terminated_at {
                Some(at) if at.elapsed() >= TERM_TIMEOUT => _ = process::signal_group(server.pid, Some(Signal::KILL)),
                None if waiting_since.elapsed() >= max_wait => {
                    debug!(owed, is_orphaned, "sending TERM to the server, since its client has gone");
                    process::signal_group(server.pid, Some(Signal::TERM));
                    terminated_at = Some(Instant::now());
                }
                _ => {}
            }
        }
    }

    /// Ends the processes left in the server's group. A daemon that it started is ended only by a kill.
    fn clean_up(&mut self, server: ProcessId, is_killed: bool) {
        if is_killed {
            process::terminate(|process| process.parent == std::process::id(), KILL_GRACE);
        } else if process::signal_group(server.pid, None) {
            let grace = if self.told_to_end.is_some() { ORPHAN_TIMEOUT } else { TERM_TIMEOUT };
            process::terminate(|process| process.group == server.pid, grace);
        }
        process::reap(server.pid);
        let mut quiet_since = Instant::now();
        while !self.relay.has_ended(Sender::Server) {
            self.tick(ORPHAN_TIMEOUT / 10);
            let has_been_quiet = quiet_since.elapsed() >= ORPHAN_TIMEOUT;
            if self.relay.is_busy(Sender::Server) && self.told_to_end.is_none() && !self.is_orphaned() {
                quiet_since = Instant::now();
            } else if has_been_quiet {
                break;
            }
        }
        STDERR.wait_for_end();
        self.record_stderr(true);
    }

    fn report_exit(&mut self, status: Option<i32>) {
        let (server, owed) = (&self.gate.tap.server, self.gate.owed());
        let cause = match status {
            Some(status) => format!("server {server} exited with status {status}"),
            None => format!("server {server} was stopped, since its session was killed"),
        };
        let client_is_done = self.relay.has_ended(Sender::Client);
        if owed > 0 {
            let report = format!("{cause}, with {} pending", count(owed as u64, "call"));
            STDERR.say(&report);
            self.gate.tap.note(NoteKind::ServerExit, 0, &report);
        } else if !client_is_done && self.told_to_end.is_none() {
            self.gate.tap.note(NoteKind::ServerExit, 0, &cause);
        }
        let has_failed = status.is_some() && !client_is_done && self.told_to_end.is_none() && !self.is_orphaned();
        let loss = if has_failed { Loss::ServerFailed } else { Loss::Closed };
        let answers = self.gate.abandon(&format!("mcpops: {cause} before it answered"), loss);
        // A clean exit after the client's end is an orderly shutdown, whose output stays exactly the server's.
        if answers.is_empty() || client_is_done && status == Some(0) {
            return;
        }
        let relay = self.relay.clone();
        let answering = std::thread::spawn(move || answers.iter().for_each(|answer| relay.to_client(answer)));
        let start = Instant::now();
        while !answering.is_finished() && start.elapsed() < EXIT_TIMEOUT {
            self.tick(Duration::from_millis(2));
        }
    }

    /// Keeps refusing calls until the host starts a new conversation. A host would restart a tap that exited.
    fn stay_fenced(&mut self) -> i32 {
        while !self.relay.has_ended(Sender::Client)
            && !self.is_orphaned()
            && self.gate.tap.router.own().read(|session| session.killed.is_some())
        {
            if let Some(signal) = self.told_to_end {
                return 128 + signal.as_raw();
            }
            self.tick(TICK);
        }
        0
    }

    /// Waits a moment, does the routine work, and returns the signals to pass on.
    fn tick(&mut self, timeout: Duration) -> Vec<Signal> {
        let signals: Vec<Signal> = self.inbox.wait(timeout).iter().map(|delivery| delivery.signal).collect();
        self.told_to_end =
            self.told_to_end.or(signals.iter().copied().find(|signal| [Signal::TERM, Signal::HUP].contains(signal)));
        self.record_stderr(false);
        self.gate.own_calls.run_delegated(&self.gate.tap.router.context.state, self.relay);
        self.relay.cancel_killed_tasks();
        self.gate.tick();
        self.upkeep.tick(&self.gate.tap.router.context);
        signals
    }

    fn record_stderr(&self, is_last: bool) {
        if let Some((text, size)) = STDERR.unrecorded(is_last) {
            self.gate.tap.note(NoteKind::Stderr, size, &text);
        }
    }

    fn is_orphaned(&self) -> bool {
        let (parent, host) = self.owners;
        process::parent_id() != parent && host.is_some_and(|host| !process::is_alive(host))
    }
}
