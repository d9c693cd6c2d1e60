//! `mcpops demo`, and the hidden subcommands that its processes run.

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;

use crate::config::ConfigError;
use crate::demo;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops demo --theme light")]
pub struct Args {
    /// Open the console without its actions
    #[arg(long)]
    read_only: bool,
    /// The console's colours
    #[arg(long, value_name = "NAME")]
    theme: Option<String>,
    #[command(subcommand)]
    part: Option<Part>,
}

#[derive(Debug, clap::Subcommand)]
enum Part {
    /// Serve one of a scenario's MCP servers on stdio
    #[command(hide = true)]
    Server {
        scenario: PathBuf,
        name: String,
        /// Serve over HTTP on this loopback address instead, and print the URL
        #[arg(long, value_name = "ADDR")]
        listen: Option<SocketAddr>,
    },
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
    Agent {
        scenario: PathBuf,
        /// Keep a transcript in HOME and call `mcpops hook`, as Claude Code does
        #[arg(long)]
        hooks: bool,
    },
    /// Run the demo in an empty directory for as long as its parent lives, then remove the directory
    #[command(hide = true)]
    Stage {
        root: PathBuf,
        parent: u32,
        #[arg(last = true)]
        console_flags: Vec<String>,
    },
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Some(part) = args.part else {
        if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            bail!(ConfigError::new(
                "the demo opens the console, which needs a terminal; run it without a pipe or redirect"
            ));
        }
        let theme = args.theme.map(|name| format!("--theme={name}"));
        let flags: Vec<String> = theme.into_iter().chain(args.read_only.then(|| "--read-only".to_owned())).collect();
        return demo::stage::open(&flags);
    };
    match part {
        Part::Stage { root, parent, console_flags } => return demo::stage::run(&root, parent, &console_flags),
        Part::Server { scenario, name, listen } => demo::server::run(&scenario, &name, listen)?,
        Part::ModelApi { scenarios, log } => demo::model_api::run(&scenarios, log.as_deref())?,
        Part::Agent { scenario, hooks } => return demo::agent::run(&scenario, hooks),
    }
    Ok(ExitCode::SUCCESS)
}
