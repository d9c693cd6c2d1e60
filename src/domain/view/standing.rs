//! A tenant's aliases and retirement.

use serde::{Deserialize, Serialize};

use crate::domain::id::{Name, TenantId};
use crate::domain::time::Time;

/// What the config and the retirements say of a tenant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub aliases: Vec<TenantId>,
    /// When the tenant was retired, and by whom.
    pub retired: Option<(Time, Name)>,
}

impl Standing {
    pub fn merge(&mut self, other: Standing) {
        self.retired = other.retired.or(self.retired.take());
        self.aliases.extend(other.aliases);
        self.aliases.sort();
        self.aliases.dedup();
    }
}
