//! The page of commands, made from the definitions that `--help` prints.

use clap::{Arg, Command};

use super::{markdown, paragraph, table};
use crate::cli::declared_command;
use crate::cli::man::ENVIRONMENT;
use crate::cli::tests::visible;

/// An option that this many commands declare alike is described once.
const SHARED_BY: usize = 5;

const INTRODUCTION: &str = "This page lists every command with its arguments and options. `mcpops COMMAND --help` and \
    `mcpops man` print the same text. [Terms](terms.md) defines words such as tap, hook, meter, job and brief, \
    [Filters](filters.md) explains `--filter`, and [File formats](formats.md) has the exit statuses.";

pub fn page() -> String {
    let root = declared_command();
    let commands = visible(&root, &["mcpops".to_owned()]);
    let all_options: Vec<&Arg> = commands.iter().flat_map(|(_, command)| own_arguments(command)).collect();
    let mut shared: Vec<Vec<String>> = Vec::new();
    for option in all_options.iter().filter(|option| !option.is_positional()).map(|option| row(option)) {
        if all_options.iter().filter(|other| row(other) == option).count() >= SHARED_BY && !shared.contains(&option) {
            shared.push(option);
        }
    }
    let global: Vec<_> = root.get_arguments().filter(|option| option.is_global_set()).map(row).collect();
    let variables = ENVIRONMENT.map(|(name, meaning)| vec![format!("`{name}`"), markdown(meaning)]);
    let index: Vec<_> = (commands.iter().filter(|(path, _)| path.len() == 2))
        .map(|(path, command)| vec![format!("[`{}`](#{})", path[1], path.join("-")), about(command)])
        .collect();

    let mut page = paragraph(INTRODUCTION) + &table(&["Command", "What it does"], &index);
    page += "## Global options\n\nEvery command accepts these, before or after its name.\n\n";
    page += &table(&["Option", "Meaning", "Default"], &global);
    page += "## Shared options\n\nEach command that takes one of these says so.\n\n";
    page += &table(&["Option", "Meaning", "Default"], &shared);
    page += "## Environment variables\n\n";
    page += &table(&["Variable", "Meaning"], &variables);
    page.extend(commands.iter().map(|(path, command)| section(&path.join(" "), command, &shared)));
    page
}

fn section(name: &str, command: &Command, shared: &[Vec<String>]) -> String {
    let usage = command.clone().render_usage().to_string();
    let mut section = format!("## {name}\n\n{}", paragraph(&format!("{}.", about(command).trim_end_matches('.'))));
    section += &format!("```text\n{}\n```\n\n", usage.trim_start_matches("Usage: "));

    let mut arguments: Vec<&Arg> = own_arguments(command).collect();
    arguments.sort_by_key(|argument| !argument.is_positional());
    let (common, own): (Vec<_>, Vec<_>) = arguments.into_iter().map(row).partition(|row| shared.contains(row));
    section += &table(&["Argument", "Meaning", "Default"], &own);
    if !common.is_empty() {
        let names: Vec<&str> = common.iter().map(|row| row[0].as_str()).collect();
        section += &format!("[Shared options](#shared-options): {}.\n\n", names.join(", "));
    }

    let examples = command.get_after_help().unwrap().to_string();
    let lines: Vec<&str> = examples.lines().filter_map(|line| line.strip_prefix("  ")).collect();
    section + &format!("Example:\n\n```sh\n{}\n```\n\n", lines.join("\n"))
}

fn about(command: &Command) -> String {
    markdown(&command.get_about().unwrap().to_string())
}

fn own_arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|argument| !argument.is_hide_set() && !argument.is_global_set())
}

/// The argument as it is typed, its meaning, and its default.
fn row(argument: &Arg) -> Vec<String> {
    let short = argument.get_short().map(|letter| format!("`-{letter}`, ")).unwrap_or_default();
    let help = argument.get_help().unwrap().to_string();
    // A default that depends on the situation is written at the end of the help, in the form that clap uses.
    let described = help.strip_suffix(']').and_then(|help| help.split_once(" [default: "));
    let mut meaning = markdown(described.map_or(&help, |(meaning, _)| meaning));
    let takes_value = argument.get_action().takes_values();
    let choices: Vec<_> = argument.get_possible_values().iter().map(|it| format!("`{}`", it.get_name())).collect();
    if takes_value && !choices.is_empty() {
        meaning += &format!(". Values: {}", choices.join(", "));
    }
    let default = match (described, argument.get_default_values()) {
        (Some((_, words)), _) => markdown(words),
        (None, [value]) if takes_value => format!("`{}`", value.display()),
        _ if argument.is_required_set() && !argument.is_positional() => "required".to_owned(),
        _ => String::new(),
    };
    vec![format!("{short}`{argument}`"), meaning, default]
}
