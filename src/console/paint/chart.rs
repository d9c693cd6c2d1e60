//! A small area chart. Every value above zero is visible, and a limit is a dotted line.

use super::Text;
use crate::console::theme::Role;

const EIGHTHS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

/// Draws one column for each value, top row first. The scale ends at the largest of the values, the limit and
/// `least_top`.
pub fn area(
    values: &[u64],
    limit: Option<u64>,
    least_top: u64,
    height: usize,
    role: impl Fn(u64) -> Role,
) -> Vec<Text> {
    let top = values.iter().copied().chain(limit).max().unwrap_or(0).max(least_top).max(1);
    let eighths = |value: u64| (u128::from(value) * 8 * height as u128).div_ceil(top.into()) as usize;
    let limit_row = limit.map(|limit| eighths(limit).saturating_sub(1) / 8);
    let line = |row: usize| {
        values.iter().fold(Text::default(), |line, value| match eighths(*value).saturating_sub(8 * row).min(8) {
            0 if limit_row == Some(row) => line.and(Role::Muted, "╌"),
            0 if row == 0 => line.and(Role::Muted, "_"),
            filled => line.and(role(*value), EIGHTHS[filled]),
        })
    };
    (0..height).rev().map(line).collect()
}
