//! Messages too large to inspect. They stream through, but a call among them still counts and can be refused, and
//! a tool's result among them is still capped.

use tracing::debug;

use super::Gate;
use super::admission::Arrival;
use super::flight::{InFlight, Origin};
use super::oversized_result::{Ends, OversizedResult};
use super::tenant::UNCHECKED;
use super::via::{Sender, Via};
use crate::domain::event::{Event, NoteKind, Outcome, Reply, TextSize};
use crate::domain::text;
use crate::domain::verdict::{Refusal, Verdict};
use crate::wire::framing::INSPECTION_LIMIT;
use crate::wire::json::Json;
use crate::wire::jsonrpc::{self, Message, Request};
use crate::wire::mcp::{Ask, ReturnAddress};
use crate::wire::tenancy;

const KEPT_HEAD_BYTES: usize = 4096;

pub struct Oversized {
    via: Via,
    sender: Sender,
    head: Vec<u8>,
    size: usize,
    /// For a client's request: the admitted call, or the sentence that refuses it.
    judged: Option<Result<InFlight, String>>,
    /// Whether it is kept from the client: its server must sign, or it answers the tap's own call or a retired
    /// tenant's.
    is_withheld: bool,
    capped: Option<OversizedResult>,
}

impl Oversized {
    pub fn is_forwarded(&self) -> bool {
        !self.is_withheld && self.capped.is_none() && !matches!(self.judged, Some(Err(_)))
    }

    /// Takes each part of the message, its head included.
    pub fn push(&mut self, bytes: &[u8]) {
        self.size += bytes.len();
        if let Some(capped) = &mut self.capped {
            capped.push(bytes, self.size);
        }
    }
}

impl Gate {
    pub fn begin_oversized(&self, via: &Via, sender: Sender, head: &[u8]) -> Oversized {
        let judge = || {
            let (method, params) = match Message::outline(head, b"").filter(|_| sender == Sender::Client)? {
                // A request whose id comes after the head looks like a notification.
                Message::Request(Request { method, params, .. }) => (method, params),
                Message::Notification { method, params } if !method.starts_with("notifications/") => (method, params),
                _ => return None,
            };
            let ask = Ask::of(&Request { id: Json::unchecked(b"null"), method, params });
            let mut flight = self.receive(via, &Ask { arguments: Json::unchecked(b"{}"), ..ask }, None, head.len());
            flight.asked.tenants.extend(self.tenants_in_head(params));
            Some(match self.admit(&flight, Arrival::Oversized) {
                Verdict::Waits(reason) => {
                    let sentence =
                        Refusal::because(format_args!("it is too large to keep while the session is {reason}"))
                            .sentence;
                    flight.end(Outcome::Refused, &sentence);
                    Err(sentence)
                }
                Verdict::Refused(refusal) => Err(refusal.sentence),
                Verdict::Accepted | Verdict::TooLate => Ok(flight),
            })
        };
        let is_withheld = sender == Sender::Server
            && (self.tenants.requires_signing()
                || self.tap.contained(|| self.answers_own_call(head) || self.answers_retired(via, head)) == Some(true));
        let may_be_capped = sender == Sender::Server && !is_withheld;
        Oversized {
            via: via.clone(),
            sender,
            head: head[..head.len().min(KEPT_HEAD_BYTES)].to_vec(),
            size: 0,
            judged: self.tap.contained(judge).flatten(),
            is_withheld,
            capped: self.tap.contained(|| may_be_capped.then(|| self.begin_cap(via, head))?).flatten(),
        }
    }

    fn begin_cap(&self, via: &Via, head: &[u8]) -> Option<OversizedResult> {
        let start = &head[..head.len().min(KEPT_HEAD_BYTES)];
        let Message::Response(response) = Message::outline(start, b"")? else { return None };
        let flights = self.pending.lock().answerable_by(via, response.id);
        OversizedResult::begin(&Vec::from_iter(flights.iter().map(|flight| self.tasks.origin_of(flight))), head)
    }

    /// The tenants that a request names before the point at which its head is cut off.
    fn tenants_in_head(&self, params: Json<'_>) -> Vec<String> {
        let mut members = params.members();
        let [whole] = members.pick(["arguments"]);
        let cut = || members.unfinished().filter(|(key, _)| key.is_text("arguments")).map(|(_, start)| start);
        let arguments = whole.or_else(cut).unwrap_or(params);
        [tenancy::at_paths(arguments, &self.tap.settings().tenant_arguments), tenancy::named_in(arguments)].concat()
    }

    /// Whether a reply is for a retired tenant. While its id is unread, every call that it could answer must be for
    /// one.
    fn answers_retired(&self, via: &Via, head: &[u8]) -> bool {
        let start = &head[..head.len().min(KEPT_HEAD_BYTES)];
        let Some(Message::Response(response)) = Message::outline(start, b"") else { return false };
        let flights = self.pending.lock().answerable_by(via, response.id);
        !flights.is_empty() && flights.iter().all(InFlight::is_for_retired)
    }

    fn answers_own_call(&self, head: &[u8]) -> bool {
        let start = &head[..head.len().min(KEPT_HEAD_BYTES)];
        let Some(Message::Response(response)) = Message::outline(start, b"") else { return false };
        self.own_calls.would_claim(&response, self.owed() > 0)
    }

    /// Records the message, and must be called before its last bytes are sent. Returns the answer for the client, if
    /// the message was refused or withheld.
    pub fn end_oversized(&self, message: Oversized, tail: &[u8]) -> Option<Vec<u8>> {
        debug!(from = ?message.sender, size = message.size, forwarded = message.is_forwarded(), "too large to inspect");
        self.tap.contained(|| {
            let Oversized { via, sender, head, size, judged, is_withheld, capped } = message;
            let limit = INSPECTION_LIMIT >> 20;
            self.tap.note(
                NoteKind::Uninspected,
                size,
                &format!("a message of {} was not inspected; the limit is {limit} MiB", text::bytes(size as u64)),
            );
            match (Message::outline(&head, tail)?, judged) {
                (Message::Request(request), Some(judged)) => {
                    let address = ReturnAddress::of(&request, &Ask::of(&request));
                    match judged {
                        Ok(flight) => {
                            return self.await_reply(sender, request.id, InFlight { address: Some(address), ..flight });
                        }
                        Err(sentence) => return Some(address.refusal(&sentence)),
                    }
                }
                (Message::Response(response), _) => {
                    let cause = format!("its answer is over the limit of {limit} MiB");
                    let failure = jsonrpc::error(response.id.bytes(), jsonrpc::REFUSED, &cause);
                    if sender == Sender::Server && self.own_calls.claim(&response, &failure) {
                        return None;
                    }
                    let flight = self.pending.lock().take(&via, sender.peer(), response.id)?;
                    let origin = self.tasks.origin_of(&flight);
                    let text = capped.as_ref().map(|capped| TextSize { bytes: size as u64, kept: Some(capped.cap) });
                    if flight.task.is_some() {
                        let outcome = if is_withheld { Outcome::Withheld } else { Outcome::Uninspected };
                        self.tasks.end_unread(&origin, outcome, size, text);
                    }
                    if is_withheld {
                        let retired = Origin::of(&flight).withhold_retired();
                        let sentence = retired.as_ref().map_or(UNCHECKED, |refusal| &refusal.sentence);
                        flight.end(Outcome::Withheld, sentence);
                        return flight.address.map(|address| address.refusal(sentence));
                    }
                    let reply = Reply::without_result(flight.call.id, Outcome::Uninspected, flight.micros());
                    flight.recorder.record(Event::Reply(Reply { size: size as u64, text, ..reply }));
                    let output = self.large_results.output_of(&origin);
                    let ends = Ends { head: &head, tail, is_error: response.body.is_err(), output };
                    return capped?.end(&flight, &origin, response.id, size, ends);
                }
                _ => {}
            }
            None
        })?
    }
}
