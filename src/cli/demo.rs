//! `mcpops demo`, and the hidden subcommands that its processes run.

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;

use crate::config::ConfigError;
use crate::demo;
use crate::demo::stage::Kind;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops demo --theme light\n  mcpops demo --shell")]
pub struct Args {
    /// Open the console without its actions
    #[arg(long)]
    read_only: bool,
    /// The console's colours
    #[arg(long, value_name = "NAME")]
    theme: Option<String>,
    /// Open bash in a temporary home instead, to try commands on scripted agents
    #[arg(long, conflicts_with_all = ["read_only", "theme"])]
    shell: bool,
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
    /// Append the text of the page on stdin to a file
    #[command(hide = true)]
    Pager { file: PathBuf },
    /// Run the demo in an empty directory for as long as its parent lives, then remove the directory
    #[command(hide = true)]
    Stage {
        root: PathBuf,
        parent: u32,
        #[arg(long)]
        shell: bool,
        #[arg(last = true)]
        console_flags: Vec<String>,
    },
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Some(part) = args.part else {
        if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            bail!(ConfigError::new("the demo needs a terminal; run it without a pipe or redirect"));
        }
        if args.shell {
            demo::shell::greet()?;
            return demo::stage::open(&Kind::Shell);
        }
        let theme = args.theme.map(|name| format!("--theme={name}"));
        let flags: Vec<String> = theme.into_iter().chain(args.read_only.then(|| "--read-only".to_owned())).collect();
        return demo::stage::open(&Kind::Console(flags));
    };
    match part {
        Part::Stage { root, parent, shell, console_flags } => {
            return demo::stage::run(&root, parent, &if shell { Kind::Shell } else { Kind::Console(console_flags) });
        }
        Part::Pager { file } => demo::shell::receive_page(&file)?,
        Part::Server { scenario, name, listen } => demo::server::run(&scenario, &name, listen)?,
        Part::ModelApi { scenarios, log } => demo::model_api::run(&scenarios, log.as_deref())?,
        Part::Agent { scenario, hooks } => return demo::agent::run(&scenario, hooks),
    }
    Ok(ExitCode::SUCCESS)
}
