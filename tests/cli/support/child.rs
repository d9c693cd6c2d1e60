//! Processes that a test started. Nothing here signals any other.

use std::fs::{self, File};
use std::io::Read;
use std::ops::{Deref, DerefMut};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::{poll, wait_until};

#[derive(Debug)]
pub struct Output {
    /// As a shell reports it: 128 plus the number of a fatal signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exited(self, status: i32) -> Output {
        assert_eq!(self.status, status, "\nstdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn success(self) -> Output {
        self.exited(0)
    }
}

/// Runs a command to its end.
#[track_caller]
pub fn output(command: &mut Command) -> Output {
    Guard::spawn(command).finish()
}

/// A child in a process group of its own. Dropping it kills the child and its descendants.
pub struct Guard {
    child: Child,
    // Files never fill up as pipes do, and no surviving grandchild can keep their reader waiting.
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Guard {
    /// Captures stdout and stderr.
    pub fn spawn(command: &mut Command) -> Guard {
        let stdout = NamedTempFile::new().unwrap();
        Guard::start(command.stdout(appender(&stdout)), stdout)
    }

    /// Captures stderr, and leaves pipes in `stdin` and `stdout` of the [`Child`].
    pub fn piped(command: &mut Command) -> Guard {
        let pipe = std::process::Stdio::piped;
        Guard::start(command.stdin(pipe()).stdout(pipe()), NamedTempFile::new().unwrap())
    }

    fn start(command: &mut Command, stdout: NamedTempFile) -> Guard {
        let stderr = NamedTempFile::new().unwrap();
        let child = command.stderr(appender(&stderr)).process_group(0).spawn();
        Guard { child: child.unwrap_or_else(|error| panic!("{command:?}: {error}")), stdout, stderr }
    }

    pub fn process(&self) -> Process {
        Process::of(self.child.id())
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    /// Closes its stdin and waits for it to exit.
    #[track_caller]
    pub fn finish(&mut self) -> Output {
        drop(self.child.stdin.take());
        let Some(status) = poll(|| self.child.try_wait().unwrap()) else {
            panic!("the child did not exit\nstdout: {}\nstderr: {}", self.stdout(), self.stderr())
        };
        let status = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap();
        Output { status, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Deref for Guard {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.child
    }
}

impl DerefMut for Guard {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.child
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // Once it is reaped, its pid may be someone else's.
        if let Ok(None) = self.child.try_wait() {
            self.process().kill_tree();
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
        if std::thread::panicking() && !self.stderr().is_empty() {
            eprintln!("stderr of process {}:\n{}", self.child.id(), self.stderr());
        }
    }
}

fn appender(file: &NamedTempFile) -> File {
    File::options().append(true).open(file).unwrap()
}

fn contents(file: &NamedTempFile) -> String {
    let mut bytes = Vec::new();
    file.reopen().unwrap().read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A pid and its start time, so that a reused pid is never mistaken for it. Read from `/proc`, independently of the
/// code under test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    started: Option<u64>,
}

struct Stat {
    is_zombie: bool,
    is_stopped: bool,
    parent: u32,
    started: u64,
}

fn stat(pid: u32) -> Option<Stat> {
    let line = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<&str> = line.rsplit_once(") ")?.1.split(' ').collect();
    let (is_zombie, is_stopped) = (fields[0] == "Z", fields[0] == "T");
    Some(Stat { is_zombie, is_stopped, parent: fields[1].parse().ok()?, started: fields[19].parse().ok()? })
}

impl Process {
    pub fn of(pid: u32) -> Process {
        Process { pid, started: stat(pid).map(|stat| stat.started) }
    }

    pub fn is_alive(self) -> bool {
        stat(self.pid).is_some_and(|stat| Some(stat.started) == self.started && !stat.is_zombie)
    }

    /// Itself and its descendants as they are now, parents first.
    pub fn tree(self) -> Vec<Process> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let all: Vec<(u32, Stat)> = pids.filter_map(|pid| Some((pid, stat(pid)?))).collect();
        let mut tree = Vec::from_iter(self.is_alive().then_some(self));
        let mut next = 0;
        while let Some(&parent) = tree.get(next) {
            let children = all.iter().filter(|(_, stat)| stat.parent == parent.pid);
            tree.extend(children.map(|(pid, stat)| Process { pid: *pid, started: Some(stat.started) }));
            next += 1;
        }
        tree
    }

    pub fn signal(self, signal: Signal) {
        if self.is_alive() {
            let _ = kill_process(Pid::from_raw(self.pid.cast_signed()).unwrap(), signal);
        }
        // Its other threads go on until one of them is scheduled and takes the signal.
        if signal == Signal::STOP {
            wait_until(&format!("process {} to stop", self.pid), || !self.is_alive() || self.is_stopped());
        }
    }

    pub fn is_stopped(self) -> bool {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten();
        let mut threads = threads.filter_map(|entry| stat(entry.file_name().to_str()?.parse().ok()?));
        threads.all(|thread| thread.is_stopped || thread.is_zombie)
    }

    #[track_caller]
    pub fn wait_gone(self) {
        wait_until(&format!("process {} to end", self.pid), || !self.is_alive());
    }

    pub(super) fn kill_tree(self) {
        for process in self.tree() {
            process.signal(Signal::KILL);
        }
    }
}
