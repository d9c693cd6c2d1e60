//! `mcpops hold`, `release`, `block` and `extend`.

use std::process::ExitCode;

use anyhow::bail;

use super::selection::Selection;
use super::{Globals, act};
use crate::config::ConfigError;
use crate::domain::id::{self, SessionId};
use crate::domain::money::Usd;
use crate::domain::time::Minutes;
use crate::domain::view::order::Stop;
use crate::domain::view::plan::{Containment, Limit, NewLimits, Request};

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Pause a session: its calls wait until `mcpops release`
    #[command(after_help = "Example:\n  mcpops hold --tenant client_b --reason \"wrong style guide\"")]
    Hold {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        reason: act::Reason,
    },
    /// End a hold, a --future order or a job's restart loop, or lift the kill of a conversation or a named job
    #[command(after_help = "Example:\n  mcpops release weekly-refresh")]
    Release {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        reason: act::Reason,
    },
    /// Refuse a session's calls to one tool
    #[command(after_help = "Example:\n  mcpops block intel-scrape scraper/fetch")]
    Block {
        /// The session's id or the start of it, as `mcpops sessions` lists it
        #[arg(value_parser = SessionId::named)]
        session: SessionId,
        /// The tool's name, or SERVER/TOOL
        tool: String,
        /// Allow a blocked tool again
        #[arg(long)]
        undo: bool,
        #[command(flatten)]
        reason: act::Reason,
    },
    /// Change a live session's limits, or raise a budget for its current period; with no amount given, double them
    #[command(after_help = "Example:\n  mcpops extend nightly --max-iterations 100 --max-cost 2\n  \
                            mcpops extend --budget daily:acme --max-cost 35")]
    Extend {
        /// The session's id or the start of it, as `mcpops sessions` lists it
        #[arg(value_parser = SessionId::named, required_unless_present = "budget")]
        session: Option<SessionId>,
        /// Raise this budget instead of a session's limits. KEY is a tenant or a job, as `mcpops budgets` lists it
        #[arg(long, value_name = "NAME[:KEY]")]
        #[arg(conflicts_with_all = ["session", "max_iterations", "max_turns", "max_minutes", "burn_rate"])]
        budget: Option<String>,
        /// The new limit on MCP tool calls, including those already made, or "off"
        #[arg(long, value_name = "N", value_parser = number_or_off)]
        max_iterations: Option<Limit<u64>>,
        /// The new limit in dollars, including what is already spent. A session's limit can also be "off"
        #[arg(long, value_name = "USD", value_parser = |text: &str| or_off(text, dollars))]
        max_cost: Option<Limit<Usd>>,
        /// The new limit on model responses, including those already received, or "off"
        #[arg(long, value_name = "N", value_parser = number_or_off)]
        max_turns: Option<Limit<u64>>,
        /// The new time limit, counted from the session's start, or "off"
        #[arg(long, value_name = "N", value_parser = |text: &str| or_off(text, minutes))]
        max_minutes: Option<Limit<Minutes>>,
        /// Alert when the session spends more than this in one minute, or "off"
        #[arg(long, value_name = "USD", value_parser = |text: &str| or_off(text, dollars))]
        burn_rate: Option<Limit<Usd>>,
        #[command(flatten)]
        reason: act::Reason,
    },
}

pub fn run(command: Command, globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = act::urgent_backend(globals)?;
    let each = |selection: Selection, how: Containment| {
        let stop = (how == Containment::Hold).then_some(Stop::Hold);
        selection.plan(&backend, globals, stop, |session| Request::Contain { session, how: how.clone() })
    };
    let one = |request| act::plan(&backend, request, globals);
    let (plan, reason) = match command {
        Command::Hold { selection, reason } => (each(selection, Containment::Hold)?, reason),
        Command::Release { selection, reason } => (each(selection, Containment::Release)?, reason),
        Command::Block { session, tool, undo, reason } => {
            let how = if undo { Containment::Unblock(id::name(&tool)) } else { Containment::Block(id::name(&tool)) };
            (one(Request::Contain { session, how })?, reason)
        }
        Command::Extend { session: None, max_cost: Some(Limit(None)), .. } => {
            bail!(ConfigError::new(
                "a budget cannot be switched off here; give an amount, or remove it from the config"
            ))
        }
        Command::Extend { session: None, budget, max_cost, reason, .. } => {
            let limit = max_cost.and_then(|Limit(limit)| limit);
            (one(Request::ExtendBudget { budget: budget.unwrap_or_default(), limit })?, reason)
        }
        Command::Extend {
            session: Some(session),
            max_iterations,
            max_cost,
            max_turns,
            max_minutes,
            burn_rate,
            reason,
            ..
        } => {
            let limits = NewLimits { max_iterations, max_cost, max_turns, max_minutes, burn_rate };
            (one(Request::Contain { session, how: Containment::Extend(limits) })?, reason)
        }
    };
    act::carry_out(&backend, &plan, None, &reason, globals)
}

pub fn dollars(text: &str) -> Result<Usd, &'static str> {
    Usd::parse(text).ok_or("expected an amount of dollars, such as 0.50")
}

pub fn minutes(text: &str) -> Result<Minutes, &'static str> {
    Minutes::parse(text).ok_or("expected a number of minutes above 0, such as 30 or 0.5")
}

pub fn whole_number(text: &str) -> Result<u64, &'static str> {
    text.parse().map_err(|_| "expected a whole number, such as 25")
}

fn number_or_off(text: &str) -> Result<Limit<u64>, &'static str> {
    or_off(text, |text| text.parse().map_err(|_| "expected a whole number, or \"off\""))
}

fn or_off<T>(text: &str, parse: impl Fn(&str) -> Result<T, &'static str>) -> Result<Limit<T>, &'static str> {
    if text == "off" { Ok(Limit(None)) } else { parse(text).map(|limit| Limit(Some(limit))) }
}
