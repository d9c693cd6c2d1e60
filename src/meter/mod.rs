//! The meter: a relay for the model APIs, which prices each response and refuses once the ceiling is reached.
//!
//! Usage and errors are recorded before the client can see them, so the guards know of them at its next request.

mod abandoned;
mod admission;
mod agent_files;
mod answer;
mod assignment;
mod exchange;
mod obstacles;
mod open_responses;
mod own_error;
mod provider;
mod redirection;
mod relay;
mod upstream;
mod websocket;

use std::convert::Infallible;
use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use anyhow::Context;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use rustix::process::{Resource, getrlimit};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, oneshot};

use self::agent_files::AgentFiles;
pub use self::own_error::ErrorShape;
use self::redirection::Redirection;
pub use self::relay::Relay;
use self::upstream::Basis;
pub use self::upstream::Upstream;
use crate::config::prices::Prices;
use crate::config::{Config, ConfigError};
use crate::net::forward;
use crate::process;
use crate::recorder::Recorder;
use crate::recorder::SessionRouter;
use crate::store::pool;

/// File descriptors that are reserved for the supervisor, in addition to those of the pool.
const SPARE_FILES: usize = 64;

/// The meter of a `run`, on loopback. Dropping it stops it, and records the responses still in flight as partial.
pub struct Meter {
    pub address: SocketAddr,
    /// The address that a host has in its own settings, and ours for it.
    for_host: Option<(String, String)>,
    variables: Vec<(String, String)>,
    relay: Arc<Relay>,
    has_told_of_jobs: AtomicBool,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// What a meter needs from the config and the environment. It is loaded first, so that a mistake opens no session.
pub struct Settings {
    redirection: Redirection,
    prices: Prices,
    /// The address that a host has in its own settings, and the upstream that it is.
    of_host: Option<(String, Upstream)>,
}

impl Settings {
    /// `command` is the agent's, which shows where it may find a base URL of its own.
    pub fn load(config: &Config, command: &[OsString]) -> anyhow::Result<Settings> {
        let redirection = Redirection::plan(&AgentFiles::of(command))?;
        Ok(Settings { redirection, prices: Prices::load(&config.prices)?, of_host: None })
    }

    /// Also relays to the address that a host takes from its own settings, where other clients read `variable`.
    pub fn relay_for_host(&mut self, variable: &str, url: &str) -> anyhow::Result<()> {
        // The value is not shown, as it may hold a key.
        let upstream = Upstream::new("host", url, Basis::OfHost, &Matcher::from_env()).ok_or_else(|| {
            ConfigError::new(
                "the base URL in the agent's settings is no http:// or https:// URL; correct it, or pass --meter off",
            )
        })?;
        self.redirection.warnings.retain(|warning| !warning.contains(variable));
        self.of_host = Some((url.to_owned(), upstream));
        Ok(())
    }

    /// The providers that are left unmetered, and why.
    pub fn warnings(&self) -> &[String] {
        &self.redirection.warnings
    }
}

impl Meter {
    pub fn start(
        recorder: Arc<Recorder>,
        Settings { redirection, prices, of_host }: Settings,
    ) -> anyhow::Result<Meter> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("the meter cannot listen")?;
        listener.set_nonblocking(true)?;
        let listener = {
            let _inside = runtime.enter();
            TcpListener::from_std(listener)?
        };
        // A host's token stands on its command line, so it must not be that of the other upstreams.
        let (token, hosts_token, router) = (token()?, token()?, Arc::new(SessionRouter::for_meter(recorder)));
        let address = listener.local_addr()?;
        let variables = agent_variables(&redirection, address, &token);
        let for_host = of_host.as_ref().map(|(url, upstream)| (url.clone(), upstream.through(address, &hosts_token)));
        let upstreams = redirection.upstreams.into_iter().map(|upstream| (token.clone(), upstream));
        let upstreams = upstreams.chain(of_host.map(|(_, upstream)| (hosts_token.clone(), upstream))).collect();
        let relay = Arc::new(Relay::for_run(upstreams, prices, router));
        runtime.spawn(serve(listener, relay.clone(), hosts_token.into()));

        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("meter".to_owned()).spawn(move || {
            let _ = runtime.block_on(stopped);
            // Drops every exchange, without waiting for a name lookup that hangs.
            runtime.shutdown_background();
        })?;
        Ok(Meter { address, for_host, variables, relay, has_told_of_jobs: false.into(), running: Some((stop, thread)) })
    }

    /// Runs the timers of the jobs that requests have named. Returns warnings for the operator, each once.
    pub fn tick(&self) -> Vec<String> {
        [Vec::from_iter(self.note_on_jobs()), self.relay.router.tick_jobs(), self.relay.take_warnings()].concat()
    }

    /// Whether any request has named a job.
    pub fn has_jobs(&self) -> bool {
        self.relay.router.has_jobs()
    }

    /// Tells the operator, once, that requests have named jobs, which the run's limits do not bound together.
    pub fn note_on_jobs(&self) -> Option<String> {
        let is_due = self.has_jobs() && !self.has_told_of_jobs.swap(true, Ordering::Relaxed);
        let note = "the agent's requests name jobs; each has its own copy of this run's limits, and only \
                    --max-total-cost bounds them together; `mcpops sessions --all` lists them";
        is_due.then(|| note.to_owned())
    }

    /// The meter's address for a host whose own is `url`, if it relays there.
    pub fn address_for_host(&self, url: &str) -> Option<&str> {
        self.for_host.as_ref().filter(|(own, _)| own == url).map(|(_, ours)| ours.as_str())
    }

    /// What the agent's environment needs in order to use this meter.
    pub fn variables(&self) -> Vec<(String, String)> {
        self.variables.clone()
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
        self.relay.router.leave_jobs();
    }
}

/// How many connections fit in the limit on open files. Each needs another to the provider.
///
/// The limit is not raised, since the agent would inherit it.
fn max_connections() -> usize {
    let files = getrlimit(Resource::Nofile).current.map_or(u32::MAX, |limit| limit.try_into().unwrap_or(u32::MAX));
    ((files as usize).saturating_sub(pool::capacity() + SPARE_FILES) / 2).max(8)
}

/// Serves at most [`max_connections`] at once, and the rest wait. With no descriptor left, a job's journal could not be
/// read to find its kill.
async fn serve(listener: TcpListener, relay: Arc<Relay>, hosts_token: Arc<str>) {
    let limit = max_connections();
    let permits = Arc::new(Semaphore::new(limit));
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let stream = forward::accept(&listener).await;
        let ends = stream.peer_addr().ok().zip(stream.local_addr().ok());
        let stream = forward::with_small_reads(stream);
        // Idle connections must not use up the limit.
        let may_stay_open = permits.available_permits() >= limit / 2;
        let (relay, permit, hosts_token) = (Arc::clone(&relay), Arc::new(permit), Arc::clone(&hosts_token));
        tokio::spawn(async move {
            let service = service_fn(|mut request: Request<Incoming>| {
                request.extensions_mut().insert(permit.clone());
                // Boxed, so that a connection that only streams does not keep the memory of a whole request's future.
                Box::pin(async {
                    if request.uri().path().contains(&*hosts_token) && !is_from_our_user(ends).await {
                        let reason = "This meter serves only the user who started its run.";
                        return Ok(ErrorShape::of(&request.into_parts().0).respond(StatusCode::FORBIDDEN, reason));
                    }
                    Ok::<_, Infallible>(relay.answer(request).await)
                })
            });
            let connection =
                forward::server().keep_alive(may_stay_open).serve_connection(TokioIo::new(stream), service);
            // A failed connection is one that the client or the provider cut, and its exchange has recorded that.
            let _ = connection.with_upgrades().await;
        });
    }
}

/// Whether the connection with these ends, the client's first, may use a token that other users can read.
async fn is_from_our_user(ends: Option<(SocketAddr, SocketAddr)>) -> bool {
    let Some((client, meter)) = ends else { return false };
    tokio::task::spawn_blocking(move || !process::is_another_users_client(client, meter)).await.unwrap_or(false)
}

/// The secret first segment of the meter's paths. Any user of the machine can reach the port, but only the agent knows
/// the path.
fn token() -> anyhow::Result<String> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|error| anyhow::anyhow!("the meter cannot draw its token: {error}"))?;
    Ok(format!("{:032x}", u128::from_le_bytes(random)))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn agent_variables(redirection: &Redirection, address: SocketAddr, token: &str) -> Vec<(String, String)> {
    let base_url = |upstream: &Upstream| (upstream.setting.to_owned(), upstream.through(address, token));
    let mut variables: Vec<_> = redirection.upstreams.iter().map(base_url).collect();
    variables.extend(redirection.variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));

    // The agent's proxy cannot reach our loopback. The meter goes through it instead.
    let proxies = ["http_proxy", "https_proxy", "all_proxy"];
    if proxies.iter().any(|name| variable(name).or_else(|| variable(&name.to_uppercase())).is_some()) {
        for (name, other) in [("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")] {
            let direct = match variable(name).or_else(|| variable(other)) {
                Some(all) if all == "*" => all,
                Some(hosts) => format!("{hosts},{}", address.ip()),
                None => address.ip().to_string(),
            };
            variables.push((name.to_owned(), direct));
        }
    }
    variables
}
