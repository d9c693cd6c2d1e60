//! Who may use the proxy or the meter. One adds credentials and both spend budgets, so they must keep out web pages and
//! other machines.

use hyper::header::{AUTHORIZATION, HOST, HeaderValue, ORIGIN};
use hyper::{HeaderMap, StatusCode, Uri};
use subtle::ConstantTimeEq;

use super::fault::Fault;
use super::options::{Listening, Options};
use crate::config::{ConfigError, Secret};
use crate::net::forward::{TOKEN_HEADER, is_loopback};

pub struct AccessControl {
    token: Option<Secret>,
    origins: Vec<String>,
    /// Whether any `Host` header is accepted. A webhook's ingress sends its public name, and a token already stops DNS
    /// rebinding.
    takes_any_host: bool,
    /// What a client without the token is told.
    token_advice: &'static str,
}

impl AccessControl {
    pub fn for_proxy(options: &Options) -> Result<AccessControl, ConfigError> {
        let advice = "this proxy needs its token, as `Authorization: Bearer TOKEN` or `Mcpops-Token: TOKEN`";
        AccessControl::new(&options.listening, options.is_webhook, advice)
    }

    pub fn for_meter(listening: &Listening) -> Result<AccessControl, ConfigError> {
        let advice = "this meter needs its token, as `Mcpops-Token: TOKEN`, beside the provider's own key";
        AccessControl::new(listening, false, advice)
    }

    fn new(listening: &Listening, is_webhook: bool, token_advice: &'static str) -> Result<AccessControl, ConfigError> {
        let (address, token) = (listening.address, listening.token.clone());
        if !address.ip().is_loopback() && token.is_none() {
            let way_out = if is_webhook { "behind your own ingress" } else { "or give a --token to require" };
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
            takes_any_host: is_webhook || token.is_some(),
            token,
            origins: listening.origins.clone(),
            token_advice,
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
        let token = token.reveal().unwrap_or_default();
        let is_token = |value: &HeaderValue| {
            let shown = value.to_str().unwrap_or_default();
            let after_scheme = shown.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
            let shown = after_scheme.map_or(shown, |(_, rest)| rest).trim();
            !token.is_empty() && token.as_bytes().ct_eq(shown.as_bytes()).into()
        };
        // An `Authorization` that is not our token is the upstream's, and stays.
        let in_authorization = headers.get(AUTHORIZATION).is_some_and(is_token);
        if in_authorization {
            headers.remove(AUTHORIZATION);
        }
        match headers.remove(TOKEN_HEADER).map_or(in_authorization, |shown| is_token(&shown)) {
            true => Ok(()),
            false => forbidden(self.token_advice),
        }
    }
}

pub fn names_loopback(value: &HeaderValue) -> bool {
    Uri::try_from(value.as_bytes()).is_ok_and(|uri| is_loopback(&uri))
}
