//! The tenant that a purge is for, and the other tenants, whose data it must not touch.

use std::collections::BTreeSet;

use anyhow::ensure;

use crate::domain::id::{Fingerprint, TenantId};
use crate::domain::view::plan::PurgeScope;
use crate::store::Context;
use crate::store::tenants::{self, Retired};

#[derive(Default)]
pub struct Subject {
    /// The tenant's id, then its aliases.
    pub names: Vec<TenantId>,
    pub others: Vec<TenantId>,
    /// The uncertain entries that the operator chose to erase.
    pub included: BTreeSet<Fingerprint>,
}

impl Subject {
    /// Collects the tenant's names. An earlier purge's aliases count too, since the index that revealed them may be
    /// gone.
    pub fn of(context: &Context, tenant: &TenantId, scope: &PurgeScope) -> anyhow::Result<Subject> {
        let config = &context.config.tenants;
        let mut names = config.names_of(tenant);
        let (ours, theirs): (Vec<_>, Vec<_>) = Retired::read(&context.state)
            .into_iter()
            .partition(|retirement| retirement.names().any(|name| names.contains(name)));
        names.splice(0..0, ours.iter().flat_map(|retirement| retirement.names().cloned()));

        let mut certain: Vec<TenantId> = config.aliases.keys().flat_map(|id| config.names_of(id)).collect();
        certain.extend(theirs.iter().flat_map(|retirement| retirement.names().cloned()));
        certain.extend(tenants::known(&context.state));
        for alias in &scope.aliases {
            ensure!(
                names.contains(alias) || !certain.contains(alias),
                "{alias} is known as another tenant; if it is really {tenant}, list it under [tenants] aliases"
            );
            names.push(alias.clone());
        }
        let mut seen = BTreeSet::new();
        names.retain(|name| seen.insert(name.clone()));
        let mut others = context.known_tenants();
        others.extend(certain);
        let included = scope.uncertain.iter().filter(|entry| entry.is_included).map(|entry| entry.key).collect();
        Ok(Subject { others: others.into_iter().filter(|name| !names.contains(name)).collect(), names, included })
    }

    /// Whether the operator chose to erase this uncertain entry.
    pub fn takes(&self, key: Fingerprint) -> bool {
        self.included.contains(&key)
    }

    pub fn listed(&self) -> String {
        self.names.iter().map(TenantId::as_str).collect::<Vec<_>>().join(", ")
    }
}
