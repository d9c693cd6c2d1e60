//! What a session's tenant checks have found.

use serde::{Deserialize, Serialize};

use crate::domain::event::tenancy::{Tenancy, TenantFault};

const MAX_FAULTS: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub verified: u64,
    pub mismatched: u64,
    pub unverified: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TenantRecord {
    pub tally: Tally,
    /// The faults found, each once. A release clears those that put writes in doubt.
    pub faults: Vec<TenantFault>,
    /// How many releases have cleared a fault. It makes a fault that returns after a release a new detection.
    pub releases: u64,
}

impl TenantRecord {
    pub fn count(&mut self, tenancy: Tenancy) {
        *match tenancy {
            Tenancy::Unverified => &mut self.tally.unverified,
            Tenancy::Verified => &mut self.tally.verified,
            Tenancy::Mismatched => &mut self.tally.mismatched,
        } += 1;
    }

    pub fn is_news(&self, fault: &TenantFault) -> bool {
        // Warnings must not crowd out the fault that stops the writes.
        let has_room = self.faults.len() < MAX_FAULTS || fault.problem.taints_writes() && self.taint().is_none();
        has_room && !self.faults.iter().any(|known| (&known.tool, &known.problem) == (&fault.tool, &fault.problem))
    }

    pub fn release(&mut self) {
        self.releases += u64::from(self.taint().is_some());
        self.faults.retain(|fault| !fault.problem.taints_writes());
    }

    pub fn taint(&self) -> Option<&TenantFault> {
        self.faults.iter().find(|fault| fault.problem.taints_writes())
    }
}
