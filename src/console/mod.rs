//! The terminal console. It sees snapshots, plans and outcomes only.
//!
//! Messages change the `state`, which answers with effects. `views` and `dialogs` draw that state with `paint`.
//! Only `runtime` touches the terminal, a clock or a thread, so the rest is tested with plain values.

mod alarm;
mod charts;
mod clipboard;
mod commands;
mod dialogs;
mod field;
mod filter;
mod keymap;
mod list;
mod lists;
mod message;
mod paint;
mod palette;
mod pause;
mod reader;
mod row_budgets;
mod runtime;
mod screen;
mod search;
mod sort;
mod state;
#[cfg(test)]
mod tests;
mod theme;
mod timeline;
mod views;

pub use self::runtime::Launch;
#[cfg(any(test, fuzzing))]
pub use {keymap::Keymap, paint::json::outline, theme::Theme};
