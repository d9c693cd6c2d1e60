//! `mcpops purge`.

use std::process::ExitCode;

use super::{Globals, act};
use crate::action::Act;
use crate::domain::id::TenantId;
use crate::domain::view::plan::{Consent, PurgeScope, Request};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops purge client_a --dry-run")]
pub struct Args {
    /// The tenant's id, or one of its aliases
    tenant: TenantId,
    /// Also erase this other id of the same tenant, such as one that the plan found
    #[arg(long, value_name = "ID")]
    alias: Vec<TenantId>,
    /// Only clear the caches of a tenant that stays: skip the checks, keep what mcpops stored, and go on allowing its
    /// calls
    #[arg(long)]
    flush: bool,
    /// Also erase the entries that match but may be another tenant's; read them first with --dry-run
    #[arg(long)]
    include_uncertain: bool,
    /// Also erase the hosts' own conversation logs that belong only to this tenant
    #[arg(long, conflicts_with = "flush")]
    transcripts: bool,
    /// Show the checks and the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Give the tenant's id again, to confirm without being asked
    #[arg(long, value_name = "TENANT")]
    confirm: Option<String>,
    #[command(flatten)]
    reason: act::Reason,
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = act::backend(globals)?;
    let scope = PurgeScope {
        is_flush: args.flush,
        aliases: args.alias,
        include_uncertain: args.include_uncertain,
        transcripts: args.transcripts,
        ..PurgeScope::default()
    };
    let plan = backend.plan(&Request::Purge { tenant: args.tenant, scope })?;
    if matches!(plan.consent, Consent::Blocked { .. }) {
        act::show(&plan, globals)?;
        anyhow::bail!("a check failed, so nothing was done");
    }
    if args.dry_run {
        return act::show(&plan, globals);
    }
    act::carry_out(&backend, &plan, args.confirm.as_deref(), &args.reason, globals)
}
