//! `mcpops config`.

use std::io::{self, Write};
use std::process::ExitCode;

/// The example config. `reference::example` describes its layout, and tests it.
pub const EXAMPLE: &str = include_str!("../../data/example-config.toml");

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops config --example > config.toml")]
pub struct Args {
    /// Print every section and key, commented out, with its meaning and its default
    #[arg(long, required = true)]
    example: bool,
}

pub fn run() -> anyhow::Result<ExitCode> {
    io::stdout().write_all(EXAMPLE.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
