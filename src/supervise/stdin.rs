//! Tells whether the agent's task may have come on stdin, without reading any of it.

use std::io::IsTerminal;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::FileType;

use crate::store::launch::Stdin;

/// The state of stdin. Call it before the agent can read.
pub fn at_start() -> Stdin {
    let stdin = std::io::stdin();
    let Ok(stat) = rustix::fs::fstat(&stdin) else { return Stdin::Empty };
    match FileType::from_raw_mode(stat.st_mode) {
        _ if stdin.is_terminal() => Stdin::Terminal,
        FileType::RegularFile if stat.st_size > 0 => Stdin::Data,
        // In this order, bytes that come just before the end are not missed.
        FileType::Fifo | FileType::Socket => match (is_readable(), rustix::io::ioctl_fionread(&stdin)) {
            (_, Ok(1..)) => Stdin::Data,
            (true, _) => Stdin::Empty,
            (false, _) => Stdin::Idle,
        },
        _ => Stdin::Empty,
    }
}

/// Whether a pipe has bytes waiting or has been closed. After an idle start, either suggests that it was fed.
pub fn is_readable() -> bool {
    let stdin = std::io::stdin();
    rustix::event::poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&Timespec::default()))
        .is_ok_and(|ready| ready > 0)
}
