//! Our incidents and those in `incident_dirs`, open ones first.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{AnyQuery, Listed, Query, rows};
use crate::domain::id::MachineId;
use crate::domain::view::incident::Incident;
use crate::domain::view::snapshot::Snapshot;
use crate::history::incidents::Incidents;
use crate::store::Context;

pub struct AllIncidents;

impl Query for AllIncidents {
    type Answer = Vec<Incident>;

    fn run(&self, context: &Context) -> anyhow::Result<Listed<Self::Answer>> {
        let Incidents { all, mut problems, folders, silences, .. } = Incidents::open(context);
        problems.extend(silences.problems);
        let folders: Vec<_> = folders.iter().map(|folder| folder.to_string_lossy()).collect();
        Ok(Listed { warnings: problems, place: folders.join(", "), ..Listed::whole(Arc::unwrap_or_clone(all)) })
    }

    fn wire_form(&self) -> AnyQuery {
        AnyQuery::Incidents
    }

    fn merge(&self, parts: Vec<(MachineId, Self::Answer)>) -> Self::Answer {
        let mut all = rows(parts, |incident, machine| Incident { machine: Some(machine.clone()), ..incident });
        all.sort_by_key(Incident::rank);
        all
    }

    /// A published incident has no body.
    fn add_published(all: &mut Self::Answer, fleet: &Snapshot, silent: &BTreeSet<MachineId>) {
        let is_silent = |incident: &&Incident| incident.machine.as_ref().is_some_and(|it| silent.contains(it));
        all.extend(fleet.incidents.iter().filter(is_silent).cloned());
        all.sort_by_key(Incident::rank);
    }
}
