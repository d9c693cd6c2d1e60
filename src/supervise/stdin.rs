//! The agent's stdin: whether its task may have come there, and the pipe that hands it a brief.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::process::Stdio;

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

/// The agent's stdin: the brief if it travels that way, and then the task's file or else our own stdin.
pub fn for_agent(brief: Option<&str>, task: Option<File>, ours: Stdin) -> io::Result<Stdio> {
    let Some(brief) = brief else { return Ok(task.map_or_else(Stdio::inherit, Stdio::from)) };
    let task: Box<dyn Read + Send> = match task {
        Some(file) => Box::new(file),
        None if ours == Stdin::Data => Box::new(io::stdin()),
        None => Box::new(io::empty()),
    };
    // The brief ends in data, which the task must not be taken for.
    let mut all = io::Cursor::new(format!("{brief}\nThe brief and its data end here.\n\n")).chain(task);
    // A thread fills the pipe, since this may be more than it holds.
    let (reader, mut writer) = io::pipe()?;
    std::thread::Builder::new().spawn(move || io::copy(&mut all, &mut writer))?;
    Ok(reader.into())
}
