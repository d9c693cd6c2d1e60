//! `mcpops demo`, and the hidden subcommands that its processes run.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::demo;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    part: Part,
}

#[derive(Debug, clap::Subcommand)]
enum Part {
    /// Serve one of a scenario's MCP servers on stdio
    #[command(hide = true)]
    Server { scenario: PathBuf, name: String },
    /// Serve the scenarios' models on loopback, and print the base URL
    #[command(hide = true)]
    ModelApi {
        #[arg(required = true)]
        scenarios: Vec<PathBuf>,
        /// Append each request to this file, as a line of JSON
        #[arg(long)]
        log: Option<PathBuf>,
    },
    /// Run a scenario's agent against ANTHROPIC_BASE_URL
    #[command(hide = true)]
    Agent { scenario: PathBuf },
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.part {
        Part::Server { scenario, name } => demo::server::run(&scenario, &name)?,
        Part::ModelApi { scenarios, log } => demo::model_api::run(&scenarios, log.as_deref())?,
        Part::Agent { scenario } => demo::agent::run(&scenario)?,
    }
    Ok(ExitCode::SUCCESS)
}
