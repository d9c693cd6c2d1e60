//! Small pieces that several views share. Each pairs its colour with a symbol or a word.

use std::ops::Range;
use std::time::Duration;

use chrono::{DateTime, FixedOffset};

use super::Text;
use crate::console::keymap::{Action, Keymap};
use crate::console::theme::Role;
use crate::domain::text::duration;
use crate::domain::time::Time;
use crate::domain::view::plan::{Line, Outcome};
use crate::domain::view::snapshot::Snapshot;

/// Words after the symbol that stands for their role.
pub fn marked(role: Role, words: &str) -> Text {
    let symbol = match role {
        Role::Critical => "✖",
        Role::Warning => "▲",
        Role::Ok => "✔",
        _ => "·",
    };
    Text::of(role, format!("{symbol} {words}"))
}

/// A progress bar. It is empty only at zero, and full only when `part` reaches `whole`.
pub fn bar(part: u64, whole: u64, width: usize, role: Role) -> Text {
    let filled = match part {
        _ if part >= whole => width,
        0 => 0,
        _ => ((part as f64 / whole as f64 * width as f64).round() as usize).clamp(1, width - 1),
    };
    Text::of(role, "█".repeat(filled)).and(Role::Muted, "░".repeat(width - filled))
}

/// A figure against its limit, for a table's row. It is a line, so that those of neighbouring rows stay apart. It is
/// drawn to the nearest half column, and is full only when `part` reaches `whole`.
pub fn gauge(part: u64, whole: u64, width: usize, role: Role) -> Text {
    let halves = match part >= whole {
        true => 2 * width,
        false => ((part as f64 / whole as f64 * 2.0 * width as f64).round() as usize).min(2 * width - 1),
    };
    Text::of(role, "━".repeat(halves / 2) + &"╸".repeat(halves % 2))
        .and(Role::Muted, "·".repeat(width - halves.div_ceil(2)))
}

/// The role that shows how near a figure is to its limit.
pub fn pressure(part: u64, whole: u64) -> Role {
    match part as f64 / whole as f64 {
        ..0.8 => Role::Ok,
        ..1.0 => Role::Warning,
        _ => Role::Critical,
    }
}

/// The time elapsed since `time`, in whole seconds and at least one.
pub fn ago(time: Time, now: Time) -> String {
    duration(Duration::from_secs(now.since(time).as_secs().max(1)))
}

/// The time of day, or the date for another day.
pub fn clock(time: Time, snapshot: &Snapshot) -> String {
    let (then, now) = (local(time, snapshot), local(snapshot.now, snapshot));
    then.format(if then.date_naive() == now.date_naive() { "%H:%M:%S" } else { "%Y-%m-%d" }).to_string()
}

pub fn time_of_day(time: Time, snapshot: &Snapshot) -> String {
    local(time, snapshot).format("%H:%M:%S").to_string()
}

pub fn timestamp(time: Time, snapshot: &Snapshot) -> String {
    local(time, snapshot).format("%Y-%m-%d %H:%M:%S %:z").to_string()
}

fn local(time: Time, snapshot: &Snapshot) -> DateTime<FixedOffset> {
    let utc = time.utc();
    FixedOffset::east_opt(snapshot.utc_offset).map_or(utc.fixed_offset(), |offset| utc.with_timezone(&offset))
}

pub fn capitalised(words: &str) -> String {
    let mut chars = words.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

/// Which lines of a longer text are in sight.
pub fn extent(window: &Range<usize>, lines: usize) -> String {
    format!("lines {}-{} of {lines}", window.start + 1, window.end)
}

pub fn hint(keymap: &Keymap, action: Action, words: &str) -> Text {
    Text::of(Role::Key, keymap.key(action)).and(Role::Text, format!(" {words}"))
}

pub fn hints(keymap: &Keymap, hints: &[(Action, &str)]) -> Text {
    Text::spaced(hints.iter().map(|(action, words)| hint(keymap, *action, words)))
}

/// A labelled value, in line with others.
pub fn fact(label: &str, value: impl AsRef<str>) -> Text {
    Text::of(Role::Muted, format!("{label:<10}")).and(Role::Text, value)
}

pub fn plan_line(line: &Line) -> Text {
    Text::of(if matches!(line, Line::Warning(_)) { Role::Warning } else { Role::Text }, line.to_string())
}

pub fn outcome(outcome: &Outcome) -> Vec<Text> {
    let verdict = if outcome.verified { marked(Role::Ok, "Verified") } else { marked(Role::Critical, "Not verified") };
    [verdict, Text::of(Role::Strong, &outcome.summary)].into_iter().chain(outcome.lines.iter().map(plan_line)).collect()
}
