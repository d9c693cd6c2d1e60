//! The OTLP/HTTP receiver: its address and headers, and what its answer to a request means.

use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use anyhow::Context as _;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::blocking::Client;
use reqwest::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER, USER_AGENT};

use crate::config::{Otlp, Secret};
use crate::domain::text::{prefix, printable};
use crate::net::http;
use crate::process;
use crate::store::clock;
use crate::wire::otlp::{self, KeyValue};
use crate::wire::rate_headers::RateHeaders;
use crate::wire::redact::{MASK, redact};

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const PATH: &str = "/v1/traces";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 4 << 20;
const MAX_CAUSE_BYTES: usize = 200;

pub enum Answer {
    /// The receiver took the request, but for this many spans. A message with none rejected is a warning.
    Accepted { rejected: u64, message: String },
    /// The protocol forbids sending the request again.
    Rejected(String),
    /// The request may be sent again, after the delay if the receiver asked for one.
    Failed { cause: String, delay: Option<Duration> },
}

pub struct Receiver {
    url: Url,
    headers: BTreeMap<String, Secret>,
    client: Client,
}

impl Receiver {
    pub fn new(config: &Otlp) -> anyhow::Result<Receiver> {
        let from_environment = || match variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") {
            Some(exact) => Some(http::url(&exact)),
            None => variable("OTEL_EXPORTER_OTLP_ENDPOINT").map(|base| traces_url(&base)),
        };
        let url = match &config.endpoint {
            Some(endpoint) => traces_url(&endpoint.reveal()?),
            None => from_environment().unwrap_or_else(|| traces_url(DEFAULT_ENDPOINT)),
        };
        let url = url.ok().context("the endpoint of [otlp] must start with http:// or https://")?;
        // Headers that go with another receiver's address hold that receiver's key.
        let is_ours = from_environment().is_none_or(|theirs| theirs.is_ok_and(|it| it.origin() == url.origin()));
        let inherited = exporter_variable("HEADERS").filter(|_| is_ours).unwrap_or_default();
        let headers = pairs(&inherited).map(|(name, value)| (name, Secret::Text(value))).chain(config.headers.clone());
        let timeout = exporter_variable("TIMEOUT").and_then(|millis| millis.parse().ok()).filter(|millis| *millis > 0);
        let client = http::client(&url, timeout.map_or(DEFAULT_TIMEOUT, Duration::from_millis))?;
        Ok(Receiver { headers: headers.map(|(name, value)| (name.to_lowercase(), value)).collect(), url, client })
    }

    /// Its host and port. The rest of the URL may be a secret.
    pub fn address(&self) -> String {
        format!("{}:{}", self.url.host_str().unwrap_or_default(), self.url.port_or_known_default().unwrap_or_default())
    }

    /// Posts an encoded request. The error is for a header that cannot be read, in which case nothing was sent.
    pub fn post(&self, request: Vec<u8>) -> anyhow::Result<Answer> {
        let headers = http::headers(&self.headers)?;
        let post = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/x-protobuf");
        let post = post.header(USER_AGENT, concat!("mcpops/", env!("CARGO_PKG_VERSION")));
        let response = match post.headers(headers.clone()).body(request).send() {
            Ok(response) => response,
            Err(error) => {
                let cause = anyhow::Error::from(error.without_url()).root_cause().to_string();
                return Ok(Answer::Failed { cause: quoted(&cause, &headers), delay: None });
            }
        };
        let asked = response.headers().get(RETRY_AFTER).and_then(|value| Some(("retry-after", value.to_str().ok()?)));
        let (status, delay) = (response.status(), RateHeaders::read(asked, clock::now()).retry_after);
        let mut body = Vec::new();
        // The status has decided, so a body that is cut off costs only its explanation.
        _ = response.take(MAX_ANSWER_BYTES).read_to_end(&mut body);
        if status.is_success() {
            let (rejected, message) = otlp::partial_success(&body);
            return Ok(Answer::Accepted { rejected, message: quoted(&message, &headers) });
        }
        let words = otlp::status_message(&body);
        let cause = quoted(&format!("HTTP {} {words}", status.as_u16()), &headers);
        Ok(match status.as_u16() {
            429 | 502..=504 => Answer::Failed { cause, delay },
            _ => Answer::Rejected(cause),
        })
    }
}

/// Whether `OTEL_SDK_DISABLED` turns the export off.
pub fn is_disabled() -> bool {
    variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// What every request says of its sender.
pub fn resource(config: &Otlp) -> Vec<KeyValue> {
    let own = [
        ("service.name", "mcpops"),
        ("service.version", env!("CARGO_PKG_VERSION")),
        ("host.name", process::machine().as_str()),
    ]
    .map(|(key, value)| (key.to_owned(), value.to_owned()));
    let mut all = BTreeMap::from(own);
    all.extend(pairs(&variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default()));
    let name = config.service_name.clone().or_else(|| variable("OTEL_SERVICE_NAME"));
    all.extend(name.map(|name| ("service.name".to_owned(), name)));
    all.iter().map(|(key, value)| KeyValue::new(key, value.as_str())).collect()
}

fn traces_url(base: &str) -> anyhow::Result<Url> {
    let mut url = http::url(base)?;
    let path = url.path().trim_end_matches('/');
    url.set_path(&format!("{}{PATH}", path.strip_suffix(PATH).unwrap_or(path)));
    Ok(url)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn exporter_variable(setting: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
}

/// The members of a list such as `a=1,b=x%20y`.
fn pairs(list: &str) -> impl Iterator<Item = (String, String)> {
    let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    list.split(',').filter_map(|pair| pair.split_once('=')).map(move |(key, value)| (decoded(key), decoded(value)))
}

/// A receiver's words, made safe for the log. It may echo the key that it was sent.
fn quoted(words: &str, headers: &HeaderMap) -> String {
    let keys = headers.values().filter_map(|value| value.to_str().ok()?.split_whitespace().next_back());
    let words = keys.fold(words.to_owned(), |words, key| words.replace(key, MASK));
    printable(prefix(redact(&words).trim(), MAX_CAUSE_BYTES)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_of_traces_is_added_once() {
        for (base, url) in [
            ("http://a:4318", "http://a:4318/v1/traces"),
            ("https://a/otlp/?key=1", "https://a/otlp/v1/traces?key=1"),
            ("http://a/v1/traces", "http://a/v1/traces"),
        ] {
            assert_eq!(traces_url(base).unwrap().as_str(), url);
        }
    }
}
