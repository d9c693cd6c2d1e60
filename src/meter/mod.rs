//! The meter: a loopback relay for the model APIs, which prices each response and refuses once the ceiling is reached.
//!
//! Usage and errors are recorded before the client can see them, so the guards know of them at its next request.

mod exchange;
mod provider;
mod relay;
mod upstream;

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::Context;
use hyper::service::service_fn;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use rustix::process::{Resource, getrlimit};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, oneshot};

use self::exchange::MeterState;
use self::provider::{PROVIDERS, Provider};
use self::relay::Relay;
use self::upstream::Upstream;
use crate::config::Config;
use crate::config::prices::Prices;
use crate::net::forward;
use crate::recorder::Recorder;
use crate::recorder::SessionRouter;
use crate::store::pool;

/// File descriptors that are reserved for the supervisor, in addition to those of the pool.
const SPARE_FILES: usize = 64;

/// A running meter. Dropping it stops it, and records the responses still in flight as partial.
pub struct Meter {
    variables: Vec<(String, String)>,
    router: Arc<SessionRouter>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// What a meter needs from the config and the environment. It is loaded first, so that a mistake opens no session.
pub struct Settings {
    upstreams: Vec<Upstream>,
    prices: Prices,
}

impl Settings {
    pub fn load(config: &Config) -> anyhow::Result<Settings> {
        let proxies = Matcher::from_env();
        let upstream = |provider: &'static Provider| Upstream::new(provider, variable(provider.variable), &proxies);
        let upstreams = PROVIDERS.iter().map(upstream).collect::<anyhow::Result<_>>()?;
        Ok(Settings { upstreams, prices: Prices::load(&config.prices)? })
    }
}

impl Meter {
    pub fn start(recorder: Arc<Recorder>, Settings { upstreams, prices }: Settings) -> anyhow::Result<Meter> {
        let meter_state = Arc::new(MeterState::new(prices));

        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("the meter cannot listen")?;
        listener.set_nonblocking(true)?;
        let listener = {
            let _inside = runtime.enter();
            TcpListener::from_std(listener)?
        };
        let (token, router) = (token()?, Arc::new(SessionRouter::for_meter(recorder)));
        let variables = agent_variables(&upstreams, listener.local_addr()?, &token);
        runtime.spawn(serve(listener, Arc::new(Relay { token, upstreams, meter_state, router: router.clone() })));

        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("meter".to_owned()).spawn(move || {
            let _ = runtime.block_on(stopped);
            // Drops every exchange, without waiting for a name lookup that hangs.
            runtime.shutdown_background();
        })?;
        Ok(Meter { variables, router, running: Some((stop, thread)) })
    }

    /// Runs the timers of the jobs that requests have named. Returns warnings for the operator, each once.
    pub fn tick(&self) -> Vec<String> {
        self.router.tick_jobs()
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
        self.router.leave_jobs();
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
async fn serve(listener: TcpListener, relay: Arc<Relay>) {
    let limit = max_connections();
    let permits = Arc::new(Semaphore::new(limit));
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let stream = forward::accept(&listener).await;
        // Idle connections must not use up the limit.
        let may_stay_open = permits.available_permits() >= limit / 2;
        let relay = Arc::clone(&relay);
        tokio::spawn(async move {
            let service = service_fn(|request| async { Ok::<_, Infallible>(relay.answer(request).await) });
            // A failed connection is one that the client or the provider cut, and its exchange has recorded that.
            let _ = forward::server().keep_alive(may_stay_open).serve_connection(TokioIo::new(stream), service).await;
            drop(permit);
        });
    }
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

fn agent_variables(upstreams: &[Upstream], address: SocketAddr, token: &str) -> Vec<(String, String)> {
    let base_url = |upstream: &Upstream| (upstream.provider.variable.to_owned(), upstream.through(address, token));
    let mut variables: Vec<_> = upstreams.iter().map(base_url).collect();

    let defaults = upstreams.iter().filter(|it| it.is_default()).flat_map(|it| it.provider.default_variables);
    for &(name, value) in defaults.filter(|(name, _)| std::env::var_os(name).is_none()) {
        variables.push((name.to_owned(), value.to_owned()));
    }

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
