//! macOS and other systems with no `/proc`, no pidfds and no subreaper.

use std::path::PathBuf;

use rustix::process::Signal;
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Process, Uptime};
use crate::domain::id::{self, ProcessId};
use crate::domain::time::Time;

fn read(which: ProcessesToUpdate<'_>, details: ProcessRefreshKind) -> System {
    let mut system = System::new();
    system.refresh_processes_specifics(which, true, details);
    system
}

fn convert(process: &sysinfo::Process) -> Option<Process> {
    if matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead) {
        return None;
    }
    let pid = process.pid().as_u32();
    let group = rustix::process::getpgid(Some(super::pid(pid)?)).ok()?;
    Some(Process {
        id: ProcessId { pid, started: process.start_time() },
        parent: process.parent().map_or(0, Pid::as_u32),
        group: group.as_raw_nonzero().get().unsigned_abs(),
        name: id::name(&process.name().to_string_lossy()),
        is_stopped: process.status() == ProcessStatus::Stop,
    })
}

/// `None` for a process that has exited, even if nobody has reaped it.
pub fn inspect(pid: u32) -> Option<Process> {
    let pid = Pid::from_u32(pid);
    read(ProcessesToUpdate::Some(&[pid]), ProcessRefreshKind::nothing()).process(pid).and_then(convert)
}

/// Only Linux counts a start in ticks.
pub fn start_ticks(_id: ProcessId) -> Option<u64> {
    None
}

pub fn started_at(id: ProcessId) -> Time {
    Time(0) + std::time::Duration::from_secs(id.started)
}

/// Here the time of boot moves with the wall clock, so it is no check on that.
pub fn uptime() -> Option<Uptime> {
    None
}

pub fn all() -> Vec<Process> {
    read(ProcessesToUpdate::All, ProcessRefreshKind::nothing()).processes().values().filter_map(convert).collect()
}

/// Not known here without reading every process.
pub fn children(_pid: u32) -> Option<Vec<Process>> {
    None
}

pub fn arguments(pid: u32) -> Vec<String> {
    let pid = Pid::from_u32(pid);
    let system = read(ProcessesToUpdate::Some(&[pid]), ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always));
    let words = system.process(pid).map(sysinfo::Process::cmd).unwrap_or_default();
    words.iter().map(|word| word.to_string_lossy().into_owned()).collect()
}

/// Not known here, so a tap finds a `run` only in its own state directory.
pub fn open_files(_pid: u32) -> Option<Vec<PathBuf>> {
    None
}

/// Returns whether the signal was sent.
pub fn signal(id: ProcessId, signal: Signal) -> bool {
    super::is_alive(id) && super::pid(id.pid).is_some_and(|pid| rustix::process::kill_process(pid, signal).is_ok())
}

/// Without a subreaper, a process that left its parent before a kill is not found.
pub fn become_subreaper() {}

/// Without this, a server outlives a killed tap until it reads the end of its input.
pub fn signal_on_parent_death() -> std::io::Result<()> {
    Ok(())
}
