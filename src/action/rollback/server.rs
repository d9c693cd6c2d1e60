//! A rollback's connection to one server. It obeys `max_calls_per_second`, and reads how long a rate limit lasts.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow};
use serde_json::{Map, Value};

use crate::config;
use crate::net::mcp::{Client, Heard, ToolError};
use crate::store::clock;
use crate::wire::backoff;
use crate::wire::classify::classify;
use crate::wire::rate_headers::RateHeaders;

pub enum Failure {
    /// The server is rate limited or overloaded, and may have said for how long.
    Busy(Option<Duration>),
    Other(anyhow::Error),
}

pub struct Connection<'a> {
    name: &'a str,
    settings: &'a config::Server,
    client: Option<Client>,
    replies: (Sender<Heard>, Receiver<Heard>),
    last_call: Option<Instant>,
    /// Why this run sends the server nothing more.
    pub given_up: Option<String>,
}

impl<'a> Connection<'a> {
    pub fn new(name: &'a str, settings: &'a config::Server) -> Connection<'a> {
        Connection { name, settings, client: None, replies: mpsc::channel(), last_call: None, given_up: None }
    }

    /// Connects if need be, and waits until the next call is due.
    pub fn prepare(&mut self) -> Result<(), Failure> {
        if let Some(cause) = &self.given_up {
            return Err(Failure::Other(anyhow!("{cause}")));
        }
        if self.client.is_none() {
            let client = Client::observed(self.settings, self.replies.0.clone());
            let client = client.with_context(|| format!("cannot reach server {}", self.name));
            let client = client.map_err(|error| self.failure(error));
            if let Err(Failure::Other(error)) = &client {
                self.given_up = Some(format!("{error:#}"));
            }
            self.client = Some(client?);
        }
        let pace =
            self.settings.max_calls_per_second.map_or(Duration::ZERO, |rate| Duration::from_secs(1) / rate.get());
        std::thread::sleep(self.last_call.map_or(Duration::ZERO, |last| pace.saturating_sub(last.elapsed())));
        Ok(())
    }

    /// Calls a tool. [`Connection::prepare`] must come first.
    pub fn call(&mut self, tool: &str, arguments: &Map<String, Value>) -> Result<String, Failure> {
        self.last_call = Some(Instant::now());
        while self.replies.1.try_recv().is_ok() {}
        let client = self.client.as_ref().context("the connection is closed");
        let result = client.and_then(|client| client.call(tool, arguments.clone()));
        result.with_context(|| format!("{tool} failed")).map_err(|error| self.failure(error))
    }

    fn failure(&self, error: anyhow::Error) -> Failure {
        let (status, in_headers) =
            self.replies.1.try_iter().last().map_or((None, None), |Heard { status, headers }| {
                let pairs = headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
                (Some(status).filter(|status| *status >= 400), RateHeaders::read(pairs, clock::now()).retry_after)
            });
        let words = format!("{error:#}");
        let whole = error.downcast_ref::<ToolError>().map_or(&words, |error| &error.1);
        let delay = in_headers.or_else(|| backoff::retry_after(whole));
        let is_busy = classify(status, &words).is_transient() || matches!(status, Some(403 | 503)) && delay.is_some();
        if is_busy { Failure::Busy(delay) } else { Failure::Other(error) }
    }
}
