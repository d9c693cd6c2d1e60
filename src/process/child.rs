//! Starting children, and learning what became of them.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, WaitOptions, WaitStatus};

use super::platform;
use crate::domain::text::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Exited(i32),
    Signalled(i32),
    Stopped,
}

impl Change {
    /// The exit status as a shell reports it.
    pub fn status(self) -> Option<i32> {
        match self {
            Change::Exited(code) => Some(code),
            Change::Signalled(number) => Some(128 + number),
            Change::Stopped => None,
        }
    }
}

/// Reaps every child that has ended, adopted orphans included, and returns what became of each by its pid.
pub fn reap_all() -> HashMap<u32, Change> {
    let changes = std::iter::from_fn(|| rustix::process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED).ok()?);
    let describe = |(pid, status): (Pid, WaitStatus)| {
        let ended = status.exit_status().map(Change::Exited).or(status.terminating_signal().map(Change::Signalled));
        (pid.as_raw_nonzero().get().unsigned_abs(), ended.unwrap_or(Change::Stopped))
    };
    let mut awaited = super::awaited::AWAITED.lock();
    let changes: HashMap<u32, Change> = changes.map(describe).collect();
    for (pid, slot) in awaited.iter_mut() {
        *slot = changes.get(pid).copied().or(*slot);
    }
    changes
}

pub fn reap(watched: u32) -> Option<Change> {
    reap_all().remove(&watched)
}

/// Makes the kernel kill the child when the thread that spawned it ends.
#[expect(unsafe_code)]
pub fn die_with_parent(command: &mut Command) -> &mut Command {
    // SAFETY: the hook makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(platform::signal_on_parent_death) }
}

/// Gives the child its own session and process group, and no terminal. Closing our terminal then does not end it, and
/// job control does not stop it, as it would stop `bash -i` in a background group.
#[expect(unsafe_code)]
pub fn detach(command: &mut Command) -> &mut Command {
    // SAFETY: the hook makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) }
}

/// The file to start another mcpops from. After an upgrade, that is the one that took our file's place.
pub fn own_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    let replaced = path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map(PathBuf::from);
    Ok(replaced.unwrap_or(path))
}

/// Whether starting it is sure to fail because there is no such program.
pub fn is_missing(program: &OsStr) -> bool {
    match std::env::var_os("PATH") {
        _ if program.as_encoded_bytes().contains(&b'/') => !Path::new(program).exists(),
        Some(folders) => !std::env::split_paths(&folders).any(|folder| folder.join(program).exists()),
        None => false,
    }
}

/// A shell's status for a command that cannot start, and one line that says why.
pub fn spawn_error(command: &Command, error: &io::Error) -> (i32, String) {
    let program = command.get_program().to_string_lossy();
    let program = printable(&program);
    match error.kind() {
        io::ErrorKind::NotFound => {
            (127, format!("cannot start `{program}`: command not found; check its spelling and PATH"))
        }
        _ => (126, format!("cannot start `{program}`: {error}; check that it is an executable file")),
    }
}
