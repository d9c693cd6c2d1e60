//! The messages that change the console's state, and the effects that it asks the runtime to perform.

use crossterm::event::Event;

use super::clipboard::Clip;
use super::search::Update;
use crate::domain::id::SessionId;
use crate::domain::view::comparison::whole::Comparison;
use crate::domain::view::plan::{Outcome, Plan, Progress, Request};
use crate::domain::view::search::Question;
use crate::domain::view::snapshot::{Snapshot, ViewRequest};
use crate::domain::view::writes::Radius;

/// Identifies one plan or one search, from its request to its outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub u64);

/// The runs of a comparison. Without a baseline, it is the last success of the run's job.
#[derive(Clone, Debug, PartialEq)]
pub struct Compared {
    pub baseline: Option<SessionId>,
    pub run: SessionId,
}

#[derive(Debug)]
pub enum Message {
    /// `seen` is the plan that was on screen when the input was read. No other plan can be confirmed by it.
    Input {
        event: Event,
        seen: Option<Ticket>,
    },
    Snapshot(Box<Snapshot>),
    /// No snapshot has arrived for several seconds.
    FeedSilent,
    Planned(Ticket, Result<Plan, String>),
    /// The writes of the session or incident with this id.
    Surveyed(String, Result<Radius, String>),
    Compared(Compared, Result<Box<Comparison>, String>),
    Found(Ticket, Box<Update>),
    Progress(Ticket, Progress),
    Finished(Ticket, Outcome),
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Asks that snapshots include these details from now on.
    Want(ViewRequest),
    Bell,
    Survey(String),
    Compare(Compared),
    /// Starts a search, in place of any that runs.
    Search(Ticket, Question),
    CancelSearch,
    Plan(Ticket, Request),
    Execute {
        ticket: Ticket,
        plan: Plan,
        reason: Option<String>,
    },
    Copy(Clip),
    Suspend,
    Quit,
}
