//! The other machines' last known totals of the fleet's budgets. `watch` writes them, and every process reads them.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ledger;
use crate::domain::budget::{Account, Bounds};
use crate::domain::id::{Fingerprint, MachineId};
use crate::domain::money::Usd;
use crate::domain::pairs;
use crate::domain::time::Time;
use crate::store::{StateDir, files};

/// Totals count as last known, and not as current, once `watch` has been out of the fleet for this long.
pub const STALE_AFTER: Duration = Duration::from_secs(20);

pub fn path(state: &StateDir) -> PathBuf {
    ledger::folder(state).join("fleet.json")
}

/// What one machine has spent in one window of an account, by that machine's clock and time zone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Share {
    pub machine: MachineId,
    pub account: Account,
    pub bounds: Bounds,
    pub spent: Usd,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Peers {
    /// When `watch` was last known to get the others' messages.
    pub heard_at: Option<Time>,
    #[serde(with = "pairs")]
    shares: BTreeMap<Account, Vec<Share>>,
}

impl Peers {
    /// `None` if the file is missing or damaged.
    pub fn read(state: &StateDir) -> Option<Peers> {
        let (sum, peers): (Fingerprint, Peers) = files::read_json(&path(state)).ok()?;
        (peers.checksum().ok()? == sum).then_some(peers)
    }

    pub fn write(&self, state: &StateDir) -> io::Result<()> {
        files::replace(&path(state), &serde_json::to_vec(&(self.checksum()?, self))?)
    }

    fn checksum(&self) -> serde_json::Result<Fingerprint> {
        serde_json::to_vec(self).map(Fingerprint::of)
    }

    /// Takes a share, unless a higher one is known, so the order of messages does not matter. Returns whether it is new.
    pub fn note(&mut self, new: Share) -> bool {
        let shares = self.shares.entry(new.account.clone()).or_default();
        match shares.iter_mut().find(|known| (&known.machine, known.bounds) == (&new.machine, new.bounds)) {
            Some(known) if known.spent >= new.spent => return false,
            Some(known) => *known = new,
            None => shares.push(new),
        }
        true
    }

    pub fn drop_ended(&mut self, now: Time) {
        self.shares.retain(|_, shares| {
            shares.retain(|share| now < share.bounds.end);
            !shares.is_empty()
        });
    }

    pub fn shares(&self) -> impl Iterator<Item = &Share> {
        self.shares.values().flatten()
    }

    pub fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.shares.keys()
    }

    /// What the other machines have spent in their windows that hold `now`.
    pub fn spent(&self, account: &Account, now: Time) -> Usd {
        let shares = self.shares.get(account).into_iter().flatten();
        shares.filter(|share| share.bounds.contains(now)).map(|share| share.spent).sum()
    }

    pub fn is_stale(&self, now: Time) -> bool {
        self.heard_at.is_none_or(|at| now.since(at) > STALE_AFTER)
    }
}
