//! The one origin that a relay's requests go on to.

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
