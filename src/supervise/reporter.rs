//! What `run` tells the operator on stderr.

use std::path::Path;
use std::time::{Duration, Instant};

use super::Job;
use crate::domain::event::detection::Detection;
use crate::domain::event::{Actor, Without};
use crate::domain::id::SessionId;
use crate::domain::money::Usd;
use crate::domain::text::count;
use crate::domain::view::remedy::Remedy;
use crate::domain::view::summary::Summary;
use crate::host;
use crate::process::{self, Tree};
use crate::recorder::Recorder;
use crate::store::{content, incidents};

/// How long after a tool call to wait for usage. Every call follows a model response, so if none has come by then,
/// nothing reports usage.
const USAGE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct StatusReporter<'a> {
    pub say: &'a dyn Fn(String),
    /// Model requests reach the meter under the names of jobs, so the run needs no turn of its own.
    pub has_metered_jobs: bool,
    detections_told: usize,
    first_call_seen: Option<Instant>,
    has_warned_of_ceiling: bool,
    has_warned_of_turns: bool,
}

impl<'a> StatusReporter<'a> {
    pub fn announcing(job: &Job, say: &'a dyn Fn(String)) -> StatusReporter<'a> {
        let Job { id, policy, .. } = job;
        let retry =
            job.recovery.as_ref().map(|retry| format!(", the retry of {} {}", retry.of, retry.without.in_words()));
        say(format!(
            "session {id}{}: profile {}, {}",
            retry.unwrap_or_default(),
            policy.profile,
            policy.limits_in_words()
        ));
        let mut reporter = StatusReporter {
            say,
            has_metered_jobs: false,
            detections_told: 0,
            first_call_seen: None,
            has_warned_of_ceiling: false,
            has_warned_of_turns: false,
        };
        if let Some(ceiling) = policy
            .max_cost
            .or(policy.max_total_cost)
            .filter(|_| !job.metered && host::of_command(&job.command).is_none())
        {
            reporter.warn_of_ceiling(ceiling, false);
        }
        if let Some(cap) = policy.max_turns.filter(|_| !job.metered && host::of_command(&job.command).is_none()) {
            reporter.warn_of_turns(cap, false);
        }
        reporter
    }

    pub fn report_news(&mut self, recorder: &Recorder, is_last: bool) {
        let (lines, blind_ceiling, metered) = recorder.read(|session| {
            let new =
                session.detections.iter().skip(std::mem::replace(&mut self.detections_told, session.detections.len()));
            let lines = new.filter(|(_, fault)| fault.is_incident()).flat_map(|(at, fault)| {
                lines_on(recorder, fault, &incidents::path_for(&recorder.context, session, &(*at, fault.clone())))
            });
            let is_blind = session.iterations > 0 && session.spend.turns().is_empty() && !session.sources.has_meter;
            (lines.collect::<Vec<_>>(), session.policy().max_cost.filter(|_| is_blind), session.opening.metered)
        });
        lines.into_iter().for_each(self.say);
        if self.has_metered_jobs {
            return;
        }
        if let Some(ceiling) = blind_ceiling
            && (is_last || self.first_call_seen.get_or_insert_with(Instant::now).elapsed() >= USAGE_TIMEOUT)
        {
            self.warn_of_ceiling(ceiling, metered);
        }
        let (uncounted_cap, has_called) = recorder.read(|session| {
            let cap = session
                .policy()
                .max_turns
                .filter(|_| session.allowance.turns == 0 && !session.allowance.has_asked_for_more);
            (cap, session.iterations + session.builtin_calls > 0)
        });
        if let Some(cap) = uncounted_cap
            && (is_last
                || has_called && self.first_call_seen.get_or_insert_with(Instant::now).elapsed() >= USAGE_TIMEOUT)
        {
            self.warn_of_turns(cap, metered);
        }
    }

    fn warn_of_turns(&mut self, cap: u64, metered: bool) {
        let cause = match metered {
            true => "no model response has come through the meter",
            false => "no transcript of this agent reports them; pass --meter on",
        };
        if !std::mem::replace(&mut self.has_warned_of_turns, true) {
            let cap = count(cap, "model turn");
            (self.say)(format!(
                "WARNING: the cap of {cap} is not being enforced, since turns cannot be counted: {cause}"
            ));
        }
    }

    fn warn_of_ceiling(&mut self, ceiling: Usd, metered: bool) {
        let cause = match metered {
            true => {
                "no model response has come through the meter; the agent must take its base URL from the environment"
            }
            false => "nothing reports this agent's cost; pass --meter on",
        };
        if !std::mem::replace(&mut self.has_warned_of_ceiling, true) {
            (self.say)(format!("WARNING: the cost ceiling of {ceiling} is not being enforced, since {cause}"));
        }
    }

    /// Reports a kill. Returns the text that says what became of the processes.
    pub fn report_kill(&self, id: &SessionId, by: &Actor, left: &Tree) -> String {
        let result = match left.members.len() {
            0 => "no process of it is left".to_owned(),
            survivors => format!("{} survived: {}", count(survivors as u64, "process"), process::list(&left.members)),
        };
        (self.say)(format!("session {id} was killed by {}; {result}", by.by()));
        for (process, reason) in &left.spared {
            (self.say)(format!("spared {process}, as it is {reason}"));
        }
        result
    }
}

/// The lines that tell of a fault and its incident.
pub fn lines_on(recorder: &Recorder, fault: &Detection, incident: &Path) -> [String; 2] {
    let (message, advice) = (content::message_with_words(&recorder.dir, fault), fault.advice_for(&recorder.dir.id));
    [format!("{}: {message}. {advice}", fault.kind.as_str()), format!("incident: {}", incident.display())]
}

/// The recovery that fits a run that has failed, where the advice of its detections does not say it.
pub fn advice_on_recovery(summary: &Summary) -> Option<String> {
    let id = &summary.id;
    match summary.remedy() {
        _ if summary.recovery_obstacle().is_some() => None,
        Remedy::Retry(Without::Tool(tool)) => {
            Some(format!("`mcpops recover {id} --fit` retries it without {tool}, and tells it which call it repeated"))
        }
        Remedy::CureFirst(fault) => Some(format!("do not retry {id} until this is fixed: {}", fault.message)),
        Remedy::Retry(_) => None,
    }
}
