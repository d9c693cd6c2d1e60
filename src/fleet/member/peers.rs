//! A member remembers the other machines, so that one still counts as missing after NATS has lost its keys.
//!
//! It lists the names of the bucket's heartbeat keys. The pause between two listings grows with the fleet, so all
//! members together ask at a fixed rate, and the traffic grows only in proportion to the fleet.

use std::time::Duration;

use anyhow::anyhow;
use async_nats::jetstream;
use futures_util::TryStreamExt;
use parking_lot::MutexGuard;

use super::Member;
use crate::domain::id::{Fingerprint, MachineId};
use crate::domain::time::Time;
use crate::fleet::link::Link;
use crate::fleet::memory::Memory;
use crate::fleet::subject::{self, Key};
use crate::store::clock;
use crate::store::machines::KnownMachines;

const PAUSE_PER_MACHINE: Duration = Duration::from_millis(250);

impl Member {
    pub(super) fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock()
    }

    /// Lists the other machines for ever. A failed listing is ignored, since the publisher reports any outage.
    pub(super) async fn remember_peers(&self, link: &Link) {
        let mut fleet_size = self.memory().known.members().count();
        loop {
            if fleet_size > 0 {
                tokio::time::sleep(pause(fleet_size)).await;
            }
            let keys = heartbeat_keys(link).await;
            let mut memory = self.memory();
            if let Ok(keys) = keys {
                fleet_size = keys.iter().filter(|(_, key)| *key == Key::Beat).count();
                for (machine, key) in keys {
                    if let Key::Joined(at) = key {
                        memory.known.join(&machine, at);
                    }
                }
            }
            memory.sync(&self.context, true);
            fleet_size = fleet_size.max(1);
        }
    }

    /// Records a new join of this machine, and returns its time. That is later than any earlier join, even if the clock
    /// was set back.
    pub(super) fn join(&self, is_ephemeral: bool) -> Time {
        let mut memory = self.memory();
        let after_last = memory.known.get(&self.machine).map(|known| known.joined_at + Duration::from_millis(1));
        let joined_at = clock::now().max(after_last.unwrap_or_default());
        if !is_ephemeral {
            memory.known.join(&self.machine, joined_at);
        }
        memory.sync(&self.context, true);
        joined_at
    }

    pub(super) fn known_machines(&self) -> anyhow::Result<KnownMachines> {
        let mut memory = self.memory();
        memory.sync(&self.context, true);
        memory.read_failure.clone().map_or_else(|| Ok(memory.known.clone()), |failure| Err(anyhow!(failure)))
    }

    /// The digest of the machines that this member remembers. It is unique if their file cannot be read, so that
    /// viewers ask this member and get the error.
    pub(super) fn known_machines_digest(&self) -> Fingerprint {
        let memory = self.memory();
        if memory.read_failure.is_some() { Fingerprint::of(self.instance.as_str()) } else { memory.known.digest() }
    }
}

/// The pause between two listings. It is random, so that members that started together do not ask together.
fn pause(fleet_size: usize) -> Duration {
    let share = 0.5 + f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX) / 2.0;
    PAUSE_PER_MACHINE.mul_f64(fleet_size.max(2) as f64 * share)
}

async fn heartbeat_keys(link: &Link) -> anyhow::Result<Vec<(MachineId, Key)>> {
    link.ensure_connected()?;
    let stream = jetstream::new(link.client.clone()).get_stream_no_info(subject::STREAM).await?;
    let subjects: Vec<_> = stream.info_with_subjects(subject::beats_of(None)).await?.try_collect().await?;
    Ok(subjects.iter().filter_map(|(subject, _)| Key::parse(subject)).collect())
}
