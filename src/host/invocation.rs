//! The hosts that a command starts, seen through launchers and shell scripts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::command::{find_program, is_runtime};
use crate::config::bounded::{self, KIB};

const MAX_SCRIPT_BYTES: u64 = 64 * KIB;
const MAX_SCRIPT_DEPTH: usize = 3;
const SHELLS: [&str; 6] = ["sh", "bash", "dash", "zsh", "ksh", "ash"];
/// Launchers that pass on the environment and the working directory as they are.
const PLAIN_LAUNCHERS: [&str; 10] =
    ["env", "timeout", "nice", "nohup", "setsid", "stdbuf", "time", "npx", "bunx", "exec"];
const KEYWORDS: [&str; 8] = ["if", "then", "elif", "else", "do", "!", "{", "("];

/// Gives the name of the host whose program a word names.
pub type Recognise = fn(&str) -> Option<&'static str>;

/// One start of a host.
pub struct Invocation {
    /// The host's name.
    pub host: &'static str,
    pub arguments: Vec<String>,
    /// For each argument, and for the end, the index in the command at which a new word would land just before it.
    pub slots: Vec<Option<usize>>,
    /// The variables that launchers and scripts set for it.
    pub variables: BTreeMap<String, String>,
    /// Whether its arguments, variables and folder are known for sure, and nothing else runs before it.
    pub is_certain: bool,
}

/// A simple command, with its slots as in [`Invocation`].
struct Words {
    recognise: Recognise,
    words: Vec<String>,
    slots: Vec<Option<usize>>,
    variables: BTreeMap<String, String>,
    is_certain: bool,
}

impl Invocation {
    /// Every host that the command is seen to start. A program that is no shell script hides those that it starts.
    pub fn all(command: &[OsString], recognise: Recognise) -> Vec<Invocation> {
        let words = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let slots = (0..=command.len()).map(Some).collect();
        Words { recognise, words, slots, variables: BTreeMap::new(), is_certain: true }
            .invocations(None, MAX_SCRIPT_DEPTH)
    }

    /// A variable as the host gets it. An empty one counts as not set.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(name).cloned().or_else(|| std::env::var(name).ok()).filter(|value| !value.is_empty())
    }

    /// The host's own folder: the one that `variable` names, or else `default` in the home folder.
    pub fn home(&self, variable: &str, default: &str) -> Option<PathBuf> {
        let moved = self.variable(variable).map(PathBuf::from);
        std::path::absolute(moved.or_else(|| Some(Path::new(&self.variable("HOME")?).join(default)))?).ok()
    }

    /// The last index in the command at which an option can be added between these arguments, and before any `--`.
    pub fn slot_within(&self, first: usize, last: usize) -> Option<usize> {
        let last = self.arguments.iter().position(|word| word == "--").unwrap_or(last).min(last);
        self.slots.get(first..=last)?.iter().rev().find_map(|slot| *slot)
    }
}

impl Words {
    /// `wrapped` is the host whose name the enclosing script has, if this command takes that script's arguments.
    fn invocations(mut self, wrapped: Option<&'static str>, depth: usize) -> Vec<Invocation> {
        let as_os: Vec<OsString> = self.words.iter().map(OsString::from).collect();
        let program = find_program(&as_os).unwrap_or(self.words.len());
        let shell = self.words[..program].iter().position(|word| SHELLS.contains(&file_name(word)));
        self.take_launchers(shell.unwrap_or(program));
        let inline = shell.and_then(|shell| {
            let options = self.words[shell + 1..].iter().take_while(|word| word.starts_with('-'));
            let has_script = options.clone().any(|option| !option.starts_with("--") && option.contains('c'));
            // A login shell reads files of its own.
            self.is_certain &= options.clone().all(|option| !option.contains(['l', 'i']));
            has_script.then(|| shell + 1 + options.count())
        });
        if let Some(place) = inline {
            let script = self.words.get(place).filter(|_| depth > 0);
            return script.map(|script| self.in_script(script, place + 2, None, depth)).unwrap_or_default();
        }
        let Some(name) = self.words.get(program) else { return Vec::new() };
        let host = (self.recognise)(name).or(wrapped);
        if let Some(script) = self.script_named(name, shell.is_some()) {
            let found = if depth > 0 { self.in_script(&script, program + 1, host, depth) } else { Vec::new() };
            if !found.is_empty() {
                return found;
            }
            self.is_certain = false;
        }
        let Words { mut words, mut slots, variables, is_certain, .. } = self;
        let (arguments, slots) = (words.split_off(program + 1), slots.split_off(program + 1));
        Vec::from_iter(host.map(|host| Invocation { host, arguments, slots, variables, is_certain }))
    }

    /// Takes the variables from the first `count` words, which come before the program.
    fn take_launchers(&mut self, count: usize) {
        let mut launcher = "";
        for word in &self.words[..count] {
            if let Some((name, value)) = assignment(word) {
                self.variables.insert(name.to_owned(), value.to_owned());
            } else if word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
                self.is_certain &= launcher != "env";
            } else {
                launcher = file_name(word);
                self.is_certain &= PLAIN_LAUNCHERS.contains(&launcher) || is_runtime(launcher);
            }
        }
    }

    /// The text of the shell script that a word names.
    fn script_named(&self, name: &str, is_given_to_shell: bool) -> Option<String> {
        let path = self.variables.get("PATH").map(OsString::from).or_else(|| std::env::var_os("PATH"));
        let file = match is_given_to_shell || name.contains('/') {
            true => Some(PathBuf::from(name)).filter(|file| file.is_file())?,
            false => std::env::split_paths(&path?).map(|folder| folder.join(name)).find(|file| file.is_file())?,
        };
        let text = String::from_utf8(bounded::read(&file, MAX_SCRIPT_BYTES).ok()?).ok()?;
        let interpreter = text.lines().next()?.strip_prefix("#!").unwrap_or_default();
        let is_shell = interpreter.split_whitespace().any(|word| SHELLS.contains(&file_name(word)));
        (is_given_to_shell || is_shell).then_some(text)
    }

    /// The hosts that a script starts. Its arguments are this command's words from `first` on.
    fn in_script(&self, script: &str, first: usize, host: Option<&'static str>, depth: usize) -> Vec<Invocation> {
        let (mut variables, mut is_certain, mut found) = (self.variables.clone(), self.is_certain, Vec::new());
        for command in commands(script) {
            let is_expanded = |word: &String| {
                word.contains(['$', '`']) && !is_arguments(word) || word.contains("=~") || word.starts_with('~')
            };
            is_certain &= !command.iter().any(is_expanded);
            let settings = &command[usize::from(command[0] == "export")..];
            if settings.iter().all(|word| assignment(word).is_some()) {
                variables.extend(
                    settings
                        .iter()
                        .filter_map(|word| assignment(word))
                        .map(|(name, value)| (name.into(), value.into())),
                );
                continue;
            }
            let mut inner = Words {
                recognise: self.recognise,
                words: Vec::new(),
                slots: vec![None],
                variables: variables.clone(),
                is_certain,
            };
            for word in command.iter().skip_while(|word| KEYWORDS.contains(&word.as_str())) {
                if !is_arguments(word) {
                    inner.words.push(word.clone());
                    inner.slots.push(None);
                } else if let Some(passed) = self.words.get(first..) {
                    inner.words.extend_from_slice(passed);
                    inner.slots.pop();
                    inner.slots.extend_from_slice(&self.slots[first..]);
                }
            }
            let wrapped = host.filter(|_| command.iter().any(|word| is_arguments(word)));
            found.extend(inner.invocations(wrapped, depth - 1));
            // Any other command may change a file that the host reads.
            is_certain &= command[0] == "set" && !command.iter().any(|word| word == "--");
        }
        found
    }
}

/// The simple commands of a script, as far as they can be told without running it.
fn commands(script: &str) -> Vec<Vec<String>> {
    let (mut commands, mut pending) = (vec![Vec::new()], String::new());
    for line in script.replace("\\\n", "").lines() {
        pending.push_str(line);
        pending.push('\n');
        // A quotation may go on in the next line.
        let Ok(words) = shell_words::split(&pending) else { continue };
        pending.clear();
        for word in words.iter().map(String::as_str).chain([";"]) {
            let bare = word.trim_end_matches([';', '&', '|']);
            commands
                .last_mut()
                .into_iter()
                .for_each(|command| command.extend((!bare.is_empty()).then(|| bare.to_owned())));
            if bare != word {
                commands.push(Vec::new());
            }
        }
    }
    commands.retain(|command| !command.is_empty());
    commands
}

fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=')
        .filter(|(name, _)| !name.is_empty() && name.chars().all(|c| c == '_' || c.is_ascii_alphanumeric()))
}

fn is_arguments(word: &str) -> bool {
    word == "$@" || word == "${@}"
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each host as its name, its arguments, its last slot, and whether it is certain. `WRAPPER` is the script's path.
    fn found(command: &str, file: &str, script: &str) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(file), format!("#!/bin/sh\n{script}\n")).unwrap();
        let command = command.replace("WRAPPER", folder.path().join(file).to_str().unwrap());
        let command: Vec<OsString> = shell_words::split(&command).unwrap().into_iter().map(OsString::from).collect();
        let describe = |it: &Invocation| {
            let slot = it.slot_within(0, it.arguments.len());
            format!("{} {:?} {} {slot:?} {}", it.host, it.variables, it.arguments.join(" "), it.is_certain)
        };
        Invocation::all(&command, |word| ["claude", "codex"].into_iter().find(|name| *name == file_name(word)))
            .iter()
            .map(describe)
            .collect()
    }

    #[test]
    fn a_host_is_seen_through_launchers_and_scripts() {
        for (command, file, script, expected) in [
            ("env A=b timeout 9 /x/codex exec -- task", "w", "", r#"codex {"A": "b"} exec -- task Some(6) true"#),
            ("sudo /x/claude -p", "w", "", "claude {} -p Some(3) false"),
            ("env -i /x/claude", "w", "", "claude {}  Some(3) false"),
            ("sh -ec 'cd /; /x/claude --bg task'", "w", "", "claude {} --bg task None false"),
            (
                "WRAPPER a",
                "w",
                "set -e\nexport A=b\nexec /x/codex exec \\\n \"$@\" z",
                r#"codex {"A": "b"} exec a z Some(2) true"#,
            ),
            ("bash WRAPPER", "w", "if true; then /x/claude -p 'a\nb' & fi", "claude {} -p a\nb None false"),
            ("WRAPPER -p", "claude", "exec \"$REAL\" --bare \"$@\"", "claude {} --bare -p Some(2) false"),
            ("WRAPPER -p", "claude", "echo fake", "claude {} -p Some(2) false"),
        ] {
            assert_eq!(found(command, file, script), [expected], "{command}: {script}");
        }
    }

    #[test]
    fn a_mention_is_no_start_and_a_script_that_starts_itself_ends() {
        assert!(found("WRAPPER", "w", "echo claude --bg # claude --bg").is_empty());
        assert!(found("python3 WRAPPER claude", "w", "").is_empty());
        assert!(found("sh -c", "w", "").is_empty());
        assert!(found("WRAPPER WRAPPER WRAPPER WRAPPER WRAPPER WRAPPER", "w", "\"$@\"").is_empty());
    }
}
