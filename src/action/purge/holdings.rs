//! What a scan finds of a tenant in one place.

use crate::domain::id::{Fingerprint, TenantId};
use crate::domain::text::{bytes, count};
use crate::domain::view::plan::Uncertain;

const MAX_SAMPLES: usize = 5;
/// The most uncertain entries that a plan lists for one place. Only listed entries can be included.
const MAX_UNCERTAIN: usize = 1000;

#[derive(Debug, Default)]
pub struct Holdings {
    /// How many entries are certainly the tenant's.
    pub entries: u64,
    pub bytes: u64,
    /// Not every entry was measured.
    pub is_size_partial: bool,
    /// Part of the place could not be searched, so it is not verified. `remains` says which.
    pub is_partly_unchecked: bool,
    pub samples: Vec<String>,
    /// The first entries that may be another owner's, and how many more there are.
    pub uncertain: Vec<Uncertain>,
    pub unlisted: u64,
    /// The first entries that are also a known other tenant's, each with the reason, and how many there are in all.
    pub contested: Vec<String>,
    pub contested_entries: u64,
    /// Ids that an index links to the tenant, which may be further aliases.
    pub revealed: Vec<TenantId>,
    /// Host transcripts that are wholly the tenant's, and go only on request.
    pub erasable_transcripts: u64,
    /// Sentences for the plan.
    pub notes: Vec<String>,
    /// Sentences for the plan and the receipt, about what a purge leaves on purpose.
    pub remains: Vec<String>,
    pub warnings: Vec<String>,
}

/// An entry that matches the tenant, but may be another owner's.
pub struct Doubt {
    /// From `doubt_key`.
    pub key: Fingerprint,
    /// The entry's name for the receipt, which must hold no payload.
    pub entry: String,
    pub reason: String,
}

/// Identifies an uncertain entry from the plan to the run, so that the run erases only what the operator saw.
pub fn doubt_key(place: &str, identity: impl AsRef<[u8]>) -> Fingerprint {
    Fingerprint::of(place).and(Fingerprint::of(identity))
}

impl Holdings {
    pub fn add(&mut self, name: impl FnOnce() -> String, size: u64) {
        self.entries += 1;
        self.bytes += size;
        if self.samples.len() < MAX_SAMPLES {
            self.samples.push(name());
        }
    }

    /// Lists an uncertain entry and returns it. When the list is full, the entry is only counted.
    pub fn doubt(&mut self, Doubt { key, entry, reason }: Doubt) -> Option<&mut Uncertain> {
        if self.uncertain.len() >= MAX_UNCERTAIN {
            self.unlisted += 1;
            return None;
        }
        self.uncertain.push(Uncertain { key, entry, reason, ..Uncertain::default() });
        self.uncertain.last_mut()
    }

    pub fn contest(&mut self, entry: impl std::fmt::Display, other: &TenantId) {
        self.contested_entries += 1;
        if self.contested.len() < MAX_SAMPLES {
            self.contested.push(format!("{entry}: it also matches the tenant {other}"));
        }
    }

    /// How many entries match the tenant and are not certainly its own.
    pub fn doubtful(&self) -> u64 {
        self.uncertain.len() as u64 + self.unlisted + self.contested_entries
    }

    pub fn in_words(&self, unit: &str) -> String {
        let lead = if self.is_size_partial { "at least " } else { "" };
        format!("{} ({lead}{})", count(self.entries, unit), bytes(self.bytes))
    }
}
