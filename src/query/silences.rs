//! The silences in force, the first to end first.

use std::collections::BTreeSet;

use super::{AnyQuery, Listed, Query, rows};
use crate::domain::id::MachineId;
use crate::domain::view::silence::Silence;
use crate::domain::view::snapshot::Snapshot;
use crate::store::Context;
use crate::store::silences::Silences;

pub struct ActiveSilences;

impl Query for ActiveSilences {
    type Answer = Vec<Silence>;

    fn run(&self, context: &Context) -> anyhow::Result<Listed<Self::Answer>> {
        let Silences { active, problems } = Silences::read(&context.state);
        Ok(Listed { problems, place: context.state.path().display().to_string(), ..Listed::whole(active) })
    }

    fn wire_form(&self) -> AnyQuery {
        AnyQuery::Silences
    }

    fn merge(&self, parts: Vec<(MachineId, Self::Answer)>) -> Self::Answer {
        let mut all = rows(parts, |silence, machine| Silence { machine: Some(machine.clone()), ..silence });
        all.sort_by_key(|silence| silence.until);
        all
    }

    fn add_published(all: &mut Self::Answer, fleet: &Snapshot, silent: &BTreeSet<MachineId>) {
        let is_unasked = |silence: &&Silence| silence.machine.as_ref().is_some_and(|it| silent.contains(it));
        all.extend(fleet.silences.iter().filter(is_unasked).cloned());
        all.sort_by_key(|silence| silence.until);
    }
}
