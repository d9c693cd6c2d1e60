//! Requests: each is recorded, and the client's are admitted, refused or made to wait.

use std::sync::Arc;

use super::pending::InFlight;
use super::replies::edited;
use super::tasks::{self, Origin};
use super::tenant::Asked;
use super::{Gate, GateDecision, Onward, Sender, Via};
use crate::domain::event::tenancy::Problem;
use crate::domain::event::{Call, Event, NoteKind, Outcome, Role};
use crate::domain::id;
use crate::domain::verdict::{Refusal, Verdict};
use crate::domain::view::traffic::Side;
use crate::recorder::Recorder;
use crate::wire::json::Json;
use crate::wire::jsonrpc::{Message, Request};
use crate::wire::mcp::{Ask, ReturnAddress};
use crate::wire::{excerpt, mask};

impl Gate {
    pub(super) fn admit(&self, via: &Via, request: &Request<'_>, bytes: &[u8]) -> GateDecision {
        let ask = Ask::of(request);
        let address = ReturnAddress::of(request, &ask);
        let flight = self.receive(via, &ask, Some(address.clone()), bytes.len());
        let origin = || self.origin_of(&flight);
        let screened = ask.has_input.then(|| self.screen_media(Sender::Client, origin, request.params, bytes));
        let onward = edited(bytes, screened.unwrap_or_default().edits);
        let bytes = if let Onward::Changed(changed) = &onward { changed } else { bytes };
        let bar = self
            .bar(&flight)
            .or_else(|| self.check_contract(&flight, &ask))
            .or_else(|| self.offer_for_review(&flight, ask.arguments));
        let must_queue = bar.is_none()
            && (self.is_vetted(&flight.call) || self.waiting.has_queue_for(&flight) || self.backoff(&flight).is_some());
        let verdict = if must_queue { Verdict::Waits(String::new()) } else { self.decide(&flight, bar) };
        match verdict {
            Verdict::Waits(_) => self.park(flight, request.id, bytes),
            Verdict::Refused(refusal) => GateDecision::answered(address.refusal(&refusal.sentence)),
            Verdict::Accepted | Verdict::TooLate => self
                .await_reply(Sender::Client, request.id, flight)
                .map_or(GateDecision::onward(onward), GateDecision::answered),
        }
    }

    /// Finds the request's session, and stores its arguments.
    pub(super) fn receive(&self, via: &Via, ask: &Ask<'_>, address: Option<ReturnAddress>, size: usize) -> InFlight {
        let recorder = self.router.for_request(ask.job().as_deref().or(via.session.as_deref()), ask.meta);
        let mut flight = self.describe(via, recorder, ask, size);
        if ask.role == Role::Request && ask.name.starts_with("tasks/") {
            flight.task = tasks::key_in(ask.arguments);
            flight.call.tenant = self.origin_of(&flight).call.tenant;
        }
        if ask.role == Role::Request {
            flight.cursor =
                ask.arguments.get("cursor").and_then(Json::text).map(|cursor| id::Fingerprint::of(&*cursor));
        }
        let round = ask.has_input.then(|| self.state().pending.take_input_round(&flight)).flatten();
        if round.is_some() && flight.call.role == Role::Tool {
            flight.call.role = Role::Continuation;
        }
        // The store leaves out a request that is for no tenant by itself, and then its reply too.
        let is_for_tenant = flight.call.tenant.is_some() || flight.recorder.tenant.is_some();
        if !(is_for_tenant && matches!(flight.asked.problem, Some(Problem::RetiredMention(_)))) {
            flight.excerpt(Side::Request, &excerpt::shorten(ask.arguments));
        }
        let meta = (ask.is_modern && ask.role.is_tool()).then(|| ask.meta.bytes().into());
        InFlight { round: round.unwrap_or(0), address, meta, ..flight }
    }

    /// Records the request, and lets the journal's order decide. A refusal is recorded too.
    pub(super) fn decide(&self, flight: &InFlight, bar: Option<Refusal>) -> Verdict {
        let bar = bar.or_else(|| flight.refuse_retired());
        let verdict = flight.recorder.record(Event::Call(Call { barred: bar.is_some(), ..flight.call.clone() }));
        let Verdict::Refused(refusal) = verdict else { return verdict };
        let refusal = bar.unwrap_or(refusal);
        flight.end(Outcome::Refused, &refusal.sentence);
        Verdict::Refused(refusal)
    }

    /// A reason to refuse that only this tap can know.
    pub(super) fn bar(&self, flight: &InFlight) -> Option<Refusal> {
        let recovery = flight.recorder.recovery.as_ref().filter(|_| flight.call.role.is_tool());
        let wrong_tenant = flight.asked.problem.as_ref().and_then(|_| self.refuse_tenant(&Origin::of(flight)));
        wrong_tenant.or_else(|| self.retry.refuse(recovery?, &self.server, &flight.call.name))
    }

    pub(super) fn record_server_request(&self, via: &Via, request: &Request<'_>, bytes: &[u8]) -> Onward {
        let ask = Ask { role: Role::FromServer, name: request.method.clone(), ..Ask::of(request) };
        let flight = self.describe(via, self.recorder_of(via), &ask, bytes.len());
        flight.excerpt(Side::Request, &excerpt::shorten(request.params));
        flight.recorder.record(Event::Call(flight.call.clone()));
        let screened = self.screen_media(Sender::Server, || Origin::of(&flight), request.params, bytes);
        self.await_reply(Sender::Server, request.id, flight);
        edited(bytes, screened.edits)
    }

    fn describe(&self, via: &Via, recorder: Arc<Recorder>, ask: &Ask<'_>, size: usize) -> InFlight {
        let name = id::name(&ask.name);
        let is_read_only = || {
            self.state().read_only_tools.contains(&name) || self.settings().read_only_tools.matches(&self.server, &name)
        };
        let (arguments, signature) = mask::arguments(ask.arguments, &recorder.ignored_arguments);
        let names_data = ask.role.is_tool() || matches!(ask.name.as_ref(), "resources/read" | "prompts/get");
        let asked = if names_data { self.tenant_asked(&recorder, ask) } else { Asked::default() };
        let call = Call {
            id: recorder.next_entry(),
            server: self.server.clone(),
            role: ask.role,
            size: size as u64,
            arguments,
            signature,
            tenant: asked.owner.clone(),
            needs_review: ask.role.is_tool() && self.needs_review(&name),
            read_only: ask.role.is_tool() && is_read_only(),
            name,
            ..Call::default()
        };
        InFlight::new(recorder, call, asked, via.clone())
    }

    /// Returns the answer for the client, if the server has already gone.
    pub(super) fn await_reply(&self, sender: Sender, id: Json<'_>, flight: InFlight) -> Option<Vec<u8>> {
        let mut state = self.state();
        if let Some(cause) = &state.closed {
            return flight.lose(cause);
        }
        let is_duplicate = state.pending.insert(sender, id, flight);
        drop(state);
        if is_duplicate {
            let text =
                format!("duplicate request id {}: it is already in flight, so replies may cross", excerpt::shorten(id));
            self.note(NoteKind::Irregular, 0, &text);
        }
        None
    }

    /// After an inspector has failed, a call still counts and meets the cap. Its arguments are left unread.
    pub(super) fn admit_uninspected(&self, via: &Via, bytes: &[u8]) -> Option<GateDecision> {
        let Message::Request(request) = Message::parse(Json::unchecked(bytes))? else { return None };
        let ask = Ask { arguments: Json::unchecked(b"{}"), ..Ask::of(&request) };
        let address = ReturnAddress::of(&request, &ask);
        let mut flight = self.receive(via, &ask, Some(address.clone()), bytes.len());
        // Or calls that differ would look like a loop.
        flight.call.arguments = id::Fingerprint::of(request.params.bytes());
        match self.decide(&flight, self.bar(&flight)) {
            Verdict::Waits(_) => Some(self.park(flight, request.id, bytes)),
            Verdict::Refused(refusal) => Some(GateDecision::answered(address.refusal(&refusal.sentence))),
            Verdict::Accepted | Verdict::TooLate => {
                self.await_reply(Sender::Client, request.id, flight).map(GateDecision::answered)
            }
        }
    }

    /// For a session in which nothing may pass unseen, after an inspector has failed.
    pub(super) fn refuse_uninspected(&self, bytes: &[u8]) -> GateDecision {
        let answer = self.contained(|| match Message::parse(Json::unchecked(bytes))? {
            Message::Request(request) => {
                let refusal = Refusal::because("it could not be inspected, and this session lets nothing pass unseen");
                Some(ReturnAddress::of(&request, &Ask::of(&request)).refusal(&refusal.sentence))
            }
            _ => None,
        });
        GateDecision { answer: answer.flatten(), ..GateDecision::onward(Onward::Nothing) }
    }
}
