//! The console's main loop, and all of its I/O: it waits, updates the state, runs effects and draws.

mod colours;
mod input;
mod jobs;
mod searches;
mod terminal;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use parking_lot::Mutex;

use self::jobs::Jobs;
use self::terminal::RawTerminal;
use super::keymap::Keymap;
use super::message::{Effect, Message, Ticket};
use super::state::Console;
use super::theme::Theme;
use super::views;
use crate::backend::{Backend, Following, ViewSender};
use crate::config::Config;
use crate::domain::view::snapshot::Snapshot;
use crate::store::Context;

/// The shortest time between two frames that show new data. A key press is drawn at once.
const FRAME_INTERVAL: Duration = Duration::from_millis(33);
/// A snapshot comes every second, so after this long without one the screen is out of date.
const STALE_AFTER: Duration = Duration::from_secs(5);
const PANIC_STATUS: u8 = 101;

/// The console's validated settings.
pub struct Launch {
    keymap: Keymap,
    theme: Theme,
    is_read_only: bool,
}

#[allow(clippy::large_enum_variant, reason = "most wakes are messages, and few wait at a time")]
enum Wake {
    Message(Message),
    /// The slot for the newest snapshot has been filled.
    Snapshot,
    Continued,
    Signal(i32),
    Panicked,
}

struct Loop {
    console: Console,
    theme: Theme,
    woken: Receiver<Wake>,
    newest: Arc<Mutex<Option<Snapshot>>>,
    on_screen: Arc<Mutex<Option<Ticket>>>,
    fed_at: Instant,
    // Dropped in this order: the terminal is given back before running actions are waited for.
    screen: RawTerminal,
    jobs: Jobs,
    send_view: ViewSender,
}

impl Launch {
    /// Reads the keys and the theme. Only the console and `doctor` do, so that a mistake in them stops no agent.
    pub fn configure(config: &Config, theme: Option<&str>, is_read_only: bool) -> anyhow::Result<Launch> {
        let keymap = Keymap::rebound(&config.console.rebindings)?;
        let theme = theme.or(config.console.theme.as_deref()).unwrap_or("dark");
        let theme = Theme::load(theme)?.fitted(|name| std::env::var(name).ok());
        Ok(Launch { keymap, theme, is_read_only })
    }

    /// Like `configure`, and also checks for a terminal. Every error is a usage error.
    pub fn check(config: &Config, theme: Option<&str>, is_read_only: bool) -> anyhow::Result<Launch> {
        let launch = Launch::configure(config, theme, is_read_only)?;
        let instead = "use `mcpops sessions` or `mcpops tail` in scripts, and `ssh -t` from another machine";
        anyhow::ensure!(io::stdout().is_terminal(), "the console needs a terminal, and stdout is not one; {instead}");
        anyhow::ensure!(io::stdin().is_terminal(), "the console needs a terminal, and stdin is not one; {instead}");
        Ok(launch)
    }

    /// Returns, with the terminal restored, when the operator quits or a signal says so.
    pub fn run(self, context: Context, is_fleet: bool) -> anyhow::Result<ExitCode> {
        let backend = match is_fleet {
            true => Backend::fleet(&context, Following::Everything, self.is_read_only)?,
            false => Backend::local(context, self.is_read_only),
        };
        let (wake, woken) = mpsc::channel();
        input::watch_signals(wake.clone()).context("cannot watch for signals")?;
        let on_panic = wake.clone();
        let screen =
            RawTerminal::take(move || _ = on_panic.send(Wake::Panicked)).context("cannot set up the terminal")?;
        let on_screen = Arc::default();
        input::watch_keys(wake.clone(), Arc::clone(&on_screen));
        input::watch_hangup(wake.clone());

        // One slot rather than a queue: snapshots must not pile up behind a slow terminal.
        let newest = Arc::new(Mutex::new(None));
        let (slot, on_snapshot) = (Arc::clone(&newest), wake.clone());
        let send_view = backend.follow(move |snapshot| {
            if slot.lock().replace(snapshot).is_none() {
                let _ = on_snapshot.send(Wake::Snapshot);
            }
        });
        let jobs = Jobs::new(backend, wake);
        let (console, fed_at) = (Console::new(self.keymap, self.is_read_only), Instant::now());
        let mut main = Loop { console, theme: self.theme, woken, newest, on_screen, fed_at, screen, jobs, send_view };
        main.run().context("cannot draw on the terminal")
    }
}

impl Loop {
    fn run(&mut self) -> io::Result<ExitCode> {
        // When the next frame is due. There is none while nothing has changed.
        let mut due = Some(Instant::now() + FRAME_INTERVAL);
        let mut drawn_at = Instant::now() - FRAME_INTERVAL;
        loop {
            let deadline = due.or((!self.console.is_stale).then(|| self.fed_at + STALE_AFTER));
            let max_wait = deadline.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            let first = match self.woken.recv_timeout(max_wait) {
                Ok(wake) => Some(wake),
                Err(_) => due.is_none().then_some(Wake::Message(Message::FeedSilent)),
            };
            for wake in first.into_iter().chain(self.woken.try_iter()).collect::<Vec<_>>() {
                let can_wait = matches!(wake, Wake::Snapshot | Wake::Message(Message::Progress(..)));
                let wanted = if can_wait { drawn_at + FRAME_INTERVAL } else { drawn_at };
                due = Some(due.map_or(wanted, |due| due.min(wanted)));
                if let Some(status) = self.handle(wake)? {
                    return Ok(status);
                }
            }
            if due.take_if(|due| *due <= Instant::now()).is_some() {
                self.screen.draw(|buffer| {
                    let question = views::draw(&self.console, &self.theme, buffer);
                    *self.on_screen.lock() = question;
                })?;
                drawn_at = Instant::now();
            }
        }
    }

    /// The exit status, if the console is to end.
    fn handle(&mut self, wake: Wake) -> io::Result<Option<ExitCode>> {
        let message = match wake {
            Wake::Message(message) => message,
            Wake::Snapshot => {
                let Some(snapshot) = self.newest.lock().take() else { return Ok(None) };
                self.fed_at = Instant::now();
                Message::Snapshot(Box::new(snapshot))
            }
            Wake::Continued => return self.screen.take_again().map(|()| None),
            Wake::Signal(signal) => return Ok(Some(ExitCode::from(128 + signal as u8))),
            Wake::Panicked => return Ok(Some(ExitCode::from(PANIC_STATUS))),
        };
        if let Message::Finished(ticket, _) = &message {
            self.jobs.forget(*ticket);
        }
        for effect in self.console.update(message) {
            match effect {
                Effect::Want(view_request) => (self.send_view)(view_request),
                Effect::Bell => self.screen.ring()?,
                Effect::Survey(subject) => self.jobs.survey(subject),
                Effect::Compare(runs) => self.jobs.compare(runs),
                Effect::Search(ticket, question) => self.jobs.search(ticket, question),
                Effect::CancelSearch => self.jobs.cancel_search(),
                Effect::Plan(ticket, request) => self.jobs.plan(ticket, request),
                Effect::Execute { ticket, plan, reason } => self.jobs.execute(ticket, plan, reason),
                Effect::Copy(clip) => self.screen.copy(&clip)?,
                Effect::Suspend => {
                    *self.on_screen.lock() = None;
                    self.screen.suspend()?;
                }
                Effect::Quit => return Ok(Some(ExitCode::SUCCESS)),
            }
        }
        Ok(None)
    }
}
