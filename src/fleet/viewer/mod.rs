//! A person's side of the fleet: the mirror of the bucket, and requests to machines.

mod acting;
mod asking;
mod live;
mod mirror;
mod purge;
mod reading;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context as _, anyhow, ensure};
use async_nats::jetstream::consumer::push::OrderedConfig;
use async_nats::jetstream::consumer::{Consumer, DeliverPolicy};
use async_nats::jetstream::stream::Stream;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::runtime::Runtime;
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;

use self::mirror::Mirror;
pub use self::reading::Gathered;
use super::link::{Link, RETRY};
use super::message::PATIENCE;
use super::settings::{self, Settings};
use super::subject::{self, Person};
use crate::domain::snapshot::Snapshot;
use crate::domain::time::Time;
use crate::process;
use crate::store::{Context, clock};

/// After this long without a key, an unfinished reading asks whether any is left.
const LULL: Duration = Duration::from_millis(250);

/// How much of the bucket is mirrored.
#[derive(Clone, Copy, PartialEq)]
pub enum Following {
    /// Enough to reach each machine.
    Beats,
    Everything,
}

pub struct Fleet {
    shared: Arc<Shared>,
    following: Following,
    is_read_only: bool,
    runtime: Runtime,
}

struct Shared {
    context: Context,
    person: Person,
    link: Link,
    mirror: Mutex<Mirror>,
    /// A time on the server's clock, and when that was. Ages come from it, so this machine's clock may be wrong.
    clock: Mutex<(Time, Instant)>,
    changed: Notify,
}

impl Fleet {
    /// Returns once the mirror is complete, and keeps it so from then on.
    pub fn connect(context: &Context, following: Following, is_read_only: bool) -> anyhow::Result<Fleet> {
        let settings = Settings::read(settings::section(&context.config)?)?;
        let own_name = || std::env::var("SUDO_USER").unwrap_or_else(|_| process::user().into());
        let person = Person::new(&settings.user.clone().unwrap_or_else(own_name));
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let shared = Arc::new(Shared {
            link: runtime.block_on(Link::connect(settings, person.inbox()))?,
            context: context.clone(),
            person,
            mirror: Mutex::default(),
            clock: Mutex::new((clock::now(), Instant::now())),
            changed: Notify::new(),
        });
        let (loads, mut loaded) = mpsc::channel(1);
        runtime.spawn(shared.clone().keep_mirror(following, loads));
        loaded.blocking_recv().context("cannot read the fleet")??;
        Ok(Fleet { shared, following, is_read_only, runtime })
    }

    pub fn context(&self) -> &Context {
        &self.shared.context
    }

    pub fn snapshot(&self) -> Snapshot {
        self.shared.snapshot()
    }

    /// With the summaries, even if only the beats are followed: most actions need not wait for them.
    pub fn whole_snapshot(&self) -> anyhow::Result<Snapshot> {
        match self.following {
            Following::Everything => Ok(self.snapshot()),
            Following::Beats => Ok(Fleet::connect(self.context(), Following::Everything, true)?.snapshot()),
        }
    }
}

impl Shared {
    fn now(&self) -> Time {
        let (then, at) = *lock(&self.clock);
        then + at.elapsed()
    }

    fn snapshot(&self) -> Snapshot {
        let now = self.now();
        Snapshot {
            utc_offset: clock::utc_offset(now),
            user: self.person.name().to_string(),
            ..lock(&self.mirror).snapshot(now, clock::midnight(now))
        }
    }

    /// Tells `loads` how each reading of the whole bucket went.
    async fn keep_mirror(self: Arc<Self>, following: Following, loads: mpsc::Sender<anyhow::Result<()>>) {
        loop {
            let mut mishaps = self.link.mishaps();
            let failure = tokio::select! {
                Err(failure) = self.follow(following, || _ = loads.try_send(Ok(()))) => failure,
                interruption = mishaps.interruption(&self.link) => interruption,
            };
            lock(&self.mirror).outage = Some(format!("{failure:#}, so nothing new arrives"));
            self.changed.notify_one();
            _ = loads.try_send(Err(failure));
            tokio::time::sleep(RETRY).await;
        }
    }

    /// A cluster puts each reader on any of its servers, even a dead one, and then nobody answers. Spare ones expire.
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

    /// The bucket's own watch cannot say when it has read an empty bucket, nor what the server's time is.
    async fn follow(&self, following: Following, on_complete: impl Fn()) -> anyhow::Result<std::convert::Infallible> {
        let bucket = self.link.bucket(settings::section(&self.context.config)?).await?;
        let consumer = self.link.unless_denied(self.open_reader(&bucket.stream, following)).await??;
        let info = consumer.cached_info();
        *lock(&self.clock) = (clock::time_of(info.created.into()), Instant::now());
        // Under load nats-server 2.9 never counts its pending messages down to none, so sequence numbers decide too.
        let (mut has_all, mut end) = (info.num_pending == 0, bucket.stream.cached_info().state.last_sequence);
        let mut is_second_pass = false;
        lock(&self.mirror).start_over(bucket.stream.cached_info().config.max_age);
        let (mut messages, mut is_complete) = (consumer.clone().messages().await?, false);
        let mut received = 0;
        loop {
            if has_all && !std::mem::replace(&mut is_complete, true) {
                lock(&self.mirror).outage = None;
                on_complete();
            }
            if is_complete {
                self.changed.notify_one();
            }
            let next = tokio::select! {
                biased;
                next = messages.next() => next,
                ended = tokio::time::timeout(PATIENCE, none_left(&consumer, received)), if !is_complete => {
                    let (address, seconds) = (&self.link.address, PATIENCE.as_secs());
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
                *lock(&self.clock) = (at, Instant::now());
            }
            let is_removal = message.headers.as_ref().is_some_and(|headers| headers.get("KV-Operation").is_some());
            lock(&self.mirror).apply(&message.subject, (!is_removal).then_some(&message.payload), at);
        }
    }
}

/// A key can expire after the server has counted it, and then no message says that the reading is over.
async fn none_left(consumer: &Consumer<OrderedConfig>, received: u64) {
    loop {
        tokio::time::sleep(LULL).await;
        if consumer.get_info().await.is_ok_and(|it| it.num_pending == 0 && it.delivered.consumer_sequence == received) {
            return;
        }
    }
}

/// A panic under one of these locks ends the process before anything reads on.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
