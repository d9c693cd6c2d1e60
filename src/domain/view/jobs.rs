//! The jobs as rows: each with its recent runs, its last success, and what a run of it usually takes.
//!
//! They travel between the machines of a fleet. A new field needs a default, and no name may change.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cost::Cost;
use super::summary::Summary;
use crate::domain::event::detection::{Kind, Severity};
use crate::domain::event::{NotStarted, RunOutcome};
use crate::domain::id::{MachineId, RunId, SessionId, TenantId};
use crate::domain::money::Usd;
use crate::domain::state::job::JobKey;
use crate::domain::time::Time;

/// How many runs a job lists, and how many successes its usual figures come from.
const RECENT_RUNS: usize = 20;
/// With fewer successes than this to compare with, no run is marked.
const LEAST_TO_COMPARE: u64 = 3;
/// A figure is unusual if it is this many times the usual one, or that fraction of it, and also differs by the least
/// amount below. The second condition keeps small jobs from being marked for noise.
const UNUSUAL_FACTOR: u64 = 3;
const LEAST_COST_DIFFERENCE: Usd = Usd(5_000_000);
const LEAST_CALLS_DIFFERENCE: u64 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobView {
    pub name: SessionId,
    /// Each tenant that uses the name has a job of its own.
    pub tenant: Option<TenantId>,
    /// Its recent runs in the order in which they ended, and then any that still goes on.
    pub runs: Vec<Run>,
    /// How many of its runs are kept.
    pub kept_runs: u64,
    /// The figures of its successes, without its last run.
    pub usual: Option<Usual>,
    pub last_success: Option<Time>,
    /// The outcome of its latest run, if retention has removed that one.
    #[serde(default)]
    pub removed_outcome: Option<RunOutcome>,
    pub expect_every: Option<Duration>,
    /// When the next success is due.
    pub due_at: Option<Time>,
    pub is_overdue: bool,
    pub is_in_restart_loop: bool,
    pub has_rerun_command: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: SessionId,
    pub run_id: RunId,
    pub is_live: bool,
    pub outcome: Option<RunOutcome>,
    pub exit_status: Option<i32>,
    pub not_started: Option<NotStarted>,
    pub started_at: Time,
    pub duration: Duration,
    /// Its calls, MCP and built-in.
    pub calls: u64,
    pub cost: Option<Cost>,
    pub has_unusual_cost: bool,
    pub has_unusual_calls: bool,
    /// Most of its calls were denied, or a budget refused one of its jobs.
    pub was_denied: bool,
}

/// The medians of a job's recent successes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usual {
    pub runs: u64,
    pub cost: Option<Cost>,
    pub calls: u64,
    pub duration: Duration,
}

impl JobView {
    /// A job as its sessions show it. What the config and the job's record add is left empty.
    pub fn new(name: SessionId, mut sessions: Vec<&Summary>, now: Time) -> JobView {
        sessions.sort_by_key(|it| (is_going(it), it.ended_at.unwrap_or(it.active_at), it.started_at));
        let succeeded = || sessions.iter().rev().filter(|it| it.outcome == Some(RunOutcome::Succeeded));
        let successes: Vec<Run> = succeeded().take(RECENT_RUNS + 1).map(|it| Run::of(it, now)).collect();
        let usual_for = |run: &Run| Usual::of(successes.iter().filter(|other| other.run_id != run.run_id));
        let recent = sessions[sessions.len().saturating_sub(RECENT_RUNS)..].iter().map(|it| Run::of(it, now));
        let mut job = JobView {
            name,
            tenant: sessions.last().and_then(|last| last.tenant.clone()),
            runs: recent.map(|run| run.clone().compared_with(usual_for(&run))).collect(),
            kept_runs: sessions.len() as u64,
            usual: None,
            last_success: succeeded().find_map(|it| it.ended_at),
            removed_outcome: None,
            expect_every: None,
            due_at: None,
            is_overdue: false,
            is_in_restart_loop: false,
            has_rerun_command: false,
        };
        job.usual = job.last_run().and_then(usual_for);
        job
    }

    /// What identifies it on its machine.
    pub fn key(&self) -> JobKey {
        JobKey { name: self.name.local(), tenant: self.tenant.clone() }
    }

    /// How a command names it: `NAME+TENANT`, or `NAME` if it has no tenant. In a fleet it starts with `MACHINE/`.
    pub fn id(&self) -> SessionId {
        let id = self.key().id();
        self.name.machine().map_or_else(|| id.clone(), |machine| id.on(&machine))
    }

    /// The same job with `MACHINE/ID` names.
    pub fn on(mut self, machine: &MachineId) -> JobView {
        for id in self.runs.iter_mut().map(|run| &mut run.id).chain([&mut self.name]) {
            *id = id.on(machine);
        }
        self
    }

    /// The latest run that was started. A refused start has no figures to compare.
    pub fn last_run(&self) -> Option<&Run> {
        self.runs.iter().rfind(|run| run.not_started.is_none())
    }

    /// The remarks on its latest run, for a row that shows the figures of `last_run`.
    pub fn note(&self) -> String {
        if self.removed_outcome.is_some() {
            return "retention has removed its latest run".to_owned();
        }
        let Some(latest) = self.runs.last() else { return String::new() };
        let shows_other = latest.not_started.is_some() && self.last_run().is_some();
        latest.remarks().join(", ") + if shows_other { "; the figures are an earlier run's" } else { "" }
    }

    /// The latest outcome that is known.
    pub fn last_outcome(&self) -> Option<RunOutcome> {
        self.removed_outcome.or_else(|| self.runs.iter().rev().find_map(|run| run.outcome))
    }

    pub fn last_cost(&self) -> Option<Usd> {
        Some(self.last_run()?.cost?.amount)
    }

    pub fn is_running(&self) -> bool {
        self.runs.last().is_some_and(|run| run.is_live)
    }

    /// One word, and how bad that is. `None` is healthy.
    pub fn status(&self) -> (&'static str, Option<Severity>) {
        match self.runs.last() {
            _ if self.is_in_restart_loop => ("restart_loop", Some(Severity::Critical)),
            _ if self.is_overdue => ("missed", Some(Severity::Critical)),
            _ if let Some(outcome) = self.removed_outcome => status_of(outcome),
            Some(run) => run.status(),
            None if self.last_success.is_some() => ("ok", None),
            None => ("no_runs", Some(Severity::Info)),
        }
    }

    /// Sorts worst first, then by name and tenant.
    pub fn rank(&self) -> impl Ord + use<> {
        (std::cmp::Reverse(self.status().1), self.name.clone(), self.tenant.clone())
    }
}

fn status_of(outcome: RunOutcome) -> (&'static str, Option<Severity>) {
    match outcome {
        RunOutcome::Succeeded => ("ok", None),
        RunOutcome::Failed => ("failed", Some(Severity::Critical)),
        RunOutcome::Stopped => ("stopped", Some(Severity::Warning)),
    }
}

/// Whether the run has yet to turn out. A killed job stays live for as long as the tap that it shares.
fn is_going(session: &Summary) -> bool {
    session.is_live && session.outcome.is_none()
}

impl Run {
    fn of(session: &Summary, now: Time) -> Run {
        let (session, is_live) = (&*session.with_jobs(), is_going(session));
        Run {
            id: session.id.clone(),
            run_id: session.run_id.clone(),
            is_live,
            outcome: session.outcome,
            exit_status: session.exit_status,
            not_started: session.not_started,
            started_at: session.started_at,
            duration: session
                .ended_at
                .unwrap_or(if is_live { now } else { session.active_at })
                .since(session.started_at),
            calls: session.iterations + session.builtin_calls,
            cost: session.cost,
            has_unusual_cost: false,
            has_unusual_calls: false,
            was_denied: session.findings.iter().any(|finding| finding.detection.kind == Kind::CallsDenied),
        }
    }

    fn compared_with(self, usual: Option<Usual>) -> Run {
        let Some(usual) = usual.filter(|usual| usual.runs >= LEAST_TO_COMPARE) else { return self };
        // A run that was cut short, or still goes on, is expected to have done less.
        let is_whole = self.outcome == Some(RunOutcome::Succeeded);
        let is_far = |own: u64, usual: u64, least: u64| {
            let (low, high) = (own.min(usual), own.max(usual));
            (is_whole || own > usual) && high >= low.saturating_mul(UNUSUAL_FACTOR) && high - low >= least
        };
        let is_cost_far = |(own, usual): (Cost, Cost)| is_far(own.amount.0, usual.amount.0, LEAST_COST_DIFFERENCE.0);
        Run {
            has_unusual_cost: self.cost.zip(usual.cost).is_some_and(is_cost_far),
            has_unusual_calls: is_far(self.calls, usual.calls, LEAST_CALLS_DIFFERENCE),
            ..self
        }
    }

    pub fn is_unusual(&self) -> bool {
        self.has_unusual_cost || self.has_unusual_calls
    }

    /// One word, and how bad that is. `None` is healthy.
    pub fn status(&self) -> (&'static str, Option<Severity>) {
        match self.outcome {
            Some(outcome @ (RunOutcome::Failed | RunOutcome::Stopped)) => status_of(outcome),
            None if self.is_live => ("running", self.is_unusual().then_some(Severity::Warning)),
            None => ("unknown", Some(Severity::Warning)),
            _ if self.was_denied => ("denied", Some(Severity::Warning)),
            _ if self.is_unusual() => ("unusual", Some(Severity::Warning)),
            Some(outcome) => status_of(outcome),
        }
    }

    /// Its character in a strip of outcomes.
    pub fn symbol(&self) -> &'static str {
        match self.outcome {
            Some(RunOutcome::Succeeded) if self.was_denied || self.is_unusual() => "▲",
            Some(RunOutcome::Succeeded) => "✔",
            Some(RunOutcome::Failed) => "✖",
            Some(RunOutcome::Stopped) => "■",
            None if self.is_live => "●",
            None => "?",
        }
    }

    /// What its figures do not say: why it did not start, its exit status, and what is unusual.
    pub fn remarks(&self) -> Vec<String> {
        let status = self.exit_status.filter(|status| *status != 0).map(|status| format!("exit status {status}"));
        let marks = [
            (self.was_denied, "calls denied"),
            (self.has_unusual_cost, "unusual cost"),
            (self.has_unusual_calls, "unusual number of calls"),
        ];
        let marks = marks.into_iter().filter(|(holds, _)| *holds).map(|(_, words)| words.to_owned());
        self.not_started
            .map(|why| format!("not started: {}", why.in_words()))
            .or(status)
            .into_iter()
            .chain(marks)
            .collect()
    }
}

impl Usual {
    fn of<'a>(successes: impl Iterator<Item = &'a Run>) -> Option<Usual> {
        let runs: Vec<&Run> = successes.take(RECENT_RUNS).collect();
        Some(Usual {
            runs: runs.len() as u64,
            cost: median(runs.iter().filter_map(|run| run.cost), |cost| cost.amount),
            calls: median(runs.iter().map(|run| run.calls), |calls| *calls)?,
            duration: median(runs.iter().map(|run| run.duration), |duration| *duration)?,
        })
    }
}

/// The middle value, or the lower of the two in the middle.
fn median<T: Copy, Key: Ord>(values: impl Iterator<Item = T>, key: impl Fn(&T) -> Key) -> Option<T> {
    let mut values: Vec<T> = values.collect();
    values.sort_by_key(key);
    values.get(values.len().checked_sub(1)? / 2).copied()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::event::RunOutcome::{Failed, Succeeded};
    use crate::domain::state::session::Session;
    use crate::domain::view::summary::Outside;

    /// A job whose runs had these outcomes, calls and costs in cents.
    fn job(runs: &[(RunOutcome, u64, u64)]) -> JobView {
        let summary = |((outcome, iterations, cents), number): (&(RunOutcome, u64, u64), i64)| Summary {
            outcome: Some(*outcome),
            iterations: *iterations,
            cost: Some(Cost { amount: Usd(cents * 10_000_000), is_estimate: false }),
            ended_at: Some(Time(number)),
            ..Summary::new(format!("job.{number}").parse().unwrap(), &Session::default(), &Outside::default())
        };
        let sessions: Vec<Summary> = runs.iter().zip(1..).map(summary).collect();
        JobView::new("job".parse().unwrap(), sessions.iter().rev().collect(), Time(100))
    }

    fn strip(job: &JobView) -> String {
        job.runs.iter().map(Run::symbol).collect()
    }

    #[test]
    fn a_run_is_marked_only_when_it_is_far_from_enough_successes() {
        let usual = [(Succeeded, 10, 30), (Succeeded, 12, 28), (Succeeded, 9, 35)];
        let marks = |last| {
            let run = job(&[&usual[..], &[last]].concat()).runs.pop().unwrap();
            (run.has_unusual_calls, run.has_unusual_cost)
        };
        assert_eq!(marks((Succeeded, 20, 60)), (false, false));
        assert_eq!(marks((Succeeded, 40, 30)), (true, false));
        assert_eq!(marks((Succeeded, 10, 470)), (false, true));
        assert_eq!(marks((Succeeded, 0, 1)), (true, true));
        assert_eq!(marks((Failed, 0, 1)), (false, false));
        assert_eq!(marks((Failed, 90, 470)), (true, true));
        assert_eq!(strip(&job(&[(Succeeded, 10, 30), (Succeeded, 90, 470)])), "✔✔");
        assert_eq!(strip(&job(&[(Succeeded, 0, 0), (Succeeded, 0, 0), (Succeeded, 0, 0), (Succeeded, 2, 0)])), "✔✔✔✔");
    }

    #[test]
    fn the_note_of_a_refused_start_says_whose_figures_are_shown() {
        let mut job = job(&[(Succeeded, 10, 30), (Failed, 0, 0)]);
        job.runs[1].not_started = Some(NotStarted::Program);
        assert!(job.note().starts_with("not started") && job.note().ends_with("an earlier run's"));
        job.runs.remove(0);
        assert!(!job.note().contains("figures"));
    }

    #[test]
    fn the_usual_figures_leave_out_failures_and_the_last_run() {
        let job = job(&[(Succeeded, 10, 30), (Failed, 0, 0), (Failed, 0, 0), (Succeeded, 99, 99)]);
        assert_eq!((strip(&job).as_str(), job.last_success), ("✔✖✖✔", Some(Time(4))));
        assert_eq!(job.usual.map(|usual| (usual.runs, usual.calls)), Some((1, 10)));
    }
}
