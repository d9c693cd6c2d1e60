//! `mcpops run`.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use super::{Globals, output};
use crate::domain::id::{SessionId, TenantId};
use crate::domain::money::Usd;
use crate::domain::policy::{Policy, Response};
use crate::process::Terminal;
use crate::store::Context;
use crate::supervise::{self, Job};

#[derive(Debug, clap::Args)]
#[command(override_usage = "mcpops run [OPTIONS] -- AGENT...")]
#[command(after_help = "Example:\n  mcpops run --session nightly --max-cost 2 -- claude -p \"Refresh the catalogue\"")]
pub struct Args {
    /// The session's id; a live one is refused [default: from the command]
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// The tenant that the agent works for
    #[arg(long, value_name = "ID")]
    tenant: Option<TenantId>,
    /// The limits and responses [default: unattended, or interactive on a terminal]
    #[arg(long)]
    profile: Option<String>,
    /// Refuse tool calls after this many
    #[arg(long, value_name = "N")]
    max_iterations: Option<u64>,
    /// Kill the agent once it has spent this much
    #[arg(long, value_name = "USD", allow_negative_numbers = true, value_parser = super::dollars)]
    max_cost: Option<Usd>,
    /// Relay the model API through a loopback meter, to count tokens and errors
    #[arg(long, value_enum, default_value_t = Meter::Auto)]
    meter: Meter,
    /// How `recover` starts a retry whose first supervisor has gone
    #[arg(long, hide = true)]
    retry_of: Option<SessionId>,
    /// The agent's command
    #[arg(value_name = "AGENT", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Meter {
    Auto,
    On,
    Off,
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let context = globals.context()?;
    let job = match &args.retry_of {
        Some(original) => Job::retry_of(&context, original, args.command)?,
        None => Job {
            policy: policy(&args, &context)?,
            id: args.session.unwrap_or_else(|| fresh_id(&context, &args.command[0])),
            tenant: args.tenant,
            metered: args.meter != Meter::Off,
            command: args.command,
            recovery: None,
            brief: None,
            task: None,
        },
    };
    Ok(super::exit_code(supervise::run(&context, job, &output::note)?))
}

fn policy(args: &Args, context: &Context) -> anyhow::Result<Policy> {
    let default = if Terminal::save().is_some() { "interactive" } else { "unattended" };
    let mut policy = context.config.policy(args.profile.as_deref().unwrap_or(default))?;
    policy.max_iterations = args.max_iterations.or(policy.max_iterations);
    policy.max_cost = args.max_cost.or(policy.max_cost);
    // A limit given as a flag always binds.
    if args.max_cost.is_some() && policy.on_cost_ceiling < Response::Refuse {
        policy.on_cost_ceiling = Response::Kill;
    }
    Ok(policy)
}

fn fresh_id(context: &Context, program: &OsString) -> SessionId {
    let program = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    let id = SessionId::derived(&program, &format!("-{}", std::process::id()));
    if context.state.session(&id).exists() { context.state.unused_id(id.as_str(), "-") } else { id }
}
