//! Connections: how many are served, and what every request must pass before it is relayed.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::access::AccessControl;
use super::buffers::{ClientBody, unbuffered};
use super::fault::Fault;
use super::relay::Relay;
use super::webhook::Webhook;
use crate::log::OrLog;
use crate::net::forward::body::{Held, Rest};
use crate::net::forward::{self, remove_hop_headers};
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
    Webhook(Arc<Webhook>),
}

impl Service {
    pub fn in_flight(&self) -> usize {
        match self {
            Service::Mcp(relay) => relay.gate.owed(),
            Service::Webhook(webhook) => webhook.in_flight(),
        }
    }

    pub fn tick(&self) {
        match self {
            Service::Mcp(relay) => relay.cancel_killed_tasks(),
            Service::Webhook(webhook) => webhook.tick(),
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
            let refusal = refusals.clone().acquire_owned().await;
            tokio::spawn(async move {
                _ = timeout(REFUSAL_TIMEOUT, turn_away(stream, max_connections)).await;
                drop(refusal);
            });
            continue;
        };
        let (access, service) = (access.clone(), service.clone());
        tokio::spawn(async move {
            // Boxed, so that a connection that only streams does not keep the memory of a whole request's future.
            let answer = service_fn(|request| Box::pin(answer(&access, &service, request)));
            let mut server = forward::server();
            server.timer(TokioTimer::new()).header_read_timeout(REQUEST_TIMEOUT);
            // A connection fails when either side cuts it, and its exchange has recorded that.
            _ = server.serve_connection(TokioIo::new(stream), answer).await;
            drop(place);
        });
    }
}

async fn turn_away(stream: TcpStream, limit: usize) {
    let refuse = service_fn(|request: Request<Incoming>| async move {
        Held::read(request.into_body(), 0).await.discard().await;
        let reason = format!("the proxy has {limit} connections open, which is its limit; raise --max-connections");
        Ok::<_, Infallible>(Fault::new(StatusCode::SERVICE_UNAVAILABLE, reason).answering(b""))
    });
    _ = forward::server().keep_alive(false).serve_connection(TokioIo::new(stream), refuse).await;
}

async fn answer(
    access: &AccessControl,
    service: &Service,
    request: Request<Incoming>,
) -> Result<Response<ClientBody>, Infallible> {
    let (mut head, body) = request.into_parts();
    let body = match access.admit(&mut head.headers) {
        Ok(()) => read(body).await,
        Err(fault) => Err(refuse(Held::read(body, 0).await, fault)),
    };
    remove_hop_headers(&mut head.headers);
    Ok(match (body, service) {
        (Err(fault), _) => fault.answering(b"").map(unbuffered),
        (Ok(body), Service::Mcp(relay)) => relay.buffers.deliver(relay.answer(head, body).await),
        (Ok(body), Service::Webhook(webhook)) => webhook.answer(head, body).await.map(unbuffered),
    })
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
