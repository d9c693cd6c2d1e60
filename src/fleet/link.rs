//! One connection to NATS, which reconnects by itself, and the fleet's bucket.

use std::error::Error as _;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail, ensure};
use async_nats::connection::State;
use async_nats::jetstream::context::{GetStreamError, GetStreamErrorKind};
use async_nats::jetstream::{self, ErrorCode, kv, stream};
use async_nats::{Client, Event, ServerError};
use tokio::sync::broadcast::{self, error::RecvError};

use super::settings::Settings;
use super::subject::{BUCKET, KEYS, ORDERS, ORDERS_STREAM, STREAM};
use crate::config;

/// The pause before anything that failed is tried again.
pub const RETRY: Duration = Duration::from_secs(1);
/// The time between pings. Three unanswered pings end a connection that has died without closing.
const PING: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Link {
    pub client: Client,
    pub address: String,
    events: broadcast::Sender<Event>,
}

/// NATS has denied the use of the stored orders.
#[derive(Debug, thiserror::Error)]
#[error("NATS does not let this user use the stream {ORDERS_STREAM}; see the roles in deploy/nats-server.conf")]
pub struct Denied;

/// Receives later NATS connection events.
pub struct ConnectionEvents(broadcast::Receiver<Event>);

impl Link {
    pub async fn connect(settings: Settings, inbox: String) -> anyhow::Result<Link> {
        crate::net::http::use_ring();
        let (address, events) = (settings.address(), broadcast::Sender::new(256));
        let forward = events.clone();
        let options = (settings.options.name("mcpops").custom_inbox_prefix(inbox).ping_interval(PING))
            .reconnect_delay_callback(|attempt| if attempt <= 1 { Duration::ZERO } else { RETRY })
            .event_callback(move |event| std::future::ready(_ = forward.send(event)));
        let client = options.connect(settings.servers).await.map_err(|error| {
            anyhow!("cannot connect to NATS at {address}: {error}; check [fleet] in the config, and the server")
        })?;
        Ok(Link { client, address, events })
    }

    pub fn connection_events(&self) -> ConnectionEvents {
        ConnectionEvents(self.events.subscribe())
    }

    pub fn ensure_connected(&self) -> anyhow::Result<()> {
        ensure!(self.client.connection_state() == State::Connected, "NATS at {} is unreachable", self.address);
        Ok(())
    }

    /// Opens the bucket, and creates it if it is missing. The NATS roles allow only an operator to create it.
    pub async fn bucket(&self, config: &config::Fleet) -> anyhow::Result<kv::Store> {
        self.ensure_connected()?;
        let jetstream = jetstream::new(self.client.clone());
        let error = match self.unless_denied(jetstream.get_key_value(BUCKET)).await? {
            Ok(bucket) => return Ok(bucket),
            Err(error) => error,
        };
        let cause = error.source().and_then(|cause| cause.downcast_ref::<GetStreamError>()).map(GetStreamError::kind);
        if !matches!(cause, Some(GetStreamErrorKind::JetStream(it)) if it.error_code() == ErrorCode::STREAM_NOT_FOUND) {
            bail!(
                "JetStream at {} does not answer ({error}); it must be enabled, as with `nats-server -js`",
                self.address
            );
        }
        // `create_key_value` first reads the account's limits, in a shape that nats-server 2.9 does not send.
        let layout = stream::Config {
            name: STREAM.to_owned(),
            subjects: vec![format!("{KEYS}>")],
            max_messages_per_subject: 1,
            max_age: config.expiry(),
            num_replicas: config.replicas(),
            discard: stream::DiscardPolicy::New,
            allow_rollup: true,
            deny_delete: true,
            ..stream::Config::default()
        };
        let created = self.unless_denied(jetstream.create_stream(layout)).await;
        let created =
            created.map_err(|_| anyhow!("the fleet has no bucket yet; an operator's `mcpops machines` creates it"))?;
        // The creation also fails if another process has just created the bucket, which serves as well.
        match (jetstream.get_key_value(BUCKET).await, created) {
            (Err(_), Err(error)) => bail!("cannot create the bucket `{BUCKET}`: {error}"),
            (opened, _) => opened.context("cannot open the bucket"),
        }
    }

    /// Runs `work` on the bucket, and fails if NATS denies it. NATS does not reply to a denied request, which would
    /// look like a timeout.
    pub async fn unless_denied<T>(&self, work: impl Future<Output = T>) -> anyhow::Result<T> {
        let mut connection_events = self.connection_events();
        tokio::select! {
            done = work => Ok(done),
            denial = connection_events.denial(|words| words.contains("\"$") && !is_about_orders(words)) => Err(denial),
        }
    }

    /// As `unless_denied`, for `work` on the stored orders.
    pub async fn unless_orders_denied<T>(&self, work: impl Future<Output = T>) -> Result<T, Denied> {
        let mut connection_events = self.connection_events();
        tokio::select! {
            done = work => Ok(done),
            _ = connection_events.denial(is_about_orders) => Err(Denied),
        }
    }
}

fn is_about_orders(denial: &str) -> bool {
    denial.contains(&format!(".{ORDERS_STREAM}\"")) || denial.contains(&format!("\"{ORDERS}"))
}

impl ConnectionEvents {
    /// Waits until NATS denies something. `is_wanted` is given the server's words, which quote the subject.
    pub async fn denial(&mut self, is_wanted: impl Fn(&str) -> bool) -> anyhow::Error {
        loop {
            match self.0.recv().await {
                Ok(Event::ServerError(ServerError::Other(words)))
                    if words.to_lowercase().contains("permissions violation") && is_wanted(&words) =>
                {
                    return anyhow!("NATS does not allow this user that ({words})");
                }
                Err(RecvError::Closed) => std::future::pending().await,
                _ => {}
            }
        }
    }

    /// Waits for the next disconnection, however short. The server may have lost the bucket during it.
    pub async fn interruption(&mut self, link: &Link) -> anyhow::Error {
        while !matches!(self.0.recv().await, Ok(Event::Disconnected | Event::Closed) | Err(RecvError::Closed)) {}
        anyhow!("NATS at {} is unreachable", link.address)
    }
}
