//! The fold: a session's state is its records applied in journal order.
//!
//! Every process folds the same file, so all agree on which call was the last one admitted. The work and the
//! memory for one call do not grow with the calls before it.

use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::{Actor, Event, Identity, NoteKind, Opening, Record};
use crate::domain::state::repeats::Repeats;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::verdict::Verdict;

impl Session {
    /// Applies the next record of the journal, and returns what its place in the journal decides about it.
    pub fn apply(&mut self, record: &Record) -> Verdict {
        self.written_at = self.written_at.max(record.at);
        if !self.is_news(&record.event) {
            return Verdict::TooLate;
        }
        let at = record.at;
        self.sources.note(&record.event);
        if !matches!(record.event, Event::Gap(_)) {
            self.allowance.started_at.get_or_insert(at);
        }
        self.position += 1;
        match &record.event {
            Event::Opened(opening) if self.opening.is_from_hook && !opening.is_from_hook => {
                (self.opening.policy, self.opening.is_from_hook) = (opening.policy.clone(), false);
                self.opening.tenant = opening.tenant.clone();
            }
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
                self.last_tap = Some(tap.process);
            }
            Event::ServerStarted(server) => _ = self.servers.insert(*server),
            Event::ServerStopped(server) => _ = self.servers.remove(server),
            Event::ServerVersion { server, version } => {
                _ = self.server_versions.insert(server.clone(), version.clone())
            }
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
            Event::TapShared(writer) => {
                for tap in &mut self.taps {
                    tap.is_shared |= tap.writer == *writer;
                }
            }
            Event::JobNamed => self.has_jobs = true,
            Event::Assigned { parent, tenant, policy } => {
                if let Some(policy) = policy.as_deref().filter(|_| self.opening.parent.is_none()) {
                    self.opening.policy = policy.clone();
                }
                self.opening.parent = self.opening.parent.take().or_else(|| parent.clone());
                self.opening.tenant = self.opening.tenant.take().or_else(|| tenant.clone());
            }
            Event::Resumed => self.resume(at),
            Event::Linked(link) => self.links.push(link.clone()),
            Event::HookFired(fired) => {
                self.hooks.note(fired);
                self.active_at = self.active_at.max(at);
                self.hosts.extend(fired.process.filter(|_| self.opening.identity != Identity::Run));
            }
            Event::Activity(activity) => {
                self.hooks.activity = Some((at, *activity));
                self.active_at = self.active_at.max(at);
            }
            Event::HostLeft => {
                self.hosts.retain(|host| !self.hooks.processes.contains(host));
                self.hooks.reset();
            }
            Event::Observed(observed) => self.observe(&observed.0, &observed.1, at),
            Event::Call(call) => return self.admit(call, at),
            Event::Waiting(call) => self.queue(call, at),
            Event::TenantFault(fault) => self.tenancy.faults.push(*fault.clone()),
            Event::ServerFaults(told) => _ = self.server_faults.insert(told.server.clone(), told.faults.clone()),
            Event::Reviewed(decision) => {
                if let Some(review) = &mut self.reviews.review {
                    review.decision = Some(decision.clone());
                }
            }
            Event::ReviewWithdrawn(entry) => {
                _ = self.reviews.review.take_if(|review| review.call.id == *entry && review.decision.is_none())
            }
            Event::Judged(judgement) => {
                if self.reviews.add(judgement, &self.opening.policy) {
                    stop(&mut self.held, at, &Actor::Guard(Kind::QualityGate));
                }
            }
            Event::Reply(reply) => self.settle(reply, at),
            Event::Progressed(call) => {
                if let Some(pending) = self.pending.get_mut(call) {
                    pending.progressed_at = Some(at);
                }
            }
            Event::TaskStarted(call) => self.start_task(*call),
            Event::TaskEnded(reply) => {
                if let Some(task) = self.tasks.remove(&reply.id) {
                    self.finish(task, reply, at);
                }
            }
            Event::Note(note) => self.spend.has_unpriced_usage |= note.kind == NoteKind::Unpriced,
            Event::Image(event) => return self.apply_image(event, at),
            Event::Turn(turn) => self.add_turn(turn, at),
            Event::Compacted(_) => {
                self.images.load.compacted(at);
                self.context.compacted();
            }
            Event::TurnRefused => self.allowance.has_asked_for_more = true,
            Event::Budgets(status) => self.budgets.update(status),
            Event::JobRefused => (self.budgets.has_refused_job, self.budgets.is_renewed_since_job) = (true, false),
            Event::BudgetRefused => self.budgets.has_refused_model = true,
            Event::ModelError(error) => self.add_model_error(error, at),
            Event::Detected(fault) if self.has_detected(fault) => return Verdict::TooLate,
            Event::Detected(fault) => self.detections.push((at, Detection::clone(fault))),
            Event::Killed(by) => return stop(&mut self.killed, at, by),
            Event::Held(by) => return stop(&mut self.held, at, by),
            Event::Released(by) if by.is_inherited() => self.lift_inherited(by),
            Event::Released(_) => {
                self.lift_kill();
                self.held = None;
                self.tenancy.release();
                self.reviews.release();
                self.repeats = Repeats::default();
                self.reset_refusals();
            }
            Event::Blocked(tool) => _ = self.blocked.insert(tool.clone()),
            Event::Unblocked(tool) => _ = self.blocked.remove(tool),
            Event::Extended(limits) => {
                self.lift_kill();
                self.opening.policy.max_iterations = limits.max_iterations;
                self.opening.policy.max_cost = limits.max_cost;
                self.opening.policy.max_turns = limits.max_turns;
                self.opening.policy.max_minutes = limits.max_minutes;
                self.opening.policy.burn_rate = limits.burn_rate;
                self.allowance.has_asked_for_more = false;
                self.reset_refusals();
            }
            Event::Checkpoint(checkpoint) => self.progress.checkpoint = Some(checkpoint.clone()),
            Event::KillRequested(by) => self.kill_requests.push(by.clone()),
            Event::RecoveryRequested(request) if request.kills_seen < self.kill_requests.len() => {
                return Verdict::TooLate;
            }
            Event::RecoveryRequested(request) => return first_wins(&mut self.recovery, request.clone()),
            Event::RecoveryLapsed(retry) => {
                if self.recovery.take_if(|request| request.session == *retry).is_none() {
                    return Verdict::TooLate;
                }
                self.recovery_at_end = None;
            }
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
}

/// Records a kill or a hold. The session's own replaces an inherited one, so that it stays when that one is lifted.
fn stop(slot: &mut Option<(Time, Actor)>, at: Time, by: &Actor) -> Verdict {
    slot.take_if(|(_, earlier)| earlier.is_inherited() && !by.is_inherited());
    first_wins(slot, (at, by.clone()))
}

fn first_wins<T>(slot: &mut Option<T>, value: T) -> Verdict {
    if slot.is_some() {
        return Verdict::TooLate;
    }
    *slot = Some(value);
    Verdict::Accepted
}
