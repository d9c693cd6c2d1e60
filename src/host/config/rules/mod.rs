//! A host's rules that allow or deny a server by its command. A tap changes the command, so it could make the host
//! load a denied server, or block an allowed one.

mod claude;
mod codex;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::syntax::{self, Node};
use super::{App, ConfigFile, Launch, Server};
use crate::config::bounded;
use crate::wire::encoding;

const EDIT_BOTH: &str = "to change it, edit the command and the rule by hand";

/// The rules that apply to the servers of one config.
#[derive(Debug, Default)]
pub struct Rules {
    /// The host decides anew in each folder that it starts in, and a change must be safe in all of them.
    policies: Vec<Policy>,
}

/// The rules in force in one folder.
#[derive(Clone, Debug, Default)]
struct Policy {
    /// The folder, and those above it in its repository. Empty for any folder with no settings of its own.
    folders: Vec<PathBuf>,
    denied: Vec<Rule>,
    /// `None` allows every server.
    allowed: Option<Vec<Rule>>,
    /// Why a file that may hold more rules could not be read.
    unreadable: Option<String>,
}

/// Matches a server that has its name and its command. A part that is absent matches anything.
#[derive(Clone, Debug)]
struct Rule {
    /// Its key and its file. Its text is never shown, since a command may hold a secret.
    source: String,
    name: Option<String>,
    command: Option<Pattern>,
}

#[derive(Clone, Debug)]
enum Pattern {
    /// The program, with any arguments.
    Program(String),
    /// The program, and one expression for each argument.
    Arguments(String, Vec<Regex>),
    /// Every word, compared after `${VAR}` is expanded on both sides.
    Expanded(Vec<String>),
}

#[derive(Clone, Copy, PartialEq)]
enum Decision {
    Loads,
    DeniedByCommand,
    /// Denied by name, or missing from the allowed servers.
    Blocked,
}

/// A rule whose decision a tap has changed.
pub struct Bypass {
    pub description: String,
    /// False while another rule blocks the server either way.
    pub changes_outcome: bool,
}

impl Rules {
    /// `projects` are the folders that the host is known to start in.
    pub fn read(file: &ConfigFile, projects: &[PathBuf]) -> Rules {
        let policies = match file.place.app {
            App::ClaudeCode => claude::policies(&file.place.path, projects),
            App::Codex => vec![codex::policy()],
            _ => Vec::new(),
        };
        Rules { policies }
    }

    /// Fails with the rule, and what to do, if the host would decide otherwise about the new command.
    pub(super) fn check_change(&self, server: &Server<'_>, before: &Launch, after: &Launch) -> Result<(), String> {
        for policy in self.policies_of(server) {
            if let Some(cause) = &policy.unreadable {
                return Err(format!("{cause}, so its rules for commands are unknown; correct that file"));
            }
            let Some(rule) = policy.deciding_rule(server.name, before, after) else { continue };
            let source = &rule.source;
            return Err(match policy.decide(server.name, before) {
                _ if !rule.matches(server.name, before) => {
                    format!("{source} matches the command that it would get; {EDIT_BOTH}")
                }
                Decision::DeniedByCommand => {
                    format!("{source} denies its command, and would not match a new one; remove the server or the rule")
                }
                _ => format!("{source} allows its command, and would not match a new one; {EDIT_BOTH}"),
            });
        }
        Ok(())
    }

    /// Fails if a rule denies the tap's own command, so that the server would load once the tap is gone.
    pub(super) fn check_unwrapping(&self, server: &Server<'_>, tapped: &Launch) -> Result<(), String> {
        let Some(bare) = tapped.without_tap() else { return Ok(()) };
        let would_load = |policy: &&Policy| policy.decide(server.name, &bare) == Decision::Loads;
        let mut denials = self.policies_of(server).filter(would_load).flat_map(|policy| &policy.denied);
        denials.find(|rule| rule.matches(server.name, tapped)).map_or(Ok(()), |rule| {
            Err(format!("{} denies it with its tap, and would not match without; {EDIT_BOTH}", rule.source))
        })
    }

    /// The rule that this tap keeps from matching. There is none where a rule names the tap's own command, since
    /// whoever wrote that rule meant the tap to be there.
    pub fn bypassed_by(&self, server: &Server<'_>, tapped: &Launch) -> Option<Bypass> {
        let (name, bare) = (server.name, tapped.without_tap()?);
        let bypass = |policy: &Policy| {
            let mut rules = policy.denied.iter().chain(policy.allowed.iter().flatten());
            if rules.any(|rule| rule.command.is_some() && rule.matches(name, tapped)) {
                return None;
            }
            let source = &policy.deciding_rule(name, &bare, tapped)?.source;
            let decisions = [&bare, tapped].map(|launch| policy.decide(name, launch));
            let description = match decisions {
                [Decision::Loads, _] => {
                    format!("its tap keeps it from loading, since {source} allows only its own command")
                }
                [_, Decision::Loads] => format!("its tap lets it load, although {source} denies its command"),
                _ => format!("its tap hides its command from {source}"),
            };
            Some(Bypass { description, changes_outcome: decisions.contains(&Decision::Loads) })
        };
        self.policies_of(server).filter_map(bypass).max_by_key(|bypass| bypass.changes_outcome)
    }

    fn policies_of<'a>(&'a self, server: &Server<'a>) -> impl Iterator<Item = &'a Policy> {
        let project = server.project.map(Path::new);
        let applies =
            move |policy: &&Policy| project.is_none_or(|project| policy.folders.iter().any(|it| it == project));
        self.policies.iter().filter(applies)
    }
}

impl Policy {
    fn decide(&self, name: &str, launch: &Launch) -> Decision {
        let denies = |by_command| {
            self.denied.iter().any(|rule| rule.command.is_some() == by_command && rule.matches(name, launch))
        };
        // Once one rule allows by command, a name alone allows no stdio server.
        let is_allowed = self.allowed.as_ref().is_none_or(|rules| {
            let by_command = rules.iter().any(|rule| rule.command.is_some());
            rules.iter().any(|rule| rule.command.is_some() == by_command && rule.matches(name, launch))
        });
        if denies(true) {
            Decision::DeniedByCommand
        } else if denies(false) || !is_allowed {
            Decision::Blocked
        } else {
            Decision::Loads
        }
    }

    /// The rule by which the decisions about two commands differ, if they do.
    fn deciding_rule(&self, name: &str, one: &Launch, other: &Launch) -> Option<&Rule> {
        if self.decide(name, one) == self.decide(name, other) {
            return None;
        }
        let mut rules = self.denied.iter().chain(self.allowed.iter().flatten());
        rules.find(|rule| rule.matches(name, one) != rule.matches(name, other))
    }

    /// Parses a file of rules, if there is one. A broken file is noted only if it mentions `key`, as it otherwise has
    /// no rule for commands.
    fn open(&mut self, path: &Path, app: App, key: &str) -> Option<Node> {
        let parse = || -> anyhow::Result<Option<Node>> {
            // Opening a pipe would wait for ever.
            let bytes = match path.is_file().then(|| bounded::read_settings(path)) {
                None => return Ok(None),
                // The host runs as this user, so it cannot read the file either.
                Some(Err(error)) if error.kind() == ErrorKind::PermissionDenied => return Ok(None),
                Some(bytes) => bytes?,
            };
            let text = encoding::decode(&bytes);
            syntax::parse(&text, app).map(Some).or_else(|error| if text.contains(key) { Err(error) } else { Ok(None) })
        };
        parse()
            .inspect_err(|error| self.unreadable = Some(format!("{} does not load ({error})", path.display())))
            .ok()?
    }
}

impl Rule {
    fn matches(&self, name: &str, launch: &Launch) -> bool {
        let (words, arguments) = (&launch.0, &launch.0[1..]);
        self.name.as_ref().is_none_or(|wanted| wanted == name)
            && self.command.as_ref().is_none_or(|pattern| match pattern {
                Pattern::Program(program) => program == launch.program(),
                Pattern::Arguments(program, wanted) => {
                    program == launch.program()
                        && wanted.len() == arguments.len()
                        && wanted.iter().zip(arguments).all(|(wanted, argument)| wanted.is_match(argument))
                }
                Pattern::Expanded(wanted) => {
                    wanted.len() == words.len()
                        && wanted.iter().zip(words).all(|(wanted, word)| claude::may_be_equal(wanted, word))
                }
            })
    }
}
