//! Connections: how many are served, and what every request must pass before it is relayed.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryFutureExt;
use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::access::AccessControl;
use super::buffers::{ClientBody, unbuffered};
use super::fault::Fault;
use super::relay::Relay;
use super::webhook::Webhook;
use crate::log::OrLog;
use crate::meter::{self, ErrorShape};
use crate::net::forward::body::{Body, Held, Rest};
use crate::net::forward::{self, ConnectionPermit, remove_hop_headers};
use crate::recorder::SessionRouter;
use crate::tap::gate::{Gate, Loss};
use crate::tap::stderr::STDERR;
use crate::wire::framing::INSPECTION_LIMIT;

/// How long a client may take to send a request's head, counted from the last response, and again for its body.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a refused client may take to finish sending.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);
/// File descriptors kept for journals, content files and connections that are being refused.
const SPARE_FILES: u64 = 768;
/// How many connections are refused at once. Further ones wait, so that a flood leaves descriptors for the journals.
const MAX_TURNED_AWAY: usize = 128;
const FEWEST_CONNECTIONS: u64 = 64;

#[derive(Clone)]
pub enum Service {
    Mcp(Arc<Relay>),
    Webhook(Arc<Webhook>, Arc<Gate>),
    Meter(Arc<meter::Relay>),
}

impl Service {
    pub fn router(&self) -> &SessionRouter {
        match self {
            Service::Mcp(relay) => &relay.gate.tap.router,
            Service::Webhook(_, gate) => &gate.tap.router,
            Service::Meter(relay) => &relay.router,
        }
    }

    pub fn in_flight(&self) -> usize {
        match self {
            Service::Mcp(relay) => relay.gate.owed(),
            Service::Webhook(webhook, _) => webhook.in_flight(),
            Service::Meter(relay) => relay.in_flight(),
        }
    }

    /// Runs the timers of its sessions' guards.
    pub fn tick_sessions(&self) {
        match self {
            Service::Mcp(relay) => relay.gate.tick(),
            Service::Webhook(_, gate) => gate.tick(),
            Service::Meter(relay) => relay.router.tick().into_iter().for_each(|warning| STDERR.say(warning)),
        }
    }

    pub fn tick(&self) {
        match self {
            Service::Mcp(relay) => relay.cancel_killed_tasks(),
            Service::Webhook(webhook, _) => webhook.tick(),
            Service::Meter(relay) => relay.take_warnings().into_iter().for_each(|warning| STDERR.say(warning)),
        }
    }

    /// Records the calls in flight as lost. The meter's exchanges record themselves when they are dropped.
    pub fn abandon(&self) {
        let gate = match self {
            Service::Mcp(relay) => &relay.gate,
            Service::Webhook(_, gate) => gate,
            Service::Meter(_) => return,
        };
        gate.abandon("mcpops: the proxy was stopped before the server answered", Loss::Closed);
    }

    /// Answers with a fault of the listener's own, in the form that this service's clients read.
    fn refusal(&self, request: &Parts, fault: &Fault) -> Response<Body> {
        match self {
            Service::Meter(_) => ErrorShape::of(request).respond(fault.status, &fault.sentence),
            Service::Mcp(_) | Service::Webhook(..) => fault.answering(b""),
        }
    }
}

/// Raises the limit on open files, and returns how many connections fit in it. Each needs another to the upstream.
pub fn connection_limit(wanted: usize) -> usize {
    let (needed, limit) = (2 * wanted as u64 + SPARE_FILES, getrlimit(Resource::Nofile));
    if limit.current.is_some_and(|current| current < needed) {
        let current = Some(limit.maximum.map_or(needed, |maximum| maximum.min(needed)));
        setrlimit(Resource::Nofile, Rlimit { current, ..limit }).or_log("raise the limit on open files");
    }
    let files = getrlimit(Resource::Nofile).current.unwrap_or(needed);
    let fitting = (files.saturating_sub(SPARE_FILES) / 2).max(FEWEST_CONNECTIONS).min(wanted as u64) as usize;
    if fitting < wanted {
        STDERR.say(format!(
            "serving {fitting} connections at most, as only {files} files may be open; raise `ulimit -n`"
        ));
    }
    fitting
}

pub async fn serve(listener: TcpListener, access: AccessControl, service: Service, max_connections: usize) {
    let (access, places) = (Arc::new(access), Arc::new(Semaphore::new(max_connections)));
    let refusals = Arc::new(Semaphore::new(MAX_TURNED_AWAY));
    loop {
        let stream = forward::accept(&listener).await;
        let Ok(place) = places.clone().try_acquire_owned() else {
            let (refusal, service) = (refusals.clone().acquire_owned().await, service.clone());
            tokio::spawn(async move {
                _ = timeout(REFUSAL_TIMEOUT, turn_away(stream, &service, max_connections)).await;
                drop(refusal);
            });
            continue;
        };
        let (access, service, place) = (access.clone(), service.clone(), Arc::new(place));
        match service {
            Service::Meter(_) => tokio::spawn(serve_one(forward::with_small_reads(stream), access, service, place)),
            Service::Mcp(_) | Service::Webhook(..) => tokio::spawn(serve_one(stream, access, service, place)),
        };
    }
}

async fn serve_one(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    access: Arc<AccessControl>,
    service: Service,
    place: ConnectionPermit,
) {
    // Boxed, so that a connection that only streams does not keep the memory of a whole request's future.
    let answer = service_fn(|request| Box::pin(answer(&access, &service, &place, request)));
    let mut server = forward::server();
    server.timer(TokioTimer::new()).header_read_timeout(REQUEST_TIMEOUT);
    // A connection fails when either side cuts it, and its exchange has recorded that.
    _ = server.serve_connection(TokioIo::new(stream), answer).with_upgrades().await;
}

async fn turn_away(stream: TcpStream, service: &Service, limit: usize) {
    let refuse = service_fn(|request: Request<Incoming>| async move {
        let (head, body) = request.into_parts();
        Held::read(body, 0).await.discard().await;
        let name = if matches!(service, Service::Meter(_)) { "meter" } else { "proxy" };
        let reason = format!("the {name} has {limit} connections open, which is its limit; raise --max-connections");
        Ok::<_, Infallible>(service.refusal(&head, &Fault::new(StatusCode::SERVICE_UNAVAILABLE, reason)))
    });
    _ = forward::server().keep_alive(false).serve_connection(TokioIo::new(stream), refuse).await;
}

async fn answer(
    access: &AccessControl,
    service: &Service,
    place: &ConnectionPermit,
    request: Request<Incoming>,
) -> Result<Response<ClientBody>, Infallible> {
    let (mut head, body) = request.into_parts();
    if let Err(fault) = access.admit(&mut head.headers) {
        return Ok(service.refusal(&head, &refuse(Held::read(body, 0).await, fault)).map(unbuffered));
    }
    let answered = match service {
        Service::Meter(relay) => {
            head.extensions.insert(place.clone());
            Ok(relay.answer(Request::from_parts(head, body)).await.map(unbuffered))
        }
        Service::Mcp(relay) => {
            remove_hop_headers(&mut head.headers);
            read(body).and_then(|body| async { Ok(relay.buffers.deliver(relay.answer(head, body).await)) }).await
        }
        Service::Webhook(webhook, _) => {
            remove_hop_headers(&mut head.headers);
            read(body).and_then(|body| async { Ok(webhook.answer(head, body).await.map(unbuffered)) }).await
        }
    };
    Ok(answered.unwrap_or_else(|fault| fault.answering(b"").map(unbuffered)))
}

async fn read(body: Incoming) -> Result<Bytes, Fault> {
    let is_announced_too_large = hyper::body::Body::size_hint(&body).lower() > INSPECTION_LIMIT as u64;
    let reading = Held::read(body, if is_announced_too_large { 0 } else { INSPECTION_LIMIT + 1 });
    let Ok(body) = timeout(REQUEST_TIMEOUT, reading).await else {
        let reason = format!("the request did not arrive within {} s", REQUEST_TIMEOUT.as_secs());
        return Err(Fault::new(StatusCode::REQUEST_TIMEOUT, reason));
    };
    match body.rest {
        Rest::Nothing => Ok(body.start.into()),
        Rest::Cut(_) => Err(Fault::new(StatusCode::BAD_REQUEST, "the request was cut short")),
        Rest::Unread(_) => Err(refuse(body, Fault::too_large())),
    }
}

/// Discards the rest of the request in the background, so that the refusal goes out at once.
fn refuse(body: Held, fault: Fault) -> Fault {
    tokio::spawn(timeout(REFUSAL_TIMEOUT, body.discard()));
    fault
}
