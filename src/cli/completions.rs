//! `mcpops completions`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Command;
use clap_complete::Shell;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops completions bash > ~/.local/share/bash-completion/completions/mcpops")]
pub struct Args {
    /// The shell to write completions for
    shell: Shell,
}

pub fn run(args: &Args, mcpops: &Command) -> anyhow::Result<ExitCode> {
    // The generator panics when a write fails, so it writes to memory and not to stdout.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut without_hidden(mcpops), mcpops.get_name(), &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// A copy of the command without its hidden subcommands and flags, which the generator would otherwise offer.
fn without_hidden(command: &Command) -> Command {
    let name: &str = command.get_name().to_owned().leak();
    Command::new(name)
        .about(command.get_about().cloned().unwrap_or_default())
        .args(command.get_arguments().filter(|argument| !argument.is_hide_set()))
        .groups(command.get_groups().map(|group| clap::ArgGroup::new(group.get_id()).multiple(true)))
        .subcommands(command.get_subcommands().filter(|inner| !inner.is_hide_set()).map(without_hidden))
}
