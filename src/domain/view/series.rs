//! Cost, calls and errors over time, kept in slots that grow wider with age.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cost::Cost;
use crate::domain::money::Usd;
use crate::domain::time::Time;

/// How far back a series reaches: the longest month, and a day for time zones.
pub const KEPT: Duration = Duration::from_secs(32 * 86_400);

/// The widest slot, in seconds. A quarter of an hour lies within one hour and one day in every time zone.
pub const WIDEST_SLOT: i64 = 900;

/// From which age on a slot has which width, in seconds. Each width divides the one before it.
const SLOTS: [(i64, i64); 3] = [(6 * 3600, WIDEST_SLOT), (900, 60), (300, 10)];

/// The start of the slot that holds a moment.
pub fn slot(at: Time, now: Time) -> Time {
    let is_old_enough = |(age, width): &(i64, i64)| floor(at, *width).0.saturating_add((width + age) * 1000) <= now.0;
    floor(at, SLOTS.into_iter().find(is_old_enough).map_or(1, |(_, width)| width))
}

/// The width of the widest slot within the last `seconds`.
pub fn widest_slot(seconds: i64) -> i64 {
    SLOTS.into_iter().find(|(age, _)| seconds > *age).map_or(1, |(_, width)| width)
}

/// The moment rounded down to a multiple of `seconds`.
pub fn floor(at: Time, seconds: i64) -> Time {
    Time(at.0.saturating_sub(at.0.rem_euclid(seconds * 1000)))
}

/// What happened in a slot, or in a sum of slots. It travels in a fleet as an array, since there are thousands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "(Usd, [u32; 5])", into = "(Usd, [u32; 5])")]
pub struct Amounts {
    pub spent: Usd,
    /// How many charges make up `spent`. With none, nothing is known to be spent, which differs from a free model.
    pub charges: u32,
    /// How many of those are estimates.
    pub estimates: u32,
    pub calls: u32,
    pub errors: u32,
    /// The calls of sessions whose cost is unknown.
    pub calls_without_cost: u32,
}

impl From<(Usd, [u32; 5])> for Amounts {
    fn from((spent, [charges, estimates, calls, errors, calls_without_cost]): (Usd, [u32; 5])) -> Amounts {
        Amounts { spent, charges, estimates, calls, errors, calls_without_cost }
    }
}

impl From<Amounts> for (Usd, [u32; 5]) {
    fn from(it: Amounts) -> (Usd, [u32; 5]) {
        (it.spent, [it.charges, it.estimates, it.calls, it.errors, it.calls_without_cost])
    }
}

impl Amounts {
    pub fn plus(self, other: Amounts) -> Amounts {
        self.zip(other, self.spent + other.spent, u32::saturating_add)
    }

    pub fn minus(self, other: Amounts) -> Amounts {
        self.zip(other, self.spent - other.spent, u32::saturating_sub)
    }

    fn zip(self, other: Amounts, spent: Usd, join: fn(u32, u32) -> u32) -> Amounts {
        let ((_, own), (_, others)): ((Usd, [u32; 5]), (Usd, [u32; 5])) = (self.into(), other.into());
        (spent, std::array::from_fn(|index| join(own[index], others[index]))).into()
    }

    pub fn is_empty(&self) -> bool {
        *self == Amounts::default()
    }

    /// `None` if no cost is known.
    pub fn cost(&self) -> Option<Cost> {
        (self.charges > 0).then_some(Cost { amount: self.spent, is_estimate: self.estimates > 0 })
    }

    /// Whether agents worked, and none of their cost is known.
    pub fn is_cost_unknown(&self) -> bool {
        self.charges == 0 && self.calls_without_cost > 0
    }
}

/// The slots in which something happened, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Series(Vec<(Time, Amounts)>);

impl Series {
    pub fn add(&mut self, slot: Time, amounts: Amounts) {
        match self.0.binary_search_by_key(&slot, |(at, _)| *at) {
            Ok(index) => self.0[index].1 = self.0[index].1.plus(amounts),
            Err(index) => {
                // Most jobs have one slot, and a vector would make room for four.
                self.0.reserve_exact(usize::from(self.0.is_empty()));
                self.0.insert(index, (slot, amounts));
            }
        }
    }

    pub fn subtract(&mut self, slot: Time, amounts: Amounts) {
        if let Ok(index) = self.0.binary_search_by_key(&slot, |(at, _)| *at) {
            self.0[index].1 = self.0[index].1.minus(amounts);
            if self.0[index].1.is_empty() {
                self.0.remove(index);
            }
        }
    }

    pub fn merge(&mut self, other: &Series) {
        other.0.iter().for_each(|(slot, amounts)| self.add(*slot, *amounts));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The slots that start within the range.
    pub fn within(&self, range: &Range<Time>) -> &[(Time, Amounts)] {
        let before = |time: Time| self.0.partition_point(|(at, _)| *at < time);
        self.0.get(before(range.start)..before(range.end)).unwrap_or_default()
    }

    pub fn part(&self, range: &Range<Time>) -> Series {
        Series(self.within(range).to_vec())
    }

    pub fn sum(&self, range: &Range<Time>) -> Amounts {
        self.within(range).iter().fold(Amounts::default(), |sum, (_, amounts)| sum.plus(*amounts))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_slot_ages_as_the_moments_in_it_do(age in 0..30_000_000_i64, wait in 0..30_000_000_i64) {
            let (at, now) = (Time(1_780_000_000_000 - age), Time(1_780_000_000_000));
            let later = Time(now.0 + wait);
            prop_assert_eq!(slot(slot(at, now), later), slot(at, later));
            prop_assert_eq!(floor(slot(at, now), widest_slot(age / 1000 + 1)), floor(at, widest_slot(age / 1000 + 1)));
        }
    }
}
