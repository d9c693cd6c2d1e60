//! Job control, and the terminal's state around an agent that may be killed in the middle of drawing.

use std::fs::File;
use std::io::{IsTerminal, Write};

use rustix::process::{WaitId, WaitIdOptions};
use rustix::termios::{self, OptionalActions, Termios};

use super::Signal;
use crate::domain::id::ProcessId;
use crate::log::OrLog;

/// Plain colours, a visible cursor, and no mouse, focus, paste or extended key reports.
const RESET_MODES: &[u8] = b"\x1b[0m\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[<u";
/// Leaving the alternate screen also moves the cursor to where it was saved. Entering first saves it for an agent
/// that never went there, and changes nothing for one that did.
const TO_MAIN_SCREEN: &[u8] = b"\x1b[?1049h\x1b[?1049l\r\n";

fn foreground_terminal() -> Option<File> {
    let terminal = File::options().read(true).write(true).open("/dev/tty").ok()?;
    (termios::tcgetpgrp(&terminal).ok()? == rustix::process::getpgrp()).then_some(terminal)
}

pub fn is_in_foreground() -> bool {
    foreground_terminal().is_some()
}

/// The terminal's settings at one moment.
pub struct Terminal(Termios);

impl Terminal {
    /// Reads the settings. `None` unless a person is at the keyboard.
    pub fn save() -> Option<Terminal> {
        let is_attended = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
        is_attended.then(|| termios::tcgetattr(std::io::stdin()).ok().map(Terminal))?
    }

    pub fn restore(&self) {
        if let Some(mut terminal) = foreground_terminal() {
            termios::tcsetattr(&terminal, OptionalActions::Now, &self.0).or_log("restore the terminal's settings");
            terminal.write_all(&[RESET_MODES, TO_MAIN_SCREEN].concat()).or_log("reset the screen");
        }
    }
}

/// Stops this process as Ctrl-Z does, after a wait has reported that its child stopped. Returns once both are continued.
pub fn stop_with(child: ProcessId) {
    _ = signal_hook::low_level::emulate_default_handler(Signal::TSTP.as_raw());
    // `fg` continues the child too. On a busy machine it may have stopped again by now, and must then stay stopped.
    let changes = WaitIdOptions::CONTINUED | WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let change = super::pid(child.pid).and_then(|pid| rustix::process::waitid(WaitId::Pid(pid), changes).ok()?);
    if change.is_none() {
        super::signal(child, Signal::CONT);
    }
}

/// Ends this process by a signal, since a shell leaves a loop on Ctrl-C only if the command died of it. Pid 1 cannot
/// die that way, so there this returns.
pub fn die_by(signal: Signal) {
    if std::process::id() != 1 {
        _ = signal_hook::low_level::emulate_default_handler(signal.as_raw());
    }
}
