//! Reads the bucket into the mirror, and goes on reading it through any outage.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow, ensure};
use async_nats::jetstream::consumer::push::OrderedConfig;
use async_nats::jetstream::consumer::{Consumer, DeliverPolicy};
use async_nats::jetstream::stream::Stream;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::{Following, Shared};
use crate::fleet::link::RETRY;
use crate::fleet::message::TIMEOUT;
use crate::fleet::{settings, subject};
use crate::store::clock;

/// How long an unfinished read of the bucket waits for a key before it asks whether any is left.
const LULL: Duration = Duration::from_millis(250);

impl Shared {
    /// Keeps the mirror current for ever. The result of each full read of the bucket goes to `loads`.
    pub(super) async fn keep_mirror(self: Arc<Self>, following: Following, loads: mpsc::Sender<anyhow::Result<()>>) {
        loop {
            let mut connection_events = self.link.connection_events();
            let failure = tokio::select! {
                Err(failure) = self.follow(following, || _ = loads.try_send(Ok(()))) => failure,
                interruption = connection_events.interruption(&self.link) => interruption,
            };
            self.mirror.lock().outage = Some(format!("{failure:#}, so what is shown may be out of date"));
            self.changed.notify_one();
            _ = loads.try_send(Err(failure));
            tokio::time::sleep(RETRY).await;
        }
    }

    /// Creates a consumer, and tries again every half second. A cluster may place it on a dead server, which never
    /// answers. Unused consumers expire.
    async fn open_reader(&self, bucket: &Stream, following: Following) -> anyhow::Result<Consumer<OrderedConfig>> {
        let config = || OrderedConfig {
            deliver_subject: self.link.client.new_inbox(),
            filter_subject: match following {
                Following::Beats => subject::beats_of(None),
                Following::Everything => format!("{}>", subject::KEYS),
            },
            // The bucket keeps one value for each key, and asking for the last of each is far slower.
            deliver_policy: DeliverPolicy::All,
            ..OrderedConfig::default()
        };
        let mut attempts = FuturesUnordered::new();
        loop {
            attempts.push(bucket.create_consumer(config()));
            if let Ok(Some(opened)) = tokio::time::timeout(RETRY / 2, attempts.next()).await {
                let address = &self.link.address;
                return opened
                    .map_err(|error| anyhow!("cannot read the bucket at {address}: {error}; check the server"));
            }
        }
    }

    /// Reads the bucket into the mirror until an error. The crate's `watch` is not used, since it reports neither the
    /// end of an empty bucket nor the server's time.
    async fn follow(&self, following: Following, on_complete: impl Fn()) -> anyhow::Result<std::convert::Infallible> {
        let bucket = self.link.bucket(settings::section(&self.context.config)?).await?;
        let consumer = self.link.unless_denied(self.open_reader(&bucket.stream, following)).await??;
        let info = consumer.cached_info();
        *self.clock.lock() = (clock::time_of(info.created.into()), Instant::now());
        // Under load nats-server 2.9 never counts its pending messages down to none, so sequence numbers decide too.
        let (mut has_all, mut end) = (info.num_pending == 0, bucket.stream.cached_info().state.last_sequence);
        let mut is_second_pass = false;
        self.mirror.lock().start_over(bucket.stream.cached_info().config.max_age);
        let (mut messages, mut is_complete) = (consumer.clone().messages().await?, false);
        let mut received = 0;
        loop {
            if has_all && !std::mem::replace(&mut is_complete, true) {
                self.mirror.lock().outage = None;
                on_complete();
            }
            if is_complete {
                self.changed.notify_one();
            }
            let next = tokio::select! {
                biased;
                next = messages.next() => next,
                ended = tokio::time::timeout(TIMEOUT, none_left(&consumer, received)), if !is_complete => {
                    let (address, seconds) = (&self.link.address, TIMEOUT.as_secs());
                    ensure!(ended.is_ok(), "NATS at {address} has sent no summary for {seconds} s; check the server");
                    has_all = true;
                    continue;
                }
            };
            let message = next.context("NATS has ended the subscription")??;
            let info = message.info().map_err(|error| anyhow!(error))?;
            if !is_complete && info.stream_sequence >= end && !std::mem::replace(&mut is_second_pass, true) {
                // A key that was overwritten before it was read has moved past the first end.
                end = bucket.stream.get_info().await?.state.last_sequence;
            }
            (has_all, received) = (info.pending == 0 || info.stream_sequence >= end, info.consumer_sequence);
            let at = clock::time_of(info.published.into());
            if at > self.now() {
                *self.clock.lock() = (at, Instant::now());
            }
            let is_removal = message.headers.as_ref().is_some_and(|headers| headers.get("KV-Operation").is_some());
            self.mirror.lock().apply(&message.subject, (!is_removal).then_some(&message.payload), at);
        }
    }
}

/// Returns once the server has nothing more to deliver. A key can expire after the server has counted it, and then no
/// message marks the end of the read.
async fn none_left(consumer: &Consumer<OrderedConfig>, received: u64) {
    loop {
        tokio::time::sleep(LULL).await;
        if consumer.get_info().await.is_ok_and(|it| it.num_pending == 0 && it.delivered.consumer_sequence == received) {
            return;
        }
    }
}
