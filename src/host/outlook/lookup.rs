//! Finds the hosts of a command or a process, and asks each for its outlook.

use std::ffi::OsString;

use super::Outlook;
use crate::host::command::words_of;
use crate::host::invocation::Invocation;
use crate::host::{Host, named, of_program};
use crate::process::Process;

impl Outlook {
    /// The outlook of each host that a command is seen to start.
    pub fn of_command(command: &[OsString]) -> Vec<(&'static dyn Host, Outlook)> {
        let invocations = Invocation::all(command, |word| Some(of_program(word)?.name()));
        invocations.iter().filter_map(|it| named(it.host).map(|host| (host, host.outlook(it)))).collect()
    }

    /// The outlook of a running host, as far as its arguments and our own environment tell.
    pub fn of_process(process: &Process) -> Option<(&'static dyn Host, Outlook)> {
        Outlook::of_command(&words_of(process)).pop()
    }
}
