//! Notices that a server's process is stopped, as by `SIGSTOP`. It then neither answers nor exits.

use std::time::{Duration, Instant};

use crate::domain::event::Event;
use crate::domain::event::contract::ServerFaults;
use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::policy::Response;
use crate::domain::id::ProcessId;
use crate::process::{self, Process};
use crate::tap::gate::TapContext;
use crate::tap::stderr::STDERR;

/// A process is reported once two checks in a row find it stopped, since a tracer stops it for moments.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// How long replies must be owed before the server's descendants are read, which may mean reading every process.
const SCAN_INTERVAL: Duration = Duration::from_secs(2);

pub struct StopCheck<'a> {
    tap: &'a TapContext,
    server: ProcessId,
    checked_at: Instant,
    scan_at: Instant,
    stopped: Option<ProcessId>,
    is_reported: bool,
}

impl<'a> StopCheck<'a> {
    pub fn new(tap: &'a TapContext, server: ProcessId) -> StopCheck<'a> {
        let now = Instant::now();
        let scan_at = now + SCAN_INTERVAL;
        StopCheck { tap, server, checked_at: now, scan_at, stopped: None, is_reported: false }
    }

    /// `is_silent` says that the server owes replies, and has sent none since the last tick.
    pub fn tick(&mut self, is_silent: bool) {
        if !is_silent {
            self.scan_at = Instant::now() + SCAN_INTERVAL;
        }
        if self.checked_at.elapsed() < CHECK_INTERVAL {
            return;
        }
        self.checked_at = Instant::now();
        match self.stopped.and_then(process::find).filter(|process| process.is_stopped) {
            Some(_) if self.is_reported => {}
            Some(stopped) => self.report(&stopped),
            None => {
                self.withdraw_report();
                self.stopped = self.find_stopped().map(|process| process.id);
            }
        }
    }

    /// The server, or a process of its group: behind a launcher, the real server is a descendant.
    fn find_stopped(&mut self) -> Option<Process> {
        let mut candidates = Vec::from_iter(process::find(self.server));
        if Instant::now() >= self.scan_at {
            self.scan_at = Instant::now() + SCAN_INTERVAL;
            candidates.extend(process::descendants().into_iter().filter(|below| below.group == self.server.pid));
        }
        candidates.into_iter().find(|process| process.is_stopped)
    }

    fn report(&mut self, stopped: &Process) {
        let server = &self.tap.server;
        let message = format!("process {stopped} of server {server} is stopped by a signal");
        let advice = format!("Continue it with `kill -CONT {}`, or restart the server.", stopped.id.pid);
        STDERR.say(format!("{message}. {advice}"));
        self.record(vec![Detection {
            key: format!("{server} {}", stopped.id.pid).into(),
            severity: Severity::Warning,
            server: Some(server.clone()),
            ..Detection::critical(Kind::ServerStopped, Response::Alert, message, advice)
        }]);
        self.is_reported = true;
    }

    fn withdraw_report(&mut self) {
        if std::mem::take(&mut self.is_reported) {
            self.record(Vec::new());
        }
    }

    fn record(&self, faults: Vec<Detection>) {
        // A record replaces the last one of its name. The server's plain name is taken by the faults of its contract.
        let server = format!("{} (pid {})", self.tap.server, self.server.pid).into();
        self.tap.router.own().record(Event::ServerFaults(Box::new(ServerFaults { server, faults })));
    }
}

impl Drop for StopCheck<'_> {
    fn drop(&mut self) {
        self.withdraw_report();
    }
}
