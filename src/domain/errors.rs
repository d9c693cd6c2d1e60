//! Recent errors: how many fall in the window, and which ones keep repeating.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::conversation::is_same_model;
use super::event::ToolRef;
use super::id::{EntryId, Fingerprint, Name};
use super::time::Time;
use super::usage::ErrorClass;

/// Bounds memory when an agent invents tool names.
const MAX_STREAKS: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Tool(ToolRef),
    Model(Name),
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Origin::Tool(tool) => tool.fmt(f),
            Origin::Model(model) if model.is_empty() => f.write_str("the model API"),
            Origin::Model(model) => write!(f, "model {model}"),
        }
    }
}

/// One failure, as a streak sees it.
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub entry: EntryId,
    pub class: ErrorClass,
    pub fingerprint: Fingerprint,
    pub at: Time,
    /// When it was asked and answered, on any scale that only grows for its origin.
    pub asked: i64,
    pub answered: i64,
}

/// Identical errors from one origin, with no success from it in between.
#[derive(Clone, Debug)]
pub struct Streak {
    pub latest: Failure,
    /// When each came, within the window.
    pub times: VecDeque<Time>,
}

#[derive(Clone, Debug, Default)]
pub struct Errors {
    pub total: u64,
    recent: VecDeque<Time>,
    streaks: BTreeMap<Origin, Streak>,
}

impl Errors {
    pub fn count(&mut self, at: Time, window: Duration) {
        self.total += 1;
        push_within(&mut self.recent, at, window);
    }

    pub fn extend_streak(&mut self, origin: Origin, failure: Failure, window: Duration) {
        match self.streaks.get_mut(&origin) {
            Some(streak) if streak.latest.fingerprint == failure.fingerprint => {
                // Asked before the last error was seen, so it is no retry: calls in flight together count once.
                if failure.asked >= streak.latest.answered {
                    push_within(&mut streak.times, failure.at, window);
                    streak.latest = failure;
                }
            }
            _ => {
                if self.streaks.len() >= MAX_STREAKS {
                    self.streaks
                        .retain(|_, streak| failure.at.since(streak.latest.at) < window && streak.times.len() > 1);
                }
                self.streaks.insert(origin, Streak { latest: failure, times: VecDeque::from([failure.at]) });
            }
        }
    }

    pub fn end_streak(&mut self, origin: &Origin) {
        self.streaks.remove(origin);
    }

    pub fn end_model_streaks(&mut self, answered: &str) {
        self.streaks.retain(|origin, _| !matches!(origin, Origin::Model(asked) if is_same_model(asked, answered)));
    }

    pub fn streaks(&self) -> impl Iterator<Item = (&Origin, &Streak)> {
        self.streaks.iter()
    }

    /// The times of the errors in the window that ends now.
    pub fn within(&self, window: Duration, now: Time) -> impl Iterator<Item = Time> {
        self.recent.iter().copied().filter(move |at| now.since(*at) < window)
    }
}

fn push_within(times: &mut VecDeque<Time>, at: Time, window: Duration) {
    // The distance counts in both directions, or a clock that jumped back would hold old errors for ever.
    let is_stale = |old: &mut Time| at.since(*old).max(old.since(at)) >= window;
    while times.pop_front_if(is_stale).is_some() {}
    times.push_back(at);
}
