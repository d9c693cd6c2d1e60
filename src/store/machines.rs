//! The machines that have joined a fleet, kept on disk because NATS expires its keys and may lose its store.
//!
//! Every member and every person has a copy. Merging two copies loses no join and no retirement, in any order.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use anyhow::Context as _;
use serde::{Deserialize, Serialize};

use super::{Context, files};
use crate::domain::id::{Fingerprint, MachineId};
use crate::domain::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KnownMachines(BTreeMap<MachineId, Membership>);

/// One machine's joins. Both times are on that machine's own clock, so no two clocks are compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    /// Its latest join. A machine joins anew after every start, outage or silence.
    pub joined_at: Time,
    /// The latest join that was retired. A later join is a return to the fleet.
    pub retired_join: Option<Time>,
}

impl Membership {
    pub fn is_retired(self) -> bool {
        self.retired_join >= Some(self.joined_at)
    }
}

impl KnownMachines {
    pub fn get(&self, machine: &MachineId) -> Option<Membership> {
        self.0.get(machine).copied()
    }

    /// The machines that are not retired, each with the time of its latest join.
    pub fn members(&self) -> impl Iterator<Item = (&MachineId, Time)> {
        self.0.iter().filter(|(_, known)| !known.is_retired()).map(|(machine, known)| (machine, known.joined_at))
    }

    pub fn join(&mut self, machine: &MachineId, joined_at: Time) {
        self.add(machine, Membership { joined_at, retired_join: None });
    }

    pub fn retire(&mut self, machine: &MachineId, joined_at: Time) {
        self.add(machine, Membership { joined_at, retired_join: Some(joined_at) });
    }

    pub fn merge(&mut self, other: &KnownMachines) {
        for (machine, membership) in &other.0 {
            self.add(machine, *membership);
        }
    }

    fn add(&mut self, machine: &MachineId, new: Membership) {
        let known = self.0.entry(machine.clone()).or_insert(new);
        known.joined_at = known.joined_at.max(new.joined_at);
        known.retired_join = known.retired_join.max(new.retired_join);
    }

    /// A digest of the members and retirements. Join times are left out, since every restart changes one.
    pub fn digest(&self) -> Fingerprint {
        let of_one = |(machine, known): (&MachineId, &Membership)| {
            Fingerprint::of(format!("{machine} {} {:?}", known.is_retired(), known.retired_join.map(|time| time.0)))
        };
        self.0.iter().map(of_one).fold(Fingerprint::default(), Fingerprint::and)
    }
}

/// The list's file. Each config has its own, since one person may look after several fleets.
fn path(context: &Context) -> PathBuf {
    let config = Fingerprint::of(context.config_file().map_or(&[][..], |path| path.as_os_str().as_encoded_bytes()));
    context.state.path().join("machines").join(format!("{:016x}.json", config.0))
}

pub fn load(context: &Context) -> anyhow::Result<KnownMachines> {
    let path = path(context);
    match files::read_json(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(KnownMachines::default()),
        read => read.with_context(|| format!("cannot read the list of machines; repair or remove {}", path.display())),
    }
}

/// Merges `known` into the stored list.
pub fn save(context: &Context, known: &KnownMachines) -> anyhow::Result<()> {
    let path = path(context);
    let failure = || format!("cannot write {}", path.display());
    let lock = files::open_append(&path.with_extension("lock")).with_context(failure)?;
    files::lock_briefly(&lock);
    let mut all = load(context)?;
    all.merge(known);
    files::replace(&path, &serde_json::to_vec(&all)?).with_context(failure)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn copies_agree_in_any_order_and_only_a_later_join_undoes_a_retirement(
            events in prop::collection::vec((any::<bool>(), 0..6_i64), 1..8),
        ) {
            let machine: MachineId = "a".parse().unwrap();
            let merged = |events: &mut dyn Iterator<Item = &(bool, i64)>| {
                events.fold(KnownMachines::default(), |mut all, &(retires, at)| {
                    let mut copy = KnownMachines::default();
                    if retires { copy.retire(&machine, Time(at)) } else { copy.join(&machine, Time(at)) }
                    all.merge(&copy);
                    all
                })
            };
            let all = merged(&mut events.iter());
            prop_assert_eq!(&all, &merged(&mut events.iter().rev()));
            let latest = events.iter().map(|(_, at)| *at).max().unwrap();
            prop_assert_eq!(all.members().count() == 0, events.contains(&(true, latest)));
        }
    }
}
