//! Money as an integer, so that sums are exact and every process agrees on a ceiling.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};

use serde::{Deserialize, Serialize};

const NANOS_PER_DOLLAR: u64 = 1_000_000_000;

/// Billionths of a US dollar: the cheapest tokens cost about ten each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Usd(pub u64);

impl Usd {
    pub const ZERO: Usd = Usd(0);

    /// Converts dollars. Returns `None` for an amount that is negative, not a number, or over a billion.
    pub fn from_dollars(dollars: f64) -> Option<Usd> {
        (0.0..=1e9).contains(&dollars).then(|| Usd((dollars * NANOS_PER_DOLLAR as f64).round() as u64))
    }

    /// Parses an amount as people type it: `0.50` or `$0.50`.
    pub fn parse(text: &str) -> Option<Usd> {
        Usd::from_dollars(text.trim_start_matches('$').parse().ok()?)
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / NANOS_PER_DOLLAR as f64
    }
}

impl Add for Usd {
    type Output = Usd;

    fn add(self, other: Usd) -> Usd {
        Usd(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Usd {
    fn add_assign(&mut self, other: Usd) {
        *self = *self + other;
    }
}

impl Sub for Usd {
    type Output = Usd;

    fn sub(self, other: Usd) -> Usd {
        Usd(self.0.saturating_sub(other.0))
    }
}

impl Sum for Usd {
    fn sum<I: Iterator<Item = Usd>>(amounts: I) -> Usd {
        amounts.fold(Usd::ZERO, Add::add)
    }
}

/// Shows cents, and more digits below one cent, so that something spent never reads as `$0.00`.
impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self.0 {
            1..100_000 => "<$0.0001".to_owned(),
            100_000..10_000_000 => format!("${:.4}", self.dollars()),
            _ => format!("${:.2}", self.dollars()),
        };
        f.pad(&text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_amounts_never_read_as_nothing() {
        let shown = [0, 20, 4_200_000, 500_000_000].map(|nanos| Usd(nanos).to_string());
        assert_eq!(shown, ["$0.00", "<$0.0001", "$0.0042", "$0.50"]);
    }

    #[test]
    fn only_plausible_amounts_convert() {
        assert_eq!(Usd::from_dollars(0.1), Some(Usd(100_000_000)));
        for bad in [-0.01, f64::NAN, f64::INFINITY, 1e12] {
            assert_eq!(Usd::from_dollars(bad), None);
        }
    }
}
