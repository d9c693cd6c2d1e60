//! Replays a recorded session under another policy, as if `mcpops run` had supervised it, up to the first stop.
//!
//! It feeds the agent's own records to the engine, and leaves out what the old policy and the operators decided. It
//! knows no guard's rule or deadline, so a new guard needs no code here.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::{Mode, next_event, run_guards};
use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::policy::{Policy, Response};
use crate::domain::event::reviews::Ruling;
use crate::domain::event::usage::Source;
use crate::domain::event::{Actor, Call, Event, Opening, Outcome, Record, Reply, Role, ToolRef};
use crate::domain::guard;
use crate::domain::id::ProcessId;
use crate::domain::money::Usd;
use crate::domain::state::session::Session;
use crate::domain::state::sources::Sources;
use crate::domain::time::Time;
use crate::domain::verdict::{Refusal, Verdict};

/// How often a supervisor runs the guards' timers. No timer is looked for in a shorter gap between two records.
const TICK: Duration = Duration::from_millis(100);
/// Stands for the supervisor of a replayed session. No process has this id.
const SUPERVISOR: ProcessId = ProcessId { pid: 0, started: 0 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Intervention {
    Refused,
    Held,
    Killed,
}

/// The first refusal, hold or kill of a replay. The record cannot say how the agent would have gone on from there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    pub at: Time,
    pub intervention: Intervention,
    /// The guard's kind. `None` for the cap on one tool, which has no detection.
    pub kind: Option<Kind>,
    pub reason: String,
    pub tool: Option<ToolRef>,
    /// The number of the refused call, or else of the last one before the stop.
    pub call: u64,
    /// How many model responses had come.
    pub turn: u64,
    pub spent: Usd,
}

pub struct Replay {
    session: Session,
    /// The latest time that the guards have seen. Like every time in `session`, it leaves out `held_for`.
    clock: Time,
    /// How long the recorded session was held. That time does not pass in the replay.
    held_for: Duration,
    is_held: bool,
    /// When the recorded session was killed or ended. No guard could act on a later record.
    over_at: Option<Time>,
    pub stop: Option<Stop>,
}

impl Replay {
    pub fn under(policy: Policy) -> Replay {
        let mut session = Session::default();
        session.opening.policy = policy;
        Replay { session, clock: Time::default(), held_for: Duration::ZERO, is_held: false, over_at: None, stop: None }
    }

    /// Takes the next record, with its verdict at the time and the recorded session just after it.
    pub fn see(&mut self, record: &Record, verdict: &Verdict, recorded: &Session) {
        let is_resumed = matches!(record.event, Event::Resumed);
        let is_late = self.over_at.is_some_and(|end| record.at > end) && !is_resumed;
        if self.stop.is_some() || is_late || is_bookkeeping(&record.event) {
            return;
        }
        if self.session.opened_at.is_none() {
            self.open(record.at, recorded);
        }
        if self.is_held {
            self.held_for += (record.at - self.held_for).since(self.clock);
        }
        // Without a supervisor, only an open call shows that a silent agent was still at work.
        let was_at_work =
            recorded.opening.supervisor.is_some() || self.session.pending.values().any(|open| open.call.role.is_tool());
        let at = if was_at_work || is_resumed { record.at } else { record.at.min(recorded.active_at) } - self.held_for;
        if was_at_work && !is_resumed {
            self.run_timers_until(at);
        }
        self.clock = self.clock.max(at);
        if self.stop.is_none() {
            self.feed(&record.event, at, verdict, recorded);
        }
        self.is_held = recorded.held.is_some();
        self.over_at = recorded.killed.as_ref().map(|(at, _)| *at).or(recorded.ended.as_ref().map(|(at, _)| *at));
    }

    fn open(&mut self, at: Time, recorded: &Session) {
        let opening = Opening {
            policy: self.session.policy().clone(),
            supervisor: Some(SUPERVISOR),
            recovery: None,
            ..recorded.opening.clone()
        };
        self.session.apply(&Record::new(at, Event::Opened(Box::new(opening))));
        self.clock = at;
    }

    /// Applies what time alone brings about before `end`, each at its own moment, which is found by bisection.
    fn run_timers_until(&mut self, end: Time) {
        let is_due = |session: &Session, at| next_event(session, at, Mode::Enforce).is_some();
        while self.stop.is_none() && end.since(self.clock) >= TICK && is_due(&self.session, end) {
            let (mut quiet, mut due) = (self.clock, end);
            while due.since(quiet) > Duration::from_millis(1) {
                let middle = quiet + due.since(quiet) / 2;
                (quiet, due) = if is_due(&self.session, middle) { (quiet, middle) } else { (middle, due) };
            }
            self.clock = due;
            self.run_guards(due);
        }
    }

    fn feed(&mut self, event: &Event, at: Time, verdict: &Verdict, recorded: &Session) {
        match event {
            // A call that waited is recorded again when it goes ahead.
            Event::Call(_) if matches!(verdict, Verdict::Waits(_)) => {}
            Event::Call(call) => self.feed_call(call, at, verdict),
            Event::Observed(observed) => {
                // The recorded session counted it, so it came after the taps had gone.
                if !self.session.is_news(event) {
                    self.session.sources = Sources::default();
                }
                // The engine only counts a transcript's call, so it is offered as a tap would have offered it.
                match guard::refuse_call(&self.session, &observed.0) {
                    Some(_) => {
                        self.feed_call(&observed.0, at, verdict);
                        self.apply(Event::Reply(observed.1.clone()), at);
                    }
                    None => self.apply(event.clone(), at),
                }
            }
            Event::TurnRefused => self.ask_for_turn(at),
            Event::Turn(turn) => {
                // The meter decides on a request before its response is paid for.
                if turn.source == Source::Meter && recorded.spend.turns().len() > self.session.spend.turns().len() {
                    self.ask_for_turn(at);
                }
                self.apply(event.clone(), at);
            }
            // A judge that is down holds a session under any policy.
            Event::Judged(judgement) if judgement.ruling == Ruling::Unclear => {}
            Event::Assigned { parent, tenant, .. } => {
                self.apply(Event::Assigned { parent: parent.clone(), tenant: tenant.clone(), policy: None }, at)
            }
            _ if is_decision(event) => {}
            _ => self.apply(event.clone(), at),
        }
    }

    fn ask_for_turn(&mut self, at: Time) {
        if guard::refuse_turn(&self.session).is_some() {
            self.apply(Event::TurnRefused, at);
        }
    }

    fn feed_call(&mut self, call: &Call, at: Time, recorded: &Verdict) {
        if let Some(fault) = self.server_fault_barring(call) {
            self.stop = Some(self.stop_of_call(call, at, Some(fault.kind), fault.message));
            return;
        }
        // A tap refused it for a reason that the journal does not hold.
        if call.barred {
            return;
        }
        let verdict = self.session.apply(&Record::new(at, Event::Call(Call { needs_review: false, ..call.clone() })));
        if let Verdict::Refused(refusal) = verdict {
            return self.refuse(call, &refusal, at);
        }
        self.run_guards(at);
        if matches!(recorded, Verdict::Refused(_)) {
            // It never ran, so it has no result, and must not look like a call that hangs.
            self.apply(Event::Reply(Reply::without_result(call.id, Outcome::Refused, 0)), at);
        }
    }

    /// The fault of the call's server for which a tap would refuse it. The journal names only the first tool that
    /// drifted.
    fn server_fault_barring(&self, call: &Call) -> Option<Detection> {
        let bars = |fault: &&Detection| {
            let is_drifted = fault.kind == Kind::SchemaDrift
                && fault.severity == Severity::Critical
                && fault.tool.as_ref() == Some(&call.name);
            (is_drifted || fault.kind == Kind::BlockedVersion)
                && fault.is_shared
                && guard::response_to_server_fault(self.session.policy(), fault.kind) >= Response::Refuse
        };
        self.session.server_faults.get(&call.server).filter(|_| call.role.is_tool())?.iter().find(bars).cloned()
    }

    fn apply(&mut self, event: Event, at: Time) {
        if self.stop.is_none() {
            self.session.apply(&Record::new(at, event));
            self.run_guards(at);
        }
    }

    fn run_guards(&mut self, at: Time) {
        run_guards(&mut self.session, at, Mode::Enforce);
        let (intervention, kind) = match (&self.session.killed, &self.session.held) {
            (Some((_, Actor::Guard(kind))), _) => (Intervention::Killed, *kind),
            (_, Some((_, Actor::Guard(kind)))) => (Intervention::Held, *kind),
            _ => return,
        };
        let fault = self.latest_fault(Some(kind));
        let reason = fault.map(|fault| fault.message.clone()).unwrap_or_default();
        let tool = fault.and_then(Detection::tool_ref);
        self.stop = Some(Stop { intervention, tool, ..self.stop_now(at, Some(kind), reason) });
    }

    fn refuse(&mut self, call: &Call, refusal: &Refusal, at: Time) {
        // The guard of a refusal may record its detection, or even kill, only now.
        run_guards(&mut self.session, at, Mode::Enforce);
        let tool_cap = self.session.policy().max_calls_per_tool.get(call);
        let spent_cap =
            tool_cap.filter(|cap| refusal.toward_kill.is_none() && self.session.tool_calls.made(call) >= *cap);
        let (kind, reason) = match (spent_cap, self.latest_fault(refusal.toward_kill)) {
            (Some(cap), _) => (None, format!("{} reached its own cap of {cap}", call.tool())),
            (None, Some(fault)) => (Some(fault.kind), fault.message.clone()),
            (None, None) => (refusal.toward_kill.or(Some(Kind::Unknown)), refusal.sentence.clone()),
        };
        let intervention = if self.session.killed.is_some() { Intervention::Killed } else { Intervention::Refused };
        self.stop = Some(Stop { intervention, ..self.stop_of_call(call, at, kind, reason) });
    }

    /// The latest of the strongest detections of this kind, or without a kind, of those that refuse.
    fn latest_fault(&self, kind: Option<Kind>) -> Option<&Detection> {
        let is_meant = |fault: &&Detection| kind.map_or(fault.response >= Response::Refuse, |kind| fault.kind == kind);
        self.session.detections.iter().map(|(_, fault)| fault).filter(is_meant).max_by_key(|fault| fault.response)
    }

    fn stop_of_call(&self, call: &Call, at: Time, kind: Option<Kind>, reason: String) -> Stop {
        let stop = self.stop_now(at, kind, reason);
        Stop { call: stop.call + u64::from(call.role == Role::Tool), tool: Some(call.tool()), ..stop }
    }

    fn stop_now(&self, at: Time, kind: Option<Kind>, reason: String) -> Stop {
        let Session { iterations, builtin_calls, spend, .. } = &self.session;
        Stop {
            at: at + self.held_for,
            intervention: Intervention::Refused,
            kind,
            reason,
            tool: None,
            call: iterations + builtin_calls,
            turn: spend.turns().len() as u64,
            spent: spend.cost,
        }
    }
}

/// Whether the record may have been written long after the session, so that its time says nothing about the agent.
fn is_bookkeeping(event: &Event) -> bool {
    use Event::{ExcerptsRemoved, Gap, OriginalRenamed, RecoveryLapsed, RecoveryRequested};
    matches!(event, Gap(_) | ExcerptsRemoved(_) | OriginalRenamed(_) | RecoveryRequested(_) | RecoveryLapsed(_))
}

/// Whether the record comes from the old policy or from an operator, and not from the agent.
fn is_decision(event: &Event) -> bool {
    matches!(
        event,
        Event::Opened(_)
            | Event::Detected(_)
            | Event::Checkpoint(_)
            | Event::Killed(_)
            | Event::KillRequested(_)
            | Event::Held(_)
            | Event::Waiting(_)
            | Event::Released(_)
            | Event::Blocked(_)
            | Event::Unblocked(_)
            | Event::Extended(_)
            | Event::Budgets(_)
            | Event::BudgetRefused
            | Event::JobRefused
            | Event::Reviewed(_)
            | Event::ReviewWithdrawn(_)
            | Event::Ended(_)
    )
}
