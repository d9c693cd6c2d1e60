//! The command line: one file for each subcommand, which parses, calls and prints.

mod act;
mod audit;
mod backtest;
mod budgets;
mod classify;
mod compare;
mod completions;
mod config;
mod console;
mod contain;
mod demo;
mod doctor;
mod export;
mod globals;
mod hook;
mod incidents;
mod install;
mod jobs;
mod kill;
mod machines;
mod man;
mod meter;
mod naming;
mod output;
mod preflight;
mod progress;
mod proxy;
mod prune;
mod purge;
mod recover;
#[cfg(test)]
mod reference;
mod reinstate;
mod report;
mod rerun;
mod review;
mod rollback;
mod run;
mod search;
mod selection;
mod servers;
mod sessions;
mod show;
mod silence;
mod tail;
mod tenants;
#[cfg(test)]
mod tests;
mod tools;
mod uninstall;
mod watch;
mod wrap;
mod writes;

use std::io;
use std::process::ExitCode;

use anyhow::bail;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

use self::globals::Globals;
use crate::config::ConfigError;

const BAD_USAGE: u8 = 2;

/// The terms that the help uses. Each takes one line, of at most 80 columns so that it is not wrapped.
const TERMS: &str = "\
Terms:
  session   One agent's work on one task, with all its MCP servers
  host      The application that runs an agent, such as Claude Code or Codex
  tap       A relay to an MCP server that records calls and can refuse them
  hook      A command that a host runs before and after each tool call
  meter     A relay to a model API that counts cost and can refuse requests
  guard     A rule that detects a fault, such as a loop, and can stop the agent
  profile   A named set of limits and guard settings
  job       A name that repeated runs of an agent share, such as nightly
  brief     A file that tells a restarted agent what its last attempt did
  tenant    The customer on whose behalf an agent works
  incident  A file that records one fault; a page tells someone about it
  fleet     Many machines that one console reaches through NATS";

/// A console and guards for AI agents that use MCP servers. With no command, it opens the console.
#[derive(Debug, Parser)]
#[command(version, before_help = TERMS, after_help = "Example:\n  mcpops demo\n  mcpops --read-only")]
#[command(help_template = "{about-with-newline}\n{usage-heading} {usage}\n\n{before-help}{all-args}{after-help}")]
struct Cli {
    #[command(flatten)]
    console: console::Args,
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    command: Option<Command>,
}

// A host waits for every tap to start, so only the chosen command has its arguments declared.
#[derive(Debug, Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run an agent, and stop it if it passes a limit or a guard finds a fault
    Run(run::Args),
    /// Start a stdio MCP server behind a tap, which records and guards its calls
    Wrap(wrap::Args),
    /// Run a tap for an HTTP MCP server, which records and guards its calls; or relay webhooks
    Proxy(proxy::Args),
    /// Relay requests to a model API, to count their cost and enforce limits
    Meter(meter::Args),
    /// Record and guard one event, such as a tool call. A host runs this command as its hook
    Hook(hook::Args),
    /// Edit your hosts' configs to put a tap in front of each stdio MCP server, and to add hooks
    #[command(after_help = "Example:\n  mcpops install --dry-run")]
    Install(install::Args),
    /// Undo `mcpops install`, and keep any other edits made since
    #[command(after_help = "Example:\n  mcpops uninstall --dry-run")]
    Uninstall(install::Common),
    /// Check the config, the hosts and which guards can act, and say how to fix each problem
    #[command(after_help = "Example:\n  mcpops doctor --json")]
    Doctor(doctor::Args),
    /// Connect to MCP servers and check their versions, tools, credentials and rate limits
    Preflight(preflight::Args),
    /// List sessions, worst first
    Sessions(sessions::Args),
    /// Show what a session was asked, what it did and how it ended
    Show(show::Args),
    /// Show where two sessions first differ, and compare their cost, tools, models and servers
    Compare(compare::Args),
    /// List each job's recent outcomes, its last success, and its latest and usual cost
    Jobs(jobs::Args),
    /// List each tenant's sessions, cost and aliases, and whether it has been purged
    Tenants(tenants::Args),
    /// Print a session's calls and model responses as they happen
    Tail(tail::Args),
    /// Find calls in all sessions, by their text and by a filter
    Search(search::Args),
    /// List each tool's calls, errors and largest result, and whether it returns images
    Tools(tools::Args),
    /// List each MCP server's version, calls, latency, credentials, rate limit and changed tools
    #[command(after_help = "Example:\n  mcpops servers --json")]
    Servers,
    /// Sum cost, calls and errors by day, hour, tenant, job, session, model, server or tool
    Report(report::Args),
    /// List the spending budgets, with how much of each is used and a forecast
    Budgets(budgets::Args),
    /// Replay past sessions under a profile, and list those that it would have stopped
    Backtest(backtest::Args),
    /// List incidents, including other systems' from the config's `incident_dirs`
    Incidents(incidents::Args),
    /// Stop paging for matching incidents for a time, or list or end such silences
    Silence(silence::Args),
    /// Print a session's calls, incidents and actions as one JSON document, with secrets masked
    Export(export::Args),
    /// List the fleet's machines and when each last reported, or remove one
    Machines(machines::Args),
    /// Run as a service that alerts, pages, serves metrics, exports traces and joins the fleet
    Watch(watch::Args),
    #[command(name = crate::process::PAGE_SENDER, hide = true)]
    SendPages,
    /// List the audit log: who took each action, and its outcome
    #[command(after_help = "Example:\n  mcpops audit --json")]
    Audit(audit::Args),
    /// End a session's processes, and verify that they are gone
    Kill(kill::Args),
    #[command(flatten)]
    Contain(contain::Command),
    /// Retry a session once, in a fresh conversation, with half its limits and a brief on what went wrong
    Recover(recover::Args),
    /// Start a past run again, from the beginning
    Rerun(rerun::Args),
    /// List the tool calls that wait for a person's approval, and approve or reject them
    Review(review::Args),
    /// List the calls that may have changed data, in a session or since an incident's wrong reply
    Writes(writes::Args),
    /// Undo a session's writes, using the old values that the config's `stashes` saved
    Rollback(rollback::Args),
    /// Erase a tenant's data from your caches and from mcpops, and refuse its calls from then on
    Purge(purge::Args),
    /// Allow a purged tenant's calls again
    Reinstate(reinstate::Args),
    /// Remove old sessions and resolved incidents now, as the config's `[retention]` says
    Prune(prune::Args),
    /// Read a model API's error body on stdin and print its class, such as `rate_limit`
    Classify(classify::Args),
    /// Try the console on scripted agents, in a temporary directory
    Demo(demo::Args),
    /// Print a commented example config
    Config(config::Args),
    /// Print the completion script for a shell
    Completions(completions::Args),
    /// Print the man page
    #[command(after_help = "Example:\n  mcpops man | man -l -")]
    Man,
}

impl Cli {
    fn run(self) -> anyhow::Result<ExitCode> {
        let globals = &self.globals;
        let Some(command) = self.command else { return console::run(self.console, globals) };
        if self.console.are_given() {
            bail!(ConfigError::new("--read-only and --theme belong to the console, and cannot come before a command"));
        }
        if matches!(command, Command::Install(_) | Command::Uninstall(_)) {
            globals.refuse_fleet("installing")?;
        }
        match command {
            Command::Run(args) => run::run(args, globals),
            Command::Wrap(args) => wrap::run(args, globals),
            Command::Proxy(args) => proxy::run(args, globals),
            Command::Meter(args) => meter::run(args, globals),
            Command::Hook(args) => Ok(hook::run(&args, globals)),
            Command::Install(args) => install::run(&args, globals),
            Command::Uninstall(args) => uninstall::run(&args, globals),
            Command::Doctor(args) => doctor::run(&args, globals),
            Command::Sessions(args) => sessions::run(&args, globals),
            Command::Show(args) => show::run(&args, globals),
            Command::Compare(args) => compare::run(&args, globals),
            Command::Jobs(args) => jobs::run(&args, globals),
            Command::Tenants(args) => tenants::run(&args, globals),
            Command::Rerun(args) => rerun::run(args, globals),
            Command::Report(args) => report::run(&args, globals),
            Command::Budgets(args) => budgets::run(&args, globals),
            Command::Backtest(args) => backtest::run(&args, globals),
            Command::Search(args) => search::run(args, globals),
            Command::Tail(args) => tail::run(&args, globals),
            Command::Preflight(args) => preflight::run(&args, globals),
            Command::Servers => servers::run(globals),
            Command::Tools(args) => tools::run(&args, globals),
            Command::Incidents(args) => incidents::run(args, globals),
            Command::Silence(args) => silence::run(args, globals),
            Command::Export(args) => export::run(&args, globals),
            Command::Machines(args) => machines::run(args, globals),
            Command::Watch(args) => watch::run(&args, globals),
            Command::SendPages => Ok(watch::send_pages(globals)),
            Command::Audit(args) => audit::run(&args, globals),
            Command::Kill(args) => kill::run(args, globals),
            Command::Contain(command) => contain::run(command, globals),
            Command::Recover(args) => recover::run(args, globals),
            Command::Review(args) => review::run(args, globals),
            Command::Writes(args) => writes::run(&args, globals),
            Command::Rollback(args) => rollback::run(args, globals),
            Command::Purge(args) => purge::run(args, globals),
            Command::Reinstate(args) => reinstate::run(args, globals),
            Command::Prune(args) => prune::run(&args, globals),
            Command::Classify(args) => classify::run(args, globals),
            Command::Demo(args) => demo::run(args),
            Command::Config(_) => config::run(),
            Command::Completions(args) => completions::run(&args, &declared_command()),
            Command::Man => man::run(&Cli::command()),
        }
    }
}

/// The command line with its deferred arguments declared, and without the help and version that clap would add.
fn declared_command() -> clap::Command {
    let mut command = Cli::command().disable_help_flag(true).disable_help_subcommand(true).disable_version_flag(true);
    command.build();
    command
}

pub fn main() -> ExitCode {
    let status = run();
    // A hook must answer at once, and its host outlives it.
    if !hook::is_asked_for() {
        crate::export::paging::finish(&output::note);
    }
    if status != ExitCode::SUCCESS && hook::is_asked_for() { ExitCode::SUCCESS } else { status }
}

fn run() -> ExitCode {
    let error = match Cli::try_parse().map(Cli::run) {
        Ok(Ok(status)) => return status,
        Ok(Err(error)) => error,
        Err(usage) => return report_usage(&usage),
    };
    // A reader that has seen enough, such as `head`, is not a failure.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    output::note(format_args!("{error:#}"));
    if error.is::<ConfigError>() { ExitCode::from(BAD_USAGE) } else { ExitCode::FAILURE }
}

/// Puts clap's cause and its tip on one line.
fn report_usage(usage: &clap::Error) -> ExitCode {
    if matches!(usage.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) {
        _ = usage.print();
        return ExitCode::SUCCESS;
    }
    let text = usage.to_string();
    let cause = text.split("\nFor more information").next().unwrap_or_default();
    let parts = cause
        .trim_start_matches("error: ")
        .split("\n\n")
        .map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "));
    let line = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ");
    output::note(line.replace("Usage:", "usage:"));
    ExitCode::from(BAD_USAGE)
}
