//! The proxy's one server: its address, the credentials that it is shown, and how long it may take.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context as _;
use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Request, Response, StatusCode, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::Url;

use super::fault::Fault;
use super::options::Options;
use crate::config::{self, ConfigError, Secret};
use crate::domain::id::Fingerprint;
use crate::domain::text;
use crate::net::forward::body::whole;
use crate::net::forward::redirect::{Redirect, path_and_query, redirect_to};
use crate::net::forward::{Remote, relay_head};
use crate::tap::stderr::STDERR;

/// The timeout for quick requests, such as a handshake or a listing.
pub const SHORT_TIMEOUT: Duration = Duration::from_secs(30);
/// The timeout for other requests. A server that answers in JSON sends nothing until its tool has finished.
pub const LONG_TIMEOUT: Duration = Duration::from_secs(600);
const CREDENTIAL_HEADERS: [&str; 3] = ["authorization", "x-api-key", "api-key"];

pub struct Upstream {
    remote: Remote,
    url: Url,
    headers: Vec<(HeaderName, Secret)>,
    timeout: Option<Duration>,
}

impl Upstream {
    pub fn new(options: &Options) -> Result<Upstream, ConfigError> {
        // The value is not shown, as it may hold a key.
        let invalid = || ConfigError::new("--upstream is no http:// or https:// URL");
        let url = Url::parse(&options.upstream).map_err(|_| invalid())?;
        let remote = Remote::new(url.as_str(), &Matcher::from_env()).ok_or_else(invalid)?;
        if !remote.user_and_host().0.is_empty() {
            return Err(ConfigError::new("--upstream holds a user or a password; give them with --header"));
        }
        Ok(Upstream { remote, url, headers: options.headers.clone(), timeout: options.timeout })
    }

    /// Adds the config's headers that no flag has set, and checks that every header's value can be read.
    pub fn add_configured_headers(&mut self, server: Option<&config::Server>) -> Result<(), ConfigError> {
        let is_ours = |url: &String| Url::parse(url).is_ok_and(|url| url.origin() == self.url.origin());
        match server.filter(|server| !server.headers.is_empty()) {
            Some(server) if server.url.as_ref().is_none_or(is_ours) => {
                for (name, secret) in &server.headers {
                    let name = name.parse().map_err(|_| ConfigError::new(format!("{name:?} is no header name")))?;
                    if self.headers.iter().all(|(given, _)| *given != name) {
                        self.headers.push((name, secret.clone()));
                    }
                }
            }
            Some(_) => {
                STDERR.say("the config's headers are not sent, since its url for this server has another origin")
            }
            None => {}
        }
        self.add_headers(&mut HeaderMap::new()).map_err(|error| ConfigError::new(format!("{error:#}")))
    }

    pub fn host(&self) -> &str {
        self.remote.host()
    }

    pub fn path(&self) -> &str {
        self.url.path()
    }

    pub fn is_at(&self, address: SocketAddr) -> bool {
        self.remote.is_at(address)
    }

    pub fn serves(&self, path: &str) -> bool {
        path.trim_end_matches('/') == self.path().trim_end_matches('/')
    }

    /// The path and query that a reference leads to, whatever its origin.
    pub fn resolve(&self, reference: &str) -> Option<Uri> {
        path_and_query(&self.url.join(reference).ok()?)
    }

    /// Adds the parameters of the upstream's own query that the request lacks.
    pub fn add_query(&self, uri: &mut Uri) {
        self.remote.add_query(uri);
    }

    /// Adds the configured headers. Their values are read each time, so that a rotated key is picked up.
    pub fn add_headers(&self, headers: &mut HeaderMap) -> anyhow::Result<()> {
        for (name, secret) in &self.headers {
            let value = secret.reveal().with_context(|| format!("no value for the header {name}"))?;
            let value = HeaderValue::from_str(&value).ok();
            headers.insert(name, value.with_context(|| format!("the value for the header {name} is not one line"))?);
        }
        Ok(())
    }

    pub fn credential(&self, headers: &HeaderMap) -> Option<Fingerprint> {
        let added =
            self.headers.iter().map(|(name, _)| name.as_str()).filter(|name| !CREDENTIAL_HEADERS.contains(name));
        let values = CREDENTIAL_HEADERS.into_iter().chain(added).filter_map(|name| headers.get(name));
        values.map(Fingerprint::of).reduce(Fingerprint::and)
    }

    /// Gives up on `work` after the time that the operator chose, or else after `usual`.
    pub async fn within<T>(&self, usual: Duration, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let max_wait = self.timeout.unwrap_or(usual);
        tokio::time::timeout(max_wait, work).await.unwrap_or_else(|_| {
            let (host, max_wait) = (self.host(), text::duration(max_wait));
            let reason = format!("no answer from {host} in {max_wait}; --timeout allows longer");
            Err(Fault::new(StatusCode::GATEWAY_TIMEOUT, reason))
        })
    }

    /// Sends an MCP request. The response is never a redirect, which would lead the client around the proxy.
    pub async fn send_following(&self, head: Parts, body: Bytes) -> Result<Response<Incoming>, Fault> {
        match self.remote.send_following(head, body).await.map_err(|error| self.unanswered(&error))? {
            (response, None) => Ok(relayed(response)),
            (_, Some(redirect)) => Err(self.refuse(&redirect)),
        }
    }

    /// Sends a webhook's delivery, once. Its sender may follow a redirect, so that must lead back through the proxy.
    pub async fn send_once(&self, head: Parts, body: Bytes) -> Result<Response<Incoming>, Fault> {
        let (asked, public_host) = (head.uri.clone(), head.headers.get(header::HOST).cloned());
        let response = self.remote.send(Request::from_parts(head, whole(body))).await;
        let mut response = relayed(response.map_err(|error| self.unanswered(&error))?);
        match self.remote.redirect(&asked, response.status(), response.headers()) {
            None => {}
            Some(Redirect::Within(target)) => redirect_to(&target.to_string(), response.headers_mut()),
            Some(Redirect::Elsewhere(url)) if public_host.is_some_and(|host| host == url.authority()) => {}
            Some(redirect) => return Err(self.refuse(&redirect)),
        }
        Ok(response)
    }

    pub fn cut_short(&self) -> Fault {
        Fault::of_upstream(format!("{} closed the connection before it had answered", self.host()))
    }

    fn unanswered(&self, error: &anyhow::Error) -> Fault {
        Fault::of_upstream(format!("no answer from {}: {}", self.host(), error.root_cause()))
    }

    fn refuse(&self, redirect: &Redirect) -> Fault {
        let advice = match redirect {
            Redirect::Elsewhere(_) => "if you trust that address, give it as --upstream",
            Redirect::Within(_) | Redirect::Unreadable => "check the URL in --upstream",
        };
        Fault::of_upstream(format!("{} redirects {}; {advice}", self.host(), redirect.in_words()))
    }
}

fn relayed(response: Response<Incoming>) -> Response<Incoming> {
    let (mut head, body) = response.into_parts();
    relay_head(&mut head);
    Response::from_parts(head, body)
}
