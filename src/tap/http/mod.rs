//! `proxy`: the tap between HTTP clients and one remote server.
//!
//! It serves whoever connects, so it belongs to no session's processes: a kill refuses calls and leaves it running.

mod access;
mod buffers;
mod events;
mod exchange;
mod fault;
mod forward;
mod listener;
mod options;
mod outbox;
mod relay;
mod requests;
mod upstream;
mod waiting;
pub mod webhook;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use tokio::net::TcpSocket;

use self::access::AccessControl;
use self::listener::Service;
pub use self::options::Options;
use self::relay::Relay;
use self::upstream::Upstream;
use self::webhook::Webhook;
use super::gate::Gate;
use super::identity::{self, TapOptions};
use super::stderr::STDERR;
use crate::config::ConfigError;
use crate::domain::id::Fingerprint;
use crate::domain::text::count;
use crate::process::{Inbox, Signal};
use crate::store::retention::Schedule;

const TICK: Duration = Duration::from_millis(250);
/// After TERM, how long the calls in flight have to finish.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const BACKLOG: u32 = 1024;

/// Serves until it is told to end.
pub fn proxy(tap_options: &TapOptions, options: &Options) -> anyhow::Result<()> {
    STDERR.take_over_diagnostics();
    let result = serve(tap_options, options);
    STDERR.flush();
    result
}

fn serve(tap_options: &TapOptions, options: &Options) -> anyhow::Result<()> {
    let mut inbox = Inbox::catching(&[Signal::TERM, Signal::INT, Signal::HUP]).context("cannot catch signals")?;
    let (access, mut upstream) = (AccessControl::new(options)?, Upstream::new(options)?);
    // Two workers, so that one can serve while the other waits for the disk.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let _inside = runtime.enter();
    let socket = bind(options.listen).with_context(|| format!("cannot listen on {}", options.listen))?;
    let address = socket.local_addr()?;
    if upstream.is_at(address) {
        return Err(ConfigError::new("--upstream is this proxy's own address; give the server's").into());
    }

    let router = identity::join(tap_options, &options.server, Some(address.port()))?;
    let gate = Arc::new(Gate::new(options.server.clone(), Fingerprint::of(&options.upstream), router));
    let settings = gate.tap.router.context.config.servers.get(&options.server);
    if let Err(error) = upstream.add_configured_headers(settings) {
        gate.tap.router.leave();
        return Err(error.into());
    }
    let greeting = format!("listening on http://{address}{} for {}", upstream.path(), upstream.host());
    let service = match options.is_webhook {
        true => Service::Webhook(Arc::new(Webhook::new(gate.tap.clone(), upstream))),
        false => Service::Mcp(Arc::new(Relay::new(gate.clone(), upstream))),
    };
    let connections = listener::connection_limit(options.max_connections);
    let accepting = runtime.spawn(listener::serve(socket, access, service.clone(), connections));
    STDERR.say(format!("{greeting}, as session {}", gate.tap.router.own().dir.id));

    let mut retention = Schedule::default();
    while inbox.wait(TICK).is_empty() {
        // Wakes the idle worker, which takes over the sockets if the other is stuck in the gate.
        runtime.spawn(async {});
        gate.tick();
        service.tick();
        retention.tick(&gate.tap.router.context);
    }
    accepting.abort();
    drain(&mut inbox, || service.in_flight());
    gate.abandon("mcpops: the proxy was stopped before the server answered");
    // A plain drop would wait for a DNS lookup that hangs.
    runtime.shutdown_background();
    gate.tick();
    gate.tap.router.leave();
    Ok(())
}

fn bind(address: SocketAddr) -> std::io::Result<tokio::net::TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Waits for the calls in flight to finish. A second signal ends the wait at once.
fn drain(inbox: &mut Inbox, in_flight: impl Fn() -> usize) {
    let (start, mut left) = (Instant::now(), in_flight());
    if left > 0 {
        STDERR.say(format!("waiting up to {} s for {}", DRAIN_TIMEOUT.as_secs(), count(left as u64, "call")));
    }
    // A reply is recorded before it is sent, so the loop waits once more after the last one.
    while start.elapsed() < DRAIN_TIMEOUT && inbox.wait(TICK / 5).is_empty() && left > 0 {
        left = in_flight();
    }
}
