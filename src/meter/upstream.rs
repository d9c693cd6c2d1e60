//! The address to which the meter relays one provider's requests.

use std::net::SocketAddr;

use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;

use super::provider::Provider;
use crate::config::ConfigError;
use crate::net::forward::Remote;

pub struct Upstream {
    pub provider: &'static Provider,
    pub remote: Remote,
}

impl Upstream {
    pub fn new(provider: &'static Provider, url: Option<String>, proxies: &Matcher) -> anyhow::Result<Upstream> {
        // The value is not shown, as it may hold a key.
        let remote = Remote::new(url.as_deref().unwrap_or(provider.default_url), proxies).ok_or_else(|| {
            let variable = provider.variable;
            ConfigError::new(format_args!("{variable} is no http:// or https:// URL; correct it, or pass --meter off"))
        })?;
        Ok(Upstream { provider, remote })
    }

    /// Whether requests go to the provider itself, and not to a gateway.
    pub fn is_default(&self) -> bool {
        self.provider.default_url.parse::<Uri>().is_ok_and(|own| own.host() == self.remote.base.host())
    }

    /// The base URL that the agent gets: the meter's address, with the upstream's user, path and query.
    pub fn through(&self, meter: SocketAddr, token: &str) -> String {
        let (user, _) = self.remote.user_and_host();
        let path = self.remote.base.path().trim_end_matches('/');
        let query = self.remote.base.query().map(|query| format!("?{query}")).unwrap_or_default();
        format!("http://{user}{meter}/{token}/{}{path}{query}", self.provider.name)
    }
}
