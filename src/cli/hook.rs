//! `mcpops hook`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::CommandFactory;
use clap::builder::PossibleValuesParser;

use super::{Cli, Globals, output};
use crate::hook;
use crate::host::hooked::HookedHost;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops hook claude < event.json")]
pub struct Args {
    /// The agent host that sends the event on stdin
    #[arg(value_parser = PossibleValuesParser::new(HookedHost::all().map(|it| it.host.name())))]
    host: String,
}

pub fn run(args: &Args, globals: &Globals) -> ExitCode {
    std::panic::set_hook(Box::new(|panic| tracing::error!(place = ?panic.location(), "the hook panicked")));
    if io::stdin().is_terminal() {
        output::note("a host runs this command, with an event on stdin; `mcpops install` sets that up");
    } else if let Some(host) = HookedHost::all().find(|it| it.host.name() == args.host)
        && let Ok(Some(answer)) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            hook::handle(host, globals.locations(), io::stdin().lock())
        }))
    {
        _ = writeln!(io::stdout(), "{answer}");
    }
    ExitCode::SUCCESS
}

/// Whether the command line, valid or not, asks for a hook. A host takes a failing status as an order to block.
pub fn is_asked_for() -> bool {
    let (cli, mut words) = (Cli::command(), std::env::args_os().skip(1));
    while let Some(word) = words.next() {
        if word == "--state-dir" || word == "--config" {
            words.next();
        } else if let Some(command) = cli.find_subcommand(&word) {
            return command.get_name() == "hook";
        }
    }
    false
}
