//! `mcpops tenants`.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::globals::ConfigUse;
use super::report::moment;
use super::{Globals, output};
use crate::backend::Following;
use crate::domain::time::Time;
use crate::domain::view::filter::Filter;
use crate::domain::view::roster::{self, Tenant};
use crate::query::Listed;
use crate::query::tenants::AllTenants;
use crate::store::clock;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops tenants --filter 'status:active cost>5'")]
pub struct Args {
    /// Count only the sessions active since this local day (2026-12-25), RFC 3339 time or age (90m, 12h, 7d)
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| moment(text, 0))]
    since: Option<Time>,
    /// List only the tenants that match, such as 'status:retired sessions>0'
    #[arg(long, value_name = "TERMS", allow_hyphen_values = true, value_parser = Filter::parse::<Tenant>)]
    filter: Option<Filter>,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = globals.backend(ConfigUse::Required, Following::Beats)?;
    let Listed { all, is_incomplete, place, .. } = output::noted(backend.ask(&AllTenants)?);
    all.removed_through
        .filter(|through| Some(*through) >= args.since)
        .into_iter()
        .for_each(super::report::note_removal);
    let mut snapshot = all.into_snapshot();
    snapshot.orders = backend.orders()?;
    snapshot.sessions.retain(|session| session.is_live || Some(session.active_at) >= args.since);
    let (mut tenants, now) = (roster::of(&snapshot), clock::now());
    let listed = tenants.len();
    tenants.retain(|tenant| args.filter.iter().all(|filter| filter.passes(tenant, now)));
    if globals.json {
        output::json(&tenants.iter().map(as_json).collect::<Vec<_>>())?;
    } else if listed == 0 {
        output::note(format_args!("no tenants in {place}; `mcpops run --tenant ID` names a session's tenant"));
    } else if tenants.is_empty() {
        output::nothing_matches(listed, "tenant");
    } else {
        output::table(
            ["TENANT", "STATUS", "LIVE", "SESSIONS", "COST", "ACTIVE", "ALIASES"],
            tenants.iter().map(as_row),
        )?;
    }
    tenants.iter().flat_map(|tenant| &tenant.orders).for_each(|order| output::note(order.in_words()));
    Ok(output::status(is_incomplete))
}

fn as_row(tenant: &Tenant) -> [String; 7] {
    let aliases: Vec<&str> = tenant.standing.aliases.iter().map(|alias| alias.as_str()).collect();
    [
        tenant.id.to_string(),
        tenant.status().to_owned(),
        tenant.live_sessions.to_string(),
        tenant.sessions.len().to_string(),
        output::or_dash(tenant.cost) + if tenant.cost.is_some() && tenant.uncosted > 0 { "+" } else { "" },
        output::or_dash(tenant.active_at.map(output::local_time)),
        output::or_dash((!aliases.is_empty()).then(|| aliases.join(", "))),
    ]
}

fn as_json(tenant: &Tenant) -> Value {
    let retired = tenant.standing.retired.as_ref();
    json!({
        "id": tenant.id,
        "tenant": tenant.id,
        "status": tenant.status(),
        "aliases": tenant.standing.aliases,
        "live_sessions": tenant.live_sessions,
        "sessions": tenant.sessions.len(),
        "cost_usd": tenant.cost.map(|cost| cost.amount.dollars()),
        "cost_is_estimate": tenant.cost.map(|cost| cost.is_estimate),
        "sessions_without_cost": tenant.uncosted,
        "last_active": tenant.active_at.map(Time::rfc3339),
        "retired_at": retired.map(|(at, _)| at.rfc3339()),
        "retired_by": retired.map(|(_, by)| by),
    })
}
