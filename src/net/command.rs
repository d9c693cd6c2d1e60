//! Runs a configured command with no shell, within a time and an output limit.

use std::io::{Read, Seek, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail};

use crate::process::{self, Signal};

const MAX_OUTPUT_BYTES: u64 = 1 << 20;

pub struct Output {
    /// The exit status as a shell reports it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(words: &[String], input: &[u8], timeout: Duration) -> anyhow::Result<Output> {
    let (program, arguments) = words.split_first().context("its command is empty")?;
    // Unnamed files never fill up as pipes do, and no grandchild can keep us waiting on them.
    let (mut stdin, stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
    stdin.write_all(input)?;
    stdin.rewind()?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let mut child = process::Awaited::spawn(process::detach(&mut command))
        .map_err(|error| anyhow::anyhow!(process::spawn_error(&command, &error).1))?;
    let start = Instant::now();
    let status = loop {
        if let Some(status) = child.status() {
            break status;
        }
        if start.elapsed() > timeout {
            process::signal_group(child.pid, Some(Signal::KILL));
            // Reap the child, or each timeout would leave a zombie in `watch`, a proxy or the console.
            while child.status().is_none() && start.elapsed() < timeout.saturating_add(process::KILL_GRACE) {
                std::thread::sleep(Duration::from_millis(1));
            }
            bail!("`{program}` gave no answer in {} s", timeout.as_secs());
        }
        std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_micros(200), Duration::from_millis(20)));
    };
    Ok(Output { status, stdout: text_of(stdout)?, stderr: text_of(stderr)? })
}

fn text_of(mut file: std::fs::File) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_takes_too_long_is_killed_and_reaped() {
        let error = run(&["sleep", "600"].map(String::from), b"", Duration::ZERO).err().unwrap();
        assert!(error.to_string().contains("gave no answer"), "{error}");
        assert_eq!(std::fs::read_to_string("/proc/thread-self/children").unwrap_or_default(), "");
    }
}
