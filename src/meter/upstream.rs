//! An address to which the meter relays requests, and the requests that may go there.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::Uri;
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::http::request::Parts;
use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;

use super::provider::Service;
use crate::config::ConfigError;
use crate::net::forward::Remote;

const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
const MAX_REGIONS: usize = 64;

/// Why the meter takes this to be the address that the agent means.
pub enum Basis {
    /// The user gave it.
    Given,
    /// Nothing names another, so it is the provider's own.
    Assumed(&'static Service),
    /// A host has it in its own settings, and gets the meter's address for it on its command line.
    OfHost,
    /// This `.env` file gives it, along with these keys.
    File(String, Vec<String>),
}

pub struct Upstream {
    /// The variable or the flag that sets its address.
    pub setting: &'static str,
    pub remote: Arc<Remote>,
    /// Whether a response has shown it to be a LiteLLM proxy.
    pub is_litellm: AtomicBool,
    basis: Basis,
    regions: Mutex<HashMap<String, Arc<Remote>>>,
}

impl Upstream {
    /// `None` unless the URL is `http://` or `https://`.
    pub fn new(setting: &'static str, url: &str, basis: Basis, proxies: &Matcher) -> Option<Upstream> {
        let remote = Arc::new(Remote::new(url, proxies)?);
        Some(Upstream { setting, remote, is_litellm: false.into(), basis, regions: Mutex::default() })
    }

    pub fn from_flag(url: &str) -> Result<Upstream, ConfigError> {
        // The value is not shown, as it may hold a key.
        let upstream = Upstream::new("--upstream", url, Basis::Given, &Matcher::from_env());
        match upstream.ok_or_else(|| ConfigError::new("--upstream is no http:// or https:// URL"))? {
            upstream if upstream.remote.user_and_host().0.is_empty() => Ok(upstream),
            _ => Err(ConfigError::new("--upstream holds a user or a password; have the clients send their own")),
        }
    }

    /// Its segment in the paths of a run's meter.
    pub fn segment(&self) -> String {
        self.setting.to_ascii_lowercase()
    }

    /// The base URL that the agent gets: the meter's address, with the upstream's user, path and query. A host's has
    /// no user or query, since other users can read its command line.
    pub fn through(&self, meter: SocketAddr, token: &str) -> String {
        let (user, _) = self.remote.user_and_host();
        let path = self.remote.base.path().trim_end_matches('/');
        if matches!(self.basis, Basis::OfHost) {
            return format!("http://{meter}/{token}/{}{path}", self.segment());
        }
        let query = self.remote.base.query().map(|query| format!("?{query}")).unwrap_or_default();
        format!("http://{user}{meter}/{token}/{}{path}{query}", self.segment())
    }

    /// Gives a host's request the user and the query that `through` left out of its base URL.
    pub fn restore_login(&self, request: &mut Parts) {
        if !matches!(self.basis, Basis::OfHost) {
            return;
        }
        self.remote.add_query(&mut request.uri);
        let Some(login) = self.remote.user_and_host().0.strip_suffix('@') else { return };
        let login = if login.contains(':') { login.to_owned() } else { format!("{login}:") };
        let encoded = BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<u8>>());
        if let Ok(value) = HeaderValue::try_from(format!("Basic {encoded}")) {
            request.headers.entry(AUTHORIZATION).or_insert(value);
        }
    }

    /// The origin that a request for this path goes to.
    pub fn remote_for(&self, path: &str) -> Arc<Remote> {
        let Basis::Assumed(service) = &self.basis else { return self.remote.clone() };
        let Some(url) = (service.regional_url)(path) else { return self.remote.clone() };
        let mut regions = self.regions.lock();
        if regions.len() >= MAX_REGIONS {
            regions.clear();
        }
        let regional = |url: &String| Remote::new(url, &Matcher::from_env()).map_or(self.remote.clone(), Arc::new);
        regions.entry(url).or_insert_with_key(regional).clone()
    }

    /// The target of a request to a run's meter, from what follows this upstream's segment.
    pub fn target_in_run(&self, rest: &str) -> Option<Uri> {
        let rest = rest.strip_prefix('/').unwrap_or(rest);
        // Some of Anthropic's clients have the version in their default base URL, which the meter's has replaced.
        let lacks_version = matches!(self.basis, Basis::Assumed(..)) && rest.starts_with("messages");
        format!("/{}{rest}", if lacks_version { "v1/" } else { "" }).parse().ok()
    }

    /// The target of a request to a meter that stands alone. The client's base URL may repeat the end of the
    /// upstream's path, or all of it, or none.
    pub fn target_below_base(&self, asked: &Uri) -> Option<Uri> {
        let (base, path) = (self.remote.base.path().trim_end_matches('/'), asked.path());
        let is_repeated = |start: &usize| {
            path.strip_prefix(&base[*start..]).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let kept = base.match_indices('/').map(|(start, _)| start).find(is_repeated).unwrap_or(base.len());
        let mut target = format!("{}{}", &base[..kept], asked.path_and_query()?).parse().ok()?;
        self.remote.add_query(&mut target);
        Some(target)
    }

    /// The reason not to send a request here: its key suggests that the agent meant another address.
    pub fn doubt(&self, request: &Parts, is_billed: bool) -> Option<String> {
        let (setting, host) = (self.setting, self.remote.host());
        let fits = |is_expected: &dyn Fn(&str) -> bool| {
            let keys = keys_of(request);
            keys.iter().all(|key| is_expected(key.as_str())) && !(keys.is_empty() && is_billed)
        };
        let cause = match &self.basis {
            Basis::Assumed(service) if !fits(&service.issued) => {
                format!("{setting} was not set, and the request has no key in the format of {host}")
            }
            Basis::File(file, keys) if !fits(&|key| keys.iter().any(|it| it == key)) => {
                format!("{file} gives {setting}, but the request's key is not from that file")
            }
            _ => return None,
        };
        Some(format!(
            "mcpops sent this request nowhere, since it cannot tell where the agent meant it to go: {cause}. Set \
             {setting} before `mcpops run`, or pass --meter off."
        ))
    }
}

fn keys_of(request: &Parts) -> Vec<String> {
    let values = KEY_HEADERS.iter().flat_map(|name| request.headers.get_all(*name));
    let in_headers = values.map(|value| {
        let value = String::from_utf8_lossy(value.as_bytes());
        let after_scheme = value.get(..6).filter(|it| it.eq_ignore_ascii_case("bearer")).map_or(0, str::len);
        value[after_scheme..].trim().to_owned()
    });
    let pairs = request.uri.query().into_iter().flat_map(|query| query.split('&'));
    let in_query = pairs.filter_map(|pair| pair.strip_prefix("key=")).map(str::to_owned);
    in_headers.chain(in_query).filter(|key| !key.is_empty()).collect()
}

/// Whether the request has an AWS signature, which covers its host and its path.
pub fn is_signed(request: &Parts) -> bool {
    request.headers.get(AUTHORIZATION).is_some_and(|value| value.as_bytes().starts_with(b"AWS4-"))
}
