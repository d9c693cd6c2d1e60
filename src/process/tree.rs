//! Finding the processes of a session, ending them, and checking that they have gone.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use super::{Process, Signal, ancestors, platform, signal};
use crate::domain::id::ProcessId;

/// The time between TERM and KILL.
pub const KILL_GRACE: Duration = Duration::from_secs(3);
/// How long to wait after KILL before reporting survivors. A process in uninterruptible I/O outlives KILL.
const VERIFY_FOR: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(10);

/// Some processes with all their descendants, parents first.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    pub members: Vec<Process>,
    /// The protected processes, which are never signalled, each with the reason.
    pub spared: Vec<(Process, &'static str)>,
}

impl Tree {
    pub fn of(is_root: impl Fn(&Process) -> bool) -> Tree {
        let ours: HashSet<u32> = ancestors().map(|process| process.id.pid).collect();
        let (mut level, mut rest): (Vec<_>, Vec<_>) = platform::all().into_iter().partition(is_root);
        let mut tree = Tree::default();
        while !level.is_empty() {
            let mut parents = HashSet::new();
            for process in level
                .into_iter()
                .filter(|process| process.id.pid != std::process::id() && !process.is_sender_or_pruner())
            {
                if let Some(reason) = process.protection() {
                    // The children of an editor or a multiplexer may belong to any session.
                    tree.spared.push((process, reason));
                    continue;
                }
                parents.insert(process.id.pid);
                if ours.contains(&process.id.pid) {
                    tree.spared.push((process, "an ancestor of this command"));
                } else {
                    tree.members.push(process);
                }
            }
            (level, rest) = rest.into_iter().partition(|process| parents.contains(&process.parent));
        }
        tree
    }

    /// Everything below this process. It is all our own only after [`super::leave_inherited_children`].
    pub fn below_us() -> Tree {
        Tree::of(|process| process.parent == std::process::id())
    }
}

/// The members of [`Tree::below_us`], where possible without reading anybody else's processes.
pub fn descendants() -> Vec<Process> {
    let Some(mut unvisited) = platform::children(std::process::id()) else {
        return Tree::below_us().members;
    };
    let mut found = Vec::new();
    while let Some(process) = unvisited.pop() {
        if process.protection().is_none() && !process.is_sender_or_pruner() {
            unvisited.extend(platform::children(process.id.pid).unwrap_or_default());
            found.push(process);
        }
    }
    found
}

/// Signals a group, and returns whether it has members. Use it only for the group of our own child, whose id cannot be
/// reused while it has members.
pub fn signal_group(group: u32, signal: Option<Signal>) -> bool {
    super::pid(group).is_some_and(|group| match signal {
        Some(signal) => rustix::process::kill_process_group(group, signal).is_ok(),
        None => rustix::process::test_kill_process_group(group).is_ok(),
    })
}

/// Sends TERM to the roots and all below them, and KILL after `grace`. Returns the survivors.
///
/// The tree is read again on every round, so a child forked meanwhile is ended too.
pub fn terminate(is_root: impl Fn(&Process) -> bool, grace: Duration) -> Vec<Process> {
    let start = Instant::now();
    let mut signalled: BTreeMap<ProcessId, Signal> = BTreeMap::new();
    loop {
        // A process once seen stays a root, since the death of its parent cuts it from the tree.
        let members = Tree::of(|process| signalled.contains_key(&process.id) || is_root(process)).members;
        if members.is_empty() || start.elapsed() > grace + VERIFY_FOR {
            return members;
        }
        let due = if start.elapsed() < grace { Signal::TERM } else { Signal::KILL };
        for process in &members {
            if signalled.insert(process.id, due) != Some(due) {
                let was_sent = signal(process.id, due);
                tracing::debug!(pid = process.id.pid, signal = due.as_raw(), was_sent, "ending a process");
                if process.is_stopped {
                    signal(process.id, Signal::CONT);
                }
            }
        }
        std::thread::sleep(POLL);
    }
}
