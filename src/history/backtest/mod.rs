//! The backtest: which past sessions another profile would have stopped. It only reads.
//!
//! Sessions are replayed one at a time, record by record. Only a row for each stopped or cut-short one is kept.

mod candidate;
mod outcome;
mod suggestion;

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

pub use self::candidate::Candidate;
use self::outcome::LastActivity;
pub use self::outcome::{End, Outcome};
pub use self::suggestion::{Change, Suggestion};
use super::sessions::Sessions;
use crate::domain::engine::replay::{Replay, Stop};
use crate::domain::event::policy::Policy;
use crate::domain::id::{MachineId, Name, SessionId};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::cost::Cost;
use crate::domain::view::filter::Filter;
use crate::domain::view::plan::Progress;
use crate::domain::view::summary::{Coverage, Summary};
use crate::store::{Context, clock, retention};

/// What to replay, and under which profile. It travels to the machines of a fleet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub profile: Candidate,
    /// Only the sessions that were active from this time on. Each is replayed from its start.
    pub since: Option<Time>,
    /// The terms of a filter on sessions.
    pub filter: String,
    /// Whether to work out the changes that spare the successes.
    pub suggests: bool,
}

/// A session that the profile would have stopped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stopped {
    pub id: SessionId,
    pub machine: Name,
    pub stop: Stop,
    pub end: End,
    /// What it really spent after the stop. `None` if nothing reported its cost.
    pub cost_after: Option<Cost>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub sessions: u64,
    pub stopped: u64,
}

/// How many sessions have each gap in their record.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Gaps {
    pub without_cost: u64,
    pub transcript_only: u64,
    pub with_lost_records: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Backtest {
    /// In the order of their stops.
    pub stopped: Vec<Stopped>,
    /// The sessions that were stopped at the time, and that the profile lets through for as long as they are recorded.
    pub cut_short: Vec<SessionId>,
    pub outcomes: BTreeMap<Outcome, Tally>,
    pub gaps: Gaps,
    /// Set when retention has removed sessions that may have been active in the period.
    pub removed_through: Option<Time>,
    pub suggestion: Suggestion,
}

impl Backtest {
    /// Replays the sessions of this machine. The `Sessions` tell what could not be read.
    pub fn of(context: &Context, question: &Question, show: &dyn Fn(Progress)) -> anyhow::Result<(Backtest, Sessions)> {
        let (policy, filter) = (question.profile.policy()?, Filter::parse::<Summary>(&question.filter)?);
        let mut sessions = Sessions::with_history_showing(context, show);
        let (mut chosen, now) = (sessions.ranked().to_vec(), clock::now());
        chosen.retain(|summary| Some(summary.active_at) >= question.since && filter.passes(&**summary, now));
        let removed_through = retention::removed_through(&context.state).filter(|at| Some(*at) >= question.since);
        let mut backtest = Backtest { removed_through, ..Backtest::default() };
        for (done, summary) in chosen.iter().enumerate() {
            show(Progress { step: "replaying sessions".to_owned(), done: done as u64, total: chosen.len() as u64 });
            if let Err(error) = backtest.add(&sessions, summary, question, &policy) {
                sessions.problems.insert(summary.id.to_string(), format!("cannot replay {}: {error:#}", summary.id));
            }
        }
        backtest.sort();
        Ok((backtest, sessions))
    }

    fn add(
        &mut self,
        sessions: &Sessions,
        summary: &Summary,
        question: &Question,
        policy: &Policy,
    ) -> anyhow::Result<()> {
        let id = &summary.id;
        let Some(Replayed { recorded, stop, last }) = replay(sessions, id, policy)? else { return Ok(()) };
        let end = End::of(&recorded, summary.is_live, &last);
        let tally = self.outcomes.entry(end.outcome).or_default();
        tally.sessions += 1;
        self.gaps.without_cost += u64::from(summary.cost.is_none());
        self.gaps.transcript_only += u64::from(summary.coverage == Coverage::Observed);
        self.gaps.with_lost_records += u64::from(recorded.dropped > 0);
        let Some(stop) = stop else {
            self.cut_short.extend((end.outcome == Outcome::Stopped).then(|| id.clone()));
            return Ok(());
        };
        tally.stopped += 1;
        if question.suggests && end.outcome == Outcome::Succeeded {
            let stop_under = |policy: &Policy| Ok(replay(sessions, id, policy)?.and_then(|replayed| replayed.stop));
            self.suggestion.merge(Suggestion::sparing(id, &recorded, &stop, &question.profile, &stop_under)?);
        }
        let cost_after = summary.cost.map(|cost| Cost { amount: recorded.spend.cost - stop.spent, ..cost });
        self.stopped.push(Stopped { id: id.clone(), machine: summary.machine.clone(), stop, end, cost_after });
        Ok(())
    }

    /// Adds a machine's backtest, with that machine's name in its ids.
    pub fn merge(&mut self, other: Backtest, machine: &MachineId) {
        let on_machine = |row: Stopped| Stopped { id: row.id.on(machine), machine: machine.as_str().into(), ..row };
        self.stopped.extend(other.stopped.into_iter().map(on_machine));
        self.cut_short.extend(other.cut_short.iter().map(|id| id.on(machine)));
        for (outcome, Tally { sessions, stopped }) in other.outcomes {
            let tally = self.outcomes.entry(outcome).or_default();
            (tally.sessions, tally.stopped) = (tally.sessions + sessions, tally.stopped + stopped);
        }
        self.gaps.without_cost += other.gaps.without_cost;
        self.gaps.transcript_only += other.gaps.transcript_only;
        self.gaps.with_lost_records += other.gaps.with_lost_records;
        self.removed_through = self.removed_through.max(other.removed_through);
        self.suggestion.merge(other.suggestion.on(machine));
        self.sort();
    }

    fn sort(&mut self) {
        self.stopped.sort_by(|a, b| (a.stop.at, &a.id).cmp(&(b.stop.at, &b.id)));
        self.cut_short.sort();
    }

    pub fn sessions(&self) -> u64 {
        self.outcomes.values().map(|tally| tally.sessions).sum()
    }

    pub fn tally(&self, outcome: Outcome) -> Tally {
        self.outcomes.get(&outcome).copied().unwrap_or_default()
    }

    /// What the stopped sessions spent after their stops, as far as that is known.
    pub fn cost_after(&self) -> Option<Cost> {
        Cost::total(self.stopped.iter().filter_map(|row| row.cost_after))
    }

    /// Such as "would have stopped 3 of 40 sessions (7.5%), and 1 of the 31 that succeeded".
    pub fn share_in_words(&self) -> String {
        let (stopped, all, successes) = (self.stopped.len(), self.sessions(), self.tally(Outcome::Succeeded));
        let share = 100.0 * stopped as f64 / all.max(1) as f64;
        let among_successes = match successes.sessions {
            0 => String::new(),
            sessions => format!(", and {} of the {sessions} that succeeded", successes.stopped),
        };
        let all = crate::domain::text::count(all, "session");
        format!("would have stopped {stopped} of {all} ({}%){among_successes}", (share * 10.0).round() / 10.0)
    }
}

struct Replayed {
    recorded: Session,
    stop: Option<Stop>,
    last: LastActivity,
}

/// `None` if the session has been removed since it was listed.
fn replay(sessions: &Sessions, id: &SessionId, policy: &Policy) -> io::Result<Option<Replayed>> {
    let (mut replay, mut last) = (Replay::under(policy.clone()), LastActivity::default());
    let recorded = sessions.replay(id, &mut |step| {
        last.see(step.record);
        replay.see(step.record, &step.verdict, step.session);
    })?;
    Ok(recorded.map(|recorded| Replayed { recorded, stop: replay.stop, last }))
}
