//! `mcpops hook`: records one event of a host, and tells the host if it must deny a call or end its turn.
//!
//! A hook never breaks its host. Whatever goes wrong, it prints nothing and the call runs, unless the session's journal
//! can still be read and says to stop.

mod calls;
mod input;
mod session;
mod waiting;

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::Value;

use self::input::Input;
use self::session::{HookSession, Progress};
use self::waiting::Wait;
use crate::domain::event::hook::HookPoint;
use crate::domain::id::SessionId;
use crate::domain::state::hooks::ends_turns;
use crate::host::hook::{Decision, HookEvent};
use crate::host::hooked::{HookedHost, Unread};
use crate::host::turns;
use crate::log::OrLog;
use crate::store::{Locations, journal};
use crate::tap::identity::{self, Start};

/// Handles the event on `stdin`, and returns what to print. It blocks while the session is held.
pub fn handle(host: HookedHost, locations: Locations, stdin: impl Read) -> Option<Value> {
    let input = Input::read(stdin);
    let start = contained(|| identity::resolve_hook(locations))?;
    let respond = |bytes: &[u8], is_inspected| match host.read(bytes) {
        Ok(event) => {
            let hook = Hook { host, start: &start, event: &event, size: input.size, is_inspected };
            host.format.answer(event.point, &hook.decide()?)
        }
        Err(Unread::Unused) => None,
        Err(Unread::Malformed(conversation)) => {
            record_gap(&start, conversation);
            None
        }
    };
    let inspect = |bytes| {
        crate::process::fault_injection::pass(bytes);
        respond(bytes, true)
    };
    // After a panic the event is tried without its payloads, so that a hold, a block or a kill is still obeyed.
    let answer = input.whole().and_then(|bytes| contained(|| inspect(bytes)));
    let answer = answer.or_else(|| contained(|| respond(&input.without_payloads(), false)));
    journal::finish_saving();
    answer.flatten()
}

/// One run of the hook.
struct Hook<'a> {
    host: HookedHost,
    start: &'a Start,
    event: &'a HookEvent<'a>,
    /// The size of the event in bytes.
    size: u64,
    /// False for an event that was too large or caused a panic, and so has lost its payloads.
    is_inspected: bool,
}

impl Hook<'_> {
    fn decide(&self) -> Option<Decision> {
        let mut wait: Option<Wait> = None;
        loop {
            // The session is opened anew after each wait, so that a waiting hook holds no lock.
            let mut session = HookSession::open(self, wait.is_some())?;
            let progress = match wait.as_ref().and_then(Wait::failure) {
                Some(reason) => session.give_up(reason),
                None => session.advance(),
            };
            let journal = session.close();
            match progress {
                Progress::Done(decision) => {
                    if matches!(decision, Some(Decision::Stop(_))) {
                        self.interrupt_turn();
                    }
                    return decision;
                }
                Progress::Waits => wait.get_or_insert_with(|| Wait::begin(self)).until_change(&journal),
            }
        }
    }

    /// Ends the turn through its daemon, for a host whose turn no answer can end. That may end this process too.
    fn interrupt_turn(&self) {
        if self.event.point == HookPoint::BeforeCall && !ends_turns(self.host.host.name()) {
            turns::interrupt(std::slice::from_ref(&self.event.link)).or_log("interrupt the turn");
        }
    }

    /// Whether the host acts only after the hook has answered, so that waiting here holds the agent.
    fn can_wait(&self) -> bool {
        matches!(self.event.point, HookPoint::Prompt | HookPoint::BeforeCall | HookPoint::BeforeModel)
    }
}

/// Records that an event was lost, if its session is known and exists.
fn record_gap(start: &Start, conversation: Option<SessionId>) {
    tracing::warn!("the hook's input is no event of its host");
    if let Some(id) = start.id.clone().or(conversation) {
        start.context.state.session(&id).record_gap();
    }
}

/// `None` if the work panicked.
fn contained<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}
