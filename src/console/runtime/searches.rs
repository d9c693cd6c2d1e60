//! Runs the console's search on a thread of its own, and cancels it when the next one starts.

use std::ops::ControlFlow;
use std::sync::mpsc::{self, RecvTimeoutError, Sender, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use super::{FRAME_INTERVAL, Wake};
use crate::backend::Backend;
use crate::console::message::{Message, Ticket};
use crate::console::search::{MAX_HITS, Stage, Update};
use crate::domain::view::search::Question;

/// How long a search waits for the next key. The fleet's waits longer, since a machine cannot be told to stop.
const LOCAL_DELAY: Duration = Duration::from_millis(20);
const FLEET_DELAY: Duration = Duration::from_millis(500);

/// A search that runs until this is dropped.
pub struct RunningSearch {
    _held: Sender<()>,
}

impl RunningSearch {
    pub fn start(backend: Backend, wake: Sender<Wake>, ticket: Ticket, question: Question) -> RunningSearch {
        let (held, dropped) = mpsc::channel();
        thread::spawn(move || {
            let delay = if matches!(backend, Backend::Fleet(_)) { FLEET_DELAY } else { LOCAL_DELAY };
            if dropped.recv_timeout(delay) == Err(RecvTimeoutError::Disconnected) {
                return;
            }
            let send = |update| _ = wake.send(Wake::Message(Message::Found(ticket, Box::new(update))));
            let mut due = Instant::now();
            let found = backend.reloaded().newest_hits(question, MAX_HITS, |found| {
                if dropped.try_recv() == Err(TryRecvError::Disconnected) {
                    return ControlFlow::Break(());
                }
                if Instant::now() >= due {
                    let stage = Stage::Running((found.progress.0 * 100).checked_div(found.progress.1));
                    send(Update { page: found.page(), stage, problems: Vec::new() });
                    due = Instant::now() + FRAME_INTERVAL;
                }
                ControlFlow::Continue(())
            });
            send(match found {
                Ok(found) => Update { page: found.all, stage: Stage::Done, problems: found.problems },
                Err(error) => Update {
                    page: Default::default(),
                    stage: Stage::Failed(format!("{error:#}")),
                    problems: Vec::new(),
                },
            });
        });
        RunningSearch { _held: held }
    }
}
