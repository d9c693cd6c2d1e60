//! Starts background work in a separate process, which costs its parent no time or memory and outlives it.

use std::io;
use std::process::{Command, Stdio};

use super::Context;
use crate::process;

/// Starts `mcpops ARGUMENTS` on the same state directory and config, and returns at once.
pub fn start(context: &Context, arguments: &[&str]) -> io::Result<()> {
    let mut command = Command::new(process::own_program()?);
    command.args(arguments).arg("--state-dir").arg(context.state.path());
    command.args(context.config_file().iter().flat_map(|path| ["--config".as_ref(), path.as_os_str()]));
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = process::detach(&mut command).spawn()?;
    std::thread::Builder::new().spawn(move || child.wait()).map(drop)
}
