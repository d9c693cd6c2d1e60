//! The tenants as rows: each with its other names, and the sessions that were started for it.

use std::collections::BTreeMap;

use super::cost::Cost;
use super::order::{Order, Stop};
use super::snapshot::Snapshot;
use super::standing::Standing;
use crate::domain::id::TenantId;
use crate::domain::time::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct Tenant {
    pub id: TenantId,
    pub standing: Standing,
    /// The standing orders that name it.
    pub orders: Vec<Order>,
    /// Indexes into the snapshot's sessions.
    pub sessions: Vec<usize>,
    pub live_sessions: u64,
    pub cost: Option<Cost>,
    /// Sessions that the cost leaves out, since theirs is unknown.
    pub uncosted: u64,
    pub active_at: Option<Time>,
}

impl Tenant {
    /// What a standing order does to all its sessions.
    pub fn stop(&self) -> Option<Stop> {
        self.orders.iter().filter(|order| order.selector.server.is_none()).map(|order| order.stop).max()
    }

    pub fn status(&self) -> &'static str {
        match (&self.standing.retired, self.live_sessions) {
            (Some(_), _) => "retired",
            (None, live) => self.stop().map_or(if live == 0 { "idle" } else { "active" }, Stop::state),
        }
    }
}

/// The snapshot's tenants, sorted by name. An alias counts toward its tenant, and has no row of its own.
pub fn of(snapshot: &Snapshot) -> Vec<Tenant> {
    let owners: BTreeMap<&TenantId, &TenantId> = (snapshot.standings.iter())
        .flat_map(|(id, standing)| standing.aliases.iter().map(move |alias| (alias, id)))
        .filter(|(alias, _)| !snapshot.standings.contains_key(*alias))
        .collect();
    let ordered = snapshot.orders.iter().filter_map(|order| order.selector.tenant.as_ref());
    let named = snapshot.tenants.iter().chain(snapshot.standings.keys()).chain(ordered).map(|name| (name, None));
    let sessions = snapshot.sessions.iter().enumerate();
    let used = sessions.filter_map(|(index, session)| Some((session.tenant.as_ref()?, Some(index))));
    let mut groups: BTreeMap<&TenantId, Vec<usize>> = BTreeMap::new();
    for (name, session) in named.chain(used) {
        groups.entry(owners.get(name).copied().unwrap_or(name)).or_default().extend(session);
    }
    let describe = |(id, places): (&TenantId, Vec<usize>)| {
        let sessions = || places.iter().map(|index| &snapshot.sessions[*index]);
        let standing = snapshot.standings.get(id).cloned().unwrap_or_default();
        let is_named =
            |order: &&Order| order.is_for_tenant(std::slice::from_ref(id)) || order.is_for_tenant(&standing.aliases);
        // A run that was refused its start has spent nothing.
        let started = sessions().filter(|session| session.not_started.is_none());
        Tenant {
            id: id.clone(),
            orders: snapshot.orders.iter().filter(is_named).cloned().collect(),
            standing,
            live_sessions: sessions().filter(|session| session.is_live).count() as u64,
            cost: Cost::total(sessions().filter_map(|session| session.cost)),
            uncosted: started.filter(|session| session.with_jobs().cost.is_none()).count() as u64,
            active_at: sessions().map(|session| session.active_at).max(),
            sessions: places,
        }
    };
    groups.into_iter().map(describe).collect()
}
