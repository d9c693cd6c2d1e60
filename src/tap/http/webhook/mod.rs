//! `proxy --webhook`: relays deliveries unchanged, and notices when their sender drops a header or a field.

mod baseline;
pub mod shape;

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::Context as _;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::header::{EXPECT, HOST};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, Response, StatusCode};
use parking_lot::{Mutex, MutexGuard};

use self::baseline::{Baseline, Drift};
use self::shape::Shape;
use super::access::names_loopback;
use super::fault::Fault;
use super::upstream::Upstream;
use crate::domain::event::contract::ServerFaults;
use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::{Event, policy};
use crate::domain::id::{Fingerprint, Name};
use crate::net::forward::body::Body;
use crate::store::{StateDir, audit, files};
use crate::tap::gate::TapContext;
use crate::tap::stderr::STDERR;

/// How long the receiver may take. It is longer than any sender waits.
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Webhook {
    tap: Arc<TapContext>,
    upstream: Upstream,
    in_flight: AtomicUsize,
    drift_state: Mutex<DriftState>,
    warned: Once,
}

#[derive(Default)]
struct DriftState {
    /// The baseline, while its file cannot be written.
    unsaved: Option<Baseline>,
    has_drifted: bool,
    /// Counts acceptances, so that a drift that returns after one is reported again.
    episode: u64,
}

/// A delivery in flight. It is compared with the baseline when dropped, once the receiver has answered or the sender
/// has given up.
struct Delivery {
    webhook: Arc<Webhook>,
    headers: HeaderMap,
    body: Bytes,
    status: Option<StatusCode>,
}

impl Webhook {
    pub fn new(tap: Arc<TapContext>, upstream: Upstream) -> Webhook {
        Webhook { tap, upstream, in_flight: 0.into(), drift_state: Mutex::default(), warned: Once::new() }
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight.load(Ordering::Relaxed)
    }

    pub async fn answer(self: &Arc<Webhook>, mut head: Parts, body: Bytes) -> Response<Body> {
        if !is_under(head.uri.path(), self.upstream.path()) {
            let reason = format!("this proxy serves only {} and the paths below it", self.upstream.path());
            return Fault::new(StatusCode::NOT_FOUND, reason).answering(b"");
        }
        // Other methods are health checks or a sender's verification, and are not compared.
        let mut delivery = [Method::POST, Method::PUT].contains(&head.method).then(|| {
            self.in_flight.fetch_add(1, Ordering::Relaxed);
            Delivery { webhook: self.clone(), headers: head.headers.clone(), body: body.clone(), status: None }
        });
        // A public `Host` is kept, since some signatures cover it.
        if head.headers.get(HOST).is_some_and(names_loopback) {
            head.headers.remove(HOST);
        }
        head.headers.remove(EXPECT);
        self.upstream.add_query(&mut head.uri);
        let sending = async {
            self.upstream.add_headers(&mut head.headers).map_err(|error| Fault::of_upstream(format!("{error:#}")))?;
            self.upstream.send_once(head, body).await
        };
        let response = self.upstream.within(TIMEOUT, sending).await;
        if let Some(delivery) = &mut delivery {
            delivery.status = response.as_ref().ok().map(Response::status);
        }
        response.map_or_else(|fault| fault.answering(b""), |response| response.map(BodyExt::boxed_unsync))
    }

    /// Clears an accepted drift, even if no delivery follows.
    pub fn tick(&self) {
        drop(self.drift_state());
    }

    /// Locks the drift's state, and clears it if another process has accepted it by removing the baseline.
    fn drift_state(&self) -> MutexGuard<'_, DriftState> {
        let mut drift_state = self.drift_state.lock();
        if drift_state.has_drifted && drift_state.unsaved.is_none() && !self.path().exists() {
            (drift_state.has_drifted, drift_state.episode) = (false, drift_state.episode + 1);
            self.show(None);
        }
        drift_state
    }

    fn path(&self) -> PathBuf {
        baseline_path(&self.tap.router.context.state, &self.tap.server)
    }

    /// Shows the fault, or none, as the status of the proxy's session.
    fn show(&self, fault: Option<Detection>) {
        let faults = ServerFaults { server: self.tap.server.clone(), faults: Vec::from_iter(fault) };
        self.tap.router.own().record(Event::ServerFaults(Box::new(faults)));
    }

    fn compare(&self, shape: &Shape, status: Option<StatusCode>) {
        let (path, mut drift_state) = (self.path(), self.drift_state());
        let unsaved = &mut drift_state.unsaved;
        // Read each time, so that an acceptance needs no restart.
        let stored = || serde_json::from_slice(&std::fs::read(&path).ok()?).ok();
        let before: Baseline = unsaved.clone().or_else(stored).unwrap_or_default();
        let mut baseline = before.clone();
        let drifts = baseline.observe(shape, status.is_some_and(|status| status.is_success()));
        if baseline != before || unsaved.is_some() {
            let saved =
                serde_json::to_vec(&baseline).map_err(io::Error::from).and_then(|json| files::replace(&path, &json));
            *unsaved = saved.is_err().then_some(baseline);
            if let Err(error) = saved {
                self.warned.call_once(|| {
                    STDERR.say(format!("cannot write {}: {error}; a restart will lose it", path.display()))
                });
            }
        }
        drift_state.has_drifted |= !drifts.is_empty();
        for drift in &drifts {
            self.raise(drift, drift_state.episode, status);
        }
    }

    fn raise(&self, drift: &Drift, episode: u64, status: Option<StatusCode>) {
        let (server, recorder) = (&self.tap.server, self.tap.router.own());
        let refusal = status.filter(|status| !status.is_success());
        let refusal = refusal.map(|status| format!(" The receiver answered {status}.")).unwrap_or_default();
        let message = format!("Webhook {server}: {}{refusal}", drift.sentence());
        let advice = format!("Update the receiver, then run `mcpops proxy --name {server} --accept`.");
        let fault = Detection {
            key: format!("webhook-{:016x}-{episode}", Fingerprint::of(server).and(drift.key()).0).into(),
            server: Some(server.clone()),
            ..Detection::critical(Kind::SchemaDrift, policy::Response::Alert, message, advice)
        };
        if !recorder.read(|session| session.has_detected(&fault)) {
            STDERR.say(format!("{} {}", fault.message, fault.advice));
            recorder.detect(&fault);
            self.show(Some(fault));
        }
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        let (webhook, status) = (self.webhook.clone(), self.status);
        let (headers, body) = (std::mem::take(&mut self.headers), std::mem::take(&mut self.body));
        tokio::task::spawn_blocking(move || {
            webhook.compare(&Shape::of(&headers, &body), status);
            webhook.in_flight.fetch_sub(1, Ordering::Relaxed);
        });
    }
}

fn is_under(path: &str, base: &str) -> bool {
    let climbs =
        percent_encoding::percent_decode_str(path).decode_utf8_lossy().split(['/', '\\']).any(|part| part == "..");
    !climbs
        && path.strip_prefix(base.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn baseline_path(state: &StateDir, server: &Name) -> PathBuf {
    state.path().join(format!("webhooks/{:016x}.json", Fingerprint::of(server).0))
}

/// Accepts the webhook's present form by removing its baseline, and audits that. Returns whether it had one.
pub fn accept(state: &StateDir, server: &Name) -> anyhow::Result<bool> {
    let path = baseline_path(state, server);
    if !path.exists() {
        return Ok(false);
    }
    let intent = audit::Entry::intent("accept", server, None, "learn the webhook's headers and fields afresh");
    intent.append(state).context("cannot write the audit log")?;
    let removed = std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()));
    intent.outcome(removed.is_ok(), "its baseline is removed").append(state).context("cannot write the audit log")?;
    removed.map(|()| true)
}
