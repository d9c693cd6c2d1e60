//! An amount of money that may be an estimate.

use serde::{Deserialize, Serialize};

use crate::domain::money::Usd;

/// An amount, and whether it is exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cost {
    pub amount: Usd,
    pub is_estimate: bool,
}

impl Cost {
    /// The sum of the parts, or `None` if there are none.
    pub fn total(parts: impl Iterator<Item = Cost>) -> Option<Cost> {
        parts.reduce(|sum, part| Cost {
            amount: sum.amount + part.amount,
            is_estimate: sum.is_estimate || part.is_estimate && part.amount > Usd::ZERO,
        })
    }
}

impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{}{}", if self.is_estimate { "~" } else { "" }, self.amount))
    }
}
