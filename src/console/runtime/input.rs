//! The threads that wait for keys, for signals and for the terminal to close. They end with the process.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread;
use std::time::Duration;

use crossterm::event::{self, Event};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::Wake;
use crate::console::message::{Message, Ticket};

/// More keys than a person types between two reads.
const LONG_BURST: usize = 100;

pub fn watch_signals(wake: Sender<Wake>) -> io::Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGCONT])?;
    thread::spawn(move || {
        for signal in signals.forever() {
            let _ = wake.send(if signal == SIGCONT { Wake::Continued } else { Wake::Signal(signal) });
        }
    });
    Ok(())
}

/// Reports a closed terminal as HUP. Only the session leader is sure to get that signal, and crossterm would read the
/// closed terminal for ever.
pub fn watch_hangup(wake: Sender<Wake>) {
    thread::spawn(move || {
        let stdout = io::stdout();
        let mut terminal = [PollFd::new(&stdout, PollFlags::empty())];
        while poll(&mut terminal, None) == Err(rustix::io::Errno::INTR) {}
        if terminal[0].revents().intersects(PollFlags::HUP | PollFlags::ERR) {
            let _ = wake.send(Wake::Signal(SIGHUP));
        }
    });
}

/// Marks each input with the plan that was on screen when it arrived.
pub fn watch_keys(wake: Sender<Wake>, on_screen: Arc<Mutex<Option<Ticket>>>) {
    thread::spawn(move || {
        let (mut seen, mut has_backlog) = (None, false);
        while let Ok(first) = event::read() {
            if !has_backlog {
                seen = *on_screen.lock();
            }
            // A burst is read to its end before any of it is acted on, so that its later keys cannot confirm a dialog
            // that its earlier keys opened.
            let burst: Vec<Event> = std::iter::once(first).chain(std::iter::from_fn(waiting_event)).collect();
            // Crossterm leaves the rest of a very long burst unread until the next key comes.
            has_backlog =
                rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|bytes| bytes > 0) && burst.len() > LONG_BURST;
            for event in burst {
                let _ = wake.send(Wake::Message(Message::Input { event, seen }));
            }
        }
        let _ = wake.send(Wake::Signal(SIGHUP));
    });
}

fn waiting_event() -> Option<Event> {
    event::poll(Duration::ZERO).ok()?.then(event::read)?.ok()
}
