//! Where one provider's requests go on to.

use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;

use hyper::body::Incoming;
use hyper::{Request, Response, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::client::{self, Body, Sender};
use super::provider::Provider;
use crate::config::ConfigError;

pub struct Upstream {
    pub provider: Provider,
    base: Uri,
    proxy: Option<Intercept>,
    /// Made at the first request, since reading the system's certificates takes time.
    sender: OnceLock<Sender>,
}

impl Upstream {
    pub fn new(provider: Provider, url: Option<String>, proxies: &Matcher) -> anyhow::Result<Upstream> {
        let base = url.as_deref().unwrap_or(provider.own_url()).parse::<Uri>().ok();
        // The value is not shown, as it may hold a key.
        let base = base.filter(|base| matches!(base.scheme_str(), Some("http" | "https"))).ok_or_else(|| {
            let variable = provider.variable();
            ConfigError::new(format_args!("{variable} is no http:// or https:// URL; correct it, or pass --meter off"))
        })?;
        let proxy = proxies.intercept(&base).filter(|_| !is_loopback(&base));
        Ok(Upstream { provider, base, proxy, sender: OnceLock::new() })
    }

    pub fn is_own(&self) -> bool {
        self.provider.own_url().parse::<Uri>().is_ok_and(|own| own.host() == self.base.host())
    }

    /// The base URL that leads here through the meter. All but the scheme and the host stays for the agent to use.
    pub fn through(&self, meter: SocketAddr, token: &str) -> String {
        let (user, _) = self.user_and_host();
        let path = self.base.path().trim_end_matches('/');
        let query = self.base.query().map(|query| format!("?{query}")).unwrap_or_default();
        format!("http://{user}{meter}/{token}/{}{path}{query}", self.provider.as_str())
    }

    /// The host and port, without credentials.
    pub fn host(&self) -> &str {
        self.user_and_host().1
    }

    fn user_and_host(&self) -> (&str, &str) {
        let authority = self.base.authority().map_or("", |authority| authority.as_str());
        authority.split_at(authority.rfind('@').map_or(0, |at| at + 1))
    }

    /// The request's URI is its path and query on the upstream.
    pub async fn send(&self, mut request: Request<Body>) -> anyhow::Result<Response<Incoming>> {
        let scheme = self.base.scheme_str().unwrap_or_default();
        *request.uri_mut() = format!("{scheme}://{}{}", self.host(), request.uri()).parse()?;
        let sender = match self.sender.get() {
            Some(sender) => sender,
            None => {
                let sender = client::sender(&self.base, self.proxy.as_ref())?;
                self.sender.get_or_init(|| sender)
            }
        };
        Ok(sender(request).await?)
    }
}

/// A proxy's loopback is not ours.
fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
