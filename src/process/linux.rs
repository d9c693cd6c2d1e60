//! Linux: `/proc`, pidfds and the subreaper.

use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;
use std::sync::LazyLock;

use rustix::process::{PidfdFlags, Signal};
use rustix::time::{ClockId, clock_gettime};

use super::{Process, Uptime};
use crate::domain::id::{self, Fingerprint, ProcessId};
use crate::domain::time::Time;
use crate::log::OrLog;

/// Identifies this boot. Start times count from boot, so this goes into their top bits.
static BOOT_MARK: LazyLock<u64> =
    LazyLock::new(|| Fingerprint::of(fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default()).0 << 40);

/// `None` for a process that has exited, even if nobody has reaped it.
pub fn inspect(pid: u32) -> Option<Process> {
    let mut buffer = [0; 1024];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut buffer).ok()?;
    parse_stat(pid, &buffer[..length])
}

pub fn parse_stat(pid: u32, stat: &[u8]) -> Option<Process> {
    let stat = String::from_utf8_lossy(stat);
    // The name may itself hold spaces and brackets.
    let (head, rest) = stat.rsplit_once(") ")?;
    let fields: Vec<&str> = rest.split(' ').collect();
    let &[state, parent, group, ..] = fields.as_slice() else { return None };
    let (threads, ticks) = (*fields.get(17)?, fields.get(19)?.parse::<u64>().ok()?);
    // A process whose first thread has exited also shows as a zombie while the others run.
    if matches!(state, "Z" | "X") && matches!(threads, "0" | "1") {
        return None;
    }
    Some(Process {
        id: ProcessId { pid, started: *BOOT_MARK | ticks },
        parent: parent.parse().ok()?,
        group: group.parse().ok()?,
        name: id::name(head.split_once('(')?.1),
        is_stopped: matches!(state, "T" | "t"),
    })
}

/// A process's start in clock ticks since boot, as `/proc` gives it.
pub fn start_ticks(id: ProcessId) -> Option<u64> {
    Some(id.started & ((1 << 40) - 1))
}

pub fn started_at(id: ProcessId) -> Time {
    let millis = |clock| {
        let now = clock_gettime(clock);
        now.tv_sec * 1_000 + now.tv_nsec / 1_000_000
    };
    let since_boot = start_ticks(id).unwrap_or(0) * 1_000 / rustix::param::clock_ticks_per_second();
    Time(millis(ClockId::Realtime) - millis(ClockId::Boottime)) + std::time::Duration::from_millis(since_boot)
}

pub fn uptime() -> Option<Uptime> {
    Some(Uptime { boot: Fingerprint(*BOOT_MARK), seconds: clock_gettime(ClockId::Boottime).tv_sec.try_into().ok()? })
}

pub fn all() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| inspect(entry.file_name().to_str()?.parse().ok()?)).collect()
}

/// A process's children. `None` on a kernel that does not list them.
pub fn children(pid: u32) -> Option<Vec<Process>> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let lists: Vec<String> =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    let pids = lists.iter().flat_map(|list| list.split_whitespace()).filter_map(|child| child.parse().ok());
    (!lists.is_empty()).then(|| pids.filter_map(inspect).filter(|child| child.parent == pid).collect())
}

pub fn arguments(pid: u32) -> Vec<String> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&line).split_terminator('\0').map(str::to_owned).collect()
}

/// The process's working directory.
pub fn directory(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

pub fn open_files(pid: u32) -> Option<Vec<PathBuf>> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
    Some(entries.filter_map(|entry| fs::read_link(entry.path()).ok()).collect())
}

/// Returns whether the signal was sent.
pub fn signal(id: ProcessId, signal: Signal) -> bool {
    let Some(pid) = super::pid(id.pid) else { return false };
    // The handle pins the process, so the check after it cannot be outdated by a reused pid.
    let handle = rustix::process::pidfd_open(pid, PidfdFlags::empty());
    super::is_alive(id)
        && match handle {
            Ok(handle) => rustix::process::pidfd_send_signal(handle, signal).is_ok(),
            Err(_) => rustix::process::kill_process(pid, signal).is_ok(),
        }
}

/// Makes orphaned descendants our children, so that a kill still finds them.
pub fn become_subreaper() {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).or_log("become a subreaper");
}

/// Asks for a signal when the parent dies. It runs between fork and exec, so it may only make system calls.
pub fn signal_on_parent_death() -> std::io::Result<()> {
    Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)
}
