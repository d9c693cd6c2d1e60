//! The gate that every MCP message passes, whatever its transport: it records, and asks the guards.
//!
//! It looks at borrowed bytes and changes a message only when a guard says so. A panic in here costs the
//! observation of one message, never the message.

mod contract;
mod delegated_calls;
mod fairness;
mod images;
mod oversized;
mod own_calls;
mod pending;
mod progress;
mod replies;
mod requests;
mod retired;
mod retry;
mod tasks;
mod tenant;
mod via;
mod waiting;
mod writes;

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::oversized::Oversized;
use self::pending::Pending;
use self::retry::RetryRules;
pub use self::tasks::await_cancelled_tasks;
use self::tasks::{Origin, Tasks};
pub use self::via::{Scope, Via};
use self::waiting::WaitingRoom;
pub use self::waiting::{Parked, Transport};
use crate::config;
use crate::domain::event::{Event, Note, NoteKind};
use crate::domain::guard;
use crate::domain::id::{EntryId, Fingerprint, Name};
use crate::domain::view::traffic::Side;
use crate::recorder::SessionRouter;
use crate::store::reviews;
use crate::wire::excerpt;
use crate::wire::json::{self, Index, Json};
use crate::wire::jsonrpc::Message;

/// Keeps a server that floods its output from filling the disk. The rest are counted as dropped.
const MAX_NOTES_PER_TICK: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    Client,
    Server,
}

/// What becomes of one line or body.
#[derive(Default)]
pub struct GateDecision {
    pub onward: Onward,
    /// Goes back to the sender.
    pub answer: Option<Vec<u8>>,
    /// Requests that must wait. Each is the transport's to see through with [`Gate::wait`], off its reading path.
    pub parked: Vec<Parked>,
}

impl GateDecision {
    fn onward(onward: Onward) -> GateDecision {
        GateDecision { onward, ..GateDecision::default() }
    }

    fn answered(answer: Vec<u8>) -> GateDecision {
        GateDecision { answer: Some(answer), ..GateDecision::onward(Onward::Nothing) }
    }
}

#[derive(Debug, Default, PartialEq)]
pub enum Onward {
    #[default]
    Unchanged,
    Changed(Vec<u8>),
    Nothing,
}

pub struct Gate {
    pub server: Name,
    pub router: SessionRouter,
    retry: RetryRules,
    waiting: WaitingRoom,
    tenants: tenant::TenantCheck,
    contracts: contract::Contracts,
    protections: writes::Protections,
    state: Mutex<State>,
    notes_this_tick: AtomicU64,
    client_meta: std::sync::OnceLock<Vec<u8>>,
}

#[derive(Default)]
struct State {
    pending: Pending,
    own_calls: own_calls::OwnCalls,
    tasks: Tasks,
    progress: progress::Reported,
    /// As the server last annotated them.
    read_only_tools: HashSet<Name>,
    /// Why the server will answer nothing more.
    closed: Option<String>,
}

impl Gate {
    /// `address` stands for the server's command or URL.
    pub fn new(server: Name, address: Fingerprint, router: SessionRouter) -> Gate {
        let protections = writes::Protections::new(reviews::enforce(&router.context, &server, address));
        let (retry, waiting, tenants, state, notes_this_tick, client_meta) = Default::default();
        let contracts = contract::Contracts::at(address);
        Gate { server, router, retry, waiting, tenants, contracts, protections, state, notes_this_tick, client_meta }
    }

    fn settings(&self) -> &config::Server {
        self.router.context.config.server(&self.server)
    }

    fn requires_signing(&self) -> bool {
        !self.settings().require_signed.patterns.is_empty()
    }

    pub fn pass(&self, via: &Via, sender: Sender, bytes: &[u8]) -> GateDecision {
        self.contained(|| self.inspect(via, sender, bytes)).unwrap_or_else(|| match sender {
            Sender::Client if self.protects_writes() || self.router.own().read(guard::fails_closed) => {
                self.refuse_uninspected(bytes)
            }
            Sender::Client => self.contained(|| self.admit_uninspected(via, bytes)).flatten().unwrap_or_default(),
            Sender::Server if self.requires_signing() => self.withhold_uninspected(bytes),
            Sender::Server => GateDecision::default(),
        })
    }

    fn contained<T>(&self, inspector: impl FnOnce() -> T) -> Option<T> {
        let result = catch_unwind(AssertUnwindSafe(inspector)).ok();
        if result.is_none() {
            _ = catch_unwind(AssertUnwindSafe(|| self.router.own().record(Event::Gap(1))));
        }
        result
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
            self.note(NoteKind::NotProtocol, bytes.len(), &excerpt::of_bytes(bytes));
            // A lenient server might find a write in it, such as one spread over several lines.
            if sender == Sender::Client && self.protects_writes() {
                return GateDecision::onward(Onward::Nothing);
            }
        }
        GateDecision::default()
    }

    fn inspect_message(&self, via: &Via, sender: Sender, message: &Message<'_>, bytes: &[u8]) -> GateDecision {
        match (sender, message) {
            (Sender::Client, Message::Request(request)) => {
                self.learn_meta(request);
                self.admit(via, request, bytes)
            }
            (Sender::Server, Message::Request(request)) => {
                GateDecision::onward(self.record_server_request(via, request, bytes))
            }
            (_, Message::Response(response)) => GateDecision::onward(self.settle(via, sender, response, bytes)),
            (_, Message::Notification { method, params }) => {
                GateDecision::onward(self.notify(via, sender, method, *params, bytes))
            }
        }
    }

    /// Each member is judged alone. Refused ones leave the batch, and are answered in one of their own.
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

    pub fn note(&self, kind: NoteKind, size: usize, text: &str) {
        self.note_for(None, kind, size, text);
    }

    /// Files the note under the session and the tenant of the call that it belongs to.
    fn note_for(&self, origin: Option<&Origin>, kind: NoteKind, size: usize, text: &str) -> Option<EntryId> {
        let is_chatter =
            matches!(kind, NoteKind::Notification | NoteKind::NotProtocol | NoteKind::Irregular | NoteKind::Replaced);
        if is_chatter && self.notes_this_tick.fetch_add(1, Ordering::Relaxed) >= MAX_NOTES_PER_TICK {
            return None;
        }
        let recorder = origin.map_or_else(|| self.router.own(), |origin| origin.recorder.clone());
        let id = recorder.next_entry();
        recorder.excerpt(id, Side::Response, origin.and_then(|origin| origin.call.tenant.as_ref()), text);
        recorder.record(Event::Note(Note { id, server: self.server.clone(), kind, size: size as u64 }));
        Some(id)
    }

    /// Call it a few times a second. Returns warnings for the operator, each once.
    pub fn tick(&self) -> Vec<String> {
        let tick = || {
            let dropped = self.notes_this_tick.swap(0, Ordering::Relaxed).saturating_sub(MAX_NOTES_PER_TICK);
            if dropped > 0 {
                self.router.own().record(Event::Gap(dropped));
            }
            self.tick_contracts();
            self.router.tick()
        };
        self.contained(tick).unwrap_or_default()
    }

    /// How many replies the client is still owed, subscriptions aside.
    pub fn owed(&self) -> usize {
        self.state().pending.owed()
    }

    /// Settles every call that the server will now never answer, and returns the answers for the client. Later
    /// requests fail with the same cause.
    pub fn abandon(&self, cause: &str) -> Vec<Vec<u8>> {
        let calls = {
            let mut state = self.state();
            state.closed = Some(cause.to_owned());
            state.own_calls.abandon();
            state.pending.drain()
        };
        let waiting = self.waiting.evict_all();
        calls.into_iter().chain(waiting).filter_map(|call| call.lose(cause)).collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
