//! How a session really ended, as far as its record says.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::domain::event::usage::Source;
use crate::domain::event::{Event, Record};
use crate::domain::guard;
use crate::domain::state::session::Session;
use crate::domain::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    Failed,
    /// A guard or an operator stopped it at the time.
    Stopped,
    Unknown,
}

/// An outcome, and the evidence for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct End {
    pub outcome: Outcome,
    pub evidence: String,
    pub exit_status: Option<i32>,
}

impl End {
    pub(super) fn of(session: &Session, is_live: bool, last: &LastActivity) -> End {
        let ending = session.ended.as_ref().map(|(_, ending)| ending);
        let (exit_status, goal_met) = (ending.and_then(|it| it.status), ending.and_then(|it| it.goal_met));
        // A run reports its status, so only without one does the end of the conversation decide.
        let conversation = last.0.map(|(_, activity)| activity).filter(|_| session.opening.supervisor.is_none());
        let (outcome, evidence) = match (goal_met, &session.killed, exit_status, conversation) {
            (Some(true), ..) => (Outcome::Succeeded, "--done-when passed".to_owned()),
            (_, Some((_, by)), ..) => (Outcome::Stopped, format!("killed by {}", by.by())),
            _ if guard::is_stuck(session) => (Outcome::Failed, "its conversation was stuck".to_owned()),
            _ if guard::was_stopped(session) => (Outcome::Stopped, "it ran into a limit".to_owned()),
            (Some(false), ..) => (Outcome::Failed, "--done-when failed".to_owned()),
            (_, _, Some(0), _) => (Outcome::Succeeded, "exit status 0".to_owned()),
            (_, _, Some(status), _) => (Outcome::Failed, format!("exit status {status}")),
            (.., Some(Activity::Response)) => (Outcome::Succeeded, "it ends in an answer".to_owned()),
            _ if is_live => (Outcome::Unknown, "it still runs".to_owned()),
            (.., Some(Activity::ModelError)) => (Outcome::Failed, "it ends in a model error".to_owned()),
            _ => (Outcome::Unknown, "no end was recorded".to_owned()),
        };
        End { outcome, evidence, exit_status }
    }
}

#[derive(Clone, Copy, Debug)]
enum Activity {
    Call,
    Response,
    ModelError,
}

/// The latest thing that an agent did. A model response that no call follows is taken for its answer.
#[derive(Default)]
pub(super) struct LastActivity(Option<(Time, Activity)>);

impl LastActivity {
    pub fn see(&mut self, record: &Record) {
        let activity = match &record.event {
            Event::Call(call) if call.role.is_tool() => Activity::Call,
            Event::Observed(_) => Activity::Call,
            Event::Turn(turn) if turn.source != Source::Judge => Activity::Response,
            Event::ModelError(_) => Activity::ModelError,
            _ => return,
        };
        // Rows of a transcript may come after later records of the journal.
        if self.0.is_none_or(|(at, _)| record.at >= at) {
            self.0 = Some((record.at, activity));
        }
    }
}
