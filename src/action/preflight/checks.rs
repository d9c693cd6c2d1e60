//! The checks of one server.

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use super::{Check, Report, Status, accept};
use crate::config;
use crate::domain::event::contract;
use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::group::{ErrorFacts, SharedFault, Target};
use crate::domain::event::health::LOW_HEADROOM;
use crate::domain::event::usage::ErrorClass;
use crate::domain::id::Name;
use crate::domain::text::{count, duration, prefix};
use crate::domain::time::Time;
use crate::domain::view::hits::Success;
use crate::net::mcp::{Client, Heard, ToolError};
use crate::store::cures;
use crate::store::servers::{self, Server, Source};
use crate::store::{Context, clock, incidents};
use crate::wire::classify::classify;
use crate::wire::json::Json;
use crate::wire::rate_headers::RateHeaders;
use crate::wire::schema::{Capabilities, Tools, lint};
use crate::wire::{backoff, excerpt};

const LONGEST_WAIT: Duration = Duration::from_secs(60);
const LISTING: &str = "tools/list";

struct Checker<'a> {
    context: &'a Context,
    name: &'a Name,
    settings: &'a config::Server,
    stored: Server,
    replies: Receiver<Heard>,
    report: Report,
}

pub fn run(context: &Context, name: &Name) -> Report {
    let settings = context.config.server(name);
    let secrets = if settings.command.is_empty() { &settings.headers } else { &settings.env };
    let secrets: Vec<_> = secrets.iter().filter_map(|(name, value)| Some((name, value.reveal().ok()?))).collect();
    let credential = servers::credential(secrets.iter().map(|(name, value)| (name.as_str(), value.as_bytes())));
    let (listener, replies) = mpsc::channel();
    let report = Report {
        server: name.clone(),
        version: None,
        protocol: None,
        checks: Vec::new(),
        drift: Vec::new(),
        wait: Duration::ZERO,
    };
    let stored = Server::open(context, name, Source::default(), credential);
    let mut checker = Checker { context, name, settings, stored, replies, report };
    if !settings.is_reachable() {
        checker.recall_drift();
        return checker.report;
    }
    // A blocked version is never started, even to ask for its version.
    if checker.blocked_version().is_some() {
        checker.check_version();
        return checker.report;
    }
    match Client::observed(settings, listener) {
        Ok(client) => checker.check_connected(&client),
        Err(error) => checker.fail("connection", None, &error),
    }
    checker.check_headroom();
    checker.report
}

impl Checker<'_> {
    fn add(&mut self, name: &'static str, status: Status, message: impl Into<String>) {
        self.report.checks.push(Check::new(name, status, message));
    }

    /// Reports a fault and files its incident. The server's own `words` go into the report only.
    fn add_fault(&mut self, name: &'static str, fault: Detection, words: Option<&str>) {
        let status = if fault.severity == Severity::Critical { Status::Failed } else { Status::Warning };
        let filed = fault.is_incident().then(|| incidents::file_server_fault(self.context, &fault)).transpose();
        let words = words.map(|words| format!(": {}", prefix(&excerpt::of_text(words), 400))).unwrap_or_default();
        self.report.checks.push(Check {
            category: Some(fault.kind),
            advice: Some(fault.advice),
            incident: filed.as_ref().ok().cloned().flatten(),
            ..Check::new(name, status, fault.message + &words)
        });
        self.saved(filed.map(drop));
    }

    /// Where the request of a check goes. `name` is its tool or method, and empty for the handshake.
    fn target(&self, name: &str) -> Target {
        Target { server: Some(self.name.clone()), name: name.into(), account: self.stored.account, tenant: None }
    }

    /// Resolves the incidents that a check's success cures.
    fn passed(&self, name: &str, asked_at: Time) {
        let is_probe = self.settings.auth_probe.as_deref() == Some(name);
        cures::after_successes(self.context, &[Success { target: self.target(name), asked_at, is_probe }], None);
    }

    fn saved(&mut self, result: std::io::Result<()>) {
        if let Err(error) = result {
            self.add("state", Status::Warning, error.to_string());
        }
    }

    fn check_connected(&mut self, client: &Client) {
        let ((version, protocol), has_probe) = (client.versions(), self.settings.auth_probe.is_some());
        (self.report.version, self.report.protocol) = (version.clone(), protocol.clone());
        self.add("connection", Status::Ok, format!("protocol {}", protocol.as_deref().unwrap_or("unknown")));
        let saved = self.stored.health.update(|health| health.reached(version, protocol, has_probe, clock::now()));
        self.saved(saved);
        self.passed("", clock::now());
        self.check_version();
        if self.blocked_version().is_none() {
            cures::after_allowed_version(self.context, self.name);
        }
        match client.tools() {
            Ok(tools) => {
                self.check_tools(&tools);
                self.passed(LISTING, clock::now());
                servers::resolve_cured_drift(self.context, self.name);
            }
            Err(error) => self.fail("schema", None, &error),
        }
        self.check_credentials(client);
    }

    fn blocked_version(&self) -> Option<Detection> {
        let named = self.settings.package().and_then(|package| package.version);
        contract::blocked_version(
            self.name,
            &self.settings.blocked_versions,
            [self.report.version.as_deref(), named.as_deref()],
        )
    }

    fn check_version(&mut self) {
        if let Some(fault) = self.blocked_version() {
            return self.add_fault("version", fault, None);
        }
        let (package, reported) = (self.settings.package(), self.report.version.clone());
        let versions = [
            ("it reports", reported.as_deref()),
            ("its command names", package.as_ref().and_then(|named| named.version.as_deref())),
        ];
        let mut warnings: Vec<String> = Vec::new();
        for (source, version) in versions {
            let other = version
                .zip(self.settings.pinned_version.as_ref())
                .filter(|(version, pin)| !contract::is_version(version, pin));
            warnings.extend(other.map(|(version, pin)| format!("{source} {version}, but pinned_version is {pin}")));
        }
        let is_unknown = versions.iter().all(|(_, version)| version.is_none());
        if is_unknown && (self.settings.pinned_version.is_some() || !self.settings.blocked_versions.is_empty()) {
            warnings.push("it reports no version, so none can be pinned or blocked".to_owned());
        }
        if let Some(package) = package.as_ref().filter(|package| package.version.is_none()) {
            warnings.push(format!(
                "`{0} {1}` is unpinned, so any start may run new code; use {1}@VERSION",
                package.runner, package.name
            ));
        }
        match warnings.is_empty() {
            true => self.add("version", Status::Ok, reported.as_deref().unwrap_or("not reported")),
            false => self.add("version", Status::Warning, warnings.join("; ")),
        }
    }

    fn check_tools(&mut self, tools: &Tools) {
        let is_first = self.stored.baseline.get().accepted_at.is_none();
        if let Some(damage) = self.stored.baseline.damage.clone() {
            self.add("state", Status::Warning, format!("{damage}; drift up to now is unknown"));
        }
        let ours = &Capabilities::default();
        let with_new_key = self.stored.drift_with_new_credential(self.context, tools, ours);
        let saved = self.stored.observe(tools, ours);
        self.saved(saved);
        let baseline = self.stored.baseline.cached();
        self.report.drift = servers::compare(self.context, baseline, tools, ours);
        let listed = count(tools.len() as u64, "tool");
        match contract::drift(self.name, baseline.id(), &self.report.drift).or(with_new_key) {
            Some(fault) => self.add_fault("schema", fault, None),
            None if is_first => {
                self.add("schema", Status::Ok, format!("{listed}, seen for the first time and accepted"))
            }
            None => self.add("schema", Status::Ok, format!("{listed}, as accepted")),
        }
        for (tool, flaw) in lint::rejected_by_model_apis(tools).take(10) {
            self.add_fault("schema", contract::bad_schema(self.name, tool, &flaw), None);
        }
    }

    /// Reports the stored drift of a server that only taps can reach. The taps have already filed its incidents.
    fn recall_drift(&mut self) {
        self.add("connection", Status::Skipped, "the config gives it no command or url, so this is what taps last saw");
        match accept::pending(self.context, self.name) {
            Ok(changes) => self.report.drift = changes,
            Err(error) => return self.add("state", Status::Failed, error.to_string()),
        }
        let Some(fault) = contract::drift(self.name, Default::default(), &self.report.drift) else {
            return self.add("schema", Status::Ok, "as accepted");
        };
        let status = if fault.is_incident() { Status::Failed } else { Status::Warning };
        self.report.checks.push(Check {
            category: Some(fault.kind),
            advice: Some(fault.advice),
            ..Check::new("schema", status, fault.message)
        });
    }

    fn check_credentials(&mut self, client: &Client) {
        let (health, asked_at) = (self.stored.health.get().clone(), clock::now());
        let Some(probe) = &self.settings.auth_probe else {
            return match health.auth_failure {
                Some(_) => self.add(
                    "credentials",
                    Status::Warning,
                    "they were rejected, and no auth_probe is set to try them again",
                ),
                None => self.add("credentials", Status::Skipped, "no auth_probe is set"),
            };
        };
        if let Some(at) = health.auth_ok_at.filter(|_| !health.is_probe_due(asked_at)) {
            return self.add(
                "credentials",
                Status::Ok,
                format!("{probe} succeeded {} ago", duration(asked_at.since(at))),
            );
        }
        let denial = client
            .call(probe, Default::default())
            .map(|result| lint::unflagged_denial(Json::unchecked(result.as_bytes())));
        match denial {
            Ok(None) => {
                let saved =
                    self.stored.health.update(|health| health.succeeded(probe, Some(probe), asked_at, clock::now()));
                self.saved(saved);
                self.passed(probe, asked_at);
                self.add("credentials", Status::Ok, format!("{probe} succeeded"));
            }
            Ok(Some(words)) => self.fail("credentials", Some(probe), &anyhow::anyhow!(words)),
            Err(error) => self.fail("credentials", Some(probe), &error),
        }
    }

    /// Records the HTTP replies so far. Returns the last one's status, if it failed, and the delay that it asks for.
    fn read_replies(&mut self) -> (Option<u16>, Option<Duration>) {
        let mut last = (None, None);
        for Heard { status, headers } in self.replies.try_iter() {
            let pairs = || headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
            self.stored.heard_http(pairs());
            last = (Some(status).filter(|status| *status >= 300), RateHeaders::read(pairs(), clock::now()).retry_after);
        }
        last
    }

    /// Reports a failed check. Only the server's answer decides the category, since an expired key can look like any
    /// failure.
    fn fail(&mut self, check: &'static str, tool: Option<&Name>, error: &anyhow::Error) {
        let ((status, stated), words) = (self.read_replies(), format!("{error:#}"));
        let whole = error.downcast_ref::<ToolError>().map_or(&words, |error| &error.1);
        // "Permission denied" for a local file or program does not mean that a credential was rejected.
        let class =
            if error.root_cause().is::<std::io::Error>() { ErrorClass::Other } else { classify(status, &words) };
        let stated = stated.or_else(|| backoff::retry_after(whole));
        let saved = self.stored.health.update(|health| health.failed(class, tool, stated, clock::now()));
        self.saved(saved);
        let (name, health) = (self.name, self.stored.health.cached());
        let fault = match (class, &health.auth_failure, &health.backoff) {
            (ErrorClass::Auth, Some(failure), _) => contract::denied(name, failure),
            (ErrorClass::RateLimit, _, Some(backoff)) => {
                let advice = "Wait, run fewer agents at once, or raise the provider's quota.";
                contract::fault(Kind::RateLimit, name, backoff.since.0, format!("{name} is rate limited"), advice)
            }
            _ => {
                let last_success = match check {
                    "connection" => health.reached_at,
                    "credentials" => health.auth_ok_at,
                    _ => self.stored.baseline.cached().accepted_at,
                };
                let episode = format!("{check} {}", last_success.unwrap_or_default().0);
                let status = status.map(|status| format!(" with HTTP {status}")).unwrap_or_default();
                let advice = format!("Check the server, and [servers.{name}] in the config.");
                contract::fault(
                    Kind::Unreachable,
                    name,
                    episode,
                    format!("{name} fails its {check} check{status}"),
                    &advice,
                )
            }
        };
        let shared = match (fault.kind, class) {
            (Kind::Auth, _) => SharedFault::Key,
            (Kind::RateLimit, _) => SharedFault::RateLimit,
            (_, ErrorClass::Billing) => SharedFault::Billing,
            _ => SharedFault::Outage,
        };
        let target = self.target(tool.map_or(if check == "schema" { LISTING } else { "" }, Name::as_str));
        let error = ErrorFacts { entry: Default::default(), at: clock::now(), class, code: None, status };
        self.add_fault(check, contract::of_target(fault, shared, target, Some(error)), Some(&words));
    }

    fn warn_of_rate_limit(&mut self, message: impl Into<String>) {
        let check = Check::new("rate limit", Status::Warning, message);
        self.report.checks.push(Check { category: Some(Kind::RateLimit), ..check });
    }

    fn check_headroom(&mut self) {
        self.read_replies();
        let (health, now) = (self.stored.health.get().clone(), clock::now());
        self.report.wait = health.pause_left(now, Duration::ZERO).unwrap_or_default();
        match health.current_headroom(now) {
            Some(headroom) if headroom.is_low() => {
                self.report.wait = self.report.wait.max(headroom.expires_at().since(now).min(LONGEST_WAIT));
                let message = format!("requests left upstream: {headroom}; a start needs {LOW_HEADROOM}");
                self.warn_of_rate_limit(message);
            }
            _ if !self.report.wait.is_zero() => {
                let message = "all sessions are backing off after a rate limit";
                self.warn_of_rate_limit(message);
            }
            Some(headroom) => self.add("rate limit", Status::Ok, format!("requests left upstream: {headroom}")),
            None if self.report.protocol.is_none() => {}
            None => self.add("rate limit", Status::Skipped, "the server states none"),
        }
    }
}
