//! `--done-when`: a command that passes once the job is done. It runs beside the agent, so it never delays a guard.

use std::collections::HashMap;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::interruption::Interruption;
use crate::domain::id::SessionId;
use crate::process::{self, Change, Inbox, Signal};
use crate::tap::identity::SESSION_VARIABLE;

/// A check that takes longer has failed.
const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Goal {
    command: Command,
    /// The pid of the check that is running, and its start.
    check: Option<(u32, Instant)>,
    checked_iteration: u64,
    pub is_met: bool,
}

impl Goal {
    pub fn new(script: &str, session: &SessionId) -> Goal {
        let mut command = Command::new("/bin/sh");
        process::detach(&mut command).args(["-c", script]).env(SESSION_VARIABLE, session.as_str());
        // Stdin and stdout are the agent's.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        Goal { command, check: None, checked_iteration: 0, is_met: false }
    }

    /// Takes the result of a check that has ended, and starts one if there is a new checkpoint.
    pub fn tick(&mut self, ended: &HashMap<u32, Change>, checkpoint: u64) {
        if let Some((pid, start)) = self.check {
            if let Some(status) = ended.get(&pid).and_then(|change| change.status()) {
                (self.is_met, self.check) = (status == 0, None);
            } else if start.elapsed() > TIMEOUT {
                process::signal_group(pid, Some(Signal::KILL));
            }
        }
        if self.check.is_none()
            && !self.is_met
            && std::mem::replace(&mut self.checked_iteration, checkpoint) != checkpoint
        {
            self.start();
        }
    }

    /// Runs the check at exit, and returns whether the goal is met. A check that is still running began too early to
    /// judge the final state.
    pub fn settle(&mut self, inbox: &mut Inbox, interruption: &mut Interruption) -> bool {
        if let Some((pid, _)) = self.check.take() {
            process::signal_group(pid, Some(Signal::KILL));
        }
        if !self.is_met {
            self.start();
        }
        while let Some((pid, _)) = self.check {
            for delivery in inbox.wait(Duration::from_millis(100)) {
                interruption.note(delivery);
                process::signal_group(pid, Some(delivery.signal));
            }
            self.tick(&process::reap_all(), self.checked_iteration);
        }
        self.is_met
    }

    fn start(&mut self) {
        self.check = self.command.spawn().ok().map(|child| (child.id(), Instant::now()));
    }
}
