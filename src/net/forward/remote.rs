//! The one origin that a relay's requests go on to.

use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;

use hyper::body::Incoming;
use hyper::{Request, Response, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::body::Body;
use super::client::{self, Sender};

pub struct Remote {
    pub base: Uri,
    proxy: Option<Intercept>,
    /// The client, which is made at the first request, since reading the system's certificates takes time.
    sender: OnceLock<Sender>,
}

impl Remote {
    /// `None` unless the URL is `http://` or `https://`.
    pub fn new(url: &str, proxies: &Matcher) -> Option<Remote> {
        let base = url.parse::<Uri>().ok().filter(|base| matches!(base.scheme_str(), Some("http" | "https")))?;
        // A loopback address is reached directly, since through a proxy it would mean the proxy's machine.
        let proxy = proxies.intercept(&base).filter(|_| !is_loopback(&base));
        Some(Remote { base, proxy, sender: OnceLock::new() })
    }

    /// The host and port, without credentials.
    pub fn host(&self) -> &str {
        self.user_and_host().1
    }

    pub fn user_and_host(&self) -> (&str, &str) {
        let authority = self.base.authority().map_or("", |authority| authority.as_str());
        authority.split_at(authority.rfind('@').map_or(0, |at| at + 1))
    }

    fn address(&self) -> Option<IpAddr> {
        self.base.host()?.trim_matches(['[', ']']).parse().ok()
    }

    fn name_ends_in(&self, endings: &[&str]) -> bool {
        let name = self.base.host().unwrap_or_default().to_ascii_lowercase();
        endings.iter().any(|ending| name.ends_with(ending))
    }

    /// Whether a listener on this address would get its requests.
    pub fn is_at(&self, listener: SocketAddr) -> bool {
        let usual_port = if self.base.scheme_str() == Some("https") { 443 } else { 80 };
        is_loopback(&self.base)
            && self.base.port_u16().unwrap_or(usual_port) == listener.port()
            && (listener.ip().is_unspecified() || self.address().is_none_or(|ip| ip == listener.ip()))
    }

    /// Whether it is this machine or one on a private network, such as a container beside it. No name is looked up.
    pub fn is_nearby(&self) -> bool {
        match self.address() {
            Some(IpAddr::V4(ip)) => ip.is_loopback() || ip.is_unspecified() || ip.is_private(),
            Some(IpAddr::V6(ip)) => ip.is_loopback() || ip.is_unspecified() || ip.is_unique_local(),
            None => {
                self.base.host().is_some_and(|name| !name.contains('.'))
                    || self.name_ends_in(&[".localhost", ".local", ".internal", ".svc"])
            }
        }
    }

    pub fn is_aws(&self) -> bool {
        self.name_ends_in(&[".amazonaws.com", ".amazonaws.com.cn", ".api.aws"])
    }

    /// Adds the parameters of its own query that a request lacks.
    pub fn add_query(&self, uri: &mut Uri) {
        let Some(ours) = self.base.query() else { return };
        let theirs = || uri.query().into_iter().flat_map(|query| query.split('&'));
        let lacking = ours.split('&').filter(|pair| theirs().all(|other| other != *pair));
        let joined = format!("{}?{}", uri.path(), lacking.chain(theirs()).collect::<Vec<_>>().join("&"));
        if let Ok(joined) = joined.parse() {
            *uri = joined;
        }
    }

    /// The target's path and query, in this origin.
    pub(super) fn uri_of(&self, target: &Uri) -> hyper::http::Result<Uri> {
        let scheme = self.base.scheme_str().unwrap_or_default();
        let target = target.path_and_query().map_or("/", |target| target.as_str());
        Uri::builder().scheme(scheme).authority(self.host()).path_and_query(target).build()
    }

    /// Sends a request to this origin. Only the path and the query of its URI are used.
    pub async fn send(&self, mut request: Request<Body>) -> anyhow::Result<Response<Incoming>> {
        *request.uri_mut() = self.uri_of(request.uri())?;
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

pub fn is_loopback(url: &Uri) -> bool {
    url.host().is_some_and(crate::net::is_loopback_host)
}
