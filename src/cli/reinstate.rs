//! `mcpops reinstate`.

use std::process::ExitCode;

use super::{Globals, act};
use crate::action::Act;
use crate::domain::id::TenantId;
use crate::domain::view::plan::Request;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops reinstate client_a --reason 'contract renewed'")]
pub struct Args {
    /// The purged tenant's id, or one of its aliases
    tenant: TenantId,
    #[command(flatten)]
    reason: act::Reason,
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = act::backend(globals)?;
    let plan = backend.plan(&Request::Reinstate { tenant: args.tenant })?;
    act::carry_out(&backend, &plan, None, &args.reason, globals)
}
