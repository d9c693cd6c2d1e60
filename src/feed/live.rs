//! The console's feed: a thread that turns file changes into snapshots.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use notify::RecursiveMode;

use super::deeds::Deeds;
use super::dossier::Study;
use super::incidents::Incidents;
use super::servers::Servers;
use super::sessions::Sessions;
use super::tail::Tail;
use super::watcher::{Changes, Mailbox, Watcher};
use crate::domain::id::{SessionId, TenantId};
use crate::domain::roster::Standing;
use crate::domain::snapshot::{Cost, Snapshot};
use crate::domain::time::Time;
use crate::domain::traffic::Entry;
use crate::process;
use crate::store::tenants::Retired;
use crate::store::{Context, census, clock, watch};

/// The shortest time between two snapshots, in which a burst gathers.
const PACE: Duration = Duration::from_millis(25);
const HISTORY_SLICE: Duration = Duration::from_millis(50);
const TRAFFIC_BYTES: u64 = 512 * 1024;
const TRAFFIC_ENTRIES: usize = 1_000;

/// What a feed may write. No tap is there to file the incidents of an observed session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Filing {
    Incidents,
    Nothing,
}

#[derive(Default)]
struct Controls {
    is_studying: AtomicBool,
    focus: Mutex<Option<SessionId>>,
    is_stopped: AtomicBool,
    mailbox: Mailbox,
}

/// Stops when dropped.
pub struct Live(Arc<Controls>);

impl Live {
    /// Calls back when something changed, and once a second for the clock.
    pub fn start(context: &Context, filing: Filing, on_snapshot: impl Fn(Snapshot) + Send + 'static) -> Live {
        let controls = Arc::new(Controls::default());
        let (context, shared) = (context.clone(), controls.clone());
        std::thread::spawn(move || Feed::open(context, filing, &shared.mailbox).run(&shared, on_snapshot));
        Live(controls)
    }

    /// Chooses whether the snapshots also carry the dossier of the session in focus.
    pub fn study(&self, is_studying: bool) {
        self.0.is_studying.store(is_studying, Ordering::Release);
        self.0.mailbox.wake();
    }

    /// Chooses whose traffic the snapshots carry.
    pub fn focus(&self, session: Option<SessionId>) {
        *self.0.focus.lock().unwrap_or_else(PoisonError::into_inner) = session;
        self.0.mailbox.wake();
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.0.is_stopped.store(true, Ordering::Release);
        self.0.mailbox.wake();
    }
}

struct Feed {
    context: Context,
    user: String,
    watcher: Watcher,
    watched_sessions: BTreeSet<SessionId>,
    sessions: Sessions,
    has_history: bool,
    /// Set while `watch` is needed and absent.
    watch_missed: Option<String>,
    incidents: Incidents,
    servers: Servers,
    deeds: Deeds,
    retired: Retired,
    study: Option<Study>,
    orphans: Option<String>,
    tail: Option<(Tail, Arc<Vec<Entry>>)>,
}

impl Feed {
    fn open(context: Context, filing: Filing, mailbox: &Mailbox) -> Feed {
        let mut sessions = Sessions::open(context.state.clone(), &context.config, clock::now());
        sessions.files_incidents = (filing == Filing::Incidents).then(|| context.clone());
        Feed {
            user: process::user().into(),
            watcher: Watcher::new(mailbox.clone()),
            watched_sessions: BTreeSet::new(),
            sessions,
            has_history: false,
            watch_missed: None,
            incidents: Incidents::open(&context),
            servers: Servers::default(),
            deeds: Deeds::default(),
            retired: Retired::default(),
            study: None,
            orphans: None,
            tail: None,
            context,
        }
    }

    fn run(mut self, controls: &Controls, on_snapshot: impl Fn(Snapshot)) {
        let mut ticked_at = clock::now();
        let mut sent = self.snapshot(ticked_at);
        on_snapshot(sent.clone());
        self.watch_folders();
        self.read_actions();
        while !controls.is_stopped.load(Ordering::Acquire) {
            self.watch_sessions();
            let until_next_second = Duration::from_millis(1000 - clock::now().0.rem_euclid(1000).unsigned_abs());
            let changes = controls.mailbox.wait(if self.has_history { until_next_second } else { Duration::ZERO });
            let now = clock::now();
            self.apply(&changes, now);
            if now.0 / 1000 != std::mem::replace(&mut ticked_at, now).0 / 1000 {
                self.tick(now);
            }
            self.has_history = self.sessions.read_history(HISTORY_SLICE, now);
            let focus = controls.focus.lock().unwrap_or_else(PoisonError::into_inner).clone();
            self.follow_traffic(focus.as_ref());
            let (studied, last) = (focus.filter(|_| controls.is_studying.load(Ordering::Acquire)), self.study.take());
            self.study = studied.and_then(|id| Study::of(&id, &self.sessions, last));
            let snapshot = self.snapshot(now);
            if !snapshot.looks_like(&sent) {
                sent = snapshot;
                on_snapshot(sent.clone());
            }
            std::thread::sleep(PACE);
        }
    }

    /// Any of them may appear later.
    fn watch_folders(&mut self) {
        let state = &self.context.state;
        for folder in [state.path().to_owned(), state.live(), state.sessions()] {
            self.watcher.watch(folder, RecursiveMode::NonRecursive);
        }
        for folder in self.incidents.folders.iter().cloned().chain(self.sessions.transcripts.history.folders()) {
            self.watcher.watch(folder, RecursiveMode::Recursive);
        }
    }

    fn watch_sessions(&mut self) {
        let (followed, state) = (self.sessions.followed_ids(), &self.context.state);
        for id in self.watched_sessions.difference(&followed) {
            self.watcher.unwatch(&state.session(id).path());
        }
        for id in followed.difference(&self.watched_sessions) {
            self.watcher.watch(state.session(id).path(), RecursiveMode::NonRecursive);
        }
        self.watched_sessions = followed;
    }

    fn apply(&mut self, changes: &Changes, now: Time) {
        let (sessions, live) = (self.context.state.sessions(), self.context.state.live());
        let session_of = |path: &Path| {
            let below = path.strip_prefix(&sessions).or(path.strip_prefix(&live)).ok()?;
            below.iter().next()?.to_str()?.parse::<SessionId>().ok()
        };
        for id in changes.paths.iter().filter_map(|path| session_of(path)).collect::<BTreeSet<_>>() {
            self.sessions.refresh(&id, now);
            if changes.paths.contains(&sessions.join(id.as_str())) {
                // The folder may be a new one under the old name.
                self.watched_sessions.remove(&id);
            }
        }
        if changes.is_incomplete || changes.paths.contains(&sessions) || changes.paths.contains(&live) {
            self.watch_folders();
            self.sessions.rescan(now);
        }
        if changes.paths.contains(&self.context.state.audit_log()) {
            self.read_actions();
        }
        changes.paths.iter().for_each(|path| self.sessions.transcripts.history.notice(path));
        let is_incident = |path: &Path| self.incidents.folders.iter().any(|folder| path.starts_with(folder));
        if changes.is_incomplete {
            self.incidents.refresh();
        } else if changes.paths.iter().any(|path| is_incident(path)) {
            self.watch_folders();
            self.incidents.refresh_paths(&changes.paths);
        }
    }

    /// A retirement always comes with an audit entry.
    fn read_actions(&mut self) {
        self.deeds.refresh(&self.context.state.audit_log());
        self.retired.refresh(&self.context.state);
    }

    fn standings(&self) -> BTreeMap<TenantId, Standing> {
        let mut standings: BTreeMap<TenantId, Standing> = BTreeMap::new();
        for (tenant, aliases) in &self.context.config.tenants.aliases {
            standings.entry(tenant.clone()).or_default().aliases.extend(aliases.iter().cloned());
        }
        for retirement in &self.retired.all {
            let standing = standings.entry(retirement.tenant.clone()).or_default();
            standing.retired = Some((retirement.time, retirement.by.clone()));
            standing.aliases.extend(retirement.aliases.iter().cloned());
            standing.aliases.sort();
            standing.aliases.dedup();
        }
        standings
    }

    fn tick(&mut self, now: Time) {
        self.read_actions();
        self.watch_missed =
            watch::missed(&self.context).map(|missed| format!("mcpops watch is not running, so {missed}"));
        self.orphans = census::orphans_in_words(&self.context.state)
            .map(|words| format!("{words}; see and end them with `mcpops kill --orphans`"));
        self.watch_folders();
        if self.watcher.failure.is_some() {
            self.sessions.rescan(now);
            self.incidents.refresh();
        } else {
            self.sessions.tick(now);
            self.incidents.refresh_if_due();
        }
        self.servers.refresh(&self.context, self.sessions.ranked(), now);
    }

    fn follow_traffic(&mut self, focus: Option<&SessionId>) {
        // Finding the untapped part of a past session reads its journal, so only a followed one is asked again.
        let is_current = |tail: &Tail| {
            let covered = || self.sessions.untapped(&tail.dir.id).map(|source| source.covered);
            !tail.is_outdated()
                && (!self.watched_sessions.contains(&tail.dir.id) || tail.covered() == covered().as_deref())
        };
        let kept = self.tail.take().filter(|(tail, _)| Some(&tail.dir.id) == focus && is_current(tail));
        let open = |id| Tail::open(self.context.state.session(id), self.sessions.untapped(id), TRAFFIC_BYTES).ok();
        self.tail = kept.or_else(|| Some((open(focus?)?, Arc::default())));
        let Some((tail, entries)) = &mut self.tail else { return };
        let has_news = tail.read().unwrap_or(false);
        let has_ended = self.sessions.get(&tail.dir.id).is_some_and(|summary| !summary.is_live);
        if has_news || has_ended && entries.iter().any(Entry::is_pending) {
            tail.traffic.abandon(|_| has_ended);
            let excess = tail.traffic.entries.len().saturating_sub(TRAFFIC_ENTRIES);
            tail.traffic.entries.drain(..excess);
            *entries = Arc::new(tail.traffic.entries.iter().cloned().collect());
        }
    }

    fn snapshot(&mut self, now: Time) -> Snapshot {
        let sessions = self.sessions.ranked().to_vec();
        let midnight = clock::midnight(now);
        let today =
            sessions.iter().filter(|session| session.active_at >= midnight).filter_map(|session| session.spent_today);
        let configured = self.context.config.tenants.aliases.keys();
        Snapshot {
            now,
            utc_offset: clock::utc_offset(now),
            user: self.user.clone(),
            state_dir: self.context.state.path().to_owned(),
            incidents: self.incidents.all.clone(),
            servers: self.servers.all.clone(),
            traffic: self.tail.as_ref().map(|(tail, entries)| (tail.dir.id.clone(), entries.clone())),
            tenants: self.sessions.tenants.iter().chain(configured).cloned().collect(),
            standings: self.standings(),
            dossier: self.study.as_ref().map(|study| study.dossier.clone()),
            audit: self.deeds.all.clone(),
            spent_today: Cost::total(today).filter(|_| self.has_history),
            problems: self
                .sessions
                .all_problems()
                .chain(&self.incidents.problems)
                .chain(&self.watch_missed)
                .chain(&self.servers.problems)
                .chain(&self.watcher.failure)
                .chain(&self.deeds.problem)
                .chain(&self.orphans)
                .cloned()
                .collect(),
            sessions,
        }
    }
}
