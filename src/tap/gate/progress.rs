//! Progress notifications. A server's show that its call is not hung. The tap reports a call's wait as progress too,
//! and every later value must then be higher.

use std::collections::VecDeque;
use std::time::Instant;

use parking_lot::Mutex;

use super::flight::InFlight;
use super::via::{Scope, Via};
use super::{Gate, fairness};
use crate::domain::event::Event;
use crate::domain::guard;
use crate::domain::id::Fingerprint;
use crate::wire::json::{Edit, Json};
use crate::wire::jsonrpc;
use crate::wire::mcp::waiting_progress;

const MAX_TOKENS: usize = 10_000;

/// The tokens for which the tap has reported progress that the server has not yet exceeded.
#[derive(Default)]
pub struct Progress(Mutex<VecDeque<Token>>);

struct Token {
    key: Fingerprint,
    owner: Fingerprint,
    reports: u32,
}

/// The key of a progress token, which is unique only within its channel.
fn key(via: &Via, token: Json<'_>) -> Fingerprint {
    via.channel.and(jsonrpc::id_key(token))
}

fn key_of(flight: &InFlight) -> Option<Fingerprint> {
    Some(key(&flight.via, flight.address.as_ref()?.progress_token()?))
}

impl Gate {
    /// Records that the server works on a call. A server may report many times a second, so most reports are skipped.
    pub(super) fn record_progress(&self, via: &Via, params: Json<'_>) -> Option<()> {
        let (key, now) = (key(via, params.get("progressToken")?), Instant::now());
        // Clients that have no MCP session share a channel, and may choose the same token.
        let is_in_exchange = self.is_owed(Scope::Exchange(via.exchange));
        let is_reported =
            |flight: &InFlight| (!is_in_exchange || flight.via.exchange == via.exchange) && key_of(flight) == Some(key);
        let (recorder, call) = {
            let mut pending = self.pending.lock();
            let flight = pending.find_mut(is_reported)?;
            flight.progress_recorded_until.is_none_or(|until| now >= until).then_some(())?;
            (flight.recorder.clone(), flight.call.id)
        };
        recorder.record(Event::Progressed(call));
        let interval = recorder.read(|session| guard::progress_interval(session.policy()));
        self.pending.lock().find_mut(|flight| flight.call.id == call)?.progress_recorded_until =
            now.checked_add(interval);
        Some(())
    }
}

impl Progress {
    /// The next progress notification of a waiting call, if it asked for them.
    pub fn report_wait(&self, flight: &InFlight, reason: &str) -> Option<Vec<u8>> {
        let (key, tokens) = (key_of(flight)?, &mut *self.0.lock());
        if tokens.iter().all(|token| token.key != key) {
            let token = Token { key, owner: fairness::owner(&flight.recorder), reports: 0 };
            fairness::push(tokens, token, MAX_TOKENS, |token| token.owner);
        }
        let token = tokens.iter_mut().find(|token| token.key == key)?;
        token.reports += 1;
        flight.address.as_ref()?.progress(token.reports, &format!("mcpops: {reason}"))
    }

    /// The edit that raises the server's progress, such as a first 0, above what the tap has reported.
    pub fn raise(&self, via: &Via, params: Json<'_>, bytes: &[u8]) -> Option<Edit> {
        let [token, value] = params.pick(["progressToken", "progress"]);
        let (key, value, tokens) = (key(via, token?), value?, &mut *self.0.lock());
        let index = tokens.iter().position(|token| token.key == key)?;
        if value.number::<f64>()? > waiting_progress(tokens[index].reports) {
            tokens.remove(index);
            return None;
        }
        tokens[index].reports += 1;
        Some((value.span_in(bytes), waiting_progress(tokens[index].reports).to_string().into_bytes()))
    }

    /// Forgets a finished call's token, since the client may use it again.
    pub fn forget(&self, flight: &InFlight) {
        if let Some(key) = flight.call.has_waited.then(|| key_of(flight)).flatten() {
            self.0.lock().retain(|token| token.key != key);
        }
    }
}
