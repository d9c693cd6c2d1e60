//! Requests: each is recorded, and the client's are admitted or refused.

use std::time::Instant;

use super::pending::InFlight;
use super::{Gate, Sender};
use crate::domain::event::{Call, Event, NoteKind, Outcome, Role};
use crate::domain::id;
use crate::domain::session::Verdict;
use crate::domain::traffic::Side;
use crate::wire::json::Json;
use crate::wire::jsonrpc::Request;
use crate::wire::mcp::{Ask, ReturnAddress};
use crate::wire::{excerpt, mask};

impl Gate {
    /// The error is the answer to send in the server's place.
    pub(super) fn admit(&self, request: &Request<'_>, size: usize) -> Result<(), Vec<u8>> {
        let ask = Ask::of(request);
        let address = ReturnAddress::of(request, &ask);
        match self.judge(&ask, size) {
            Ok(flight) => {
                self.await_reply(Sender::Client, request.id, InFlight { address: Some(address), ..flight });
                Ok(())
            }
            Err(sentence) => Err(address.refusal(&sentence)),
        }
    }

    /// Records the request, and lets the journal's order decide. The error is the reason for a refusal.
    pub(super) fn judge(&self, ask: &Ask<'_>, size: usize) -> Result<InFlight, String> {
        let mut call = self.describe(ask, size);
        let round = ask.has_input.then(|| self.state().pending.take_input_round(&call)).flatten();
        if round.is_some() && call.role == Role::Tool {
            call.role = Role::Continuation;
        }
        let bar = self.retry.as_ref().filter(|_| call.role.is_tool()).and_then(|rules| rules.refuse(&call.name));
        call.barred = bar.is_some();

        let verdict = self.record_call(&call, ask.arguments);
        let flight = InFlight { call, since: Instant::now(), round: round.unwrap_or(0), address: None };
        let Verdict::Refused(refusal) = verdict else { return Ok(flight) };
        let sentence = bar.unwrap_or(refusal).sentence;
        flight.end(&self.recorder, Outcome::Refused, &sentence);
        Err(sentence)
    }

    pub(super) fn record_server_request(&self, request: &Request<'_>, size: usize) {
        let call =
            Call { role: Role::FromServer, name: id::name(&request.method), ..self.describe(&Ask::of(request), size) };
        self.record_call(&call, request.params);
        self.await_reply(Sender::Server, request.id, InFlight { call, since: Instant::now(), round: 0, address: None });
    }

    fn describe(&self, ask: &Ask<'_>, size: usize) -> Call {
        let name = id::name(&ask.name);
        let configured = self.recorder.context.config.servers.get(&self.server);
        let is_read_only = || {
            self.state().read_only_tools.contains(&name)
                || configured.is_some_and(|server| server.read_only_tools.matches(&self.server, &name))
        };
        Call {
            id: self.recorder.next_entry(),
            server: self.server.clone(),
            role: ask.role,
            size: size as u64,
            arguments: mask::canonical(ask.arguments),
            tenant: ask.tenant(),
            read_only: ask.role.is_tool() && is_read_only(),
            barred: false,
            name,
        }
    }

    /// The excerpt goes first, so that whoever reads the record finds it.
    fn record_call(&self, call: &Call, arguments: Json<'_>) -> Verdict {
        self.recorder.excerpt(call.id, Side::Request, call.tenant.as_ref(), &excerpt::shorten(arguments));
        self.recorder.record(Event::Call(call.clone()))
    }

    pub(super) fn await_reply(&self, sender: Sender, id: Json<'_>, flight: InFlight) {
        let is_duplicate = self.state().pending.insert(sender, id, flight);
        if is_duplicate {
            let text =
                format!("duplicate request id {}: it is already in flight, so replies may cross", excerpt::shorten(id));
            self.note(NoteKind::Irregular, 0, &text);
        }
    }
}
