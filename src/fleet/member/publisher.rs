//! Keeps this machine's keys in the bucket. It holds no queue: after any failure it writes what is true by then.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail};
use async_nats::jetstream::kv;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tokio::time::Instant;

use super::Member;
use crate::config;
use crate::domain::id::{Fingerprint, Name};
use crate::domain::incident::Incident;
use crate::domain::machine::twin_warning;
use crate::domain::snapshot::Snapshot;
use crate::domain::summary::Summary;
use crate::domain::text::prefix;
use crate::domain::time::Time;
use crate::fleet::link::{Link, RETRY};
use crate::fleet::message::{self, Beat, Stored, fresh_id};
use crate::fleet::subject::{self, Key};
use crate::store::{clock, retention};

/// The shortest time between two writes of one key.
const PACE: Duration = Duration::from_millis(500);
const WRITES_IN_FLIGHT: usize = 64;
/// What is over is published for this long, and only so much of it. `--all` asks the machine for the rest.
const RECENT: Duration = Duration::from_secs(24 * 3_600);
const MAX_PAST_SESSIONS: usize = 50;
const MAX_INCIDENTS: usize = 200;
const MAX_PROBLEMS: usize = 5;
const MAX_TEXT_BYTES: usize = 300;
const MAX_FINDINGS: usize = 50;
const MAX_TOOLS: usize = 200;

#[derive(Clone, PartialEq, Serialize)]
#[serde(untagged)]
enum Value {
    Session(Arc<Summary>),
    Incident(Box<Incident>),
}

pub struct Publisher<'a> {
    member: &'a Member,
    config: &'a config::Fleet,
    link: &'a Link,
    bucket: Option<kv::Store>,
    round: Name,
    written: HashMap<Key, Value>,
    /// Until when an older `watch` with our name counts as alive.
    yields_until: Option<Instant>,
    /// The rounds in which a younger one has given way.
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
            yields_until: None,
            twin_rounds: HashSet::new(),
        }
    }

    /// Never returns.
    pub async fn run(&mut self) {
        loop {
            let (link, mut mishaps) = (self.link, self.link.mishaps());
            let failure = tokio::select! {
                ended = link.unless_denied(self.one_round()) => ended.flatten().err(),
                interruption = mishaps.interruption(link) => Some(interruption),
            };
            if let Some(error) = failure {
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
            // Only a snapshot leads to a beat, so a machine whose disk hangs goes stale instead of looking well.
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
            let beat = self.beat(&snapshot);
            let is_due = |(at, last): &(Instant, Beat)| {
                let has_news = (&beat.problems, beat.purges) != (&last.problems, last.purges)
                    || beat.takes_actions != last.takes_actions
                    || beat.spent_today.is_some() != last.spent_today.is_some();
                has_news || at.elapsed() + PACE >= self.config.heartbeat()
            };
            if last_beat.as_ref().is_none_or(is_due) {
                self.put(&bucket, if was_yielding { Key::Twin } else { Key::Beat }, &beat).await?;
                last_beat = Some((Instant::now(), beat));
            }
            self.member.health.report(was_yielding.then(|| twin_warning(&self.member.machine)));
            tokio::time::sleep(PACE).await;
        }
        Ok(())
    }

    fn is_yielding(&self) -> bool {
        self.yields_until.is_some_and(|until| Instant::now() < until)
    }

    /// Of two that share a name the older stays, and puts back what the younger wrote before it gave way.
    fn is_overwritten_by(&mut self, seen: &async_nats::Message) -> bool {
        let has_written = match (Key::parse(&seen.subject), message::decode::<Stored<Beat>>(&seen.payload)) {
            (Some((_, Key::Beat)), Ok(stored)) => self.settle_rank(&stored.value),
            // An ephemeral one has left, and removed the keys that it took for its own.
            (Some((_, Key::Beat)), Err(_)) => seen.payload.is_empty(),
            // It may have written summaries between its last beat and giving way.
            (Some((_, Key::Twin)), Ok(stored)) => self.twin_rounds.insert(stored.round),
            _ => false,
        };
        has_written && !self.is_yielding()
    }

    /// Gives way to an older one. Returns whether the beat is a younger one's.
    fn settle_rank(&mut self, beat: &Beat) -> bool {
        let (theirs, ours) = ((beat.started_at, &beat.instance), (self.member.started_at, &self.member.instance));
        if theirs < ours {
            self.yields_until = Instant::now().checked_add(beat.lifetime()).filter(|_| !beat.has_stopped);
        }
        theirs > ours
    }

    async fn write_changes(&mut self, bucket: &kv::Store, snapshot: &Snapshot) -> anyhow::Result<()> {
        let wanted = published(snapshot);
        let changed = wanted.iter().filter(|(key, value)| self.written.get(key) != Some(value));
        let gone = self.written.keys().filter(|key| !wanted.contains_key(key));
        let changes = changed.map(|(key, value)| (*key, Some(value.clone()))).chain(gone.map(|key| (*key, None)));
        self.apply(bucket, changes.collect()).await?;
        self.written = wanted;
        Ok(())
    }

    async fn apply(&self, bucket: &kv::Store, changes: Vec<(Key, Option<Value>)>) -> anyhow::Result<()> {
        let apply = async |(key, value): (Key, Option<Value>)| match value {
            Some(Value::Session(session)) => self.put(bucket, key, &bounded(&session)).await,
            Some(value) => self.put(bucket, key, &value).await,
            None => Ok(bucket.delete(key.of(&self.member.machine)).await?),
        };
        stream::iter(changes).map(apply).buffer_unordered(WRITES_IN_FLIGHT).try_collect().await
    }

    async fn put(&self, bucket: &kv::Store, key: Key, value: &impl Serialize) -> anyhow::Result<()> {
        let bytes = message::encode(&Stored { round: self.round.clone(), value })?;
        let put = bucket.put(key.of(&self.member.machine), bytes.into()).await;
        put.map(drop).map_err(|error| anyhow!("NATS at {} does not take the summaries: {error}", self.link.address))
    }

    fn beat(&self, snapshot: &Snapshot) -> Beat {
        let mut problems: Vec<String> = snapshot.problems.iter().take(MAX_PROBLEMS).map(|it| shortened(it)).collect();
        let unsent = snapshot.incidents.iter().skip(MAX_INCIDENTS).filter(|incident| incident.is_open()).count();
        problems.extend((unsent > 0).then(|| format!("{unsent} older open incidents show only in `mcpops incidents`")));
        Beat {
            instance: self.member.instance.clone(),
            started_at: self.member.started_at,
            at: clock::now(),
            every_seconds: self.config.heartbeat().as_secs(),
            has_stopped: false,
            takes_actions: super::takes_actions(&self.member.current().0),
            version: env!("CARGO_PKG_VERSION").into(),
            spent_today: snapshot.spent_today,
            lacks_some_of_today: snapshot.spent_today.is_none()
                && retention::removed_through(&self.member.context.state) >= Some(clock::midnight(snapshot.now)),
            purges: snapshot.purges(),
            problems,
        }
    }

    /// A machine that stays known still counts in a purge, since its disk still holds what it held.
    pub async fn say_goodbye(&mut self) -> anyhow::Result<()> {
        self.link.ensure_connected()?;
        let bucket = self.bucket.take().context("it never joined")?;
        if self.is_yielding() {
            bail!("the keys are another's");
        }
        if self.config.ephemeral {
            self.apply(&bucket, self.written.keys().map(|key| (*key, None)).collect()).await?;
            return self.apply(&bucket, vec![(Key::Beat, None)]).await;
        }
        let snapshot = self.member.snapshots.borrow().clone();
        self.write_changes(&bucket, &snapshot).await?;
        self.put(&bucket, Key::Beat, &Beat { has_stopped: true, ..self.beat(&snapshot) }).await
    }
}

fn published(snapshot: &Snapshot) -> HashMap<Key, Value> {
    let is_recent = |at| snapshot.now.since(at) < RECENT;
    let live = snapshot.sessions.iter().filter(|session| session.is_live);
    let past = snapshot.sessions.iter().filter(|session| !session.is_live && is_recent(session.active_at));
    let sessions = live.chain(past.take(MAX_PAST_SESSIONS));
    let sessions = sessions.map(|it| (Key::Session(Fingerprint::of(it.id.as_str())), Value::Session(it.clone())));
    let incidents =
        snapshot.incidents.iter().filter(|incident| incident.is_open() || incident.time.is_some_and(is_recent));
    let incidents =
        incidents.take(MAX_INCIDENTS).map(|it| (Key::Incident(it.key), Value::Incident(headline(it).into())));
    sessions.chain(incidents).collect()
}

fn shortened(text: &str) -> String {
    prefix(text, MAX_TEXT_BYTES).to_owned()
}

/// One session that outgrew a message would stop all of its machine's.
fn bounded(session: &Summary) -> Summary {
    let mut session = session.clone();
    session.findings.truncate(MAX_FINDINGS);
    session.tools.truncate(MAX_TOOLS);
    session
}

/// Another system's fields can be of any length, and its body may hold anything.
fn headline(incident: &Incident) -> Incident {
    let short = |text: &Option<String>| text.as_deref().map(shortened);
    Incident {
        id: shortened(&incident.id),
        title: shortened(&incident.title),
        severity: shortened(&incident.severity),
        status: shortened(&incident.status),
        category: short(&incident.category),
        session: short(&incident.session),
        server: short(&incident.server),
        tenant: short(&incident.tenant),
        path: incident.path.to_string_lossy().into_owned().into(),
        body: Arc::default(),
        machine: None,
        ..*incident
    }
}
