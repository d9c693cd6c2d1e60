//! Which host a process or a command line runs, behind whatever launches it.

use std::ffi::OsString;

use super::{HOSTS, Host};
use crate::process::{self, Process};

/// They run a host's script. Node names its process after its first thread.
const RUNTIMES: [&str; 5] = ["node", "nodejs", "bun", "MainThread", "node-MainThread"];
/// Words and options of launchers that come before the program and do not name it.
const LAUNCHER_VERBS: [&str; 4] = ["exec", "dlx", "x", "run"];
const LAUNCHER_OPTIONS_WITH_VALUE: [&str; 7] = ["-u", "--unset", "-C", "--chdir", "-s", "-r", "--require"];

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

/// Looks through runtimes and launchers, such as `node`, `npx` and `env`, to the first real program.
pub fn of_command(command: &[OsString]) -> Option<&'static dyn Host> {
    find_in_command(command).map(|(host, _)| host)
}

/// With the place of the word that names it.
pub fn find_in_command(command: &[OsString]) -> Option<(&'static dyn Host, usize)> {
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
