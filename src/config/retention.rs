//! How much of the past the state directory keeps.

use std::num::NonZeroU64;
use std::time::Duration;

use serde::Deserialize;

use super::limit::OrOff;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    max_age_days: OrOff<NonZeroU64>,
    max_size_mib: OrOff<NonZeroU64>,
}

impl Default for Retention {
    fn default() -> Retention {
        Retention { max_age_days: OrOff(NonZeroU64::new(30)), max_size_mib: OrOff(NonZeroU64::new(2048)) }
    }
}

impl Retention {
    pub fn max_age(&self) -> Option<Duration> {
        self.max_age_days.0.map(|days| Duration::from_secs(days.get().saturating_mul(86_400)))
    }

    pub fn max_bytes(&self) -> Option<u64> {
        self.max_size_mib.0.map(|mib| mib.get().saturating_mul(1 << 20))
    }
}
