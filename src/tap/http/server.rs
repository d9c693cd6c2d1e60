//! The life of a process that serves whoever connects: it listens, runs the guards' timers, and drains at a signal.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use tokio::net::TcpSocket;

use super::access::AccessControl;
use super::listener::{self, Service};
use super::options::Listening;
use crate::domain::text::count;
use crate::process::{Inbox, Signal};
use crate::store::upkeep::Upkeep;
use crate::tap::stderr::STDERR;

const TICK: Duration = Duration::from_millis(250);
/// After TERM, how long the calls in flight have to finish.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the exchanges that are then cut have to record that. A plain drop would wait for a DNS lookup that hangs.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);
const BACKLOG: u32 = 1024;

/// Serves until it is told to end. `start` gets the bound address, and returns the service and what to say of it.
pub fn serve(
    listening: &Listening,
    access: AccessControl,
    start: impl FnOnce(SocketAddr) -> anyhow::Result<(Service, String)>,
) -> anyhow::Result<()> {
    STDERR.take_over_diagnostics();
    let result = serve_until_signal(listening, access, start);
    STDERR.flush();
    result
}

fn serve_until_signal(
    listening: &Listening,
    access: AccessControl,
    start: impl FnOnce(SocketAddr) -> anyhow::Result<(Service, String)>,
) -> anyhow::Result<()> {
    let mut inbox = Inbox::catching(&[Signal::TERM, Signal::INT, Signal::HUP]).context("cannot catch signals")?;
    // Two workers, so that one can serve while the other waits for the disk.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let _inside = runtime.enter();
    let socket = bind(listening.address).with_context(|| format!("cannot listen on {}", listening.address))?;
    let (service, greeting) = start(socket.local_addr()?)?;
    let connections = listener::connection_limit(listening.max_connections);
    let accepting = runtime.spawn(listener::serve(socket, access, service.clone(), connections));
    STDERR.say(format!("{greeting}, as session {}", service.router().own().dir.id));

    let mut upkeep = Upkeep::default();
    while inbox.wait(TICK).is_empty() {
        // Wakes the idle worker, which takes over the sockets if the other is stuck in the gate.
        runtime.spawn(async {});
        service.tick_sessions();
        service.tick();
        upkeep.tick(&service.router().context);
    }
    accepting.abort();
    drain(&mut inbox, || service.in_flight());
    service.abandon();
    runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
    service.tick_sessions();
    service.router().leave();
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
