//! One incident in full.

use super::{AnyQuery, Lookup};
use crate::domain::id::MachineId;
use crate::history::incident_detail::{self, IncidentDetail};
use crate::store::Context;

/// Holds an incident's id.
pub struct IncidentOf(pub String);

impl Lookup for IncidentOf {
    type Answer = IncidentDetail;
    const MAY_NAME_INCIDENT: bool = true;

    fn subject(&self) -> &str {
        &self.0
    }

    fn run(&self, context: &Context) -> anyhow::Result<Self::Answer> {
        incident_detail::of(context, &self.0)
    }

    fn wire_form(&self, local_name: &str) -> AnyQuery {
        AnyQuery::Incident(local_name.to_owned())
    }

    fn on(mut detail: IncidentDetail, machine: &MachineId) -> IncidentDetail {
        detail.incident.machine = Some(machine.clone());
        detail
    }
}
