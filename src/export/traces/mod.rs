//! Exports each session as one trace, over OTLP/HTTP.
//!
//! The exporter has a thread and a reader of its own, so nothing else in `watch` waits for it. It takes from the
//! snapshots only which sessions have changed.

mod conventions;
mod draft;
mod queue;
mod receiver;
mod session;
mod spans;

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::watch;

pub use self::queue::Health;
use self::queue::Queue;
pub use self::receiver::{Answer, Receiver, is_disabled, resource};
use self::session::Reading;
use crate::domain::id::{Fingerprint, SessionId};
use crate::domain::time::Time;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::summary::{Coverage, Summary};
use crate::history::sessions::Sessions;
use crate::log::OrLog;
use crate::store::traces::Progress;
use crate::store::{Context, clock, retention};

/// A changed session is read from its start, so the pause after a round is this many times as long as its reading took.
const PAUSE_FACTOR: u32 = 9;
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// How long `watch` waits for the last round when it ends.
const LAST_ROUND: Duration = Duration::from_secs(2);
/// A reader keeps every transcript that it has read, so it is replaced at this age.
const READER_LIFETIME: Duration = Duration::from_mins(10);
const RETRY_UNREADABLE: Duration = Duration::from_mins(1);

/// The running exporter.
pub struct Exporter {
    stop: mpsc::Sender<()>,
    stopped: mpsc::Receiver<()>,
}

impl Exporter {
    /// Starts the exporter, unless the environment turns it off.
    pub fn start(
        context: &Context,
        snapshots: watch::Receiver<Arc<Snapshot>>,
        health: Arc<Health>,
        say: fn(String),
    ) -> Option<Exporter> {
        if is_disabled() {
            say("no traces are sent, since OTEL_SDK_DISABLED is true".to_owned());
            return None;
        }
        let ((stop, stopping), (running, stopped)) = (mpsc::channel(), mpsc::channel());
        let context = context.clone();
        std::thread::spawn(move || {
            let _running = running;
            let Some(config) = &context.config.otlp else { return };
            let progress = Progress::new(&context.state);
            let since = progress.first_start(clock::now()) - config.backfill();
            let queue = Queue::new(config, progress, health, stopping, say);
            Rounds { context: &context, queue, since, reader: None, read: HashMap::new() }.run(&snapshots);
        });
        Some(Exporter { stop, stopped })
    }

    /// Sends what is ready, within a bound. The next start sends the rest.
    pub fn finish(self) {
        drop(self.stop);
        _ = self.stopped.recv_timeout(LAST_ROUND);
    }
}

struct Rounds<'a> {
    context: &'a Context,
    queue: Queue<'a>,
    /// Sessions that were over before this are not exported.
    since: Time,
    /// The reader of histories, and when it was made.
    reader: Option<(Sessions, Instant)>,
    read: HashMap<SessionId, LastRead>,
}

struct LastRead {
    summary: Arc<Summary>,
    stamp: Fingerprint,
    /// When to read it again even if it does not change.
    due: Option<Time>,
}

impl Rounds<'_> {
    fn run(mut self, snapshots: &watch::Receiver<Arc<Snapshot>>) {
        let mut pause = MIN_PAUSE;
        while !self.queue.is_abandoned() {
            let is_last = !self.queue.pause(pause);
            let (snapshot, start) = (snapshots.borrow().clone(), Instant::now());
            self.round(&snapshot);
            let reading_time = start.elapsed().saturating_sub(std::mem::take(&mut self.queue.sending_time));
            pause = (reading_time * PAUSE_FACTOR).clamp(MIN_PAUSE, MAX_PAUSE);
            if is_last {
                break;
            }
        }
    }

    fn round(&mut self, snapshot: &Snapshot) {
        let expired = self.context.config.retention.max_age().map_or(Time(0), |age| clock::now() - age);
        if self.reader.take_if(|(_, made)| made.elapsed() > READER_LIFETIME).is_some() {
            self.queue.progress.remove_before(expired).or_log("remove old records of sent spans");
        }
        let since = self.since.max(expired);
        let is_wanted = |it: &&Arc<Summary>| it.is_live || it.active_at >= since || it.ended_at >= Some(since);
        let (mut before, mut has_listed) = (std::mem::take(&mut self.read), false);
        for summary in snapshot.sessions.iter().filter(is_wanted) {
            let last = before.remove(&summary.id);
            let stamp = match &last {
                Some(last) if Arc::ptr_eq(&last.summary, summary) && !summary.is_live => last.stamp,
                _ => self.stamp(summary),
            };
            let due = match last.filter(|last| last.stamp == stamp && last.due.is_none_or(|due| due > clock::now())) {
                Some(last) => last.due,
                None => self.export(summary, stamp, expired, &mut has_listed),
            };
            self.read.insert(summary.id.clone(), LastRead { summary: summary.clone(), stamp, due });
        }
        self.queue.flush();
    }

    /// A fingerprint that changes whenever the session may have a new span.
    fn stamp(&self, summary: &Summary) -> Fingerprint {
        let Summary { id, is_live, active_at, iterations, builtin_calls, errors, turns, tokens, .. } = summary;
        let length = self.context.state.session(id).journal().metadata().map(|journal| journal.len()).ok();
        let facts = (id, &summary.run_id, length, is_live, active_at, iterations, builtin_calls, errors, turns, tokens);
        Fingerprint::of(serde_json::json!(facts).to_string())
    }

    /// Queues a session's new spans. Returns when to read it again even if it does not change.
    fn export(&mut self, listed: &Summary, stamp: Fingerprint, expired: Time, has_listed: &mut bool) -> Option<Time> {
        let (Context { state, config, .. }, id, now) = (self.context, &listed.id, clock::now());
        // When retention removes a journal, its rows go to their conversation. They were sent under the journal's id.
        let removed = (listed.coverage == Coverage::Observed).then(|| retention::removed_through(state)).flatten();
        let reading = Reading::new(&mut self.queue, listed, now, expired.max(removed.unwrap_or_default()));
        if reading.is_complete(stamp) {
            return None;
        }
        let (sessions, _) = self.reader.get_or_insert_with(|| {
            let mut sessions = Sessions::new(state.clone(), config);
            sessions.quotes_payloads = false;
            (sessions, Instant::now())
        });
        if !std::mem::replace(has_listed, true) {
            sessions.find_live(now);
            sessions.reread(id, now);
        } else {
            sessions.refresh(id, now);
            if sessions.transcripts.conversations_of(id).next().is_some() {
                sessions.read_recent(0, Some(id), now);
            }
        }
        // The snapshot may be old, as after an outage of the receiver.
        let is_as_listed =
            |summary: &&Arc<Summary>| summary.run_id == listed.run_id && summary.is_live <= listed.is_live;
        let Some(summary) = sessions.get(id).filter(is_as_listed) else {
            return Some(now + spans::SETTLING);
        };
        reading.run(sessions, summary, stamp).unwrap_or_else(|error| {
            tracing::warn!("cannot read {id} for its trace: {error}");
            Some(now + RETRY_UNREADABLE)
        })
    }
}
