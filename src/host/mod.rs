//! What mcpops knows of each agent host: its identity, its transcript, its config and its flags.
//!
//! A host's files are only ever read. Their formats are undocumented, so unknown rows and fields are ignored.

mod claude;
mod codex;
pub mod config;
mod daemon;
mod gemini;
mod history;
mod observed;
mod restart;
mod rows;
mod scribe;
mod transcript;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use codex::link_from_meta;
pub use daemon::Daemon;
pub use history::History;
pub use observed::{absorb, load_observed, observed_policy};
pub use restart::{Input, Prepared, Restart};
pub use rows::{Pricer, Row, Rows, entry_of};
pub use scribe::Scribe;
pub use transcript::Transcript;

use crate::domain::event::Link;
use crate::domain::id::{ProcessId, SessionId};
use crate::domain::time::Time;
use crate::process::{self, Process};
use rows::Parser;

const HOSTS: [&dyn Host; 3] = [&claude::Claude, &codex::Codex, &gemini::Gemini];

/// They run a host's script. Node names its process after its first thread.
const RUNTIMES: [&str; 5] = ["node", "nodejs", "bun", "MainThread", "node-MainThread"];
/// Words and options of launchers that come before the program and do not name it.
const LAUNCHER_VERBS: [&str; 4] = ["exec", "dlx", "x", "run"];
const LAUNCHER_OPTIONS_WITH_VALUE: [&str; 7] = ["-u", "--unset", "-C", "--chdir", "-s", "-r", "--require"];

pub trait Host: Sync {
    /// Also the name of its program.
    fn name(&self) -> &'static str;

    /// On npm.
    fn package(&self) -> &'static str;

    fn transcript_has_errors(&self) -> bool;

    fn names_session_in_requests(&self) -> bool {
        false
    }

    /// Its own folder, as our environment gives it.
    fn home(&self) -> Option<PathBuf>;

    /// The folder that holds all its transcripts.
    fn transcripts(&self, home: &Path) -> PathBuf;

    /// The conversation that a file in that folder is part of. A sub-agent's file gives its parent's.
    fn conversation_of(&self, home: &Path, file: &Path) -> Option<SessionId>;

    /// The main file of a conversation.
    fn locate(&self, home: &Path, conversation: &SessionId) -> Option<PathBuf>;

    /// The folders in which its sub-agents' files can appear, at any depth.
    fn subagent_folders(&self, main: &Path, conversation: &SessionId) -> Vec<PathBuf>;

    /// For one file, from its first row on.
    fn parser(&self, home: &Path) -> Box<dyn Parser>;

    /// The conversation that the process is in now, if it is surely this host's.
    fn identify(&self, process: &Process, directory: Option<&Path>) -> Option<Link>;

    /// The conversations whose process is known to run.
    fn running(&self, _home: &Path) -> BTreeMap<SessionId, ProcessId> {
        BTreeMap::new()
    }
}

/// The conversation that this host process is in now. `directory` is where it works.
pub fn identify(process: &Process, directory: Option<&Path>) -> Option<Link> {
    HOSTS.iter().find_map(|host| host.identify(process, directory))
}

/// Reads the arguments only of a program that runs scripts.
pub fn of_process(process: &Process) -> Option<&'static dyn Host> {
    match RUNTIMES.contains(&process.name.as_str()) {
        true => of_command(&process::arguments(process.id.pid).into_iter().map(OsString::from).collect::<Vec<_>>()),
        false => of_program(&process.name),
    }
}

/// Whether the parent is a script that only started this host, and passed its own arguments on.
pub fn is_launcher_of(parent: &Process, child: &Process) -> bool {
    let invocation = |process: &Process| {
        let mut words: Vec<OsString> = process::arguments(process.id.pid).into_iter().map(OsString::from).collect();
        let (host, place) = find_in_command(&words)?;
        Some((host.name(), words.split_off(place + 1)))
    };
    RUNTIMES.contains(&parent.name.as_str()) && invocation(child).is_some_and(|own| invocation(parent) == Some(own))
}

/// The Codex processes that have this conversation's transcript open, and no other.
pub fn writers_of(link: &Link) -> Vec<Process> {
    let host = &codex::Codex;
    let is_writer = |process: &Process| {
        process.name.starts_with(host.name())
            && host.identify(process, None).is_some_and(|found| found.conversation == link.conversation)
    };
    if link.host == host.name() { process::all().into_iter().filter(is_writer).collect() } else { Vec::new() }
}

/// Looks through runtimes and launchers, such as `node`, `npx` and `env`, to the first real program.
pub fn of_command(command: &[OsString]) -> Option<&'static dyn Host> {
    find_in_command(command).map(|(host, _)| host)
}

/// With the place of the word that names it.
fn find_in_command(command: &[OsString]) -> Option<(&'static dyn Host, usize)> {
    let mut words = command.iter().map(|word| word.to_string_lossy()).enumerate();
    while let Some((place, word)) = words.next() {
        let program = word.rsplit('/').next().unwrap_or_default();
        let is_setting = word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || word.contains('=');
        if LAUNCHER_OPTIONS_WITH_VALUE.contains(&&*word) {
            words.next();
        } else if !(is_setting
            || process::is_launcher(program)
            || RUNTIMES.contains(&program)
            || LAUNCHER_VERBS.contains(&&*word))
        {
            return Some((of_program(&word)?, place));
        }
    }
    None
}

/// By its name, its path, or its package with any version.
fn of_program(word: &str) -> Option<&'static dyn Host> {
    let file = word.rsplit('/').next().unwrap_or_default();
    let stem = [".exe", ".js", ".mjs"].iter().find_map(|extension| file.strip_suffix(extension)).unwrap_or(file);
    HOSTS.into_iter().find(|host| {
        let is_build =
            |target: &str| target.is_empty() || target.starts_with("-x86_64") || target.starts_with("-aarch64");
        let is_package =
            |(_, after): (&str, &str)| after.is_empty() || after.starts_with(['@', '/']) && !after.contains(' ');
        stem.strip_prefix(host.name()).is_some_and(is_build) || word.split_once(host.package()).is_some_and(is_package)
    })
}

fn named(name: &str) -> Option<&'static dyn Host> {
    HOSTS.into_iter().find(|host| host.name() == name)
}

fn is_process_of(host: &dyn Host, process: &Process) -> bool {
    of_process(process).is_some_and(|found| found.name() == host.name())
}

fn link(host: &dyn Host, home: PathBuf, conversation: SessionId) -> Link {
    Link { host: host.name().into(), conversation, home, since: Time(0) }
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    std::path::absolute(std::env::var_os(variable)?).ok()
}

/// Empty when the folder cannot be read.
fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_found_behind_its_launchers_and_never_among_arguments() {
        let cases = [
            ("/usr/bin/claude -p task", Some("claude")),
            ("env -u KEY A=b timeout 60 npx -y @openai/codex@0.1.0 exec", Some("codex")),
            ("node --max-old-space-size=9 /lib/node_modules/@google/gemini-cli/dist/index.js", Some("gemini")),
            ("pnpm dlx @anthropic-ai/claude-code", Some("claude")),
            ("codex-x86_64-unknown-linux-musl", Some("codex")),
            ("python3 agent.py claude", None),
            ("node claude-notes.js", None),
            ("npx @openai/codex-sdk", None),
        ];
        for (command, host) in cases {
            let words: Vec<OsString> = command.split(' ').map(OsString::from).collect();
            assert_eq!(of_command(&words).map(Host::name), host, "{command}");
        }
    }
}
