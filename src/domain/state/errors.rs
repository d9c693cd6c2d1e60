//! Recent errors: how many fall in the window, and which ones keep repeating.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::conversation::is_same_model;
use super::last_errors::LastErrors;
use crate::domain::event::ToolRef;
use crate::domain::event::usage::ErrorClass;
use crate::domain::id::{EntryId, Fingerprint, Name};
use crate::domain::time::Time;

/// Bounds memory when an agent invents tool names.
const MAX_STREAKS: usize = 256;
/// Bounds the alerts, since one bad key fails every tool of its server.
const MAX_DENIALS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Origin {
    Tool(ToolRef),
    Model(Name),
}

impl Origin {
    pub fn tool(&self) -> Option<&ToolRef> {
        match self {
            Origin::Tool(tool) => Some(tool),
            Origin::Model(_) => None,
        }
    }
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

/// One failed call or model request.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub entry: EntryId,
    pub class: ErrorClass,
    pub fingerprint: Fingerprint,
    pub at: Time,
    /// When the request was sent and answered: journal positions for a tool, and times for a model.
    pub asked: i64,
    pub answered: i64,
}

/// Identical errors from one origin, with no success from it in between.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Streak {
    pub latest: Failure,
    /// When each error in the window came.
    pub times: VecDeque<Time>,
}

/// Rate limit, auth or billing errors from one origin, with no success from it since.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Denial {
    pub origin: Origin,
    pub class: ErrorClass,
    pub count: u64,
    pub entry: EntryId,
    pub at: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Errors {
    pub total: u64,
    pub last: LastErrors,
    recent: VecDeque<Time>,
    #[serde(with = "crate::domain::pairs")]
    streaks: BTreeMap<Origin, Streak>,
    denials: Vec<Denial>,
}

impl Errors {
    pub fn count(&mut self, at: Time, window: Duration) {
        self.total += 1;
        push_within(&mut self.recent, at, window);
    }

    pub fn note_denial(&mut self, origin: Origin, class: ErrorClass, entry: EntryId, at: Time) {
        if !matches!(class, ErrorClass::RateLimit | ErrorClass::Auth | ErrorClass::Billing) {
            return;
        }
        let earlier = self.denials.extract_if(.., |denial| denial.origin == origin && denial.class == class).next();
        if self.denials.len() >= MAX_DENIALS {
            // A rate limit ends by itself, so it is the first to be dropped.
            let passing = self.denials.iter().position(|denial| denial.class.is_transient());
            self.denials.remove(passing.unwrap_or(0));
        }
        self.denials.push(Denial { origin, class, count: earlier.map_or(0, |denial| denial.count) + 1, entry, at });
    }

    pub fn denials(&self) -> &[Denial] {
        &self.denials
    }

    pub fn extend_streak(&mut self, origin: Origin, failure: Failure, window: Duration) {
        match self.streaks.get_mut(&origin) {
            Some(streak) if streak.latest.fingerprint == failure.fingerprint => {
                // A call made before the last error arrived is no retry, so calls in flight together count once.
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
        self.denials.retain(|denial| denial.origin != *origin);
    }

    pub fn end_model_streaks(&mut self, answered: &str) {
        self.last.model_succeeded(answered);
        let is_answered = |origin: &Origin| matches!(origin, Origin::Model(asked) if is_same_model(asked, answered));
        self.streaks.retain(|origin, _| !is_answered(origin));
        self.denials.retain(|denial| !is_answered(&denial.origin));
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
