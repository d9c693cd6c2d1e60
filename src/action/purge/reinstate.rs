//! Takes a tenant back into service. What was purged stays gone.

use anyhow::Context as _;

use crate::domain::id::{Fingerprint, TenantId};
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Request};
use crate::store::Context;
use crate::store::tenants::{self, Retired, Retirement};

pub fn retirement_of(context: &Context, tenant: &TenantId) -> anyhow::Result<Retirement> {
    let found = Retired::read(&context.state).into_iter().find(|retired| retired.names().any(|name| name == tenant));
    found.with_context(|| format!("{tenant} is not retired"))
}

pub fn plan(tenant: &TenantId, retirement: &Retirement) -> Plan {
    let names: Vec<&str> = retirement.names().map(TenantId::as_str).collect();
    Plan {
        request: Request::Reinstate { tenant: tenant.clone() },
        target: Fingerprint::of(names.join("\n")).and(Fingerprint::of(retirement.time.0.to_le_bytes())),
        title: format!("Reinstate {tenant}?"),
        lines: vec![Line::Text(format!("Calls may name {} again. What was purged stays gone.", names.join(", ")))],
        consent: Consent::Yes,
    }
}

pub fn run(context: &Context, tenant: &TenantId, retirement: &Retirement) -> anyhow::Result<Outcome> {
    tenants::reinstate(&context.state, &retirement.tenant)?;
    let verified = retirement_of(context, tenant).is_err();
    Ok(Outcome::new(verified, format!("Reinstated {tenant}."), Vec::new()))
}
