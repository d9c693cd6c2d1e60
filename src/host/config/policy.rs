//! A host's allow and deny rules, in a form that all hosts share, and what they decide about a server.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::Launch;
use super::syntax::{self, Node, Syntax};
use crate::config::bounded;
use crate::wire::encoding;

/// The rules in force in one folder.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// The folder, and those above it in its repository. Empty for any folder with no settings of its own.
    pub folders: Vec<PathBuf>,
    pub denied: Vec<Rule>,
    /// The rules that allow servers. `None` allows every server.
    pub allowed: Option<Vec<Rule>>,
    /// Why a file that may hold more rules could not be read.
    pub unreadable: Option<String>,
}

/// Matches a server that has its name and its command. A part that is absent matches anything.
#[derive(Clone, Debug)]
pub struct Rule {
    /// The rule's key and file. Its text is never shown, since a command may hold a secret.
    pub source: String,
    pub name: Option<String>,
    pub command: Option<Pattern>,
}

#[derive(Clone, Debug)]
pub enum Pattern {
    /// The program, with any arguments.
    Program(String),
    /// The program, and one expression for each argument.
    Arguments(String, Vec<Regex>),
    /// Every word, and the host's way to compare a rule's word with a command's.
    Words(Vec<String>, fn(&str, &str) -> bool),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Decision {
    Loads,
    DeniedByCommand,
    /// Denied by name, or missing from the allowed servers.
    Blocked,
}

impl Policy {
    pub fn decide(&self, name: &str, launch: &Launch) -> Decision {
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
    pub fn deciding_rule(&self, name: &str, one: &Launch, other: &Launch) -> Option<&Rule> {
        if self.decide(name, one) == self.decide(name, other) {
            return None;
        }
        let mut rules = self.denied.iter().chain(self.allowed.iter().flatten());
        rules.find(|rule| rule.matches(name, one) != rule.matches(name, other))
    }

    /// Parses a file of rules, if there is one. A broken file is noted only if it mentions `key`, as it otherwise has
    /// no rule for commands.
    pub fn open(&mut self, path: &Path, syntax: Syntax, key: &str) -> Option<Node> {
        let parse = || -> anyhow::Result<Option<Node>> {
            // Opening a pipe would wait for ever.
            let bytes = match path.is_file().then(|| bounded::read_settings(path)) {
                None => return Ok(None),
                // The host runs as this user, so it cannot read the file either.
                Some(Err(error)) if error.kind() == ErrorKind::PermissionDenied => return Ok(None),
                Some(bytes) => bytes?,
            };
            let text = encoding::decode(&bytes);
            syntax::parse(&text, syntax)
                .map(Some)
                .or_else(|error| if text.contains(key) { Err(error) } else { Ok(None) })
        };
        parse()
            .inspect_err(|error| self.unreadable = Some(format!("{} does not load ({error})", path.display())))
            .ok()?
    }
}

impl Rule {
    pub fn matches(&self, name: &str, launch: &Launch) -> bool {
        let (words, arguments) = (&launch.0, &launch.0[1..]);
        self.name.as_ref().is_none_or(|wanted| wanted == name)
            && self.command.as_ref().is_none_or(|pattern| match pattern {
                Pattern::Program(program) => program == launch.program(),
                Pattern::Arguments(program, wanted) => {
                    program == launch.program()
                        && wanted.len() == arguments.len()
                        && wanted.iter().zip(arguments).all(|(wanted, argument)| wanted.is_match(argument))
                }
                Pattern::Words(wanted, is_equal) => {
                    wanted.len() == words.len() && wanted.iter().zip(words).all(|(wanted, word)| is_equal(wanted, word))
                }
            })
    }
}
