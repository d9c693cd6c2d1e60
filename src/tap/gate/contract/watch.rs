//! What a tap knows of its server's contract with one credential, and which sessions it has told.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use crate::domain::event::Event;
use crate::domain::event::contract::{self, Change, ServerFaults};
use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::group::{ErrorFacts, SharedFault, Target};
use crate::domain::event::policy::Response;
use crate::domain::guard;
use crate::domain::id::{self, Fingerprint, Name};
use crate::log::OrLog;
use crate::recorder::Recorder;
use crate::store::Context;
use crate::store::clock::{self, Recency};
use crate::store::cures;
use crate::store::servers::{self, Server, Source};
use crate::wire::json::Json;
use crate::wire::mcp::Cursors;
use crate::wire::schema::{Capabilities, Tools};

/// Keeps an agent that invents arguments from filling its session with detections.
const MAX_DETECTIONS: usize = 50;

/// A listing that has more pages.
#[derive(Default)]
pub struct PartialListing {
    /// The session that asked for the listing.
    pub owner: Fingerprint,
    /// The cursor of the listing's next page.
    pub next: Fingerprint,
    pub cursors: Cursors,
    pub tools: Tools,
}

/// What a tap knows of a server that it started itself.
pub struct Launch {
    pub package_version: Option<String>,
    pub credential: Fingerprint,
}

pub struct Watch {
    pub context: Context,
    pub name: Name,
    pub server: Server,
    pub health_recency: Recency,
    /// Whether the tap started the server. That process may be older than the one that other sessions see.
    pub is_local: bool,
    /// The capabilities of the client that declared them last.
    pub client: Capabilities,
    /// The last complete listing that passed this tap.
    pub listing: Option<Tools>,
    /// Unfinished listings.
    pub partials: VecDeque<PartialListing>,
    /// The server has said that its tools changed, and nobody has listed them since.
    pub is_change_announced: bool,
    /// The changes that no operator has accepted yet.
    pub changes: Vec<Change>,
    /// The last breaking changes, accepted or not: a client may still hold the old schema.
    pub breaking_changes: Vec<Change>,
    pub protocol: Option<Name>,
    version: Option<Name>,
    package_version: Option<String>,
    /// The session that was last told the version.
    version_told: Weak<Recorder>,
    has_answered: bool,
    /// The handshake or probe that was denied, until one succeeds.
    denial: Option<(Target, ErrorFacts)>,
    pub faults: Vec<Detection>,
    told: Vec<Weak<Recorder>>,
}

impl Watch {
    pub(super) fn open(
        context: &Context,
        name: &Name,
        source: Source,
        credential: Fingerprint,
        launch: Option<&Launch>,
    ) -> Watch {
        let mut watch = Watch {
            context: context.clone(),
            name: name.clone(),
            server: Server::open(context, name, source, credential),
            health_recency: Recency::default(),
            is_local: launch.is_some(),
            client: Capabilities::default(),
            listing: None,
            partials: VecDeque::new(),
            is_change_announced: false,
            changes: Vec::new(),
            breaking_changes: Vec::new(),
            protocol: None,
            version: None,
            package_version: launch.and_then(|launch| launch.package_version.clone()),
            version_told: Weak::new(),
            has_answered: false,
            denial: None,
            faults: Vec::new(),
            told: Vec::new(),
        };
        let changes = servers::drift(context, watch.server.baseline.get());
        watch.set_changes(changes);
        watch
    }

    /// Learns the server's version from a result. Since 2026-07-28 every result names it, but later tool results are
    /// searched only if some version is blocked.
    pub fn learn_version(&mut self, recorder: &Arc<Recorder>, result: Json<'_>, is_handshake: bool, is_tool: bool) {
        let (settings, now) = (self.context.config.server(&self.name), clock::now());
        let is_first = !std::mem::replace(&mut self.has_answered, true);
        if is_tool && !is_first && settings.blocked_versions.is_empty() {
            return self.tell_version(recorder);
        }
        let [info, meta, protocol] = result.pick(["serverInfo", "_meta", "protocolVersion"]);
        let name_of = |json: Option<Json<'_>>| json?.text().map(|text| id::name(&text));
        let info = info.filter(|_| is_handshake).or_else(|| meta?.get("io.modelcontextprotocol/serverInfo"));
        let version = name_of(info.and_then(|info| info.get("version"))).or(self.version.clone());
        self.protocol = name_of(protocol.filter(|_| is_handshake)).or(self.protocol.take());
        let is_other = version != self.version;
        if is_first || is_other || is_handshake {
            let has_probe = settings.auth_probe.is_some();
            self.server
                .health
                .update(|health| health.reached(version.clone(), self.protocol.clone(), has_probe, now))
                .or_log("save the server's health");
        }
        if is_other {
            (self.version, self.version_told) = (version, Weak::new());
            self.review();
            self.tell(recorder);
            if self.faults.iter().all(|fault| fault.kind != Kind::BlockedVersion) {
                cures::after_allowed_version(&self.context, &self.name);
            }
        }
        self.tell_version(recorder);
    }

    /// Records the server's version in a session that uses it, so that runs can be compared later.
    fn tell_version(&mut self, recorder: &Arc<Recorder>) {
        if self.version_told.as_ptr() != Arc::as_ptr(recorder) {
            self.version_told = Arc::downgrade(recorder);
            if let Some(version) = self.version.clone().or_else(|| self.package_version.as_deref().map(id::name)) {
                recorder.record_if_news(Event::ServerVersion { server: self.name.clone(), version });
            }
        }
    }

    pub fn set_denied(&mut self, denial: Option<(Target, ErrorFacts)>, recorder: &Arc<Recorder>) {
        if self.denial.is_some() != denial.is_some() {
            self.denial = denial;
            self.review();
            self.tell(recorder);
        }
    }

    pub fn set_changes(&mut self, changes: Vec<Change>) {
        let breaking: Vec<Change> = changes.iter().filter(|change| change.is_breaking()).cloned().collect();
        if !breaking.is_empty() {
            self.breaking_changes = breaking;
        }
        self.changes = changes;
        self.review();
    }

    pub fn drift(&self) -> Option<Detection> {
        contract::drift(&self.name, self.server.baseline.cached().id(), &self.changes)
    }

    /// Recomputes the faults, and tells every session that was told the old ones.
    fn review(&mut self) {
        let blocked = &self.context.config.server(&self.name).blocked_versions;
        let version =
            contract::blocked_version(&self.name, blocked, [self.version.as_deref(), self.package_version.as_deref()]);
        let denial = self.server.health.cached().auth_failure.as_ref().zip(self.denial.clone());
        let denial = denial.map(|(failure, (target, error))| {
            contract::of_target(contract::denied(&self.name, failure), SharedFault::Key, target, Some(error))
        });
        self.faults = [version, denial, self.drift().filter(Detection::is_incident)].into_iter().flatten().collect();
        for recorder in std::mem::take(&mut self.told).iter().filter_map(Weak::upgrade) {
            self.tell(&recorder);
        }
    }

    pub fn tell(&mut self, recorder: &Arc<Recorder>) {
        let faults = ServerFaults { server: self.name.clone(), faults: self.faults.clone() };
        recorder.record_if_news(Event::ServerFaults(Box::new(faults)));
        self.told.retain(|told| told.strong_count() > 0 && told.as_ptr() != Arc::as_ptr(recorder));
        if !self.faults.is_empty() {
            self.told.push(Arc::downgrade(recorder));
        }
    }
}

/// Records a fault as information: it shows on the session once, and pages nobody.
pub fn note(recorder: &Recorder, fault: Detection) {
    report(recorder, &Detection { severity: Severity::Info, is_shared: false, ..fault });
}

/// Records a fault that refuses no call, once, unless the session's profile turns its kind off.
pub fn report(recorder: &Recorder, fault: &Detection) {
    let is_wanted = recorder.read(|session| {
        (fault.is_incident() || session.detections.len() < MAX_DETECTIONS)
            && guard::response_to_server_fault(session.policy(), fault.kind) != Response::Off
    });
    if is_wanted {
        recorder.detect(fault);
    }
}
