//! HTTP clients that talk to one address and follow no redirect, so that credentials go nowhere else.

use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use anyhow::Context as _;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::Policy;

use crate::config::Secret;

const MAX_BODY_BYTES: u64 = 1 << 20;

pub fn url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("its url must start with http:// or https://")
}

pub fn is_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(super::is_loopback_host)
}

pub fn use_ring() {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds in a fraction of the time")]
    let provider = rustls::crypto::ring::default_provider();
    _ = provider.install_default();
}

/// Sets a client up for one address. A macro, since the blocking and the async builder share no trait.
macro_rules! for_url {
    ($builder:expr, $url:expr) => {{
        use_ring();
        let mut builder = $builder.redirect(Policy::none());
        if is_loopback($url) {
            builder = builder.no_proxy();
        }
        // Plain HTTP must work on a machine that has no certificates.
        if $url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        builder
    }};
}

pub fn client(url: &Url, timeout: Duration) -> anyhow::Result<reqwest::blocking::Client> {
    Ok(for_url!(reqwest::blocking::Client::builder(), url).timeout(timeout).build()?)
}

pub fn async_client(url: &Url) -> anyhow::Result<reqwest::Client> {
    Ok(for_url!(reqwest::Client::builder(), url).build()?)
}

pub fn headers(configured: &BTreeMap<String, Secret>) -> anyhow::Result<HeaderMap> {
    let header = |(name, value): (&String, &Secret)| {
        let mut value = HeaderValue::try_from(value.reveal()?)
            .with_context(|| format!("the value of header {name} is not valid"))?;
        value.set_sensitive(true);
        Ok((HeaderName::try_from(name).with_context(|| format!("{name:?} is no header name"))?, value))
    };
    configured.iter().map(header).collect()
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    /// At most the first MiB of the body.
    pub body: String,
}

/// Sends a request. The error leaves the URL out, since a URL can be a secret.
pub fn send(request: reqwest::blocking::RequestBuilder) -> anyhow::Result<Answer> {
    let mut response = request.send().map_err(reqwest::Error::without_url)?;
    let mut body = Vec::new();
    response.by_ref().take(MAX_BODY_BYTES).read_to_end(&mut body)?;
    Ok(Answer {
        status: response.status().as_u16(),
        headers: response.headers().clone(),
        body: String::from_utf8_lossy(&body).into_owned(),
    })
}
