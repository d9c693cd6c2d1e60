//! The gate that every MCP message passes, over stdio or HTTP. It records the message and applies the guards.
//!
//! It changes a message only when a check or a guard says so. If an inspection panics, the message still passes, unless
//! its session or server forbids uninspected traffic.

mod admission;
mod context;
mod contract;
mod decision;
mod delegated_calls;
mod fairness;
mod flight;
mod images;
mod large_results;
mod oversized;
mod oversized_result;
mod own_calls;
mod pending;
mod progress;
mod replies;
mod requests;
mod retired;
mod retry;
mod task_format;
mod tasks;
mod tenant;
mod transport;
mod via;
mod waiting;
mod waiting_room;
mod writes;

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tracing::{Span, debug, debug_span, field};

pub use self::context::TapContext;
use self::contract::Contracts;
pub use self::decision::{GateDecision, Onward};
use self::flight::InFlight;
pub use self::flight::Loss;
use self::large_results::LargeResults;
pub use self::oversized::Oversized;
use self::own_calls::OwnCalls;
use self::pending::Pending;
use self::progress::Progress;
use self::retry::RetryRules;
use self::tasks::Tasks;
pub use self::tasks::await_cancelled_tasks;
use self::tenant::TenantCheck;
pub use self::transport::Transport;
pub use self::via::{Scope, Sender, Via};
pub use self::waiting_room::Parked;
use self::waiting_room::WaitingRoom;
use self::writes::Protections;
use super::stderr::STDERR;
use crate::domain::event::{NoteKind, Outcome};
use crate::domain::guard;
use crate::domain::id::{self, Fingerprint, Name};
use crate::recorder::{Recorder, SessionRouter};
use crate::wire::excerpt;
use crate::wire::json::{self, Index, Json};
use crate::wire::jsonrpc::Message;

pub struct Gate {
    pub tap: Arc<TapContext>,
    pub own_calls: Arc<OwnCalls>,
    pub tasks: Arc<Tasks>,
    pub contracts: Contracts,
    tenants: TenantCheck,
    retry: RetryRules,
    protections: Protections,
    waiting: WaitingRoom,
    pending: Mutex<Pending>,
    progress: Progress,
    large_results: LargeResults,
    /// The tools that the server's last listing marked as read-only.
    read_only_tools: Mutex<HashSet<Name>>,
}

impl Gate {
    /// `address` is the fingerprint of the server's command or URL.
    pub fn new(server: Name, address: Fingerprint, router: SessionRouter) -> Gate {
        let (tap, own_calls) = (TapContext::new(server, router), Arc::<OwnCalls>::default());
        Gate {
            tasks: Tasks::new(&tap, &own_calls),
            contracts: Contracts::new(&tap, address),
            tenants: TenantCheck::new(&tap),
            retry: RetryRules::default(),
            protections: Protections::new(&tap, address),
            waiting: WaitingRoom::default(),
            pending: Mutex::default(),
            progress: Progress::default(),
            large_results: LargeResults::default(),
            read_only_tools: Mutex::default(),
            tap,
            own_calls,
        }
    }

    /// Inspects one line or body, and decides what the transport does with it.
    pub fn pass(&self, via: &Via, sender: Sender, bytes: &[u8]) -> GateDecision {
        if let Some(decision) = self.tap.contained(|| self.inspect(via, sender, bytes)) {
            return decision;
        }
        let decision = match sender {
            Sender::Client if self.protections.is_any_set() || self.tap.router.own().read(guard::fails_closed) => {
                self.refuse_uninspected(bytes)
            }
            Sender::Client => self.tap.contained(|| self.pass_uninspected(via, bytes)).flatten().unwrap_or_default(),
            Sender::Server if self.tenants.requires_signing() => self.withhold_uninspected(bytes),
            Sender::Server => GateDecision::default(),
        };
        debug!(from = ?sender, size = bytes.len(), "{}, after its inspection panicked", decision.in_words());
        decision
    }

    fn inspect(&self, via: &Via, sender: Sender, bytes: &[u8]) -> GateDecision {
        crate::process::fault_injection::pass(bytes);
        let index = Index::of(bytes);
        let json = Json::indexed(bytes, &index);
        if let Some(message) = Message::parse(json) {
            return self.inspect_message(via, sender, &message, bytes);
        }
        if Json::parse(bytes).is_some() && json.elements().any(|member| Message::parse(member).is_some()) {
            return self.inspect_batch(via, sender, json, bytes);
        }
        if !json.bytes().is_empty() {
            self.tap.note(NoteKind::NotProtocol, bytes.len(), &excerpt::of_bytes(bytes));
            // A lenient server might find a write in it, such as one spread over several lines.
            if sender == Sender::Client && self.protections.is_any_set() {
                debug!(from = ?sender, size = bytes.len(), "dropped: it is not JSON-RPC, and writes are protected");
                return GateDecision::onward(Onward::Nothing);
            }
            debug!(from = ?sender, size = bytes.len(), "forwarded unchanged, though it is not JSON-RPC");
        }
        GateDecision::default()
    }

    fn inspect_message(&self, via: &Via, sender: Sender, message: &Message<'_>, bytes: &[u8]) -> GateDecision {
        let _span = message_span(sender, message, bytes.len()).entered();
        let decision = match (sender, message) {
            (Sender::Client, Message::Request(request)) => {
                self.own_calls.learn_meta(request);
                self.pass_request(via, request, bytes)
            }
            (Sender::Server, Message::Request(request)) => {
                GateDecision::onward(self.record_server_request(via, request, bytes))
            }
            (_, Message::Response(response)) => GateDecision::onward(self.settle(via, sender, response, bytes)),
            (_, Message::Notification { method, params }) => {
                GateDecision::onward(self.notify(via, sender, method, *params, bytes))
            }
        };
        debug!("{}", decision.in_words());
        decision
    }

    /// Decides on each member of a batch alone. Refused members are taken out, and answered in a batch of their own.
    fn inspect_batch(&self, via: &Via, sender: Sender, batch: Json<'_>, bytes: &[u8]) -> GateDecision {
        let (mut kept, mut answers, mut parked, mut is_changed) = (Vec::new(), Vec::new(), Vec::new(), false);
        for member in batch.elements() {
            let decision = Message::parse(member)
                .map(|message| self.inspect_message(via, sender, &message, member.bytes()))
                .unwrap_or_default();
            answers.extend(decision.answer);
            parked.extend(decision.parked.into_iter().map(Parked::in_batch));
            is_changed |= decision.onward != Onward::Unchanged;
            match decision.onward {
                Onward::Unchanged => kept.push(std::borrow::Cow::Borrowed(member.bytes())),
                Onward::Changed(changed) => kept.push(changed.into()),
                Onward::Nothing => {}
            }
        }
        let onward = match (is_changed, kept.is_empty()) {
            (false, _) => Onward::Unchanged,
            (true, true) => Onward::Nothing,
            (true, false) => Onward::Changed(json::splice(bytes, [(batch.span_in(bytes), json::array(kept))])),
        };
        GateDecision { onward, answer: (!answers.is_empty()).then(|| json::array(answers)), parked }
    }

    /// Does the routine work, and prints its warnings. Call it a few times a second.
    pub fn tick(&self) {
        let tick = || {
            self.tap.record_dropped_notes();
            self.contracts.tick();
            self.tap.router.tick()
        };
        for warning in self.tap.contained(tick).unwrap_or_default() {
            STDERR.say(warning);
        }
    }

    /// How many replies the client still awaits, not counting subscriptions.
    pub fn owed(&self) -> usize {
        self.pending.lock().owed()
    }

    /// Ends every open or waiting call, because the server has gone, and returns the answers for the client. Later
    /// requests fail with the same cause.
    pub fn abandon(&self, cause: &str, loss: Loss) -> Vec<Vec<u8>> {
        self.own_calls.abandon();
        let calls = self.pending.lock().close(cause);
        let waiting = self.waiting.evict_all();
        calls.into_iter().chain(waiting).filter_map(|call| call.lose(cause, loss)).collect()
    }

    /// The session of a server's request or notification: that of the call in whose HTTP exchange it came, if any.
    fn recorder_of(&self, via: &Via) -> Arc<Recorder> {
        let asker = (via.exchange != 0).then(|| self.pending.lock().asker(via)).flatten();
        asker.unwrap_or_else(|| {
            let names = via.naming.clone().check().unwrap_or_default();
            self.tap.router.for_names(&names, via.mcp_session()).unwrap_or_else(|| self.tap.router.own())
        })
    }

    pub fn is_owed(&self, scope: Scope) -> bool {
        self.pending.lock().has(scope)
    }

    /// Records an HTTP failure as the error of each call in the exchange. Returns those errors for the client.
    pub fn reject(&self, via: &Via, words: &str) -> Vec<Vec<u8>> {
        let settle = |flight: InFlight| {
            // Only a 4xx shows that the write failed. After a gateway's 504, it may have reached the server.
            if let (Some(stash), Some(400..500)) = (&flight.reply_to, via.status.filter(|status| *status != 408)) {
                _ = stash.try_send(Vec::new());
            }
            let answer = flight.address.as_ref()?.failure(words);
            if let Message::Response(response) = Message::parse(Json::unchecked(&answer))? {
                self.tap.contained(|| self.inspect_reply(via, Sender::Server, Some(&flight), &response, &answer));
            }
            Some(answer)
        };
        self.take_calls(Scope::Exchange(via.exchange)).into_iter().filter_map(settle).collect()
    }

    /// Records these calls as lost with their server. Returns the answers for the client.
    pub fn lose(&self, scope: Scope, cause: &str) -> Vec<Vec<u8>> {
        self.take_calls(scope)
            .iter()
            .filter_map(|flight| self.tap.contained(|| flight.lose(cause, Loss::ServerFailed))?)
            .collect()
    }

    /// Records these calls as cancelled, because their client disconnected.
    pub fn cancel(&self, scope: Scope) {
        for flight in self.take_calls(scope) {
            self.tap.contained(|| flight.end(Outcome::Cancelled, "the client closed its connection"));
        }
    }

    fn take_calls(&self, scope: Scope) -> Vec<InFlight> {
        self.pending.lock().take_all(scope)
    }
}

/// Names a message in each line that is logged about it.
fn message_span(sender: Sender, message: &Message<'_>, size: usize) -> Span {
    let (method, id) = match message {
        Message::Request(request) => (Some(&request.method), Some(request.id)),
        Message::Response(response) => (None, Some(response.id)),
        Message::Notification { method, .. } => (Some(method), None),
    };
    debug_span!(
        "message",
        from = ?sender,
        method = method.map(|method| field::display(id::name(method))),
        id = id.map(|id| field::display(id::name(&String::from_utf8_lossy(id.bytes())))),
        size
    )
}
