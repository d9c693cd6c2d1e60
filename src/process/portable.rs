//! macOS and other systems with no `/proc`, no pidfds and no subreaper.

use std::path::PathBuf;

use rustix::process::Signal;
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Process, Uptime};
use crate::domain::id::{self, ProcessId};
use crate::domain::time::Time;

fn read(which: ProcessesToUpdate<'_>, details: ProcessRefreshKind) -> Option<System> {
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(which, true, details);
    Some(system)
}

/// The process group of a pid. This calls libc, since the kernel's own processes are in group 0, which rustix cannot
/// represent.
#[expect(unsafe_code)]
fn group_of(pid: u32) -> Option<u32> {
    // SAFETY: the call takes no pointer.
    unsafe { libc::getpgid(super::pid(pid)?.as_raw_pid()) }.try_into().ok()
}

fn convert(process: &sysinfo::Process) -> Option<Process> {
    if matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead) {
        return None;
    }
    let pid = process.pid().as_u32();
    Some(Process {
        id: ProcessId { pid, started: process.start_time() },
        parent: process.parent().map_or(0, Pid::as_u32),
        group: group_of(pid)?,
        name: id::name(&process.name().to_string_lossy()),
        is_stopped: process.status() == ProcessStatus::Stop,
    })
}

/// `None` for a process that has exited, even if nobody has reaped it.
pub fn inspect(pid: u32) -> Option<Process> {
    let pid = Pid::from_u32(pid);
    read(ProcessesToUpdate::Some(&[pid]), ProcessRefreshKind::nothing())?.process(pid).and_then(convert)
}

/// Only Linux counts a start in ticks.
pub fn start_ticks(_id: ProcessId) -> Option<u64> {
    None
}

pub fn started_at(id: ProcessId) -> Time {
    Time(0) + std::time::Duration::from_secs(id.started)
}

/// Always `None`: the boot time moves with the wall clock here, so it cannot be used to check that clock.
pub fn uptime() -> Option<Uptime> {
    None
}

pub fn all() -> Vec<Process> {
    let system = read(ProcessesToUpdate::All, ProcessRefreshKind::nothing());
    system.iter().flat_map(|system| system.processes().values()).filter_map(convert).collect()
}

/// Always `None`: children cannot be listed here without reading every process.
pub fn children(_pid: u32) -> Option<Vec<Process>> {
    None
}

pub fn arguments(pid: u32) -> Vec<String> {
    let pid = Pid::from_u32(pid);
    let system = read(ProcessesToUpdate::Some(&[pid]), ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always));
    let words = system.as_ref().and_then(|system| system.process(pid)).map(sysinfo::Process::cmd).unwrap_or_default();
    words.iter().map(|word| word.to_string_lossy().into_owned()).collect()
}

/// The process's working directory.
pub fn directory(pid: u32) -> Option<PathBuf> {
    let pid = Pid::from_u32(pid);
    let system = read(ProcessesToUpdate::Some(&[pid]), ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always))?;
    Some(system.process(pid)?.cwd()?.to_owned())
}

/// Always `None`, so a tap finds a `run` only in its own state directory.
pub fn open_files(_pid: u32) -> Option<Vec<PathBuf>> {
    None
}

/// Returns whether the signal was sent.
pub fn signal(id: ProcessId, signal: Signal) -> bool {
    inspect(id.pid).is_some_and(|process| process.id == id)
        && super::pid(id.pid).is_some_and(|pid| rustix::process::kill_process(pid, signal).is_ok())
}

/// Does nothing here, so a process that left its parent before a kill is not found.
pub fn become_subreaper() {}

/// Does nothing here, so a server outlives a killed tap until it reads the end of its input.
pub fn signal_on_parent_death() -> std::io::Result<()> {
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_child_is_found_and_only_its_own_id_can_signal_it() {
        let mut command = Command::new("/bin/sh");
        let command = command.args(["-c", "echo; read line"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        let found = inspect(child.id()).unwrap();
        assert_eq!((found.parent, found.is_stopped), (std::process::id(), false));
        assert_eq!(arguments(child.id())[1..], ["-c", "echo; read line"]);
        assert!(all().iter().any(|process| process.id == found.id));

        assert!(!signal(ProcessId { started: found.id.started - 60, ..found.id }, Signal::TERM));
        assert!(signal(found.id, Signal::KILL));
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::KILL.as_raw()));
        assert_eq!(inspect(child.id()), None);
    }
}
