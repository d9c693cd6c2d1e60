//! Checks that the help agrees with the parser.

use std::any::TypeId;

use clap::{Command, CommandFactory};

use super::{Cli, TERMS, declared_command};
use crate::domain::id::SessionId;

/// Each command that a person can see, with the words that reach it. A command comes before its subcommands.
pub fn visible(command: &Command, path: &[String]) -> Vec<(Vec<String>, Command)> {
    let inner = command.get_subcommands().filter(|inner| !inner.is_hide_set());
    let below = inner.flat_map(|inner| visible(inner, &[path, &[inner.get_name().to_owned()]].concat()));
    std::iter::once((path.to_vec(), command.clone())).chain(below).collect()
}

/// The subcommands that an example runs.
fn parse(example: &str) -> Vec<String> {
    let words = shell_words::split(example).unwrap();
    let own = words.iter().take_while(|word| !["|", "<", ">"].contains(&word.as_str()));
    assert_eq!(words[0], "mcpops");
    let matches = Cli::command().try_get_matches_from(own).unwrap_or_else(|error| panic!("{example}\n{error}"));
    std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand()).map(|(name, _)| name.into()).collect()
}

#[test]
fn every_help_has_an_example_of_its_own_command_that_parses() {
    for (path, _) in visible(&declared_command(), &[]) {
        let words = ["mcpops"].into_iter().chain(path.iter().map(String::as_str)).chain(["--help"]);
        let help = Cli::command().term_width(0).try_get_matches_from(words).unwrap_err().to_string();
        let (_, examples) = help.split_once("\nExample:\n").unwrap_or_else(|| panic!("{path:?} has no example"));
        let reached: Vec<_> = examples.replace("\\\n", "").lines().map(parse).collect();
        assert!(reached.contains(&path), "no example runs {path:?} itself");
    }
}

#[test]
fn the_top_level_help_defines_its_terms_on_whole_lines_before_the_commands() {
    for flag in ["-h", "--help"] {
        let help = Cli::command().term_width(80).try_get_matches_from(["mcpops", flag]).unwrap_err().to_string();
        assert!(help.split_once("\nCommands:\n").unwrap().0.contains(TERMS), "{help}");
    }
}

#[test]
fn every_command_and_argument_is_explained() {
    for (path, command) in visible(&declared_command(), &[]) {
        assert!(command.get_about().is_some(), "{path:?}");
        let bare: Vec<_> = command.get_arguments().filter(|it| it.get_help().is_none()).map(|it| it.get_id()).collect();
        assert!(bare.is_empty(), "{path:?} says nothing of {bare:?}");
    }
}

#[test]
fn every_command_that_names_a_session_takes_its_name_in_the_fleet() {
    let mut checked = 0;
    for (path, command) in visible(&declared_command(), &[]) {
        let names_session = |first: &clap::Arg| first.get_value_parser().type_id() == TypeId::of::<SessionId>();
        if command.get_positionals().next().is_some_and(names_session) {
            let operands = ["worker-1/nightly", "tool"].into_iter().take(command.get_positionals().count());
            let words: Vec<&str> = path.iter().map(String::as_str).chain(operands).collect();
            assert_eq!(parse(&format!("mcpops --fleet {}", words.join(" "))), path);
            checked += 1;
        }
    }
    assert!(checked > 10, "{checked}");
}
