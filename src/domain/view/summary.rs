//! One session as a row: its figures at one moment, and how bad things are.
//!
//! It travels between the machines of a fleet. A new field needs a default, and no name may change.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::controls::Controls;
use super::cost::Cost;
use super::job_totals::JobTotals;
use crate::domain::event::detection::{Detection, Kind, Severity, Stage};
use crate::domain::event::hook::Activity;
use crate::domain::event::policy::Policy;
use crate::domain::event::usage::{Pricing, Source, Tokens};
use crate::domain::event::{Actor, Identity, NotStarted, RunOutcome, ToolRef};
use crate::domain::guard;
use crate::domain::id::{self, MachineId, Name, RunId, SessionId, TenantId};
use crate::domain::state::context::ContextSummary;
use crate::domain::state::images::ToolUse;
use crate::domain::state::servers::ServerUse;
use crate::domain::state::session::Session;
use crate::domain::state::spend::BURN_WINDOW;
use crate::domain::state::tenancy::Tally;
use crate::domain::time::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    #[default]
    Running,
    Held,
    Killed,
    Ended,
}

impl State {
    fn of(session: &Session, is_live: bool) -> State {
        match (&session.killed, is_live) {
            (Some(_), _) => State::Killed,
            (None, true) if session.held.is_some() => State::Held,
            (None, true) => State::Running,
            (None, false) => State::Ended,
        }
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Which guards can act on a session.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Coverage {
    #[default]
    Supervised,
    Tapped,
    /// Known from its transcript alone.
    Observed,
}

impl Coverage {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// A detection, and whether it still holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub at: Time,
    pub active: bool,
    pub detection: Detection,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub id: SessionId,
    #[serde(default)]
    pub run_id: RunId,
    /// The name that its job's runs share. In a fleet it has no `MACHINE/`.
    #[serde(default)]
    pub job: Name,
    /// A person or an orchestrator chose the job's name.
    #[serde(default)]
    pub is_named: bool,
    /// The run that a named job belongs to.
    #[serde(default)]
    pub parent: Option<SessionId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_run_id: Option<RunId>,
    /// What a run's named jobs have used. The other figures are the session's own, so a total over sessions counts each
    /// once. [`Summary::with_jobs`] adds the two for the run's row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jobs: Option<Box<JobTotals>>,
    pub machine: Name,
    pub program: Option<Name>,
    pub directory: Option<PathBuf>,
    /// The name of its folder.
    #[serde(default)]
    pub project: Option<Name>,
    /// The conversation's name, or the start of its first prompt. It is a payload, so it is never stored or sent.
    #[serde(skip)]
    pub title: Option<String>,
    /// `None` while it is unknown, and for a session that is over.
    #[serde(default)]
    pub activity: Option<Activity>,
    pub tenant: Option<TenantId>,
    /// In a session with no tenant, the tenants that its taps work for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tap_tenants: Vec<TenantId>,
    pub identity: Identity,
    pub state: State,
    /// Some process of the session still runs. A killed session stays live until they have all gone.
    pub is_live: bool,
    /// The session's end was not recorded, so only a kill's plan can tell whether any of its processes still run.
    pub may_have_leftovers: bool,
    pub coverage: Coverage,
    #[serde(default)]
    pub controls: Controls,
    #[serde(serialize_with = "limits_only")]
    pub policy: Policy,
    pub started_at: Time,
    pub active_at: Time,
    pub servers: Vec<Name>,
    /// Each tool's use, sorted by name. A map would triple the size of most summaries, and a console holds thousands.
    pub tools: Vec<(ToolRef, ToolUse)>,
    /// The tools that an operator has blocked.
    pub blocked: BTreeSet<Name>,
    pub iterations: u64,
    #[serde(default)]
    pub builtin_calls: u64,
    /// This field and the next four are unknown without a meter or a transcript.
    pub turns: Option<u64>,
    pub tokens: Option<Tokens>,
    pub cost: Option<Cost>,
    /// Spent in the last minute.
    pub burn: Option<Cost>,
    pub spent_today: Option<Cost>,
    #[serde(default)]
    pub context: ContextSummary,
    /// Where the counts and the rates of its cost came from.
    pub cost_sources: BTreeSet<Source>,
    pub pricings: BTreeSet<Pricing>,
    /// The true cost may be higher: some response never got its final counts, or only a judge's responses were seen.
    pub cost_is_lower_bound: bool,
    /// The provider has billed something that mcpops has no price for.
    #[serde(default)]
    pub has_unpriced_usage: bool,
    /// The agent's cost arrives, or it is too early for any.
    pub has_cost_source: bool,
    /// When each error in the policy's window came.
    pub errors_in_window: Vec<Time>,
    pub errors: u64,
    /// The detections: active ones first, then the worst first.
    pub findings: Vec<Finding>,
    /// The session is held, or a guard refuses its calls until a release.
    pub can_be_released: bool,
    /// It is killed, and a release lets it go on.
    #[serde(default)]
    pub can_lift_kill: bool,
    /// Its hooks enforce a hold, a block or a kill also after its host has exited and resumed it.
    #[serde(default)]
    pub outlasts_host: bool,
    /// How many tool replies were verified to be for the right tenant, and how many were not.
    pub tenancy: Tally,
    /// Calls and model requests that are neither admitted nor refused yet.
    pub waiting: u64,
    pub has_pending_review: bool,
    pub killed_by: Option<Actor>,
    pub exit_status: Option<i32>,
    /// `None` while it is unknown.
    #[serde(default)]
    pub outcome: Option<RunOutcome>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_started: Option<NotStarted>,
    /// When its end was recorded, if it was.
    #[serde(default)]
    pub ended_at: Option<Time>,
    pub recovery_of: Option<SessionId>,
    pub recovered_as: Option<SessionId>,
    pub dropped_records: u64,
    /// Retention has removed the excerpts that were written up to this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excerpts_removed_through: Option<Time>,
    #[serde(skip)]
    pub server_use: Vec<(Name, ServerUse)>,
    /// Set in a fleet while its machine is silent: every figure is from before then.
    #[serde(skip)]
    pub silent_since: Option<Time>,
}

/// Serializes only the fields of a policy that are shown. The rest would be half of each fleet message.
fn limits_only<S: serde::Serializer>(policy: &Policy, serializer: S) -> Result<S::Ok, S::Error> {
    let Policy { profile, max_iterations, max_cost, error_window_seconds, storm_errors, .. } = policy;
    let limits = serde_json::json!({
        "profile": profile,
        "max_iterations": max_iterations,
        "max_cost": max_cost,
        "max_turns": policy.max_turns,
        "max_minutes": policy.max_minutes,
        "burn_rate": policy.burn_rate,
        "error_window_seconds": error_window_seconds,
        "storm_errors": storm_errors,
    });
    limits.serialize(serializer)
}

/// The facts for a summary that the journal does not hold.
#[derive(Clone, Debug, Default)]
pub struct Outside {
    pub machine: Name,
    pub is_live: bool,
    pub now: Time,
    pub midnight: Time,
}

impl Summary {
    pub fn new(id: SessionId, session: &Session, outside: &Outside) -> Summary {
        let Session { opening, spend, .. } = session;
        // Without any response the cost is unknown, not zero: the agent may be bypassing the meter.
        let has_usage = !spend.turns().is_empty();
        let is_estimate = spend.is_estimate();
        let cost = |amount| has_usage.then_some(Cost { amount, is_estimate });
        let mut servers: Vec<Name> = session.taps.iter().map(|tap| tap.server.clone()).collect();
        servers.sort();
        servers.dedup();
        let findings = findings(&id, session, outside.now);
        Summary {
            run_id: session.run_id(&id),
            job: session.job(&id).as_str().into(),
            is_named: session.is_named(&id),
            parent: opening.parent.as_ref().map(|parent| parent.id.clone()),
            parent_run_id: opening.parent.as_ref().map(|parent| RunId::new(parent.run)),
            jobs: session.has_jobs.then(Box::default),
            id,
            machine: outside.machine.clone(),
            program: opening.program.clone(),
            directory: opening.directory.clone(),
            project: opening.directory.as_deref().and_then(Path::file_name).map(|it| id::name(&it.to_string_lossy())),
            title: None,
            activity: session.hooks.activity.map(|(_, activity)| activity).filter(|_| outside.is_live),
            tenant: opening.tenant.clone(),
            tap_tenants: match opening.tenant {
                Some(_) => Vec::new(),
                None => session.taps.iter().filter_map(|tap| tap.tenant.clone()).collect(),
            },
            identity: opening.identity,
            state: State::of(session, outside.is_live),
            is_live: outside.is_live,
            may_have_leftovers: session.ended.is_none()
                && (opening.supervisor.is_some() || !session.taps.is_empty() || !session.links.is_empty()),
            coverage: match (opening.supervisor, session.opened_at) {
                (Some(_), _) => Coverage::Supervised,
                (None, None) if !session.links.is_empty() => Coverage::Observed,
                (None, _) => Coverage::Tapped,
            },
            controls: if outside.is_live { Controls::of(session) } else { Controls::default() },
            policy: opening.policy.clone(),
            started_at: session.opened_at.unwrap_or(session.active_at),
            active_at: session.active_at,
            servers,
            tools: Vec::from_iter(session.images.tools.clone()),
            blocked: session.blocked.clone(),
            iterations: session.iterations,
            builtin_calls: session.builtin_calls,
            turns: has_usage.then_some(spend.turns().len() as u64),
            tokens: has_usage.then_some(spend.tokens),
            context: session.context.summary(),
            cost: cost(spend.cost),
            burn: cost(spend.since(outside.now - BURN_WINDOW)),
            spent_today: cost(spend.since(outside.midnight)),
            cost_sources: spend.turns().iter().map(|(_, turn)| turn.source).collect(),
            pricings: spend.turns().iter().map(|(_, turn)| turn.pricing).collect(),
            has_unpriced_usage: spend.has_unpriced_usage,
            cost_is_lower_bound: spend.turns().iter().any(|(_, turn)| turn.partial)
                || spend.has_unpriced_usage
                || has_usage && session.dropped > 0
                || has_usage && spend.turns().iter().all(|(_, turn)| turn.source == Source::Judge),
            has_cost_source: has_cost_source(session, outside, &findings),
            errors_in_window: session.errors.within(opening.policy.error_window(), outside.now).collect(),
            errors: session.errors.total,
            findings,
            outlasts_host: session.outlasts_host(),
            can_lift_kill: session.killed.is_some() && (session.outlasts_host() || session.is_shared()),
            can_be_released: guard::awaits_release(session),
            tenancy: session.tenancy.tally,
            waiting: session.waiting.len() as u64,
            has_pending_review: outside.is_live
                && session.killed.is_none()
                && session.reviews.pending_review().is_some(),
            killed_by: session.killed.as_ref().map(|(_, kill)| kill.clone()),
            exit_status: session.ended.as_ref().and_then(|(_, ending)| ending.status),
            outcome: session.outcome(outside.is_live),
            not_started: session.ended.as_ref().and_then(|(_, ending)| ending.not_started),
            ended_at: session.ended.as_ref().map(|(at, _)| *at),
            recovery_of: opening.recovery.as_ref().map(|recovery| recovery.of.clone()),
            recovered_as: session.recovery.as_ref().map(|request| request.session.clone()),
            dropped_records: session.dropped,
            excerpts_removed_through: session.excerpts_removed_through,
            server_use: Vec::from_iter(session.server_use.clone()),
            silent_since: None,
        }
    }

    /// The same summary with `MACHINE/ID` names. `machine` comes from the message's key, and overrides what the summary
    /// says.
    pub fn on(mut self, machine: &MachineId) -> Summary {
        let others = [&mut self.parent, &mut self.recovery_of, &mut self.recovered_as].into_iter().flatten();
        for id in others.chain([&mut self.id]) {
            *id = id.on(machine);
        }
        Summary { machine: machine.as_str().into(), ..self }
    }

    /// The summary to show once its machine has gone silent. Its activity and the last minute's spending are
    /// then unknown.
    pub fn silenced(&self, since: Time) -> Summary {
        let jobs = self.jobs.as_deref().map(|jobs| Box::new(JobTotals { burn: None, ..jobs.clone() }));
        Summary { silent_since: Some(since), burn: None, activity: None, jobs, ..self.clone() }
    }

    /// False if the session has a cost ceiling that nothing can enforce.
    pub fn is_ceiling_enforced(&self) -> bool {
        self.policy.max_cost.is_none() || self.can_limit_model()
    }

    /// False if the session has a cap on model turns that nothing can enforce.
    pub fn is_turn_cap_enforced(&self) -> bool {
        self.policy.max_turns.is_none() || self.can_limit_model()
    }

    /// Whether its model's responses are seen by something that can act on them.
    fn can_limit_model(&self) -> bool {
        self.has_own_or_jobs_cost_source() && self.coverage != Coverage::Observed
    }

    /// Whether a cost of the agent's has been seen to reach a ceiling that is enforced.
    pub fn is_ceiling_proven(&self) -> bool {
        let mut sources = self.cost_sources.iter().chain(self.jobs.iter().flat_map(|jobs| &jobs.cost_sources));
        self.is_ceiling_enforced() && sources.any(|source| *source != Source::Judge)
    }

    /// The worst fault that still holds.
    pub fn trouble(&self) -> Option<&Detection> {
        self.findings.first().filter(|finding| finding.active).map(|finding| &finding.detection)
    }

    /// Whether its supervisor died before it could record how the run ended.
    pub fn is_lost(&self) -> bool {
        self.coverage == Coverage::Supervised && self.state == State::Ended && self.ended_at.is_none()
    }

    /// Whether the session was live when its machine was last heard, and may or may not be now.
    pub fn is_stale(&self) -> bool {
        self.is_live && self.silent_since.is_some()
    }

    /// One word: the trouble of a running session, the outcome of a run that did not succeed, or else its state.
    pub fn status(&self) -> &'static str {
        match (self.state, self.trouble()) {
            _ if self.is_stale() => "stale",
            (State::Running, Some(fault)) => fault.status(),
            (State::Running, None) => "ok",
            (State::Ended, _) => match self.outcome {
                Some(outcome @ (RunOutcome::Failed | RunOutcome::Stopped)) => outcome.as_str(),
                None if self.is_lost() => "lost",
                _ => State::Ended.as_str(),
            },
            (state, _) => state.as_str(),
        }
    }

    /// The status for people.
    pub fn status_in_words(&self) -> &'static str {
        let trouble = self.trouble().filter(|_| self.state == State::Running && !self.is_stale());
        trouble.map_or_else(|| self.status(), Detection::status_in_words)
    }

    /// Sorts worst first: live trouble, then the other live sessions by age, then the stale, then the past, newest first.
    pub fn rank(&self) -> impl Ord + use<> {
        let is_running = self.is_live && self.state != State::Killed && !self.is_stale();
        let severity: Option<Severity> = self.trouble().filter(|_| is_running).map(|fault| fault.severity);
        let order = if is_running { self.started_at.0 } else { -self.active_at.0 };
        (!is_running, !self.is_live, Reverse(severity), order, self.id.clone())
    }

    /// Whether it shares a tap or a meter with other sessions, and has no process of its own.
    pub fn is_job(&self) -> bool {
        self.coverage == Coverage::Tapped && self.identity.is_job(self.program.is_some())
    }
}

/// The recorded detections. One that still holds gets its guard's current message.
fn findings(id: &SessionId, session: &Session, now: Time) -> Vec<Finding> {
    let holding = guard::review(session, now);
    let finding = |(at, recorded): &(Time, Detection)| {
        let current = holding.iter().find(|fault| fault.is_same_fault(recorded));
        let fault = current.unwrap_or(recorded);
        let detection = Detection { advice: fault.advice_for(id), group: None, error: recorded.error, ..fault.clone() };
        Finding { at: *at, active: current.is_some(), detection }
    };
    let mut findings: Vec<Finding> = session.detections.iter().map(finding).collect();
    // A past `Retrying` is dropped, since a healed or stuck finding always follows it.
    findings.retain(|finding| finding.active || finding.detection.stage != Some(Stage::Retrying));
    // A review that was decided in time is no fault, and its message would say that it still waits.
    findings.retain(|Finding { active, detection, .. }| {
        *active || detection.kind != Kind::Review || detection.is_incident()
    });
    // A loop is the cause of the limits that it then runs into.
    findings.sort_by_key(|Finding { at, active, detection }| {
        Reverse((*active, detection.severity, detection.kind == Kind::Loop, *at))
    });
    findings
}

fn has_cost_source(session: &Session, outside: &Outside, findings: &[Finding]) -> bool {
    let is_expected = session.opening.metered || !session.links.is_empty();
    let is_early = outside.is_live && is_expected && session.iterations + session.builtin_calls == 0;
    (is_early || session.agent_turns().next().is_some())
        && !findings.iter().any(|finding| finding.active && finding.detection.kind == Kind::NoCost)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::event::policy::Response;
    use crate::fleet::message::{self, Stored};

    #[test]
    fn a_fleet_reads_the_summary_of_a_session_that_an_unknown_guard_killed() {
        let mut session = Session::default();
        let fault = Detection::critical(Kind::HungCall, Response::Kill, "over budget".to_owned(), "");
        session.detections.push((Time(1), fault));
        session.killed = Some((Time(1), Actor::Guard(Kind::HungCall)));
        let value = Summary::new("job".parse().unwrap(), &session, &Outside::default());
        let sent = message::encode(&Stored { round: Default::default(), value }).unwrap();
        let newer = String::from_utf8(sent).unwrap().replace("hung_call", "newer_guard");
        let Stored::<Summary> { value: read, .. } = message::decode(newer.as_bytes()).unwrap();
        assert_eq!((read.state, read.killed_by), (State::Killed, Some(Actor::Guard(Kind::Unknown))));
        assert_eq!(read.findings[0].detection.message, "over budget");
    }
}
