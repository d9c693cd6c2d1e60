//! The standing orders and silences that were given to the whole fleet, kept in NATS for machines that connect later.
//!
//! They are a stream to which only operators may write, each on a subject with their own name. No message replaces
//! another, since anyone who may call JetStream can have its reply sent to such a subject.

use std::collections::BTreeMap;

use anyhow::{Context as _, bail};
use async_nats::jetstream::context::GetStreamErrorKind;
use async_nats::jetstream::stream::RawMessageErrorKind;
use async_nats::jetstream::{self, ErrorCode};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::link::Link;
use super::message;
use super::subject::{self, ORDERS_STREAM, Person};
use crate::config::Config;
use crate::domain::id::Name;
use crate::domain::time::Time;
use crate::domain::view::order::{Order, Selector};
use crate::domain::view::plan::Request;
use crate::store::clock;

const READS_AT_ONCE: usize = 32;

/// An action as it is stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct Action {
    /// The id under which the connected machines were asked for it, and which their audit logs have.
    pub id: Name,
    /// A standing order, a silence, or the end of one. It names no machine.
    pub request: Request,
    pub reason: Option<String>,
}

#[derive(Clone)]
pub struct Entry {
    pub action: Action,
    pub by: Person,
    /// When NATS stored it.
    pub at: Time,
}

impl Entry {
    /// The standing order that it gives, if it gives one.
    pub fn order(&self) -> Option<Order> {
        let Request::Order { selector, stop: Some(stop), .. } = &self.action.request else { return None };
        let (selector, by) = (selector.clone(), self.by.name().clone());
        Some(Order {
            stop: *stop,
            selector,
            aliases: Vec::new(),
            by,
            time: self.at,
            machine: None,
            is_only_stored: true,
        })
    }
}

/// A copy of the stream.
#[derive(Default)]
pub struct StoredActions {
    entries: Vec<Entry>,
    /// When the stream was created. Another time shows that NATS has lost the one that was read.
    created: Option<Time>,
    last_sequence: u64,
}

/// The name that a standing order or a silence shares with its end. `None` for any other request.
pub fn key(config: &Config, request: &Request) -> Option<String> {
    match request {
        Request::Order { selector, .. } => {
            let tenant = selector.tenant.iter().flat_map(|tenant| config.tenants.names_of(tenant)).next();
            Some(Selector { tenant, server: selector.server.clone() }.to_string())
        }
        Request::Silence { id, .. } => Some(format!("silence {id}")),
        _ => None,
    }
}

impl StoredActions {
    /// The entries of each order and silence, oldest first. The last one decides.
    pub fn by_key(&self, config: &Config) -> BTreeMap<String, Vec<Entry>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for entry in &self.entries {
            if let Some(key) = key(config, &entry.action.request) {
                all.entry(key).or_default().push(entry.clone());
            }
        }
        all
    }

    /// Reads what has been added since the last call. Returns whether there was anything. After an error the copy may
    /// lack the end of an order that it has, so it must not be acted on.
    pub async fn refresh(&mut self, link: &Link) -> anyhow::Result<bool> {
        link.ensure_connected()?;
        link.unless_orders_denied(self.read(link)).await?
    }

    async fn read(&mut self, link: &Link) -> anyhow::Result<bool> {
        let source = match jetstream::new(link.client.clone()).get_stream(ORDERS_STREAM).await {
            Ok(source) => source,
            Err(error) => match error.kind() {
                GetStreamErrorKind::JetStream(it) if it.error_code() == ErrorCode::STREAM_NOT_FOUND => {
                    *self = StoredActions::default();
                    return Ok(false);
                }
                _ => bail!("JetStream at {} does not answer ({error})", link.address),
            },
        };
        let info = source.cached_info();
        let created = Some(clock::time_of(info.created.into()));
        if created != self.created {
            *self = StoredActions { created, ..StoredActions::default() };
        }
        let unread = info.state.first_sequence.max(self.last_sequence + 1)..=info.state.last_sequence;
        let (source, has_news) = (&source, !unread.is_empty());
        let read = |sequence| async move { (sequence, source.get_raw_message(sequence).await) };
        let mut messages = stream::iter(unread).map(read).buffered(READS_AT_ONCE);
        while let Some((sequence, message)) = messages.next().await {
            match message {
                Ok(message) => {
                    let parts = subject::sender_of_order(&message.subject).zip(message::decode(&message.payload).ok());
                    let at = clock::time_of(message.time.into());
                    self.entries.extend(parts.map(|(by, action)| Entry { action, by, at }));
                }
                Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => {}
                Err(error) => bail!("JetStream at {} does not answer ({error})", link.address),
            }
            self.last_sequence = sequence;
        }
        Ok(has_news)
    }
}

/// Adds an action to the stream, which it creates if need be. On return NATS has it.
pub async fn add(link: &Link, by: &Person, replicas: usize, action: &Action) -> anyhow::Result<()> {
    link.ensure_connected()?;
    let jetstream = jetstream::new(link.client.clone());
    let layout = jetstream::stream::Config {
        name: ORDERS_STREAM.to_owned(),
        subjects: vec![subject::orders_of(None)],
        num_replicas: replicas,
        deny_delete: true,
        ..jetstream::stream::Config::default()
    };
    let store = async {
        jetstream.get_or_create_stream(layout).await.context("cannot create the stream")?;
        jetstream.publish(subject::orders_of(Some(by)), message::encode(action)?.into()).await?.await?;
        anyhow::Ok(())
    };
    link.unless_orders_denied(store).await?
}
