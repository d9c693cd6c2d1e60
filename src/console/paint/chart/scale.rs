//! A chart's vertical scale: the tightest one whose labels are round numbers.

use crate::domain::money::Usd;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// The units of `Usd`.
    Money,
    Count,
}

impl Unit {
    /// A value as the rest of the console writes it.
    pub fn exact(self, value: u64) -> String {
        match self {
            Unit::Money => Usd(value).to_string(),
            Unit::Count => value.to_string(),
        }
    }

    /// A round value in few characters.
    pub fn short(self, value: u64) -> String {
        let (sign, number) = match self {
            Unit::Money => ("$", Usd(value).dollars()),
            Unit::Count => ("", value as f64),
        };
        match number {
            1e6.. => format!("{sign}{}M", number / 1e6),
            1e3.. => format!("{sign}{}k", number / 1e3),
            // Money with a fraction has at least its cents.
            _ if number.fract() > 0.0 && value.is_multiple_of(10_000_000) => format!("{sign}{number:.2}"),
            _ => format!("{sign}{number}"),
        }
    }

    /// The smallest step between two labels.
    fn least_step(self) -> u64 {
        match self {
            Unit::Money => 100_000,
            Unit::Count => 1,
        }
    }
}

/// Every `rows_per_step` rows stand for `step` more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    step: u64,
    rows_per_step: usize,
}

impl Scale {
    /// A scale on which `highest` fits into `rows` rows.
    pub fn fitting(highest: u64, rows: usize, unit: Unit) -> Scale {
        let rows = rows.max(1);
        let of = |rows_per_step: usize| {
            // A lone label may be any short number. Several must be easy to count in.
            let tenths: &[u128] =
                if rows_per_step == rows { &[10, 15, 20, 25, 30, 40, 50, 60, 80] } else { &[10, 20, 25, 30, 40, 50] };
            let least = (u128::from(highest) * rows_per_step as u128).div_ceil(rows as u128);
            let steps = (0..20).flat_map(|power| tenths.iter().map(move |tenths| tenths * 10_u128.pow(power)));
            let mut steps = steps.filter(|tenths| tenths % (10 * u128::from(unit.least_step())) == 0);
            let step = steps.find(|tenths| tenths / 10 >= least).and_then(|tenths| u64::try_from(tenths / 10).ok());
            Scale { step: step.unwrap_or(u64::MAX), rows_per_step }
        };
        let choices = if rows < 4 { rows..=rows } else { rows.div_ceil(7).max(2)..=rows / 2 };
        let per_row = |scale: &Scale| scale.step as f64 / scale.rows_per_step as f64;
        choices.rev().map(of).min_by(|a, b| per_row(a).total_cmp(&per_row(b))).unwrap_or(of(rows))
    }

    /// A value's height in eighths of a row. Any value above zero has some.
    pub fn eighths(self, value: u64) -> usize {
        let exact = u128::from(value) * 8 * self.rows_per_step as u128;
        let rounded = (exact + u128::from(self.step / 2)) / u128::from(self.step);
        usize::try_from(rounded).unwrap_or(usize::MAX).max(usize::from(value > 0))
    }

    /// The value at the top of a row, if that row has a label. Rows count up from 0.
    pub fn label_at(self, row: usize) -> Option<u64> {
        let steps = ((row + 1) / self.rows_per_step) as u64;
        (row + 1).is_multiple_of(self.rows_per_step).then(|| self.step.saturating_mul(steps))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn labels(highest: u64, rows: usize, unit: Unit) -> Vec<String> {
        let scale = Scale::fitting(highest, rows, unit);
        (0..rows).filter_map(|row| scale.label_at(row)).map(|value| unit.short(value)).collect()
    }

    #[test]
    fn labels_are_round() {
        assert_eq!(labels(5_800_000, 3, Unit::Money), ["$0.006"]);
        assert_eq!(labels(470_000_000, 4, Unit::Money), ["$0.25", "$0.50"]);
        assert_eq!(labels(19_000_000_000, 8, Unit::Money), ["$10", "$20"]);
        assert_eq!(labels(1_400, 6, Unit::Count), ["500", "1k", "1.5k"]);
        assert_eq!(labels(1, 2, Unit::Count), ["1"]);
    }

    proptest! {
        #[test]
        fn the_data_fills_at_least_half_of_the_chart(highest in 10..u64::MAX / 4, shift in 0..60_u32, rows in 1..50_usize) {
            let highest = (highest >> shift).max(10);
            let eighths = Scale::fitting(highest, rows, Unit::Count).eighths(highest);
            prop_assert!((4 * rows..=8 * rows).contains(&eighths), "{eighths}");
        }
    }
}
