//! A progress bar on stderr, which is drawn only on a terminal.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use crate::domain::text::{prefix, printable};
use crate::domain::view::plan::Progress;

const WIDTH: u64 = 20;
/// With the bar and its counts, a line stays within 80 columns. A line that wraps cannot be erased.
const MAX_STEP_BYTES: usize = 40;
const REDRAW_AFTER: Duration = Duration::from_millis(50);
const ERASE_LINE: &str = "\r\x1b[K";

/// The bar is erased when this is dropped.
pub struct ProgressBar {
    is_on_terminal: bool,
    drawn_at: Cell<Option<Instant>>,
}

impl ProgressBar {
    pub fn new() -> ProgressBar {
        ProgressBar { is_on_terminal: io::stderr().is_terminal(), drawn_at: Cell::new(None) }
    }

    pub fn show(&self, Progress { step, done, total }: Progress) {
        let is_fresh = self.drawn_at.get().is_some_and(|at| at.elapsed() < REDRAW_AFTER);
        // Short steps are skipped only in a long series, since a step of a short one may take minutes.
        if !self.is_on_terminal || is_fresh && done > 0 && total > WIDTH {
            return;
        }
        self.drawn_at.set(Some(Instant::now()));
        let filled = "#".repeat((done.min(total) * WIDTH / total.max(1)) as usize);
        let (step, width) = (printable(prefix(&step, MAX_STEP_BYTES)), WIDTH as usize);
        _ = io::stderr().write_all(format!("{ERASE_LINE}[{filled:-<width$}] {done}/{total} {step}").as_bytes());
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        if self.drawn_at.get().is_some() {
            _ = io::stderr().write_all(ERASE_LINE.as_bytes());
        }
    }
}
