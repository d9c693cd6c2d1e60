//! Sets a silence on every machine under one id, and undoes it wherever it is held.

use anyhow::ensure;

use super::Fleet;
use crate::domain::id::MachineId;
use crate::domain::view::plan::{Plan, Request};
use crate::domain::view::silence::Terms;
use crate::query::silences::ActiveSilences;
use crate::store::silences;

impl Fleet {
    /// Plans a silence, or without `terms` its end, whose id names no machine.
    pub(super) fn plan_silence(&self, id: &str, terms: Option<&Terms>) -> anyhow::Result<Plan> {
        let (id, machines) = if terms.is_some() {
            let machines: Vec<MachineId> = self.shared.mirror.lock().machines(self.shared.now()).into_keys().collect();
            ensure!(!machines.is_empty(), "the fleet has no machine; start `mcpops watch` on each");
            (if id.is_empty() { silences::new_id() } else { id.to_owned() }, machines)
        } else {
            let listed = self.ask(&ActiveSilences);
            let holders: Vec<_> = listed.all.into_iter().filter(|it| it.id == id).filter_map(|it| it.machine).collect();
            let place = listed.place;
            ensure!(
                !holders.is_empty(),
                "there is no silence `{id}` in {place}; `mcpops --fleet silence --list` lists them"
            );
            (id.to_owned(), holders)
        };
        let on = |machine: &MachineId| Request::Silence { id: machine.name_of(&id), terms: terms.cloned() };
        self.plan_fleet_wide(&Request::Several(machines.iter().map(on).collect()))
    }
}
