//! Notes the latest error of each tool and model.

use std::time::Duration;

use crate::domain::event::group::{Account, ErrorFacts, Target};
use crate::domain::event::usage::{ErrorClass, ModelError};
use crate::domain::event::{Call, Outcome, Reply, Role};
use crate::domain::id::{Fingerprint, Name};
use crate::domain::state::overload::Overload;
use crate::domain::state::pending::Pending;
use crate::domain::state::session::Session;
use crate::domain::time::Time;

impl Session {
    /// Where a call went.
    pub fn target_of_call(&self, call: &Call, account: Account) -> Target {
        Target::of_call(call, account, self.opening.tenant.as_ref())
    }

    /// Where a model request went. Without a meter the provider is not known, so the host stands for it.
    pub fn target_of_model(&self, model: &Name, mut account: Account) -> Target {
        if account.address == Fingerprint::default() {
            account.address = Fingerprint::of(self.links.first().map_or("", |link| link.host.as_str()));
        }
        Target { server: None, name: model.clone(), account, tenant: self.opening.tenant.clone() }
    }

    pub(super) fn note_call_result(&mut self, Pending { call, at: asked_at, .. }: &Pending, reply: &Reply, at: Time) {
        // Other routine requests, such as a probe for a newer protocol, fail in healthy sessions.
        let is_handshake = call.role == Role::Routine && call.name == "initialize";
        if !is_handshake && !call.role.is_tool() {
            return;
        }
        let name = if is_handshake { "" } else { call.name.as_str() };
        let (class, losses) = match reply.outcome {
            Outcome::Ok | Outcome::Uninspected => return self.errors.last.server_succeeded(&call.server, name),
            Outcome::Error(class) => (class, 0),
            Outcome::Lost if self.killed.is_none() && !call.hooked => {
                let known = self.errors.last.of(Some(&call.server), name).filter(|known| known.losses > 0);
                (ErrorClass::Other, known.map_or(1, |known| known.losses + u64::from(*asked_at >= known.facts.at)))
            }
            _ => return,
        };
        let facts = ErrorFacts { entry: call.id, at, class, code: reply.code, status: reply.error.status };
        // Unless its record says otherwise, one lost call may only have been open as its client left.
        let is_outage = !call.builtin && (reply.error.is_outage || losses > u64::from(!is_handshake));
        let target = self.target_of_call(call, reply.error.account);
        // The storm guard counts a tool's other errors.
        let overload = (class == ErrorClass::Overloaded && !call.builtin).then(|| {
            let earlier = self.errors.last.of(Some(&call.server), name).and_then(|known| known.overload);
            Overload::extended(earlier, *asked_at, at, self.policy())
        });
        self.errors.last.failed(target, facts, is_outage, losses, overload);
    }

    pub(super) fn note_model_error(&mut self, error: &ModelError, at: Time) {
        let facts = ErrorFacts { entry: error.id, at, class: error.class, code: None, status: error.status };
        let target = self.target_of_model(&error.model, error.account);
        let is_outage = matches!(error.status, Some(500..));
        let is_overload = error.class == ErrorClass::Overloaded || error.class == ErrorClass::Other && is_outage;
        let overload = is_overload.then(|| {
            // An agent that has fallen back on another model is still served.
            let earlier = self.errors.last.of(None, &error.model).filter(|known| known.is_last);
            let asked_at = at - Duration::from_millis(error.latency_ms.unwrap_or(0));
            Overload::extended(earlier.and_then(|known| known.overload), asked_at, at, self.policy())
        });
        self.errors.last.failed(target, facts, is_outage, 0, overload);
    }
}
