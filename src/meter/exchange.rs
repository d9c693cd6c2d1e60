//! Records the usage or the error of one billed request.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use hyper::header::{CONTENT_TYPE, USER_AGENT};
use hyper::{HeaderMap, StatusCode};
use parking_lot::Mutex;

use crate::config::prices::{Price, Prices};
use crate::domain::event::group::{self, Target};
use crate::domain::event::usage::{ModelError, Pricing, Source, Turn};
use crate::domain::event::{Event, Note, NoteKind};
use crate::domain::id::{EntryId, Fingerprint, Name};
use crate::domain::money::Usd;
use crate::domain::state::conversation::is_same_model;
use crate::domain::view::controls::METER_TAP;
use crate::domain::view::hits::Success;
use crate::domain::view::traffic::Side;
use crate::host;
use crate::net::forward::coding::{Coding, StreamDecoder};
use crate::net::forward::{ConnectionPermit, Remote};
use crate::recorder::Recorder;
use crate::store::clock;
use crate::wire::classify::{classify, error_words};
use crate::wire::mask::error_fingerprint;
use crate::wire::usage::request::Asked;
use crate::wire::usage::{Api, Billable, Outline, Reader};

/// A request that the client abandons after this time counts as billed, since a rejection comes sooner.
const ACCEPTED_AFTER: Duration = Duration::from_secs(5);
const MAX_FAILING_MODELS: usize = 100;
const OLLAMA_PORT: u16 = 11434;
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];

/// What all exchanges share.
pub struct MeterState {
    prices: Prices,
    /// Models whose last request failed in a way that hosts retry.
    failing: Mutex<HashSet<Name>>,
    in_flight: AtomicUsize,
}

impl MeterState {
    pub fn new(prices: Prices) -> MeterState {
        MeterState { prices, failing: Mutex::default(), in_flight: AtomicUsize::new(0) }
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight.load(Ordering::Relaxed)
    }

    fn is_retry(&self, headers: &HeaderMap, model: &Name) -> bool {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let is_known_host = host::retries_by_itself(header(USER_AGENT.as_str()));
        let attempts = header("x-stainless-retry-count").parse::<u32>().unwrap_or(0);
        attempts > 0 || is_known_host && self.failing.lock().contains(model)
    }

    fn note_outcome(&self, model: &Name, invites_retry: bool) {
        let mut failing = self.failing.lock();
        if !invites_retry {
            failing.remove(model);
        } else if failing.len() < MAX_FAILING_MODELS {
            failing.insert(model.clone());
        }
    }
}

/// The session that a request is charged to, and what pricing it takes.
#[derive(Clone)]
pub struct Account {
    pub state: Arc<MeterState>,
    pub recorder: Arc<Recorder>,
    /// The upstream, which may run the model itself.
    pub remote: Arc<Remote>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Waiting,
    Reading,
    /// The request failed, or reading it panicked.
    Closed,
}

/// One request and its response. Dropping it records what the response has cost so far.
pub struct Exchange {
    meter_state: Arc<MeterState>,
    recorder: Arc<Recorder>,
    /// Whether the upstream is on the user's own network.
    is_nearby: bool,
    /// The provider and the key, which group errors into incidents.
    provider: group::Account,
    entry: EntryId,
    asked: Asked,
    /// Whether it fetches a response that an earlier request made.
    is_fetch: bool,
    is_retry: bool,
    started: Instant,
    stage: Stage,
    decoder: StreamDecoder,
    reader: Reader,
    /// The counts last recorded, whether they were final, and any cost that came with them.
    recorded: Option<(Billable, bool, Option<Usd>)>,
    /// The client's place among the listener's connections. It is kept so that the limit on those also bounds the
    /// responses that are read after their clients have gone.
    _permit: Option<ConnectionPermit>,
}

impl Exchange {
    /// `asked` is `None` for the fetch of a stored response.
    pub fn open(account: Account, api: &'static dyn Api, asked: Option<Asked>, headers: &HeaderMap) -> Self {
        let Account { state: meter_state, recorder, remote } = account;
        let mut reader = Reader::new(api);
        // Ollama does not name itself in the Responses and Messages APIs.
        reader.reading.server.resembles_ollama = remote.base.port_u16() == Some(OLLAMA_PORT);
        meter_state.in_flight.fetch_add(1, Ordering::Relaxed);
        let is_fetch = asked.is_none();
        let asked = asked.unwrap_or_default();
        Exchange {
            entry: recorder.next_entry(),
            is_retry: is_fetch || meter_state.is_retry(headers, &asked.model),
            meter_state,
            recorder,
            is_nearby: remote.is_nearby(),
            provider: provider_account(&remote, headers),
            asked,
            is_fetch,
            started: Instant::now(),
            stage: Stage::Waiting,
            decoder: StreamDecoder::Identity,
            reader,
            recorded: None,
            _permit: None,
        }
    }

    pub fn holding(mut self, permit: Option<ConnectionPermit>) -> Self {
        self._permit = permit;
        self
    }

    /// Whether the counts are still to come, of a response that is billed in full even if nobody reads it.
    pub fn awaits_whole_response(&self) -> bool {
        let is_stream = self.asked.is_stream || self.reader.has_events();
        !is_stream && !self.is_fetch && self.stage != Stage::Closed && !self.reader.reading.is_over()
    }

    pub fn accepted(&mut self, headers: &HeaderMap) {
        self.stage = Stage::Reading;
        self.asked.is_stream |=
            headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        self.decoder = StreamDecoder::new(Coding::of(headers));
        let texts = headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        self.reader.reading.note_headers(texts);
    }

    /// Records an answer that is not a success, and so is not billed.
    pub fn rejected(mut self, status: StatusCode, headers: &HeaderMap, body: &str) {
        self.stage = Stage::Closed;
        if !self.is_fetch && !status.is_redirection() {
            let usually = status.is_server_error() || matches!(status.as_u16(), 408 | 409 | 429);
            let invites_retry = headers.get("x-should-retry").map_or(usually, |advice| advice == "true");
            self.guarded(|exchange| exchange.record_error(Some(status.as_u16()), body, invites_retry));
        }
    }

    /// Reads a chunk of the response. Call it before the client gets the chunk.
    pub fn read(&mut self, chunk: &[u8]) {
        if self.stage == Stage::Reading {
            self.guarded(|exchange| {
                exchange.decoder.feed(chunk, |decoded| exchange.reader.feed(decoded));
                if exchange.reader.reading.is_over() {
                    exchange.settle();
                }
            });
        }
    }

    /// Reads a WebSocket's event, before the client gets it. Returns whether the response has ended.
    pub fn read_event(&mut self, event: &Outline) -> bool {
        self.stage = Stage::Reading;
        self.guarded(|exchange| exchange.reader.read_event(event));
        self.stage == Stage::Closed || self.reader.reading.is_over()
    }

    /// Notes an event that could not be read, and may have been this response's.
    pub fn missed_event(&mut self) {
        self.reader.reading.is_malformed = true;
    }

    /// Runs code that reads the response. A panic ends the recording of this exchange, and is recorded as a gap.
    fn guarded(&mut self, inspect: impl FnOnce(&mut Exchange)) {
        if catch_unwind(AssertUnwindSafe(|| inspect(self))).is_err() {
            self.stage = Stage::Closed;
            inspected(|| self.recorder.record(Event::Gap(1)));
        }
    }

    fn settle(&mut self) {
        let reading = &self.reader.reading;
        let is_billed = match reading.background {
            // A background response that is still running is billed when a later fetch finds it finished.
            true => reading.has_usage() && reading.is_over(),
            false if self.asked.is_warm_up => reading.has_usage() && self.reader.billable(0).prompt_tokens() > 0,
            false => !self.is_fetch && (reading.has_usage() || reading.error.is_none()),
        };
        if is_billed {
            self.record_turn();
        }
        match self.reader.reading.error.clone() {
            Some(body) => {
                self.stage = Stage::Closed;
                self.record_error(None, &body, true);
            }
            None => self.meter_state.note_outcome(&self.asked.model, false),
        }
    }

    fn record_turn(&mut self) {
        let reading = &self.reader.reading;
        let is_whole = reading.is_complete() && !reading.is_malformed;
        let state = (self.reader.billable(self.asked.text_bytes), is_whole, reading.reported_cost());
        if self.recorded.as_ref() == Some(&state) {
            return;
        }
        let price = self.price(&state.0);
        let (billable, ..) = self.recorded.insert(state);
        let asked = &self.asked.model;
        let answered = reading.model.as_ref().unwrap_or(asked);
        let turn = Turn {
            id: reading.response.filter(|_| reading.background).map_or(self.entry, |response| EntryId(response.0)),
            response: reading.response,
            // Errors are recorded under the requested model. Behind a gateway's alias a success must use that name too,
            // or it would not clear them.
            model: if is_same_model(asked, answered) { answered.clone() } else { asked.clone() },
            tokens: billable.tokens,
            cost: price.cost,
            source: Source::Meter,
            pricing: price.pricing,
            partial: !is_whole,
            latency_ms: self.latency_ms(),
        };
        tracing::debug!(tokens = ?turn.tokens, partial = turn.partial, "metered a model response");
        if is_whole {
            let target = Target {
                server: None,
                name: turn.model.clone(),
                account: self.provider,
                tenant: self.recorder.tenant.clone(),
            };
            self.recorder.succeeded(Success {
                target,
                asked_at: clock::now() - self.started.elapsed(),
                is_probe: false,
            });
        }
        let is_listed = !matches!(turn.pricing, Pricing::Reported | Pricing::Local);
        self.recorder.record(Event::Turn(turn));
        if let Some(what) = reading.unpriced.filter(|_| is_listed) {
            note_unpriced(&self.recorder, what);
        }
    }

    /// A reported cost wins. Then come the user's own rates, which may put a price on a local model too.
    fn price(&self, billable: &Billable) -> Price {
        let reading = &self.reader.reading;
        if let Some(cost) = reading.reported_cost() {
            return Price { cost, pricing: Pricing::Reported };
        }
        let names = reading.served_model.iter().chain(&reading.model).chain([&self.asked.model]);
        let names: Vec<&str> = names.map(Name::as_str).collect();
        let listed = self.meter_state.prices.price(&names, billable, clock::now());
        let is_local = self.is_nearby && listed.pricing != Pricing::Config && reading.server.runs(&names);
        if is_local { Price { cost: Usd::ZERO, pricing: Pricing::Local } } else { listed }
    }

    fn record_error(&self, status: Option<u16>, body: &str, invites_retry: bool) {
        self.meter_state.note_outcome(&self.asked.model, invites_retry);
        tracing::debug!(status, invites_retry, "a model request failed");
        let (id, words) = (self.recorder.next_entry(), error_words(body));
        self.recorder.excerpt(id, Side::Response, None, &words);
        self.recorder.record(Event::ModelError(ModelError {
            id,
            model: self.asked.model.clone(),
            status,
            class: classify(status, body),
            fingerprint: error_fingerprint(&words),
            source: Source::Meter,
            latency_ms: self.latency_ms(),
            retry: self.is_retry,
            gave_up: false,
            account: self.provider,
        }));
    }

    fn latency_ms(&self) -> Option<u64> {
        u64::try_from(self.started.elapsed().as_millis()).ok()
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if self.stage == Stage::Reading || self.stage == Stage::Waiting && self.started.elapsed() >= ACCEPTED_AFTER {
            self.guarded(Exchange::settle);
        }
        self.meter_state.in_flight.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Records that the session's cost leaves out something that the provider bills.
pub fn note_unpriced(recorder: &Recorder, what: &str) {
    let id = recorder.next_entry();
    recorder.excerpt(id, Side::Response, None, &format!("the cost leaves out {what}, for which mcpops has no price"));
    recorder.record(Event::Note(Note { id, server: METER_TAP, kind: NoteKind::Unpriced, size: 0 }));
}

fn provider_account(remote: &Remote, headers: &HeaderMap) -> group::Account {
    let keys = KEY_HEADERS.iter().filter_map(|name| headers.get(*name)?.to_str().ok());
    // What follows the access key in an AWS signature differs from one request to the next.
    let keys = keys.map(|key| key.split_once('/').filter(|_| key.starts_with("AWS4-")).map_or(key, |(start, _)| start));
    group::Account {
        address: Fingerprint::of(remote.base.authority().map_or("", |authority| authority.as_str())),
        credential: keys.map(Fingerprint::of).reduce(Fingerprint::and).unwrap_or_default(),
    }
}

/// Runs code that inspects a request. `None` if it panicked, which must not fail the request.
pub fn inspected<T>(inspect: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(inspect)).ok()
}
