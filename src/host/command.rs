//! Finds the program that a process or a command line runs, behind any launchers.

use std::ffi::OsString;

use crate::process::{self, Process};

/// Programs that run a host's script. Node names its process after its first thread.
const RUNTIMES: [&str; 5] = ["node", "nodejs", "bun", "MainThread", "node-MainThread"];
/// Words and options of launchers that come before the program and do not name it.
const LAUNCHER_VERBS: [&str; 4] = ["exec", "dlx", "x", "run"];
const LAUNCHER_OPTIONS_WITH_VALUE: [&str; 7] = ["-u", "--unset", "-C", "--chdir", "-s", "-r", "--require"];

pub fn is_runtime(program: &str) -> bool {
    RUNTIMES.contains(&program)
}

pub fn words_of(process: &Process) -> Vec<OsString> {
    process::arguments(process.id.pid).into_iter().map(OsString::from).collect()
}

/// A process's name or, if it is a script runtime, the word of its command line that names the script.
pub fn program_of(process: &Process) -> Option<String> {
    if !is_runtime(&process.name) {
        return Some(process.name.to_string());
    }
    let words = words_of(process);
    Some(words[find_program(&words)?].to_string_lossy().into_owned())
}

/// The index of the first word that is no runtime or launcher, such as `node`, `npx` or `env`, nor an option of one.
pub fn find_program(command: &[OsString]) -> Option<usize> {
    let mut words = command.iter().map(|word| word.to_string_lossy()).enumerate();
    while let Some((place, word)) = words.next() {
        let program = word.rsplit('/').next().unwrap_or_default();
        let is_setting = word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || word.contains('=');
        if LAUNCHER_OPTIONS_WITH_VALUE.contains(&&*word) {
            words.next();
        } else if !(is_setting
            || process::is_launcher(program)
            || is_runtime(program)
            || LAUNCHER_VERBS.contains(&&*word))
        {
            return Some(place);
        }
    }
    None
}

/// Whether a word is a program's name, its path, or its package with any version.
pub fn names_program(word: &str, name: &str, package: &str) -> bool {
    let file = word.rsplit('/').next().unwrap_or_default();
    let stem = [".exe", ".js", ".mjs"].iter().find_map(|extension| file.strip_suffix(extension)).unwrap_or(file);
    let is_build = |target: &str| target.is_empty() || target.starts_with("-x86_64") || target.starts_with("-aarch64");
    let is_package =
        |(_, after): (&str, &str)| after.is_empty() || after.starts_with(['@', '/']) && !after.contains(' ');
    stem.strip_prefix(name).is_some_and(is_build) || word.split_once(package).is_some_and(is_package)
}
