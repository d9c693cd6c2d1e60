//! The fold: a session's state is its records applied in journal order.
//!
//! Every process folds the same file, so all agree on which call was the last one admitted. The work and the
//! memory for one call do not grow with the calls before it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::conversation::{Conversation, SeenImage};
use super::errors::{Errors, Failure, Origin};
use super::images::ImageLog;
use super::pending::Pending;
use super::progress::Progress;
use super::repeats::Repeats;
use super::reviews::{Review, ReviewState};
use super::servers::ServerUse;
use super::sources::Sources;
use super::spend::Spend;
use super::tenancy::TenantRecord;
use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::policy::{Policy, Response};
use crate::domain::event::usage::{ModelError, Source, Turn};
use crate::domain::event::{
    Actor, Call, Ending, Event, Identity, Link, Opening, Outcome, Record, RecoveryRequest, Reply, Role, Tap, ToolRef,
};
use crate::domain::guard::{self, ToolCalls};
use crate::domain::id::{EntryId, Name, ProcessId};
use crate::domain::money::Usd;
use crate::domain::time::Time;
use crate::domain::verdict::{Refusal, Verdict};

/// Past these, the oldest unanswered call and any new name are no longer tracked.
const MAX_PENDING: usize = 10_000;
const MAX_NAMES: usize = 1_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub opening: Opening,
    pub opened_at: Option<Time>,
    pub active_at: Time,
    /// The latest time of any record.
    pub written_at: Time,
    pub agent: Option<ProcessId>,
    pub taps: Vec<Tap>,
    pub hosts: BTreeSet<ProcessId>,
    pub servers: BTreeSet<ProcessId>,
    pub links: Vec<Link>,
    pub sources: Sources,
    /// Its taps have left for the session that their host named.
    pub is_superseded: bool,
    pub iterations: u64,
    pub pending: BTreeMap<EntryId, Pending>,
    /// Calls that run as tasks, and have no final result yet.
    pub tasks: BTreeMap<EntryId, Pending>,
    /// Calls that are not admitted yet.
    pub waiting: BTreeMap<EntryId, Call>,
    pub held: Option<(Time, Actor)>,
    pub blocked: BTreeSet<Name>,
    pub progress: Progress,
    pub tenancy: TenantRecord,
    pub reviews: ReviewState,
    pub server_faults: BTreeMap<Name, Vec<Detection>>,
    pub server_use: BTreeMap<Name, ServerUse>,
    /// Refusals that count toward a kill.
    pub refusals: u64,
    /// When the last one allowed came, and from which guard.
    pub refusals_spent: Option<(Time, Kind)>,
    pub is_over_cap: bool,
    pub repeats: Repeats,
    pub tool_calls: ToolCalls,
    pub spend: Spend,
    pub spent_before_idle: Usd,
    pub errors: Errors,
    pub conversation: Conversation,
    pub images: ImageLog,
    pub image_tools: BTreeSet<ToolRef>,
    pub detections: Vec<(Time, Detection)>,
    pub killed: Option<(Time, Actor)>,
    /// The operators who have asked for a kill, in order.
    pub kill_requests: Vec<Actor>,
    pub recovery: Option<RecoveryRequest>,
    pub ended: Option<(Time, Ending)>,
    /// A request that came before the end is the supervisor's to serve; a later one is its sender's.
    pub recovery_at_end: Option<RecoveryRequest>,
    /// Records that were never written, or cannot be read.
    pub dropped: u64,
    pub excerpts_removed_through: Option<Time>,
    position: i64,
}

impl Session {
    pub fn policy(&self) -> &Policy {
        &self.opening.policy
    }

    /// The processes of the taps that serve this session alone.
    pub fn own_taps(&self) -> impl Iterator<Item = ProcessId> {
        self.taps.iter().filter(|tap| !tap.is_shared).map(|tap| tap.process)
    }

    /// The operator whose kill came after the recovery, and so applies to the retry.
    pub fn retry_killer(&self) -> Option<&Actor> {
        self.kill_requests.get(self.recovery.as_ref()?.kills_seen)
    }

    pub fn has_detected(&self, fault: &Detection) -> bool {
        self.detections.iter().any(|(_, known)| known.is_same_fault(fault))
    }

    /// False for what may be reported again and again, when it is known already or another source knows it better.
    pub fn is_news(&self, event: &Event) -> bool {
        match event {
            Event::Linked(link) => !self.links.iter().any(|known| known.conversation == link.conversation),
            Event::TenantFault(fault) => self.tenancy.is_news(fault),
            Event::ServerFaults(told) => {
                self.server_faults.get(&told.server).map_or(&[][..], Vec::as_slice) != told.faults
            }
            Event::Reviewed(_) => self.reviews.pending_review().is_some(),
            Event::Observed(observed) => self.sources.is_new_call(&observed.0),
            Event::Turn(turn) => turn.source != Source::Transcript || self.spend.is_news(turn),
            Event::ModelError(error) => self.sources.is_new_error(error),
            _ => true,
        }
    }

    pub fn apply(&mut self, record: &Record) -> Verdict {
        self.written_at = self.written_at.max(record.at);
        if !self.is_news(&record.event) {
            return Verdict::TooLate;
        }
        let at = record.at;
        self.sources.note(&record.event);
        self.position += 1;
        match &record.event {
            Event::Opened(_) if self.opened_at.is_some() => return Verdict::TooLate,
            Event::Opened(opening) => {
                self.opening = Opening::clone(opening);
                self.opened_at = Some(at);
                self.active_at = at;
            }
            Event::AgentStarted(agent) => self.agent = Some(*agent),
            Event::TapJoined(tap) => {
                self.hosts.extend(tap.host);
                self.taps.push(tap.clone());
            }
            Event::ServerStarted(server) => _ = self.servers.insert(*server),
            Event::ServerStopped(server) => _ = self.servers.remove(server),
            Event::TapLeft(writer) => {
                self.taps.retain(|tap| tap.writer != *writer);
                self.pending.retain(|id, _| id.writer() != *writer);
                self.waiting.retain(|id, _| id.writer() != *writer);
            }
            Event::TapMoved(writer) => {
                for tap in self.taps.extract_if(.., |tap| tap.writer == *writer) {
                    self.hosts.retain(|host| Some(*host) != tap.host);
                }
                self.is_superseded = self.opening.identity == Identity::Ancestor;
            }
            Event::TapShared(writer) => self.taps.iter_mut().for_each(|tap| tap.is_shared |= tap.writer == *writer),
            Event::Resumed => {
                (self.killed, self.ended, self.held, self.opening.supervisor) = (None, None, None, None);
                self.detections.iter_mut().for_each(|(_, fault)| fault.response = fault.response.min(Response::Refuse));
                self.conversation.resumed();
                self.repeats = Repeats::default();
                self.forgive_refusals();
            }
            Event::Linked(link) => self.links.push(link.clone()),
            Event::Observed(observed) => self.observe(&observed.0, &observed.1, at),
            Event::Call(call) => return self.admit(call, at),
            Event::Waiting(call) => self.queue(call, at),
            Event::TenantFault(fault) => self.tenancy.faults.push(*fault.clone()),
            Event::ServerFaults(told) => _ = self.server_faults.insert(told.server.clone(), told.faults.clone()),
            Event::Reviewed(decision) => {
                self.reviews.review.iter_mut().for_each(|review| review.decision = Some(decision.clone()))
            }
            Event::ReviewWithdrawn(entry) => {
                _ = self.reviews.review.take_if(|review| review.call.id == *entry && review.decision.is_none())
            }
            Event::Judged(judgement) => {
                if self.reviews.add(judgement, &self.opening.policy) {
                    self.held.get_or_insert((at, Actor::Guard(Kind::QualityGate)));
                }
            }
            Event::Reply(reply) => self.settle(reply, at),
            Event::TaskStarted(call) => self.start_task(*call),
            Event::TaskEnded(reply) => {
                if let Some(task) = self.tasks.remove(&reply.id) {
                    self.finish(task, reply, at);
                }
            }
            Event::Note(_) => {}
            Event::Image(event) => return self.apply_image(event, at),
            Event::Turn(turn) => self.add_turn(turn, at),
            Event::ModelError(error) => self.add_model_error(error, at),
            Event::Detected(fault) if self.has_detected(fault) => return Verdict::TooLate,
            Event::Detected(fault) => self.detections.push((at, Detection::clone(fault))),
            Event::Killed(kill) => return first_wins(&mut self.killed, (at, kill.clone())),
            Event::Held(by) => return first_wins(&mut self.held, (at, by.clone())),
            Event::Released(_) => {
                self.held = None;
                self.tenancy.release();
                self.reviews.release();
                self.repeats = Repeats::default();
                self.forgive_refusals();
            }
            Event::Blocked(tool) => _ = self.blocked.insert(tool.clone()),
            Event::Unblocked(tool) => _ = self.blocked.remove(tool),
            Event::Extended(limits) => {
                self.opening.policy.max_iterations = limits.max_iterations;
                self.opening.policy.max_cost = limits.max_cost;
                self.forgive_refusals();
            }
            Event::Checkpoint(checkpoint) => self.progress.checkpoint = Some(checkpoint.clone()),
            Event::KillRequested(by) => self.kill_requests.push(by.clone()),
            Event::RecoveryRequested(request) if request.kills_seen < self.kill_requests.len() => {
                return Verdict::TooLate;
            }
            Event::RecoveryRequested(request) => return first_wins(&mut self.recovery, request.clone()),
            Event::OriginalRenamed(id) => {
                if let Some(recovery) = &mut self.opening.recovery {
                    recovery.of = id.clone();
                }
            }
            Event::ExcerptsRemoved(through) => {
                self.excerpts_removed_through = self.excerpts_removed_through.max(Some(*through))
            }
            Event::Gap(records) => self.dropped = self.dropped.saturating_add(*records),
            Event::Ended(_) if self.ended.is_some() => return Verdict::TooLate,
            Event::Ended(ending) => {
                self.ended = Some((at, ending.clone()));
                self.recovery_at_end = self.recovery.clone();
            }
        }
        Verdict::Accepted
    }

    fn admit(&mut self, call: &Call, at: Time) -> Verdict {
        if call.role != Role::Routine {
            self.renew_if_idle(at);
            self.active_at = at;
        }
        self.waiting.remove(&call.id);
        if let Some(reason) = guard::delay_call(self, call) {
            self.queue(call, at);
            return Verdict::Waits(reason);
        }
        if let Some(refusal) = self.refuse(call, at) {
            return Verdict::Refused(refusal);
        }
        self.begin(call, at);
        Verdict::Accepted
    }

    /// A guess may cover many tasks of one long-lived program, so an idle gap gives it a new budget.
    fn renew_if_idle(&mut self, at: Time) {
        if self.opening.identity == Identity::Ancestor && at.since(self.active_at) >= self.policy().idle_gap() {
            (self.iterations, self.spent_before_idle) = (0, self.spend.cost);
            (self.repeats, self.tool_calls) = Default::default();
            self.images.load = Default::default();
            self.forgive_refusals();
        }
    }

    /// What counts against the ceiling.
    pub fn budget_spent(&self) -> Usd {
        self.spend.cost - self.spent_before_idle
    }

    fn queue(&mut self, call: &Call, at: Time) {
        self.waiting.insert(call.id, call.clone());
        if guard::opens_review(self, call) {
            self.reviews.review = Some(Review { call: call.clone(), since: at, decision: None });
        }
    }

    fn forgive_refusals(&mut self) {
        (self.refusals, self.refusals_spent, self.is_over_cap) = (0, None, false);
    }

    /// Nothing could refuse it, so it counts even past the cap, and there also toward a kill.
    fn observe(&mut self, call: &Call, reply: &Reply, at: Time) {
        self.refuse(call, at);
        self.begin(call, at);
        self.settle(reply, at);
    }

    fn refuse(&mut self, call: &Call, at: Time) -> Option<Refusal> {
        if call.role == Role::Tool && guard::cap_reached(self).is_some() {
            self.repeats.met_cap(call, &self.opening.policy);
        }
        let refusal = guard::refuse_call(self, call)?;
        if let Some(guard) = refusal.toward_kill {
            self.is_over_cap |= guard == Kind::IterationCap;
            self.refusals += 1;
            if self.policy().refusals_before_kill == Some(self.refusals) {
                self.refusals_spent = Some((at, guard));
            }
        }
        Some(refusal)
    }

    fn begin(&mut self, call: &Call, at: Time) {
        if call.role == Role::Tool {
            self.iterations += 1;
            self.images.called(call);
            self.tool_calls.count(call, &self.opening.policy);
        }
        self.repeats.asked(call, &self.opening.policy);
        if self.pending.len() >= MAX_PENDING {
            self.pending.pop_first();
        }
        let pending = Pending { call: call.clone(), at, number: self.iterations, position: self.position };
        self.pending.insert(call.id, pending);
    }

    fn settle(&mut self, reply: &Reply, at: Time) {
        self.waiting.remove(&reply.id);
        if let Some(pending) = self.pending.remove(&reply.id) {
            self.finish(pending, reply, at);
        }
    }

    fn start_task(&mut self, call: EntryId) {
        let Some(pending) = self.pending.remove(&call) else { return };
        self.repeats.started_task(&pending, self.position, &self.opening.policy);
        if self.tasks.len() >= MAX_PENDING {
            self.tasks.pop_first();
        }
        self.tasks.insert(call, pending);
    }

    /// Gives a call's result to every guard.
    fn finish(&mut self, pending: Pending, reply: &Reply, at: Time) {
        self.repeats.answered(&pending, reply, self.position, &self.opening.policy);
        let Pending { call, number, position, .. } = pending;
        if matches!(call.role, Role::Routine | Role::FromServer) {
            return;
        }
        self.active_at = self.active_at.max(at);
        let window = self.policy().error_window();
        match reply.outcome {
            Outcome::Ok | Outcome::Uninspected => self.errors.end_streak(&Origin::Tool(call.tool())),
            Outcome::Error(class) => {
                self.errors.count(at, window);
                self.errors.note_denial(Origin::Tool(call.tool()), class, call.id, at);
                let failure = Failure {
                    entry: call.id,
                    class,
                    fingerprint: reply.result,
                    at,
                    asked: position,
                    answered: self.position,
                };
                self.errors.extend_streak(Origin::Tool(call.tool()), failure, window);
            }
            Outcome::Lost if self.killed.is_none() => self.errors.count(at, window),
            Outcome::Lost | Outcome::Withheld | Outcome::Refused | Outcome::Cancelled => {}
        }
        if call.role.is_tool() && matches!(reply.outcome, Outcome::Ok | Outcome::Error(_) | Outcome::Uninspected) {
            self.progress.finished(&call, number);
        }
        if call.role == Role::Tool {
            self.tenancy.count(reply.tenancy);
        }
        let is_ours = reply.outcome == Outcome::Lost && self.killed.is_some();
        if call.role.is_tool() && !is_ours && self.server_use.len() < MAX_NAMES {
            self.server_use.entry(call.server.clone()).or_default().count(reply);
        }
        self.images.answered(&call, reply);
        if reply.lone_surrogate {
            self.conversation.broken_text.get_or_insert((call.tool(), call.id));
        }
        if let Some(images) = &reply.images {
            if call.role.is_tool() && self.image_tools.len() < MAX_NAMES {
                self.image_tools.insert(call.tool());
            }
            if images.count > images.replaced {
                let seen_image =
                    SeenImage { entry: call.id, tool: call.tool(), call_number: number, images: images.clone(), at };
                self.conversation.saw_image(seen_image);
            }
        }
    }

    fn add_turn(&mut self, turn: &Turn, at: Time) {
        self.renew_if_idle(at);
        self.active_at = self.active_at.max(at);
        // A late second report of an old response says nothing about the errors since.
        // Nor does a stream that was cut, which may yet end in one.
        if !self.spend.add(at, turn) || turn.partial && turn.source == Source::Meter || turn.source == Source::Judge {
            return;
        }
        self.errors.end_model_streaks(&turn.model);
        self.conversation.succeeded(&turn.model, at - Duration::from_millis(turn.latency_ms.unwrap_or(0)), at);
    }

    fn add_model_error(&mut self, error: &ModelError, at: Time) {
        self.active_at = self.active_at.max(at);
        if self.sources.is_echo(error) {
            return self.conversation.host_gave_up();
        }
        let window = self.policy().error_window();
        self.errors.count(at, window);
        self.errors.note_denial(Origin::Model(error.model.clone()), error.class, error.id, at);
        let is_corruption = self.conversation.failed(error, at);
        if !is_corruption && !error.retry {
            let asked = at - Duration::from_millis(error.latency_ms.unwrap_or(0));
            let failure = Failure {
                entry: error.id,
                class: error.class,
                fingerprint: error.fingerprint,
                at,
                asked: asked.0,
                answered: at.0,
            };
            self.errors.extend_streak(Origin::Model(error.model.clone()), failure, window);
        }
    }
}

fn first_wins<T>(slot: &mut Option<T>, value: T) -> Verdict {
    if slot.is_some() {
        return Verdict::TooLate;
    }
    *slot = Some(value);
    Verdict::Accepted
}
