//! Plans and actions run on their own threads, so that the screen stays live.

use std::io::Write;
use std::sync::mpsc::Sender;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use super::searches::RunningSearch;
use super::{FRAME_INTERVAL, Wake};
use crate::action::Act;
use crate::backend::Backend;
use crate::console::message::{Compared, Message, Ticket};
use crate::domain::text::printable;
use crate::domain::view::plan::{Outcome, Plan, Progress, Request};
use crate::domain::view::search::Question;
use crate::query::writes::WritesOf;

pub struct Jobs {
    backend: Backend,
    wake: Sender<Wake>,
    /// Actions whose outcome the operator has not been given. Each thread returns its result line.
    running: Vec<(Ticket, JoinHandle<String>)>,
    search: Option<RunningSearch>,
}

impl Jobs {
    pub fn new(backend: Backend, wake: Sender<Wake>) -> Jobs {
        Jobs { backend, wake, running: Vec::new(), search: None }
    }

    /// Planning changes nothing, so nobody waits for it at exit.
    pub fn plan(&self, ticket: Ticket, request: Request) {
        let (backend, wake) = (self.backend.clone(), self.wake.clone());
        thread::spawn(move || {
            let plan = backend.plan(&request).map_err(|error| format!("{error:#}"));
            let _ = wake.send(Wake::Message(Message::Planned(ticket, plan)));
        });
    }

    pub fn survey(&self, subject: String) {
        let (backend, wake) = (self.backend.clone(), self.wake.clone());
        thread::spawn(move || {
            let radius = backend.reloaded().look_up(&WritesOf(subject.clone())).map_err(|error| format!("{error:#}"));
            let _ = wake.send(Wake::Message(Message::Surveyed(subject, radius)));
        });
    }

    pub fn compare(&self, runs: Compared) {
        let (backend, wake) = (self.backend.clone(), self.wake.clone());
        thread::spawn(move || {
            let found = backend.reloaded().compare(runs.baseline.as_ref(), &runs.run);
            let found = found.map(Box::new).map_err(|error| format!("{error:#}"));
            let _ = wake.send(Wake::Message(Message::Compared(runs, found)));
        });
    }

    pub fn search(&mut self, ticket: Ticket, question: Question) {
        self.search = Some(RunningSearch::start(self.backend.clone(), self.wake.clone(), ticket, question));
    }

    pub fn cancel_search(&mut self) {
        self.search = None;
    }

    pub fn execute(&mut self, ticket: Ticket, plan: Plan, reason: Option<String>) {
        let (backend, wake) = (self.backend.clone(), self.wake.clone());
        let job = thread::spawn(move || {
            let mut reported: Option<(Instant, String)> = None;
            let mut report = |progress: Progress| {
                if reported.as_ref().is_none_or(|(at, step)| at.elapsed() >= FRAME_INTERVAL || *step != progress.step) {
                    reported = Some((Instant::now(), progress.step.clone()));
                    let _ = wake.send(Wake::Message(Message::Progress(ticket, progress)));
                }
            };
            let outcome = backend.execute(&plan, reason.as_deref(), &mut report).unwrap_or_else(|error| {
                Outcome::new(
                    false,
                    format!("Could not {} {}: {error:#}", plan.request.verb(), plan.request.target()),
                    Vec::new(),
                )
            });
            let summary = outcome.summary.clone();
            let _ = wake.send(Wake::Message(Message::Finished(ticket, outcome)));
            summary
        });
        self.running.push((ticket, job));
    }

    pub fn forget(&mut self, finished: Ticket) {
        self.running.retain(|(ticket, _)| *ticket != finished);
    }
}

/// Waits for the running actions, so that none is left half done, however the console ends.
impl Drop for Jobs {
    fn drop(&mut self) {
        // Not `eprintln`, which panics on a closed terminal.
        let say = |words: &str| _ = writeln!(std::io::stderr(), "mcpops: {}", printable(words));
        for (_, job) in self.running.drain(..) {
            if !job.is_finished() {
                say("waiting for a running action to finish");
            }
            if let Ok(summary) = job.join() {
                say(&summary);
            }
        }
    }
}
