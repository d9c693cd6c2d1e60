//! What all sessions spent and did over time: in total, and for each tenant, job, project, model and server.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::series::{Amounts, Series};
use crate::domain::id::{MachineId, Name};
use crate::domain::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Dimension {
    Tenant,
    Job,
    Project,
    Model,
    Server,
    /// Only a fleet's usage has it.
    Machine,
}

/// One value of a dimension. What has no value there goes under the empty name, so that groups add up to the total.
pub type Group = (Dimension, Name);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub total: Arc<Series>,
    /// Empty unless `has_groups`. There can be a job for each session, so they are kept only once a view needs them.
    #[serde(with = "crate::domain::pairs")]
    pub groups: BTreeMap<Group, Arc<Series>>,
    pub has_groups: bool,
    /// Some sessions are yet to be read.
    pub is_partial: bool,
    /// Retention has removed sessions that were active up to this time.
    pub removed_through: Option<Time>,
    /// In a part, the `sum_before` its start. It tells a fleet's console when what it fetched earlier has changed.
    pub earlier: Amounts,
    /// How many machines of a fleet did not answer, and so are left out.
    #[serde(skip)]
    pub missing_machines: u64,
    /// When the viewer's offset from UTC last changed within the kept time, and what it was before.
    #[serde(skip)]
    pub clock_change: Option<(Time, i32)>,
}

impl Usage {
    pub fn group(&self, dimension: Dimension, name: &str) -> Option<&Series> {
        self.groups.get(&(dimension, name.into())).map(|series| &**series)
    }

    pub fn groups_by(&self, dimension: Dimension) -> impl Iterator<Item = (&Name, &Series)> {
        let from = self.groups.range((dimension, Name::default())..);
        from.take_while(move |((own, _), _)| *own == dimension).map(|((_, name), series)| (name, &**series))
    }

    pub fn add_to(&mut self, group: Group, slot: Time, amounts: Amounts) {
        Arc::make_mut(self.groups.entry(group).or_default()).add(slot, amounts);
    }

    pub fn subtract_from(&mut self, group: &Group, slot: Time, amounts: Amounts) {
        let Some(series) = self.groups.get_mut(group) else { return };
        Arc::make_mut(series).subtract(slot, amounts);
        if series.is_empty() {
            self.groups.remove(group);
        }
    }

    /// The sum of the 31 days before a moment, without the counts that change when slots are joined.
    pub fn sum_before(&self, end: Time) -> Amounts {
        Amounts { charges: 0, estimates: 0, ..self.total.sum(&(end - Duration::from_hours(31 * 24)..end)) }
    }

    /// The slots within a range.
    pub fn part(&self, range: &Range<Time>, with_groups: bool) -> Usage {
        let groups = self.groups.iter().filter(|(_, series)| with_groups && !series.within(range).is_empty());
        Usage {
            total: Arc::new(self.total.part(range)),
            groups: groups.map(|(group, series)| (group.clone(), Arc::new(series.part(range)))).collect(),
            has_groups: with_groups && self.has_groups,
            earlier: self.sum_before(range.start),
            ..*self
        }
    }

    /// Adds a machine's usage to a fleet's. Its servers are named `MACHINE/NAME`, as in the servers view.
    pub fn merge(&mut self, machine: &MachineId, other: &Usage) {
        Arc::make_mut(&mut self.total).merge(&other.total);
        for ((dimension, name), series) in &other.groups {
            let name = if *dimension == Dimension::Server { machine.name_of(name).into() } else { name.clone() };
            Arc::make_mut(self.groups.entry((*dimension, name)).or_default()).merge(series);
        }
        if other.has_groups {
            let own = self.groups.entry((Dimension::Machine, machine.as_str().into())).or_default();
            Arc::make_mut(own).merge(&other.total);
        }
        self.is_partial |= other.is_partial;
        self.removed_through = self.removed_through.max(other.removed_through);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fleet_sums_its_tenants_and_keeps_its_servers_apart() {
        let mut own = Usage { has_groups: true, ..Usage::default() };
        let one_call = Amounts { calls: 1, ..Amounts::default() };
        for slot in [Time(1000), Time(9000)] {
            Arc::make_mut(&mut own.total).add(slot, one_call);
            own.add_to((Dimension::Tenant, "acme".into()), slot, one_call);
            own.add_to((Dimension::Server, "db".into()), slot, one_call);
        }
        let sent = serde_json::to_string(&own.part(&(Time(5000)..Time(10_000)), true)).unwrap();
        let mut fleet = Usage::default();
        for machine in ["a", "b"] {
            fleet.merge(&machine.parse().unwrap(), &serde_json::from_str(&sent).unwrap());
        }
        let calls = |series: &Series| series.sum(&(Time(0)..Time(10_000))).calls;
        assert_eq!((calls(&fleet.total), fleet.group(Dimension::Tenant, "acme").map(calls)), (2, Some(2)));
        let servers: Vec<_> = fleet.groups_by(Dimension::Server).map(|(name, it)| (name.as_str(), calls(it))).collect();
        assert_eq!(servers, [("a/db", 1), ("b/db", 1)]);
        assert_eq!(fleet.group(Dimension::Machine, "b").map(calls), Some(1));
    }
}
