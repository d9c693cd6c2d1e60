//! The sessions that one tap or meter takes part in: its own, and the jobs that requests name.
//!
//! A tap's own session can change while it runs, as when a host clears its conversation.

mod jobs;
mod joining;
mod requests;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use self::jobs::{Jobs, Source};
use self::joining::{join, join_first, tap};
use super::{Recorder, TranscriptImporter};
use crate::domain::event::{Event, Identity, Link, Opening, Parent, Tap};
use crate::domain::id::{Name, ProcessId, SessionId, WriterId};
use crate::domain::state::session::Session;
use crate::domain::text::count;
use crate::domain::view::controls::METER_TAP;
use crate::host;
use crate::process::{self, Process};
use crate::store::{Context, OpenError};

const IMPORT_INTERVAL: Duration = Duration::from_secs(1);

pub struct SessionRouter {
    pub context: Context,
    server: Name,
    /// The settings for each session that this router opens.
    opening: Opening,
    /// The host's process, if it is a known host whose current conversation can be looked up without a request.
    known_host: Option<Process>,
    /// The host process to record in the tap's own session. Absent when several sessions share that process.
    host: Option<ProcessId>,
    state: Mutex<State>,
    jobs: Mutex<Jobs>,
    /// The importer of each session that has a transcript, with the time of its last import.
    importers: Mutex<HashMap<SessionId, (TranscriptImporter, Option<Instant>)>>,
    warned_of_ceiling: AtomicBool,
    /// A proxy's clients are unrelated, so no conversation may take over the proxy's own session.
    is_proxy: bool,
}

struct State {
    own: Arc<Recorder>,
    /// The id that was asked for. That of `own` differs where this one belongs to another tenant.
    own_id: SessionId,
    link: Option<Link>,
    server_process: Option<ProcessId>,
    is_shared: bool,
}

impl SessionRouter {
    /// The router of a wrapped server. With no `id`, the session takes the host's conversation id, or else a guessed
    /// one.
    pub fn for_tap(
        context: Context,
        server: Name,
        host: Option<Process>,
        id: Option<SessionId>,
        opening: Opening,
    ) -> Result<SessionRouter, OpenError> {
        let kind = host.as_ref().and_then(host::of_process);
        // A host that names its session in requests may be a daemon that serves several terminals, so its process never
        // keeps a session live.
        let is_provisional = kind.is_some_and(|kind| kind.names_session_in_requests());
        let serves_one =
            |host: &&Process| !process::arguments(host.id.pid).iter().any(|word| word.ends_with("-server"));
        let guess = match host.as_ref().filter(|host| !is_provisional || serves_one(host)) {
            Some(host) => SessionId::derived(&host.name, &format!("-{}", host.id.pid)),
            None => SessionId::derived(&server, &format!("-{}", std::process::id())),
        };
        let host = host.filter(|_| !is_provisional);
        let link = host.as_ref().and_then(|host| host::identify(host, opening.directory.as_deref()));
        let (id, identity) = match (id, &link) {
            (Some(id), _) => (id, opening.identity),
            (None, Some(link)) => (link.conversation.clone(), Identity::Host),
            (None, None) => (guess, Identity::Ancestor),
        };
        let host_id = host.as_ref().filter(|_| identity != Identity::Run).map(|host| host.id);
        let is_provisional = is_provisional && identity == Identity::Ancestor;
        let first = Opening { identity, is_provisional, ..opening.clone() };
        tracing::debug!(session = %id, ?identity, "chose the tap's own session");
        let own = join_first(&context, &id, first, tap(&server, host_id, false))?;
        let router = SessionRouter::new(own, server, opening, host.filter(|_| kind.is_some()), host_id);
        router.state.lock().own_id = id;
        if let Some(link) = link {
            router.follow(link);
        }
        Ok(router)
    }

    /// The router of a proxy. A proxy is shared from the start, so that no kill ends it.
    pub fn for_proxy(
        context: Context,
        server: Name,
        port: u16,
        id: Option<SessionId>,
        opening: Opening,
    ) -> Result<SessionRouter, OpenError> {
        let id = id.unwrap_or_else(|| SessionId::derived(&server, &format!("-{}", std::process::id())));
        let own = join_first(&context, &id, opening.clone(), Tap { port: Some(port), ..tap(&server, None, true) })?;
        let router = SessionRouter { is_proxy: true, ..SessionRouter::new(own, server, opening, None, None) };
        router.state.lock().is_shared = true;
        Ok(router)
    }

    /// The router of a `run`'s meter. Its jobs take the run's limits.
    pub fn for_meter(run: Arc<Recorder>) -> SessionRouter {
        let opening = run.read(|session| {
            let parent = Some(Parent { id: run.dir.id.clone(), run: session.opening.run });
            Opening { parent, job: None, supervisor: None, ..session.opening.clone() }
        });
        SessionRouter::new(run, METER_TAP, opening, None, None)
    }

    fn new(
        own: Arc<Recorder>,
        server: Name,
        opening: Opening,
        known_host: Option<Process>,
        host: Option<ProcessId>,
    ) -> SessionRouter {
        let context = own.context.clone();
        let own_id = own.dir.id.clone();
        let state = Mutex::new(State { own, own_id, link: None, server_process: None, is_shared: false });
        SessionRouter {
            context,
            server,
            opening,
            known_host,
            host,
            state,
            jobs: Mutex::default(),
            importers: Mutex::default(),
            warned_of_ceiling: false.into(),
            is_proxy: false,
        }
    }

    /// The session that the server's process belongs to.
    pub fn own(&self) -> Arc<Recorder> {
        self.state.lock().own.clone()
    }

    fn current_conversation(&self) -> Option<Link> {
        host::identify(self.known_host.as_ref()?, self.opening.directory.as_deref())
    }

    /// Links a conversation to the session that the operator named, or else moves the tap to the conversation's own
    /// session.
    fn follow(&self, link: Link) -> Arc<Recorder> {
        let mut state = self.state.lock();
        if state.link.as_ref().is_some_and(|known| known.conversation == link.conversation) {
            return state.own.clone();
        }
        let is_named = self.opening.identity != Identity::Ancestor;
        if !is_named && (state.link.is_some() || self.is_proxy) && self.known_host.is_none() {
            // The requests of a second conversation are a job like any other.
            drop(state);
            return linked(self.own_or_job(&link.conversation, Source::Host, None), link);
        }
        if !is_named && state.own_id != link.conversation {
            let opening = Opening { identity: Identity::Host, ..self.opening.clone() };
            let next = join(&self.context, &link.conversation, opening, tap(&self.server, self.host, state.is_shared));
            state.own_id = link.conversation.clone();
            tracing::debug!(from = %state.own.dir.id, to = %next.dir.id, "the host named another conversation");
            let previous = std::mem::replace(&mut state.own, next);
            if let Some(server) = state.server_process {
                previous.record(Event::ServerStopped(server));
                state.own.record(Event::ServerStarted(server));
            }
            self.import_transcript(&previous, Duration::ZERO);
            previous.record(Event::TapMoved(previous.writer()));
            previous.leave();
            self.importers.lock().remove(&previous.dir.id);
        }
        // A named session imports only the rows since it began, as its conversation may be an old one.
        let since = state.own.read(|session| session.opened_at).filter(|_| is_named).unwrap_or(link.since);
        state.link = Some(link.clone());
        linked(state.own.clone(), Link { since, ..link })
    }

    /// Whether the tap's own session is killed, and no other session needs the server.
    pub fn must_stop_server(&self) -> bool {
        let state = self.state.lock();
        !state.is_shared && state.own.read(|session| session.killed.is_some())
    }

    pub fn server_started(&self, server: ProcessId) {
        let mut state = self.state.lock();
        state.server_process = Some(server);
        state.own.record(Event::ServerStarted(server));
    }

    pub fn server_stopped(&self) {
        let mut state = self.state.lock();
        if let Some(server) = state.server_process.take() {
            state.own.record(Event::ServerStopped(server));
        }
    }

    /// Runs every session's timers, and ends idle jobs. Returns warnings for the operator, each once.
    pub fn tick(&self) -> Vec<String> {
        let own = self.own();
        self.import_transcript(&own, IMPORT_INTERVAL);
        if let Some(link) = self.current_conversation() {
            self.follow(link);
        }
        let own_warnings = own.tick().into_iter().chain(self.ceiling_warning(&own));
        own_warnings.chain(self.tick_jobs_with(|job| self.ceiling_warning(job))).collect()
    }

    /// The warning that a cost ceiling or a turn cap is not enforced. It is given once for the whole tap.
    fn ceiling_warning(&self, recorder: &Recorder) -> Option<String> {
        let limits =
            recorder.read(unenforced_limits).filter(|_| !self.warned_of_ceiling.swap(true, Ordering::Relaxed))?;
        Some(format!("WARNING: {limits}; start the agent with `mcpops run --meter on`"))
    }

    /// Imports a session's transcripts at once, for a decision that must know of their latest rows.
    pub fn import_now(&self, recorder: &Recorder) {
        self.import_transcript(recorder, Duration::ZERO);
    }

    /// Imports a session's transcripts, at most once in `interval`. Only the first live tap of an unsupervised session
    /// does so, unless `interval` is zero.
    fn import_transcript(&self, own: &Recorder, interval: Duration) {
        if own.read(|session| session.links.is_empty()) {
            return;
        }
        let mut importers = self.importers.lock();
        let (importer, copied_at) = importers.entry(own.dir.id.clone()).or_default();
        let is_importer = |session: &Session| {
            let mut earlier = session.taps.iter().take_while(|tap| tap.writer != own.writer());
            interval.is_zero()
                || session.opening.supervisor.is_none() && !earlier.any(|tap| process::is_alive(tap.process))
        };
        if copied_at.is_none_or(|at| at.elapsed() >= interval) {
            *copied_at = Some(Instant::now());
            if own.read(is_importer) {
                importer.copy(own);
            }
        }
    }

    pub fn leave(&self) {
        let own = self.own();
        self.leave_session(&own, own.writer());
        self.leave_jobs();
    }

    /// Takes the tap out of a session that it joined as `writer`.
    fn leave_session(&self, recorder: &Recorder, writer: WriterId) {
        if recorder.read(|session| session.opening.supervisor.is_none()) {
            if let Some((importer, _)) = self.importers.lock().get_mut(&recorder.dir.id) {
                importer.end_backoff();
            }
            self.import_transcript(recorder, Duration::ZERO);
        }
        self.importers.lock().remove(&recorder.dir.id);
        recorder.checkpoint();
        recorder.record(Event::TapLeft(writer));
        recorder.leave();
    }
}

/// Words for the limits of a session that makes calls, if nothing reports its model's responses. A supervisor gives its
/// own warning.
fn unenforced_limits(session: &Session) -> Option<String> {
    let has_source = session.opening.metered || session.sources.has_meter || !session.links.is_empty();
    if session.iterations == 0 || has_source || session.opening.supervisor.is_some() {
        return None;
    }
    let ceiling = session.policy().max_cost.map(|ceiling| {
        format!("the cost ceiling of {ceiling} is not being enforced, since nothing reports this agent's cost")
    });
    let cap = session.policy().max_turns.map(|cap| {
        format!("the cap of {} is not being enforced, since turns cannot be counted", count(cap, "model turn"))
    });
    ceiling.into_iter().chain(cap).reduce(|first, second| format!("{first}; {second}"))
}

fn linked(recorder: Arc<Recorder>, link: Link) -> Arc<Recorder> {
    recorder.record_if_news(Event::Linked(link));
    recorder
}
