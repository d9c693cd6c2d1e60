//! Which tenant last got each result, across all sessions, to notice one answer going to two tenants.
//!
//! It is a table of fixed size, where a newer result takes the place of an older. It holds fingerprints only.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use super::StateDir;
use crate::domain::id::{Fingerprint, TenantId};
use crate::log::OrLog;

const SLOTS: u64 = 1 << 15;
/// A fingerprint, and the longest tenant id.
const SLOT_BYTES: usize = 8 + 128;

pub struct ResultOwners(File);

impl ResultOwners {
    pub fn open(state: &StateDir) -> Option<ResultOwners> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false).mode(0o600);
        options.open(state.path().join("results.table")).ok().map(ResultOwners)
    }

    pub fn forget(&self, tenants: &[TenantId]) -> std::io::Result<()> {
        let mut table = vec![0; self.0.metadata()?.len().min(SLOTS * SLOT_BYTES as u64) as usize];
        self.0.read_exact_at(&mut table, 0)?;
        for (index, slot) in table.as_chunks::<SLOT_BYTES>().0.iter().enumerate() {
            let id = slot[8..].split(|byte| *byte == 0).next();
            if tenants.iter().any(|tenant| id == Some(tenant.as_str().as_bytes())) {
                self.0.write_all_at(&[0; SLOT_BYTES], (index * SLOT_BYTES) as u64)?;
            }
        }
        Ok(())
    }

    /// Notes that the tenant got this result, and returns who got it before.
    pub fn swap(&self, result: Fingerprint, tenant: &TenantId) -> Option<TenantId> {
        let (offset, key) = (result.0 % SLOTS * SLOT_BYTES as u64, result.0.to_le_bytes());
        let (mut before, mut now) = ([0; SLOT_BYTES], [0; SLOT_BYTES]);
        now[..8].copy_from_slice(&key);
        now[8..8 + tenant.as_str().len()].copy_from_slice(tenant.as_str().as_bytes());
        self.0.read_at(&mut before, offset).ok()?;
        if before != now {
            self.0.write_at(&now, offset).or_log("note a result's tenant");
        }
        str::from_utf8(before.strip_prefix(&key)?).ok()?.trim_end_matches('\0').parse().ok()
    }
}
