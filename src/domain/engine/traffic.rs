//! Counts admitted calls, their results, and a model's responses and errors.

use std::time::Duration;

use crate::domain::event::usage::{ErrorClass, ModelError, Source, Turn};
use crate::domain::event::{Call, Cause, Outcome, Reply, Role};
use crate::domain::id::EntryId;
use crate::domain::state::conversation::SeenImage;
use crate::domain::state::errors::{Failure, Origin};
use crate::domain::state::pending::Pending;
use crate::domain::state::session::Session;
use crate::domain::time::Time;

/// Past these, the oldest unanswered call and any new name are no longer tracked.
const MAX_PENDING: usize = 10_000;
const MAX_NAMES: usize = 1_000;

impl Session {
    pub(super) fn begin(&mut self, call: &Call, at: Time) {
        let count = if call.builtin { &mut self.builtin_calls } else { &mut self.iterations };
        *count += u64::from(call.role == Role::Tool);
        let number = *count;
        if call.role == Role::Tool {
            self.images.called(call);
            self.tool_calls.count(call, &self.opening.policy);
        }
        self.repeats.asked(call, &self.opening.policy);
        if self.pending.len() >= MAX_PENDING {
            self.pending.pop_first();
        }
        let pending = Pending { call: call.clone(), at, number, position: self.position, progressed_at: None };
        self.pending.insert(call.id, pending);
    }

    pub(super) fn settle(&mut self, reply: &Reply, at: Time) {
        self.waiting.remove(&reply.id);
        if let Some(pending) = self.pending.remove(&reply.id) {
            // Its transcript row comes only now, so an abridged session must not have forgotten a long call.
            self.sources.note_hooked(&pending.call);
            self.finish(pending, reply, at);
        }
    }

    pub(super) fn start_task(&mut self, call: EntryId) {
        let Some(pending) = self.pending.remove(&call) else { return };
        self.repeats.started_task(&pending, self.position, &self.opening.policy);
        if self.tasks.len() >= MAX_PENDING {
            self.tasks.pop_first();
        }
        self.tasks.insert(call, pending);
    }

    /// Updates everything that the guards read with a call's result.
    pub(super) fn finish(&mut self, pending: Pending, reply: &Reply, at: Time) {
        self.repeats.answered(&pending, reply, self.position, at, &self.opening.policy);
        self.note_call_result(&pending, reply, at);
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
                let is_denied = class == ErrorClass::Auth || reply.cause == Cause::Denied;
                self.denials.admitted += u64::from(is_denied && call.role == Role::Tool);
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
        if call.role == Role::Tool && !call.builtin {
            self.tenancy.count(reply.tenancy);
        }
        let is_ours = reply.outcome == Outcome::Lost && self.killed.is_some();
        if call.role.is_tool() && !call.builtin && !is_ours && self.server_use.len() < MAX_NAMES {
            self.server_use.entry(call.server.clone()).or_default().count(reply);
        }
        self.images.answered(&call, reply);
        self.weigh_result(&call, number, reply, at);
        if reply.lone_surrogate {
            self.conversation.broken_text.get_or_insert((call.tool(), call.id));
        }
        if let Some(images) = &reply.images {
            if call.role.is_tool() && !call.builtin && self.image_tools.len() < MAX_NAMES {
                self.image_tools.insert(call.tool());
            }
            if images.count > images.replaced {
                let seen_image =
                    SeenImage { entry: call.id, tool: call.tool(), call_number: number, images: images.clone(), at };
                self.conversation.saw_image(seen_image);
            }
        }
    }

    pub(super) fn add_turn(&mut self, turn: &Turn, at: Time) {
        self.renew_if_idle(at);
        self.active_at = self.active_at.max(at);
        // A late second report of an old response says nothing about the errors since. Nor does a stream that was cut,
        // which may yet end in an error.
        if !self.spend_on(turn, at) || turn.partial && turn.source == Source::Meter || turn.source == Source::Judge {
            return;
        }
        self.errors.end_model_streaks(&turn.model);
        self.conversation.succeeded(&turn.model, at - Duration::from_millis(turn.latency_ms.unwrap_or(0)), at);
    }

    pub(super) fn add_model_error(&mut self, error: &ModelError, at: Time) {
        self.active_at = self.active_at.max(at);
        // A transcript reports the meter's refusal as an error of the model API.
        if error.source == Source::Transcript && self.budgets.has_refused_model {
            return;
        }
        if self.sources.is_echo(error) {
            return self.conversation.host_gave_up();
        }
        let window = self.policy().error_window();
        self.errors.count(at, window);
        self.note_model_error(error, at);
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
