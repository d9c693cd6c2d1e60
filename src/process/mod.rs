//! Identifying, starting and ending processes. All code that differs between platforms is here.
//!
//! A process is a pid plus its start time, and that pair is checked before every signal.

mod awaited;
mod child;
mod environment;
pub mod fault_injection;
mod filesystem;
mod forwarder;
mod heap;
mod holes;
pub mod memfd;
mod role;
mod signals;
mod sockets;
mod terminal;
mod tree;

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod platform;
#[cfg(all(test, target_os = "linux"))]
#[expect(dead_code, reason = "it is built here only so that a Linux machine compiles and tests it")]
mod portable;

pub use self::awaited::Awaited;
pub use self::child::{Change, detach, die_with_parent, is_missing, own_program, reap, reap_all, spawn_error};
pub use self::environment::{Replaced, replace_variables};
pub use self::filesystem::{is_mount_point, network_filesystem};
pub use self::forwarder::{leave_inherited_children, parent_id, resume};
pub use self::heap::{share_heap, trim_heap};
pub use self::holes::punch_hole;
#[cfg(all(target_os = "linux", any(test, fuzzing)))]
pub use self::platform::parse_stat;
pub use self::platform::{
    all, arguments, become_subreaper, directory, inspect, open_files, signal, start_ticks, started_at, uptime,
};
pub use self::role::{PAGE_SENDER, PRUNER, host_among, is_launcher};
pub use self::signals::{Delivery, Inbox, PASSED_ON, nudge, survive_file_size_limit};
pub use self::sockets::is_another_users_client;
pub use self::terminal::{Terminal, die_by, is_in_foreground, stop_with};
pub use self::tree::{KILL_GRACE, Tree, descendants, signal_group, terminate};
pub use rustix::process::Signal;

use std::sync::OnceLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::domain::id::{self, Fingerprint, MachineId, Name, ProcessId};
use crate::domain::text::prefix;
use crate::wire::redact::redact_command;

/// The limit of a description, which leaves room for the pid on a line of 80 columns.
const MAX_DESCRIPTION_BYTES: usize = 58;

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub id: ProcessId,
    pub parent: u32,
    pub group: u32,
    pub name: Name,
    pub is_stopped: bool,
}

impl Process {
    /// Its pid and the start of its command line, with secrets masked and folders left out.
    pub fn describe(&self) -> String {
        let words = redact_command(&arguments(self.id.pid));
        let shorten = |word: &String| match word.rsplit_once('/') {
            Some((_, file)) if word.starts_with('/') && !file.is_empty() && !word.contains(' ') => file.to_owned(),
            _ => word.clone(),
        };
        let command = words.iter().map(shorten).collect::<Vec<_>>().join(" ");
        let command = if command.trim().is_empty() { self.name.as_str() } else { command.trim() };
        let cut = if command.len() > MAX_DESCRIPTION_BYTES { "..." } else { "" };
        format!("pid {}  {}{cut}", self.id.pid, prefix(command, MAX_DESCRIPTION_BYTES))
    }
}

impl std::fmt::Display for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} (pid {})", self.name, self.id.pid)
    }
}

/// A reading of a clock that nobody can set, and that also runs while the machine sleeps.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Uptime {
    pub boot: Fingerprint,
    pub seconds: u64,
}

impl Uptime {
    /// The time since an earlier reading. `None` across a reboot.
    pub fn since(self, earlier: Uptime) -> Option<Duration> {
        self.seconds.checked_sub(earlier.seconds).filter(|_| self.boot == earlier.boot).map(Duration::from_secs)
    }
}

pub fn list(processes: &[Process]) -> String {
    processes.iter().map(Process::to_string).collect::<Vec<_>>().join(", ")
}

pub fn current() -> ProcessId {
    id_of(std::process::id())
}

/// The id of a process that we know to exist, such as a child that we have not reaped.
pub fn id_of(pid: u32) -> ProcessId {
    inspect(pid).map_or(ProcessId { pid, started: 0 }, |process| process.id)
}

pub fn find(id: ProcessId) -> Option<Process> {
    inspect(id.pid).filter(|process| process.id == id)
}

pub fn is_alive(id: ProcessId) -> bool {
    find(id).is_some()
}

/// This process's ancestors, nearest first, without our forwarder. Each is read only when asked for.
pub fn ancestors() -> impl Iterator<Item = Process> {
    lineage(parent_id())
}

pub fn ancestors_of(process: &Process) -> impl Iterator<Item = Process> + use<> {
    lineage(forwarder::of(process).map_or(process.parent, |forwarder| forwarder.parent))
}

fn lineage(mut next: u32) -> impl Iterator<Item = Process> {
    std::iter::from_fn(move || {
        let process = inspect(next)?;
        next = process.parent;
        Some(process)
    })
}

pub fn user() -> Name {
    let uid = uzers::get_effective_uid();
    match uzers::get_user_by_uid(uid) {
        Some(user) => id::name(&user.name().to_string_lossy()),
        None => Name::from(format!("uid {uid}")),
    }
}

static MACHINE: OnceLock<MachineId> = OnceLock::new();

/// Makes this process use the given name in place of the host name.
pub fn name_machine(name: &MachineId) {
    _ = MACHINE.set(name.clone());
}

pub fn machine() -> Name {
    let host = || id::name(&rustix::system::uname().nodename().to_string_lossy());
    MACHINE.get().map_or_else(host, |name| name.as_str().into())
}

fn pid(raw: u32) -> Option<rustix::process::Pid> {
    rustix::process::Pid::from_raw(i32::try_from(raw).ok()?)
}
