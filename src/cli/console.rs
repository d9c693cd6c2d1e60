//! `mcpops` with no command: the console.

use std::process::ExitCode;

use super::Globals;
use crate::config::ConfigError;
use crate::console::Launch;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Open the console for viewing only: it refuses every action and writes nothing
    #[arg(long)]
    read_only: bool,
    /// The console's colours: dark, light, high-contrast, colour-blind, or the path of a theme file [default: the
    /// config's theme, or dark]
    #[arg(long, value_name = "NAME")]
    theme: Option<String>,
}

impl Args {
    /// Whether a console flag is set. A command would ignore it, and `--read-only kill` must not look safe.
    pub fn are_given(&self) -> bool {
        self.read_only || self.theme.is_some()
    }
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let context = globals.context()?;
    let launch = Launch::check(&context.config, args.theme.as_deref(), args.read_only);
    launch.map_err(|mistake| ConfigError::new(format_args!("{mistake:#}")))?.run(context, globals.fleet)
}
