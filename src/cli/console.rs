//! `mcpops` with no command: the console.

use std::process::ExitCode;

use super::{BAD_USAGE, Globals, output};
use crate::console::Launch;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Watch only: refuse every action, and write nothing
    #[arg(long)]
    read_only: bool,
    /// dark (the default), light, high-contrast, colour-blind, or the path of a theme file
    #[arg(long, value_name = "NAME")]
    theme: Option<String>,
}

impl Args {
    /// A command would ignore them, and nobody must think that `--read-only kill` is safe.
    pub fn are_given(&self) -> bool {
        self.read_only || self.theme.is_some()
    }
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let context = globals.context()?;
    match Launch::check(&context.config, args.theme.as_deref(), args.read_only) {
        Ok(launch) => launch.run(context, globals.fleet),
        Err(mistake) => {
            output::note(format_args!("{mistake:#}"));
            Ok(ExitCode::from(BAD_USAGE))
        }
    }
}
