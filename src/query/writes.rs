//! A session's writes, or those since the suspect reply of an incident.

use super::{AnyQuery, Lookup};
use crate::domain::id::MachineId;
use crate::domain::view::writes::Radius;
use crate::history::radius;
use crate::store::Context;

/// Holds the id of a session or of an incident.
pub struct WritesOf(pub String);

impl Lookup for WritesOf {
    type Answer = Radius;
    const MAY_NAME_INCIDENT: bool = true;

    fn subject(&self) -> &str {
        &self.0
    }

    fn run(&self, context: &Context) -> anyhow::Result<Self::Answer> {
        radius::of(context, &self.0)
    }

    fn wire_form(&self, local_name: &str) -> AnyQuery {
        AnyQuery::Writes(local_name.to_owned())
    }

    fn on(radius: Radius, machine: &MachineId) -> Radius {
        Radius { session: radius.session.on(machine), ..radius }
    }
}
