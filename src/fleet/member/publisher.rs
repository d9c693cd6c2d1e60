//! Keeps this machine's keys in the bucket. It holds no queue: after any failure it writes what is true by then.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail};
use async_nats::jetstream::kv;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use super::Member;
use super::values::{self, MAX_INCIDENTS, RECENT, Value, shortened};
use crate::config;
use crate::domain::id::Name;
use crate::domain::text::count;
use crate::domain::time::Time;
use crate::domain::view::machine::twin_warning;
use crate::domain::view::silence::Silence;
use crate::domain::view::snapshot::Snapshot;
use crate::fleet::link::{Link, RETRY};
use crate::fleet::message::{self, Beat, Stored, fresh_id};
use crate::fleet::subject::{self, Key};
use crate::store::{clock, retention};

/// The shortest time between two writes of one key.
const PACE: Duration = Duration::from_millis(500);
const WRITES_IN_FLIGHT: usize = 64;
/// The most standing orders in a heartbeat, which must fit in one message.
const MAX_ORDERS: usize = 200;
const MAX_SILENCES: usize = 50;
const MAX_PROBLEMS: usize = 5;
const MAX_BUDGETS: usize = 10;

pub struct Publisher<'a> {
    member: &'a Member,
    config: &'a config::Fleet,
    link: &'a Link,
    bucket: Option<kv::Store>,
    round: Name,
    written: HashMap<Key, Value>,
    /// When this machine joined. It is cleared by an outage or a long pause, so that a machine that was retired
    /// meanwhile joins again.
    joined_at: Option<Time>,
    /// The values that are too large for a message, and whether a part of each is published.
    oversized: HashMap<Key, bool>,
    /// Until when an older `watch` with our name counts as alive.
    yields_until: Option<Instant>,
    /// The rounds in which a younger `watch` with our name has stopped publishing.
    twin_rounds: HashSet<Name>,
}

impl<'a> Publisher<'a> {
    pub fn new(member: &'a Member, config: &'a config::Fleet, link: &'a Link) -> Publisher<'a> {
        let (written, round) = (HashMap::new(), fresh_id());
        Publisher {
            member,
            config,
            link,
            bucket: None,
            round,
            written,
            joined_at: None,
            oversized: HashMap::new(),
            yields_until: None,
            twin_rounds: HashSet::new(),
        }
    }

    /// Publishes for ever, and starts a new round after each failure.
    pub async fn run(&mut self) {
        loop {
            let (link, mut connection_events) = (self.link, self.link.connection_events());
            let failure = tokio::select! {
                ended = link.unless_denied(self.one_round()) => ended.flatten().err(),
                interruption = connection_events.interruption(link) => Some(interruption),
            };
            if let Some(error) = failure {
                self.joined_at = None;
                self.member.health.report(Some(format!("{error:#}")));
                tokio::time::sleep(RETRY).await;
            }
        }
    }

    /// Writes everything, then what changes. Returns when everything must be written again.
    async fn one_round(&mut self) -> anyhow::Result<()> {
        let bucket = self.bucket.insert(self.link.bucket(self.config).await?).clone();
        let mut beats = self.link.client.subscribe(subject::beats_of(Some(&self.member.machine))).await?;
        // The bucket expires each key by itself, so one that never changes must be written again in time.
        let expiry = Some(bucket.stream.cached_info().config.max_age).filter(|age| !age.is_zero());
        let renew_at = Instant::now() + expiry.unwrap_or(RECENT) / 2;
        let mut snapshots = self.member.snapshots.clone();
        snapshots.wait_for(|snapshot| snapshot.now != Time::default()).await?;
        snapshots.mark_changed();
        let (mut last_beat, was_yielding) = (None::<(Instant, Beat)>, self.is_yielding());
        (self.round, self.written) = (fresh_id(), HashMap::new());
        while Instant::now() < renew_at && self.is_yielding() == was_yielding {
            // A heartbeat needs a new snapshot, so a machine whose disk hangs goes stale and does not look healthy.
            tokio::select! {
                changed = snapshots.changed() => changed?,
                Some(seen) = beats.next() => match self.is_overwritten_by(&seen) {
                    true => return Ok(()),
                    false => continue,
                },
            }
            let snapshot = snapshots.borrow_and_update().clone();
            self.member.health.is_yielding.store(was_yielding, Ordering::Relaxed);
            if !was_yielding {
                self.write_changes(&bucket, &snapshot).await?;
            }
            if last_beat.as_ref().is_some_and(|(_, last)| clock::now().since(last.at) > last.lifetime()) {
                (self.joined_at, last_beat) = (None, None);
            }
            if last_beat.is_none() && !was_yielding {
                self.announce_join(&bucket).await?;
            }
            let beat = self.beat(&snapshot);
            let is_due = |(at, last): &(Instant, Beat)| {
                let has_news = (&beat.problems, beat.purges) != (&last.problems, last.purges)
                    || beat.orders != last.orders
                    || beat.silences != last.silences
                    || (beat.takes_actions, beat.remembers) != (last.takes_actions, last.remembers)
                    || beat.spent_today.is_some() != last.spent_today.is_some();
                has_news || at.elapsed() + PACE >= self.config.heartbeat()
            };
            if last_beat.as_ref().is_none_or(is_due) {
                self.put_beat(&bucket, if was_yielding { Key::Twin } else { Key::Beat }, &beat).await?;
                last_beat = Some((Instant::now(), beat));
            }
            self.member.health.report(was_yielding.then(|| twin_warning(&self.member.machine)));
            tokio::time::sleep(PACE).await;
        }
        Ok(())
    }

    async fn announce_join(&mut self, bucket: &kv::Store) -> anyhow::Result<()> {
        let joined_at = *self.joined_at.get_or_insert_with(|| self.member.join(self.config.ephemeral));
        if self.config.ephemeral { Ok(()) } else { self.put(bucket, Key::Joined(joined_at), Vec::new()).await }
    }

    fn is_yielding(&self) -> bool {
        self.yields_until.is_some_and(|until| Instant::now() < until)
    }

    /// Whether a younger `watch` with our name has changed our keys. The older of the two stays, and rewrites them.
    fn is_overwritten_by(&mut self, seen: &async_nats::Message) -> bool {
        let has_written = match (Key::parse(&seen.subject), message::decode::<Stored<Beat>>(&seen.payload)) {
            (Some((_, Key::Beat)), Ok(stored)) => self.settle_rank(&stored.value),
            // An ephemeral `watch` with our name has left, and removed our keys as its own.
            (Some((_, Key::Beat)), Err(_)) => seen.payload.is_empty(),
            // The younger `watch` may have written summaries between its last heartbeat and yielding.
            (Some((_, Key::Twin)), Ok(stored)) => self.twin_rounds.insert(stored.round),
            _ => false,
        };
        has_written && !self.is_yielding()
    }

    /// Yields if the heartbeat is from an older `watch` with our name. Returns whether it is from a younger one.
    fn settle_rank(&mut self, beat: &Beat) -> bool {
        let (theirs, ours) = ((beat.started_at, &beat.instance), (self.member.started_at, &self.member.instance));
        if theirs < ours {
            self.yields_until = Instant::now().checked_add(beat.lifetime()).filter(|_| !beat.has_stopped);
        }
        theirs > ours
    }

    async fn write_changes(&mut self, bucket: &kv::Store, snapshot: &Snapshot) -> anyhow::Result<()> {
        let (wanted, room, mut changes) = (values::published(snapshot), self.room(bucket), Vec::new());
        for (key, value) in wanted.iter().filter(|(key, value)| self.written.get(key) != Some(value)) {
            let (bytes, is_whole) = value.encode_within(&self.round, room);
            if is_whole {
                self.oversized.remove(key);
            } else {
                self.oversized.insert(*key, bytes.is_some());
            }
            changes.push((*key, bytes));
        }
        changes.extend(self.written.keys().filter(|key| !wanted.contains_key(key)).map(|key| (*key, None)));
        self.oversized.retain(|key, _| wanted.contains_key(key));
        self.apply(bucket, changes).await?;
        self.written = wanted;
        Ok(())
    }

    /// The size of the largest value that both the server and the bucket take.
    fn room(&self, bucket: &kv::Store) -> usize {
        let of_bucket = usize::try_from(bucket.stream.cached_info().config.max_message_size).ok();
        self.link.client.max_payload().min(of_bucket.filter(|size| *size > 0).unwrap_or(usize::MAX))
    }

    /// Writes these keys, and removes those that have no value.
    async fn apply(&self, bucket: &kv::Store, changes: Vec<(Key, Option<Vec<u8>>)>) -> anyhow::Result<()> {
        let apply = async |(key, bytes): (Key, Option<Vec<u8>>)| match bytes {
            Some(bytes) => self.put(bucket, key, bytes).await,
            None => Ok(bucket.delete(key.of(&self.member.machine)).await?),
        };
        stream::iter(changes).map(apply).buffer_unordered(WRITES_IN_FLIGHT).try_collect().await
    }

    async fn put(&self, bucket: &kv::Store, key: Key, bytes: Vec<u8>) -> anyhow::Result<()> {
        let put = bucket.put(key.of(&self.member.machine), bytes.into()).await;
        put.map(drop).map_err(|error| anyhow!("NATS at {} does not take the summaries: {error}", self.link.address))
    }

    async fn put_beat(&self, bucket: &kv::Store, key: Key, beat: &Beat) -> anyhow::Result<()> {
        let bytes = values::encode_beat(beat, &self.round, self.room(bucket));
        self.put(bucket, key, bytes.context("a heartbeat is over the max_payload of NATS; raise that")?).await
    }

    fn size_problems(&self) -> impl Iterator<Item = String> {
        [(false, "left out"), (true, "cut short")].into_iter().filter_map(|(is_published, fate)| {
            let total = self.oversized.values().filter(|it| **it == is_published).count() as u64;
            let advice = "raise it, or ask with `mcpops sessions --all`";
            (total > 0).then(|| format!("{} {fate} to fit the max_payload of NATS; {advice}", count(total, "row")))
        })
    }

    fn beat(&self, snapshot: &Snapshot) -> Beat {
        let mut problems: Vec<String> = self.size_problems().collect();
        problems.extend(snapshot.problems.iter().take(MAX_PROBLEMS).map(|it| shortened(it)));
        let unsent = snapshot.incidents.iter().skip(MAX_INCIDENTS).filter(|incident| incident.is_open()).count();
        problems.extend((unsent > 0).then(|| format!("{unsent} older open incidents show only in `mcpops incidents`")));
        problems.extend(self.member.memory().problem().as_deref().map(shortened));
        problems.extend(self.member.health.stored_problem.lock().clone());
        Beat {
            instance: self.member.instance.clone(),
            started_at: self.member.started_at,
            at: clock::now(),
            every_seconds: self.config.heartbeat().as_secs(),
            has_stopped: false,
            takes_actions: super::takes_actions(&self.member.current().0),
            version: env!("CARGO_PKG_VERSION").into(),
            spent_today: snapshot.spent_today,
            budgets: snapshot.budgets.iter().take(MAX_BUDGETS).cloned().collect(),
            lacks_some_of_today: snapshot.spent_today.is_none()
                && retention::removed_through(&self.member.context.state) >= Some(clock::midnight(snapshot.now)),
            purges: snapshot.purges(),
            problems,
            orders: snapshot.orders.iter().rev().take(MAX_ORDERS).cloned().collect(),
            silences: snapshot
                .silences
                .iter()
                .rev()
                .take(MAX_SILENCES)
                .map(|it| Silence { reason: None, ..it.clone() })
                .collect(),
            joined_at: self.joined_at,
            is_ephemeral: self.config.ephemeral,
            remembers: Some(self.member.known_machines_digest()),
        }
    }

    /// Marks this machine as stopped. It stays in the fleet, since a purge must still reach its disk. An ephemeral
    /// machine removes its keys instead.
    pub async fn announce_stop(&mut self) -> anyhow::Result<()> {
        self.link.ensure_connected()?;
        let bucket = self.bucket.take().context("it never joined")?;
        if self.is_yielding() {
            bail!("an older `watch` with this name owns the keys");
        }
        if self.config.ephemeral {
            self.apply(&bucket, self.written.keys().map(|key| (*key, None)).collect()).await?;
            return self.apply(&bucket, vec![(Key::Beat, None)]).await;
        }
        let snapshot = self.member.snapshots.borrow().clone();
        self.write_changes(&bucket, &snapshot).await?;
        self.put_beat(&bucket, Key::Beat, &Beat { has_stopped: true, ..self.beat(&snapshot) }).await
    }
}
