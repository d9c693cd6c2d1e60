//! `mcpops meter`: the meter behind the proxy's listener, for agents that `run` cannot start.

use std::sync::Arc;

use super::access::AccessControl;
use super::listener::Service;
use super::options::Listening;
use super::server;
use crate::config::ConfigError;
use crate::config::prices::Prices;
use crate::domain::money::Usd;
use crate::meter::{Relay, Upstream};
use crate::tap::identity::{self, TapOptions};

/// Serves until it is told to end.
pub fn meter(
    tap_options: &TapOptions,
    listening: &Listening,
    upstream: &str,
    max_cost: Option<Usd>,
) -> anyhow::Result<()> {
    let (access, upstream) = (AccessControl::for_meter(listening)?, Upstream::from_flag(upstream)?);
    server::serve(listening, access, |address| {
        if upstream.remote.is_at(address) {
            return Err(ConfigError::new("--upstream is this meter's own address; give the provider's").into());
        }
        let router = Arc::new(identity::join_as_meter(tap_options, address.port(), max_cost)?);
        let prices = Prices::load(&router.context.config.prices).inspect_err(|_| router.leave())?;
        let policy = router.own().read(|session| session.policy().clone());
        let greeting = format!(
            "listening on http://{address}{} for {}, with profile {} ({})",
            upstream.remote.base.path().trim_end_matches('/'),
            upstream.remote.host(),
            policy.profile,
            policy.limits_in_words()
        );
        Ok((Service::Meter(Arc::new(Relay::alone(upstream, prices, router))), greeting))
    })
}
