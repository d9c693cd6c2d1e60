//! Who may use the proxy. It adds credentials, so it must keep out web pages and other machines.

use hyper::header::{AUTHORIZATION, HOST, HeaderValue, ORIGIN};
use hyper::{HeaderMap, StatusCode, Uri};
use subtle::ConstantTimeEq;

use super::fault::Fault;
use super::options::Options;
use crate::config::{ConfigError, Secret};
use crate::net::forward::is_loopback;

/// The header for the proxy's token, when a client needs `Authorization` for the server itself.
const TOKEN_HEADER: &str = "mcpops-token";

pub struct AccessControl {
    token: Option<Secret>,
    origins: Vec<String>,
    /// Whether any `Host` header is accepted. A webhook's ingress sends its public name, and a token already stops DNS
    /// rebinding.
    takes_any_host: bool,
}

impl AccessControl {
    pub fn new(options: &Options) -> Result<AccessControl, ConfigError> {
        let (address, token) = (options.listen, options.token.clone());
        if !address.ip().is_loopback() && token.is_none() {
            let way_out = if options.is_webhook { "behind your own ingress" } else { "or give a --token to require" };
            return Err(ConfigError::new(format!(
                "{address} is open to other machines; listen on 127.0.0.1 {way_out}"
            )));
        }
        match token.as_ref().map(Secret::reveal) {
            Some(Err(error)) => return Err(ConfigError::new(format!("--token: {error:#}"))),
            Some(Ok(token)) if token.is_empty() => return Err(ConfigError::new("--token: it is empty")),
            _ => {}
        }
        Ok(AccessControl {
            takes_any_host: options.is_webhook || token.is_some(),
            token,
            origins: options.origins.clone(),
        })
    }

    /// Checks the host, the origin and the token, and removes the token from the headers.
    pub fn admit(&self, headers: &mut HeaderMap) -> Result<(), Fault> {
        let forbidden = |reason| Err(Fault::new(StatusCode::FORBIDDEN, reason));
        if !self.takes_any_host && !headers.get(HOST).is_some_and(names_loopback) {
            return forbidden("the Host header must be localhost, 127.0.0.1 or [::1]");
        }
        let is_listed = |origin: &HeaderValue| {
            let mut allowed = self.origins.iter().map(|allowed| allowed.trim_end_matches('/').as_bytes());
            allowed.any(|allowed| allowed.eq_ignore_ascii_case(origin.as_bytes()))
        };
        if !headers.get_all(ORIGIN).iter().all(|origin| names_loopback(origin) || is_listed(origin)) {
            return forbidden("requests from this Origin are not allowed; --allow-origin admits one");
        }
        let Some(token) = &self.token else { return Ok(()) };
        let shown = headers.remove(TOKEN_HEADER).or_else(|| headers.remove(AUTHORIZATION));
        let shown = shown.as_ref().and_then(|value| value.to_str().ok()).unwrap_or_default();
        let shown =
            shown.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or(shown, |it| it.1);
        match token.reveal() {
            Ok(token) if !token.is_empty() && token.as_bytes().ct_eq(shown.trim().as_bytes()).into() => Ok(()),
            _ => forbidden("this proxy needs its token, as `Authorization: Bearer TOKEN` or `Mcpops-Token: TOKEN`"),
        }
    }
}

pub fn names_loopback(value: &HeaderValue) -> bool {
    Uri::try_from(value.as_bytes()).is_ok_and(|uri| is_loopback(&uri))
}
