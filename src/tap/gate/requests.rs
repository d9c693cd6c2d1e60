//! Requests: each is recorded, and the client's are admitted, refused or made to wait.

use std::sync::Arc;

use super::admission::Arrival;
use super::decision::{GateDecision, Onward, edited};
use super::flight::{Asked, InFlight, Loss, Origin};
use super::images::screen_media;
use super::via::{Sender, Via};
use super::{Gate, task_format};
use crate::domain::event::tenancy::Problem;
use crate::domain::event::{Call, Event, NoteKind, Role};
use crate::domain::id;
use crate::domain::verdict::{Refusal, Verdict};
use crate::domain::view::traffic::Side;
use crate::recorder::Recorder;
use crate::wire::json::Json;
use crate::wire::jsonrpc::{Message, Request};
use crate::wire::mcp::{Ask, ReturnAddress};
use crate::wire::naming::{Names, Naming};
use crate::wire::{excerpt, mask, reply};

impl Gate {
    pub(super) fn pass_request(&self, via: &Via, request: &Request<'_>, bytes: &[u8]) -> GateDecision {
        let ask = Ask::of(request);
        let flight = self.receive(via, &ask, Some(ReturnAddress::of(request, &ask)), bytes.len());
        let origin = || self.tasks.origin_of(&flight);
        let screened = ask.has_input.then(|| screen_media(&self.tap, Sender::Client, origin, request.params, bytes));
        let onward = edited(bytes, screened.unwrap_or_default().edits);
        let bytes = if let Onward::Changed(changed) = &onward { changed } else { bytes };
        // Nothing is noted from the arguments of a request for the wrong tenant.
        if flight.asked.fault().is_none() {
            self.contracts.note_request(&flight, &ask);
        }
        self.intercept(flight, Arrival::Fresh(&ask), request.id, bytes).unwrap_or(GateDecision::onward(onward))
    }

    /// Admits a whole request. Returns `None` if it goes on to the server now.
    fn intercept(&self, flight: InFlight, arrival: Arrival<'_>, id: Json<'_>, bytes: &[u8]) -> Option<GateDecision> {
        let answer = match self.admit(&flight, arrival) {
            Verdict::Waits(_) => return Some(self.park(flight, id, bytes)),
            Verdict::Refused(refusal) => flight.answer(&refusal),
            Verdict::Accepted | Verdict::TooLate => Some(self.await_reply(Sender::Client, id, flight)?),
        };
        Some(GateDecision::answered(answer))
    }

    /// Finds the request's session, and stores its arguments.
    pub(super) fn receive(&self, via: &Via, ask: &Ask<'_>, address: Option<ReturnAddress>, size: usize) -> InFlight {
        let (names, bad_name) = match Naming::of_request(ask.meta, &via.naming).check() {
            Ok(names) => (names, None),
            Err(error) => (Names::default(), Some(Refusal::because(error))),
        };
        let recorder = self.tap.router.for_request(&names, ask.meta, via.mcp_session());
        let mut flight = InFlight { job_outcome: names.outcome, bad_name, ..self.describe(via, recorder, ask, size) };
        if ask.role == Role::Request && ask.name.starts_with("tasks/") {
            flight.task = task_format::key_in(ask.arguments);
            flight.call.tenant = self.tasks.origin_of(&flight).call.tenant;
        }
        if ask.role == Role::Request {
            flight.cursor =
                ask.arguments.get("cursor").and_then(Json::text).map(|cursor| id::Fingerprint::of(&*cursor));
        }
        let round = ask.has_input.then(|| self.pending.lock().take_input_round(&flight)).flatten();
        if round.is_some() && flight.call.role == Role::Tool {
            flight.call.role = Role::Continuation;
        }
        // A request that mentions a retired tenant is not stored. If it is for no tenant, the store itself leaves it
        // out, along with its reply.
        let is_for_tenant = flight.call.tenant.is_some() || flight.recorder.tenant.is_some();
        let mentions_retired = is_for_tenant && matches!(flight.asked.problem, Some(Problem::RetiredMention(_)));
        // No purge could find the arguments of a request whose tenant is not valid.
        if !mentions_retired && flight.bad_name.is_none() {
            flight.excerpt(Side::Request, &excerpt::shorten(ask.arguments));
        }
        self.tenants.note_request(&flight);
        let meta = (ask.is_modern && ask.role.is_tool()).then(|| ask.meta.bytes().into());
        let arguments = reply::quotable(ask.arguments).into();
        InFlight { round: round.unwrap_or(0), address, meta, arguments, ..flight }
    }

    pub(super) fn record_server_request(&self, via: &Via, request: &Request<'_>, bytes: &[u8]) -> Onward {
        let ask = Ask { role: Role::FromServer, name: request.method.clone(), ..Ask::of(request) };
        let flight = self.describe(via, self.recorder_of(via), &ask, bytes.len());
        flight.excerpt(Side::Request, &excerpt::shorten(request.params));
        flight.log("recorded as a request of the server", None);
        flight.recorder.record(Event::Call(flight.call.clone()));
        let screened = screen_media(&self.tap, Sender::Server, || Origin::of(&flight), request.params, bytes);
        self.await_reply(Sender::Server, request.id, flight);
        edited(bytes, screened.edits)
    }

    fn describe(&self, via: &Via, recorder: Arc<Recorder>, ask: &Ask<'_>, size: usize) -> InFlight {
        let name = id::name(&ask.name);
        let is_read_only = || {
            self.read_only_tools.lock().contains(&name)
                || self.tap.settings().read_only_tools.matches(&self.tap.server, &name)
        };
        let (arguments, signature) = mask::arguments(ask.arguments, &recorder.ignored_arguments);
        let names_data = ask.role.is_tool() || matches!(ask.name.as_ref(), "resources/read" | "prompts/get");
        let asked = if names_data { self.tenants.check_request(&recorder, ask) } else { Asked::default() };
        let call = Call {
            id: recorder.next_entry(),
            server: self.tap.server.clone(),
            role: ask.role,
            size: size as u64,
            arguments,
            signature,
            tenant: asked.owner.clone(),
            needs_review: ask.role.is_tool() && self.protections.needs_review(&name),
            read_only: ask.role.is_tool() && is_read_only(),
            host_id: ask.role.is_tool().then(|| crate::host::call_id_in(ask.meta)).flatten(),
            name,
            ..Call::default()
        };
        InFlight::new(recorder, call, asked, via.clone())
    }

    /// Registers a request as awaiting its reply. If the server has gone, returns the answer for the client instead.
    pub(super) fn await_reply(&self, sender: Sender, id: Json<'_>, flight: InFlight) -> Option<Vec<u8>> {
        let mut pending = self.pending.lock();
        if let Some(cause) = &pending.closed {
            return flight.lose(cause, Loss::Closed);
        }
        let is_duplicate = pending.insert(sender, id, flight);
        drop(pending);
        if is_duplicate {
            let text =
                format!("duplicate request id {}: it is already in flight, so replies may cross", excerpt::shorten(id));
            self.tap.note(NoteKind::Irregular, 0, &text);
        }
        None
    }

    /// Admits a request whose inspection panicked, so that it still counts toward the cap. Its arguments stay unread.
    pub(super) fn pass_uninspected(&self, via: &Via, bytes: &[u8]) -> Option<GateDecision> {
        let Message::Request(request) = Message::parse(Json::unchecked(bytes))? else { return None };
        let ask = Ask { arguments: Json::unchecked(b"{}"), ..Ask::of(&request) };
        let mut flight = self.receive(via, &ask, Some(ReturnAddress::of(&request, &ask)), bytes.len());
        // Without a fingerprint of their own, different calls would look like a loop.
        flight.call.arguments = id::Fingerprint::of(request.params.bytes());
        self.intercept(flight, Arrival::Uninspected, request.id, bytes)
    }

    /// Refuses a request whose inspection panicked, where nothing may pass uninspected.
    pub(super) fn refuse_uninspected(&self, bytes: &[u8]) -> GateDecision {
        let answer = self.tap.contained(|| match Message::parse(Json::unchecked(bytes))? {
            Message::Request(request) => {
                let refusal = Refusal::because("it could not be inspected, and this session lets nothing pass unseen");
                Some(ReturnAddress::of(&request, &Ask::of(&request)).refusal(&refusal.sentence))
            }
            _ => None,
        });
        GateDecision::answered(answer.flatten())
    }
}
