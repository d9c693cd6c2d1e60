//! The checks of `preflight`, applied to live traffic: drift, versions, credentials and rate limits.
//!
//! A healthy tool call costs one `stat`, to learn whether another session has met a rate limit.

mod listing;
mod watch;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use self::watch::{Launch, Watch};
use super::context::TapContext;
use super::fairness;
use super::flight::InFlight;
use super::task_format::is_announcement;
use super::via::Via;
use crate::domain::event::Role;
use crate::domain::event::contract::{self, Change};
use crate::domain::event::detection::Kind;
use crate::domain::event::group::{Account, ErrorFacts, Target};
use crate::domain::event::policy::Response;
use crate::domain::event::usage::ErrorClass;
use crate::domain::guard;
use crate::domain::id::{self, Fingerprint};
use crate::domain::verdict::Refusal;
use crate::domain::view::hits::Success;
use crate::log::OrLog;
use crate::recorder::Recorder;
use crate::store::clock;
use crate::store::servers::{self, Source};
use crate::wire::backoff;
use crate::wire::classify::{classify_call, without_quotes};
use crate::wire::json::Json;
use crate::wire::mcp::{Answer, Ask};
use crate::wire::package::Package;
use crate::wire::rate_headers::RateHeaders;
use crate::wire::schema::{Capabilities, lint};

/// Past this many credentials, the state of one is dropped, and read from disk when it is next used.
const MAX_WATCHES: usize = 64;
/// Sessions resume after a rate limit spread over this long. Together they would hit the limit again.
const STAGGER_MILLIS: u64 = 250;
const MAX_ERROR_BYTES: usize = 16 * 1024;

pub struct Contracts {
    tap: Arc<TapContext>,
    source: Source,
    /// How the tap started the server, if it did.
    launch: Option<Launch>,
    watches: Mutex<VecDeque<Watched>>,
}

struct Watched {
    credential: Fingerprint,
    /// The session that used the credential first.
    owner: Fingerprint,
    watch: Watch,
}

impl Contracts {
    pub fn new(tap: &Arc<TapContext>, address: Fingerprint) -> Contracts {
        let source = Source { program: address, ..Source::default() };
        Contracts { tap: tap.clone(), source, launch: None, watches: Mutex::default() }
    }

    /// Says that the tap starts the server itself. `program` must stay the same across the server's versions.
    pub fn set_launch(&mut self, program: Fingerprint, package: Option<Package>) {
        let directory = std::env::current_dir().unwrap_or_default();
        let variables: Vec<_> =
            self.tap.settings().env.keys().filter_map(|name| Some((name, std::env::var(name).ok()?))).collect();
        let credential = servers::credential(variables.iter().map(|(name, value)| (name.as_str(), value.as_bytes())));
        self.source = Source { program, place: Fingerprint::of(directory.as_os_str().as_encoded_bytes()) };
        self.launch = Some(Launch { package_version: package.and_then(|package| package.version), credential });
    }

    fn watch<T>(&self, via: &Via, recorder: &Recorder, work: impl FnOnce(&mut Watch) -> T) -> T {
        let Contracts { source, launch, watches, .. } = self;
        let credential = via.credential.or(launch.as_ref().map(|launch| launch.credential)).unwrap_or_default();
        let mut watches = watches.lock();
        let index = watches.iter().position(|watched| watched.credential == credential).unwrap_or_else(|| {
            let watch = Watch::open(&self.tap.router.context, &self.tap.server, *source, credential, launch.as_ref());
            let watched = Watched { credential, owner: fairness::owner(recorder), watch };
            fairness::push(&mut watches, watched, MAX_WATCHES, |watched| watched.owner);
            watches.len() - 1
        });
        work(&mut watches[index].watch)
    }

    /// Learns the client's protocol and capabilities from a request, and notes arguments that its tool does not have.
    pub fn note_request(&self, flight: &InFlight, ask: &Ask<'_>) {
        self.watch(&flight.via, &flight.recorder, |watch| {
            if ask.is_modern && watch.protocol.is_none() {
                watch.protocol = ask
                    .meta
                    .get("io.modelcontextprotocol/protocolVersion")
                    .and_then(Json::text)
                    .map(|text| id::name(&text));
            }
            if let Some(declared) = ask.capabilities() {
                watch.client = Capabilities::read(declared);
            }
            watch.refresh_faults(&flight.recorder);
            if flight.call.role == Role::Tool {
                watch.check_arguments(flight, ask.arguments);
            }
        });
    }

    /// Refuses a call to a blocked version, or to a tool whose schema has a breaking change that nobody accepted.
    pub fn refuse(&self, flight: &InFlight) -> Option<Refusal> {
        let (call, recorder) = (&flight.call, &flight.recorder);
        self.watch(&flight.via, recorder, |watch| {
            watch.refresh_faults(recorder);
            let uses_server = call.role.is_tool() || matches!(call.name.as_str(), "resources/read" | "prompts/get");
            let refuses = |kind| {
                recorder.read(|session| guard::response_to_server_fault(session.policy(), kind)) >= Response::Refuse
            };
            watch.faults.iter().filter(|fault| uses_server && refuses(fault.kind)).find_map(|fault| match fault.kind {
                Kind::BlockedVersion => Some(Refusal::because(&fault.message)),
                Kind::SchemaDrift => {
                    let changes: Vec<&Change> =
                        watch.changes.iter().filter(|change| change.tool == call.name && change.bars_calls()).collect();
                    (!changes.is_empty()).then(|| {
                        Refusal::because(format_args!(
                            "the tool's schema has changed ({}), and no operator has accepted that yet",
                            contract::in_words(&changes)
                        ))
                    })
                }
                _ => None,
            })
        })
    }

    /// Why a tool call must wait, while every session backs off from this server.
    pub fn backoff(&self, flight: &InFlight) -> Option<String> {
        if flight.call.role != Role::Tool {
            return None;
        }
        let stagger = Duration::from_millis(u64::from(flight.recorder.writer().0) % STAGGER_MILLIS);
        let left = self.watch(&flight.via, &flight.recorder, |watch| {
            if watch.health_recency.is_due() {
                watch.server.health.refresh();
            }
            watch.server.health.cached().pause_left(clock::now(), stagger)
        })?;
        let may_wait = flight.recorder.read(|session| {
            flight.since.elapsed().as_secs() < session.policy().backoff_seconds
                && guard::refuse_call(session, &flight.call).is_none()
        });
        may_wait
            .then(|| format!("{} is rate limited, so all sessions wait {} s more", self.tap.server, left.as_secs() + 1))
    }

    /// Learns the server's health, version and tools from a reply. `via` is the reply's own.
    pub fn learn_reply(&self, via: &Via, flight: &InFlight, body: Json<'_>, answer: &Answer) {
        let (call, now) = (&flight.call, clock::now());
        let tool = Some(&call.name).filter(|_| call.role.is_tool());
        let is_handshake = call.role == Role::Routine && matches!(call.name.as_str(), "initialize" | "server/discover");
        let probe = self.tap.settings().auth_probe.as_ref();
        let limits = || via.limits.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let class = match answer {
            Answer::Failed(words) => Some(classify_call(call, &flight.arguments, via.status, words).0),
            _ if tool.is_some() && tool == probe && lint::unflagged_denial(body).is_some() => Some(ErrorClass::Auth),
            _ => None,
        };
        self.watch(&flight.via, &flight.recorder, |watch| {
            match class {
                Some(class @ (ErrorClass::Auth | ErrorClass::RateLimit)) => {
                    let whole = String::from_utf8_lossy(&body.bytes()[..body.bytes().len().min(MAX_ERROR_BYTES)]);
                    let whole = without_quotes(&whole, &flight.arguments);
                    let stated = RateHeaders::read(limits(), now).retry_after.or_else(|| backoff::retry_after(&whole));
                    watch
                        .server
                        .health
                        .update(|health| health.failed(class, tool, stated, now))
                        .or_log("save the server's health");
                    // The access guard ignores handshakes and results without the error flag, so those are reported
                    // here.
                    if class == ErrorClass::Auth && (is_handshake || !matches!(answer, Answer::Failed(_))) {
                        let code = body.get("code").and_then(Json::number);
                        let error = ErrorFacts { entry: call.id, at: now, class, code, status: via.status };
                        watch.set_denied(Some((target(flight, watch), error)), &flight.recorder);
                    }
                }
                Some(_) => {
                    if let (Some(_), Answer::Failed(words)) = (tool, answer) {
                        watch.explain_error(flight, words);
                    }
                }
                None => {
                    watch.learn_version(&flight.recorder, body, is_handshake, tool.is_some());
                    let asked_at = now - flight.since.elapsed();
                    if let Some(tool) =
                        tool.filter(|tool| watch.server.health.cached().is_success_news(tool, probe, asked_at))
                        && !is_announcement(body)
                    {
                        watch
                            .server
                            .health
                            .update(|health| health.succeeded(tool, probe, asked_at, now))
                            .or_log("save the server's health");
                    }
                    let is_probe = tool.is_some() && tool == probe;
                    if is_handshake || is_probe {
                        watch.set_denied(None, &flight.recorder);
                    }
                    if is_handshake || call.role != Role::Routine {
                        flight.recorder.succeeded(Success { target: target(flight, watch), asked_at, is_probe });
                    }
                    if call.role == Role::Request && call.name == "tools/list" {
                        watch.learn_page(flight, body);
                    }
                }
            }
            if !via.limits.is_empty() {
                watch.server.heard_http(limits());
            }
        });
    }

    /// The server and the key that a request went to.
    pub fn account(&self, flight: &InFlight) -> Account {
        self.watch(&flight.via, &flight.recorder, |watch| watch.server.account)
    }

    pub fn expect_other_tools(&self, via: &Via, recorder: &Recorder) {
        self.watch(via, recorder, |watch| watch.is_change_announced = true);
    }

    /// Picks up what operators have accepted, and what other sessions have seen.
    pub fn tick(&self) {
        for watched in self.watches.lock().iter_mut() {
            watched.watch.notice_acceptance();
        }
    }
}

fn target(flight: &InFlight, watch: &Watch) -> Target {
    Target::of_call(&flight.call, watch.server.account, flight.recorder.tenant.as_ref())
}
