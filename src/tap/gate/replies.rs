//! Replies and notifications: each is paired with its request, recorded, and screened.

use tracing::debug;

use super::decision::{GateDecision, Onward, edited};
use super::flight::{Asked, Delivered, InFlight, Origin};
use super::images::{Screened, learn_risk, screen_media};
use super::large_results::{Delivery, Measured};
use super::tasks::TaskMessage;
use super::tenant::{Checked, Keep, UNCHECKED};
use super::via::{Sender, Via};
use super::{Gate, task_format};
use crate::domain::event::tenancy::Problem;
use crate::domain::event::{Call, Event, NoteKind, Outcome, Reply, Role};
use crate::domain::id;
use crate::domain::view::traffic::Side;
use crate::recorder::Recorder;
use crate::wire::json::{self, Edit, Index, Json};
use crate::wire::jsonrpc::{Message, Request, Response};
use crate::wire::mcp::{self, Answer, Ask, ReturnAddress};
use crate::wire::{excerpt, reply};

impl Gate {
    pub(super) fn settle(&self, via: &Via, sender: Sender, response: &Response<'_>, bytes: &[u8]) -> Onward {
        if sender == Sender::Server && self.own_calls.claim(response, bytes) {
            debug!("it answers a request of the tap's own");
            return Onward::Nothing;
        }
        let flight = self.pending.lock().take(via, sender.peer(), response.id);
        let onward = self.inspect_reply(via, sender, flight.as_ref(), response, bytes);
        let Some(stash) = flight.and_then(|flight| flight.reply_to) else { return onward };
        let reply = if let Onward::Changed(changed) = &onward { changed } else { bytes };
        if stash.send(reply.to_vec()).is_ok() { Onward::Nothing } else { onward }
    }

    pub(super) fn inspect_reply(
        &self,
        via: &Via,
        sender: Sender,
        flight: Option<&InFlight>,
        response: &Response<'_>,
        bytes: &[u8],
    ) -> Onward {
        let (Ok(body) | Err(body)) = response.body;
        // Even a reply that nobody awaits any longer may reach the model.
        let origin = match flight {
            Some(flight) => self.tasks.learn_start(flight, body).unwrap_or_else(|| self.tasks.origin_of(flight)),
            None => {
                debug!("no request awaits this reply");
                self.stray_origin(via, "late reply")
            }
        };
        let answer = Answer::of(response.body);
        // With a failing HTTP status, the error is the request's own and not the task's.
        let is_result = origin.task.is_some()
            && via.status.is_none()
            && flight.is_some_and(|flight| flight.call.name == "tasks/result");
        let about_task = TaskMessage { via, body: response.body, is_result, size: bytes.len() };
        if let Some(flight) = flight.filter(|_| origin.task.is_none()) {
            self.progress.forget(flight);
        }
        if let Some(flight) = flight.filter(|_| sender == Sender::Server && !is_result) {
            self.tap.contained(|| self.contracts.learn_reply(via, flight, body, &answer));
        }
        let checked = match sender {
            Sender::Server => self.tenants.check_result(&origin, body, matches!(answer, Answer::Complete)),
            Sender::Client => Checked::default(),
        };
        // A task's error counts once, for its tool, and not for the request that fetched it.
        let answer = if is_result { Answer::Complete } else { answer };
        if let Some(refusal) = &checked.refusal {
            let address =
                flight.and_then(|flight| flight.address.clone()).unwrap_or_else(|| ReturnAddress::of_tool(response.id));
            if let Some(flight) = flight {
                self.record_reply(flight, via, body, answer, &checked, bytes, &Delivered::default());
            }
            self.tasks.learn_end(&self.contracts, &origin, &about_task, &checked, Delivered::default());
            return edited(bytes, vec![(Json::unchecked(bytes).span_in(bytes), address.refusal(&refusal.sentence))]);
        }
        let Screened { mut edits, images } = screen_media(&self.tap, sender, || origin.clone(), body, bytes);
        if let Some(flight) = flight.filter(|flight| flight.call.name == "tools/list" && edits.is_empty()) {
            edits.extend(self.learn_tools(&flight.recorder, body, bytes));
        }
        let is_stashed = flight.is_some_and(|flight| flight.reply_to.is_some());
        let (onward, delivered) =
            self.cap_result(&origin, &checked, bytes, body.index(), Screened { edits, images }, is_stashed);
        match flight {
            Some(flight) => {
                learn_risk(&origin, body);
                self.record_reply(flight, via, body, answer, &checked, bytes, &delivered);
                self.tasks.learn_end(&self.contracts, &origin, &about_task, &checked, delivered);
            }
            None if response.body.is_err() => self.tap.note(NoteKind::Irregular, bytes.len(), &excerpt::shorten(body)),
            None => {}
        }
        onward
    }

    /// Applies the edits of the image check, and then the profile's cap on a tool's result.
    fn cap_result(
        &self,
        origin: &Origin,
        checked: &Checked,
        bytes: &[u8],
        index: &Index,
        Screened { edits, images }: Screened,
        is_stashed: bool,
    ) -> (Onward, Delivered) {
        let has_media = images.is_some() || !edits.is_empty();
        let screened = edited(bytes, edits);
        let message = if let Onward::Changed(changed) = &screened { changed } else { bytes };
        let delivery = Delivery { origin, message, index, keep: &checked.keep, has_media, is_stashed };
        let Measured { text, cut } = self.large_results.measure(&self.tap, &delivery);
        (cut.map_or(screened, Onward::Changed), Delivered { images, text })
    }

    /// Withholds a message whose inspection panicked, from a server that must sign its replies.
    pub(super) fn withhold_uninspected(&self, bytes: &[u8]) -> GateDecision {
        let answer = self.tap.contained(|| match Message::parse(Json::unchecked(bytes))? {
            Message::Response(response) => Some(ReturnAddress::of_tool(response.id).refusal(UNCHECKED)),
            _ => None,
        });
        GateDecision::onward(
            answer
                .flatten()
                .map_or(Onward::Nothing, |answer| edited(bytes, vec![(Json::unchecked(bytes).span_in(bytes), answer)])),
        )
    }

    #[expect(clippy::too_many_arguments, reason = "each is the finding of a separate inspector")]
    fn record_reply(
        &self,
        flight: &InFlight,
        via: &Via,
        body: Json<'_>,
        answer: Answer,
        checked: &Checked,
        bytes: &[u8],
        delivered: &Delivered,
    ) {
        let (micros, call) = (flight.micros(), &flight.call);
        let read = match answer {
            _ if checked.refusal.is_some() => Reply::without_result(call.id, Outcome::Withheld, micros),
            Answer::Failed(words) => {
                let [code, is_error] = body.pick(["code", "isError"]);
                let code = code.filter(|_| is_error.is_none()).and_then(Json::number);
                let mut failed = reply::of_error(call, &flight.arguments, via.status, &words);
                failed.error.account = self.contracts.account(flight);
                Reply { code, ..failed }
            }
            Answer::Complete => reply::of_result(call, body),
            Answer::InputRequired => {
                self.pending.lock().expect_input(flight);
                Reply::without_result(call.id, Outcome::Ok, micros)
            }
        };
        flight.log("replied", Some(read.outcome.as_str()));
        let lone_surrogate = json::has_lone_surrogate(body.bytes());
        match &checked.keep {
            Keep::WithCall => flight.excerpt(Side::Response, &excerpt::shorten(body)),
            Keep::Under(tenant) => {
                flight.recorder.excerpt(call.id, Side::Response, Some(tenant), &excerpt::shorten(body))
            }
            Keep::Nowhere => {}
        }
        flight.recorder.record(Event::Reply(Reply {
            micros,
            size: bytes.len() as u64,
            images: delivered.images.clone(),
            text: delivered.text,
            lone_surrogate,
            tenancy: checked.tenancy,
            ..read
        }));
    }

    pub(super) fn notify(&self, via: &Via, sender: Sender, method: &str, params: Json<'_>, bytes: &[u8]) -> Onward {
        if sender == Sender::Client
            && method == "tools/call"
            && let Some(why) = self.reason_to_drop_call(via, params)
        {
            debug!(why, "it is a call without an id");
            self.tap.note(NoteKind::Irregular, bytes.len(), &format!("dropped a tools/call without an id, as {why}"));
            return Onward::Nothing;
        }
        let cancelled = params.get("requestId").filter(|_| method == "notifications/cancelled");
        // The server never saw a request that still waits, so its cancellation is not forwarded.
        if let Some(flight) = cancelled.filter(|_| sender == Sender::Client).and_then(|id| self.waiting.evict(via, id))
        {
            flight.end(Outcome::Cancelled, &excerpt::shorten(params));
            return Onward::Nothing;
        }
        if sender == Sender::Server && method == "notifications/tools/list_changed" {
            self.contracts.expect_other_tools(via, &self.recorder_of(via));
        }
        let is_task = sender == Sender::Server && method.starts_with("notifications/tasks");
        let origin = is_task.then(|| self.tasks.origin(via, task_format::key_in(params)?, None)).flatten();
        let about_task = TaskMessage { via, body: Ok(params), is_result: false, size: bytes.len() };
        let checked = origin.as_ref().map(|origin| self.tenants.check_result(origin, params, true)).unwrap_or_default();
        // The notification is dropped. The client then asks for the task's result, and is told why it is withheld.
        if let Some(origin) = origin.as_ref().filter(|_| checked.refusal.is_some()) {
            self.tasks.learn_end(&self.contracts, origin, &about_task, &checked, Delivered::default());
            return Onward::Nothing;
        }
        match cancelled.and_then(|id| self.pending.lock().take(via, sender, id)) {
            Some(flight) => flight.end(Outcome::Cancelled, &excerpt::shorten(params)),
            None if matches!(method, "notifications/progress" | "notifications/initialized") => {}
            None => {
                _ = self.tap.note_for(
                    origin.as_ref(),
                    NoteKind::Notification,
                    bytes.len(),
                    &format!("{} {}", id::name(method), excerpt::shorten(params)),
                )
            }
        }
        let owner = || origin.clone().unwrap_or_else(|| self.stray_origin(via, method));
        let Screened { mut edits, images } = screen_media(&self.tap, sender, owner, params, bytes);
        if sender == Sender::Server && method == "notifications/progress" {
            self.record_progress(via, params);
            if edits.is_empty() {
                edits.extend(self.progress.raise(via, params, bytes));
            }
        }
        let Some(origin) = &origin else { return edited(bytes, edits) };
        let (onward, delivered) =
            self.cap_result(origin, &checked, bytes, params.index(), Screened { edits, images }, false);
        learn_risk(origin, params);
        self.tasks.learn_end(&self.contracts, origin, &about_task, &checked, delivered);
        onward
    }

    /// A stand-in call for a message that belongs to no known one.
    fn stray_origin(&self, via: &Via, name: &str) -> Origin {
        let recorder = self.recorder_of(via);
        let (id, server) = (recorder.next_entry(), self.tap.server.clone());
        let call = Call { id, server, name: id::name(name), role: Role::Request, ..Call::default() };
        Origin { recorder, call, asked: Asked::default(), task: None }
    }

    /// Why a `tools/call` without an id must not reach the server. A lenient one might run it, and it cannot wait.
    fn reason_to_drop_call(&self, via: &Via, params: Json<'_>) -> Option<&'static str> {
        if self.protections.is_any_set() {
            return Some("writes are protected");
        }
        let ask = Ask::of(&Request { id: Json::unchecked(b"null"), method: "tools/call".into(), params });
        matches!(self.tenants.check_request(&self.recorder_of(via), &ask).problem, Some(Problem::RetiredRequest(_)))
            .then_some("its tenant is retired")
    }

    fn learn_tools(&self, recorder: &Recorder, result: Json<'_>, bytes: &[u8]) -> Option<Edit> {
        self.large_results.learn_tools(result);
        let mut read_only = self.read_only_tools.lock();
        for tool in mcp::listed_tools(result) {
            match tool.read_only {
                true => read_only.insert(id::name(&tool.name)),
                false => read_only.remove(&id::name(&tool.name)),
            };
        }
        drop(read_only);
        let recovery = recorder.recovery.as_ref()?;
        mcp::hide_tools(bytes, result, |tool| self.retry.refuse(recovery, &self.tap.server, &id::name(tool)).is_some())
    }
}
