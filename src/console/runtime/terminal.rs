//! Takes the terminal over, and gives it back on every way out.

use std::io::{self, IsTerminal, Stdout};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use crossterm::{cursor, execute, style};
use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::{Terminal, TerminalOptions, Viewport};
use rustix::process::{Signal, kill_current_process_group};

use super::colours::BasicColours;
use crate::console::clipboard::Clip;

/// Whether the terminal is in raw mode. It is global, because the panic hook restores the terminal from any thread.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// A larger `COLUMNS` or `LINES` is a mistake, and its frame would not fit in memory.
const MAX_SET_SIZE: u16 = 1_000;

pub struct RawTerminal {
    /// Ratatui's own drop prints to stderr, which panics once the terminal has closed.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BasicColours<Stdout>>>>,
}

impl RawTerminal {
    /// `on_panic` is called after a panic in any thread has been printed on a restored terminal.
    pub fn take(on_panic: impl Fn() + Send + Sync + 'static) -> io::Result<RawTerminal> {
        // Log lines would garble the screen. With `2>FILE` they are kept.
        if io::stderr().is_terminal() {
            crate::log::redirect(|_| {});
        }
        let print = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            print(panic);
            on_panic();
        }));
        // The viewport is sized here, since ratatui would take a size of 0 at its word.
        let options = TerminalOptions { viewport: Viewport::Fixed(area()?) };
        let terminal = Terminal::with_options(CrosstermBackend::new(BasicColours::new(io::stdout())), options)?;
        let mut screen = RawTerminal { terminal: ManuallyDrop::new(terminal) };
        screen.take_again()?;
        Ok(screen)
    }

    pub fn draw(&mut self, paint: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        if IS_TAKEN.load(Ordering::SeqCst) {
            let area = area()?;
            if area != self.terminal.get_frame().area() {
                self.terminal.resize(area)?;
            }
            self.terminal.draw(|frame| paint(frame.buffer_mut()))?;
            crate::process::fault_injection::pass(b"a frame of the console");
        }
        Ok(())
    }

    pub fn copy(&self, clip: &Clip) -> io::Result<()> {
        execute!(io::stdout(), style::Print(clip.sequence()))
    }

    pub fn ring(&self) -> io::Result<()> {
        execute!(io::stdout(), style::Print('\x07'))
    }

    /// Stops the job as the terminal would have, and returns once it is continued.
    pub fn suspend(&mut self) -> io::Result<()> {
        give_back();
        // With no shell to continue the job the kernel ignores TSTP, where STOP would freeze it for good.
        kill_current_process_group(Signal::TSTP)?;
        self.take_again()
    }

    /// Sets the terminal up and clears it. This is needed after a stop too, since the shell changes its modes and
    /// content.
    pub fn take_again(&mut self) -> io::Result<()> {
        give_back();
        IS_TAKEN.store(true, Ordering::SeqCst);
        enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste)?;
        // `clear` would ask for the cursor's position, and the input thread would take the answer.
        self.terminal.resize(area()?)
    }
}

/// The terminal's size. A serial line or a container's terminal may report 0, and then `COLUMNS` and `LINES` count.
fn area() -> io::Result<Rect> {
    let (columns, rows) = crossterm::terminal::size()?;
    let chosen = |reported: u16, variable: &str, usual: u16| {
        let set = || std::env::var(variable).ok()?.trim().parse().ok().filter(|size| (1..=MAX_SET_SIZE).contains(size));
        if reported > 0 { reported } else { set().unwrap_or(usual) }
    };
    Ok(Rect::new(0, 0, chosen(columns, "COLUMNS", 80), chosen(rows, "LINES", 24)))
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        give_back();
    }
}

/// Restores the terminal. Errors are ignored, since they mean that it has closed.
fn give_back() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(io::stdout(), style::ResetColor, DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
        let _ = disable_raw_mode();
    }
}
