//! The console's feed: a thread that turns file changes into snapshots.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use notify::RecursiveMode;
use parking_lot::Mutex;

use super::audited_actions::AuditedActions;
use super::budgets::Budgets;
use super::detail::DetailCache;
use super::incidents::Incidents;
use super::jobs;
use super::servers::Servers;
use super::sessions::Sessions;
use super::traffic::Latest;
use super::usage::UsageTracker;
use super::watcher::{Changes, Mailbox, Watcher};
use crate::domain::id::SessionId;
use crate::domain::time::Time;
use crate::domain::view::cost::Cost;
use crate::domain::view::jobs::JobView;
use crate::domain::view::order::Order;
use crate::domain::view::snapshot::{Snapshot, ViewRequest};
use crate::process;
use crate::store::budgets::Access;
use crate::store::config_change;
use crate::store::retention;
use crate::store::tenants::{self, Retired};
use crate::store::upkeep::Upkeep;
use crate::store::{Context, clock, descendants, orders, watch};

/// The shortest time between two snapshots, so that a burst of changes makes one.
const PACE: Duration = Duration::from_millis(25);
const HISTORY_SLICE: Duration = Duration::from_millis(50);

/// Who reads a feed, which decides what the feed may write and show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// The feed writes nothing.
    Viewer,
    /// The feed also files the incidents of observed sessions, since no tap is there to file them.
    Operator,
    /// As for an operator, but its summaries quote no payload, since they may leave the machine.
    Watch,
}

#[derive(Default)]
struct Controls {
    view_request: Mutex<ViewRequest>,
    is_stopped: AtomicBool,
    mailbox: Mailbox,
}

/// A running feed, which stops when this is dropped.
pub struct Live(Arc<Controls>);

impl Live {
    /// Starts the feed. It calls back when something has changed, and once a second for the clock.
    pub fn start(context: &Context, audience: Audience, on_snapshot: impl Fn(Snapshot) + Send + 'static) -> Live {
        let controls = Arc::new(Controls::default());
        let (context, shared) = (context.clone(), controls.clone());
        std::thread::spawn(move || Feed::open(context, audience, &shared.mailbox).run(&shared, on_snapshot));
        Live(controls)
    }

    pub fn want(&self, view_request: ViewRequest) {
        *self.0.view_request.lock() = view_request;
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
    jobs: Arc<Vec<JobView>>,
    reports_missed_jobs: bool,
    /// Absent for a `watch` that no fleet can ask for it.
    usage: Option<UsageTracker>,
    budgets: Budgets,
    audited_actions: AuditedActions,
    retired: Retired,
    /// The standing orders, or why they cannot be read.
    orders: Result<Vec<Order>, String>,
    /// Absent for a viewer.
    upkeep: Option<Upkeep>,
    removed_through: Option<Time>,
    detail_cache: Option<DetailCache>,
    orphans: Option<String>,
    full_disk: Option<String>,
    traffic: Option<Latest>,
}

impl Feed {
    fn open(context: Context, audience: Audience, mailbox: &Mailbox) -> Feed {
        let mut sessions = Sessions::new(context.state.clone(), &context.config);
        sessions.files_incidents = (audience != Audience::Viewer).then(|| context.clone());
        sessions.quotes_payloads = audience != Audience::Watch;
        sessions.find_live(clock::now());
        let mut usage = (audience != Audience::Watch || context.config.fleet.is_some()).then(UsageTracker::default);
        usage.iter_mut().filter(|_| audience == Audience::Watch).for_each(UsageTracker::keep_groups);
        Feed {
            user: process::user().into(),
            watcher: Watcher::new(mailbox.clone()),
            watched_sessions: BTreeSet::new(),
            sessions,
            has_history: false,
            watch_missed: None,
            incidents: Incidents::open(&context),
            servers: Servers::default(),
            jobs: Arc::default(),
            reports_missed_jobs: audience == Audience::Watch,
            usage,
            budgets: Budgets::new(&context, if audience == Audience::Viewer { Access::Read } else { Access::Write }),
            audited_actions: AuditedActions::default(),
            retired: Retired::default(),
            orders: Ok(Vec::new()),
            upkeep: (audience != Audience::Viewer).then(Upkeep::default),
            removed_through: None,
            detail_cache: None,
            orphans: None,
            full_disk: None,
            traffic: None,
            context,
        }
    }

    fn run(mut self, controls: &Controls, on_snapshot: impl Fn(Snapshot)) {
        let (mut ticked_at, mut last_page) = (clock::now(), None);
        let mut sent = self.snapshot(ticked_at);
        on_snapshot(sent.clone());
        self.watch_folders();
        self.read_actions();
        while !controls.is_stopped.load(Ordering::Acquire) {
            self.watch_sessions();
            let until_next_second = Duration::from_millis(1000 - clock::now().0.rem_euclid(1000).unsigned_abs());
            let has_read_all = self.has_history && !self.usage.as_ref().is_some_and(UsageTracker::is_behind);
            let changes = controls.mailbox.wait(if has_read_all { until_next_second } else { Duration::ZERO });
            let now = clock::now();
            self.apply(&changes, now);
            if now.0 / 1000 != std::mem::replace(&mut ticked_at, now).0 / 1000 {
                self.tick(now);
            }
            let ViewRequest { session, wants_detail, wants_groups, .. } = controls.view_request.lock().clone();
            let page = session.clone().filter(|_| wants_detail);
            // Someone waits for a page that was just opened, so it is read before any more of the past.
            if page.is_none() || page == last_page {
                self.read_past(wants_groups, now);
            }
            let (traffic, detail_cache) = (self.traffic.take(), self.detail_cache.take());
            self.traffic = session.as_ref().and_then(|id| Latest::of(id, &self.sessions, traffic).ok());
            self.detail_cache = page.as_ref().and_then(|id| DetailCache::of(id, &self.sessions, detail_cache));
            last_page = page;
            let snapshot = self.snapshot(now);
            if !snapshot.looks_like(&sent) {
                sent = snapshot;
                on_snapshot(sent.clone());
            }
            let is_opening_page = !wants_detail && controls.view_request.lock().wants_detail;
            if !is_opening_page {
                std::thread::sleep(PACE);
            }
        }
    }

    /// Reads one more slice of the past sessions, or of the usage for the charts.
    fn read_past(&mut self, wants_groups: bool, now: Time) {
        let had_history = std::mem::replace(&mut self.has_history, self.sessions.read_history(HISTORY_SLICE, now));
        if !had_history {
            self.refresh_jobs(now);
        }
        if let Some(usage) = self.usage.as_mut().filter(|_| self.has_history) {
            if wants_groups {
                usage.keep_groups();
            }
            usage.update(&mut self.sessions, self.removed_through, HISTORY_SLICE, now);
        }
    }

    /// Watches the folders that exist. It is called again and again, since any of them may appear later.
    fn watch_folders(&mut self) {
        let state = &self.context.state;
        for folder in [state.path().to_owned(), state.live(), state.sessions()] {
            self.watcher.watch(folder, RecursiveMode::NonRecursive);
        }
        for folder in self.incidents.folders.iter().cloned().chain(self.sessions.transcripts.index.folders()) {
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
        for path in &changes.paths {
            self.sessions.transcripts.index.notice(path);
        }
        let is_incident = |path: &Path| self.incidents.folders.iter().any(|folder| path.starts_with(folder));
        if changes.is_incomplete {
            self.incidents.refresh();
        } else if changes.paths.iter().any(|path| is_incident(path)) {
            self.watch_folders();
            self.incidents.refresh_paths(&changes.paths);
        }
    }

    /// Reads the audit log, and also the purges, orders, silences and removals, which always come with an audit entry.
    fn read_actions(&mut self) {
        let known = self.audited_actions.all.clone();
        self.audited_actions.refresh(&self.context.state.audit_log());
        // A past session's folder is not watched, so this is how its kill or its recovery is noticed.
        if self.has_history && !Arc::ptr_eq(&known, &self.audited_actions.all) {
            let same =
                known.iter().zip(self.audited_actions.all.iter()).take_while(|(before, now)| before == now).count();
            let targets: BTreeSet<SessionId> =
                self.audited_actions.all[same..].iter().filter_map(|it| it.target.parse().ok()).collect();
            for id in &targets {
                self.sessions.refresh(id, clock::now());
            }
        }
        self.incidents.refresh_silences();
        self.retired.refresh(&self.context.state);
        self.sessions.read_purges(clock::now());
        self.orders = orders::all(&self.context.state).map_err(|error| error.to_string());
        self.removed_through = retention::removed_through(&self.context.state);
    }

    /// Before the whole history is read, a job would seem to lack its last success.
    fn refresh_jobs(&mut self, now: Time) {
        if self.has_history {
            self.jobs = jobs::views(&self.context, self.sessions.ranked(), now).into();
            if self.reports_missed_jobs {
                jobs::report_missed(&self.context, &self.jobs, now);
            }
        }
    }

    /// Loads an edited config, which decides what tenants, servers and incidents there are to act on.
    fn reload_config(&mut self) {
        let is_edited = |now: &Context| now.config_fingerprint() != self.context.config_fingerprint();
        let Some(context) = self.context.reload().ok().filter(is_edited) else { return };
        if self.upkeep.is_some() {
            config_change::adopt(&context);
        }
        self.incidents = Incidents::open(&context);
        if let Some(before) = &mut self.sessions.files_incidents {
            *before = context.clone();
        }
        self.context = context;
    }

    fn tick(&mut self, now: Time) {
        self.reload_config();
        self.read_actions();
        if let Some(upkeep) = &mut self.upkeep {
            upkeep.tick(&self.context);
        }
        self.watch_missed =
            watch::missed(&self.context).map(|missed| format!("mcpops watch is not running, so {missed}"));
        self.full_disk = self.context.state.full_disk_warning();
        self.orphans = descendants::orphans_in_words(&self.context.state)
            .map(|words| format!("{words}; see and end them with `mcpops kill --orphans`"));
        self.watch_folders();
        if self.watcher.failure().is_some() {
            self.sessions.rescan(now);
            self.incidents.refresh();
        } else {
            self.sessions.tick(now);
            self.incidents.refresh_if_due();
        }
        self.servers.refresh(&self.context, self.sessions.ranked(), now);
        self.refresh_jobs(now);
        self.budgets.refresh(&self.context, self.sessions.ranked());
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
            silences: self.incidents.silences.active.clone(),
            servers: self.servers.all.clone(),
            jobs: self.jobs.clone(),
            budgets: self.budgets.all.clone(),
            traffic: self.traffic.as_ref().map(|latest| (latest.session().clone(), latest.entries.clone())),
            tenants: self.sessions.tenants.iter().chain(configured).cloned().collect(),
            standings: tenants::standings(&self.context.config, &self.retired.all),
            orders: self.orders.clone().unwrap_or_default(),
            detail: self.detail_cache.as_ref().map(|detail_cache| detail_cache.detail.clone()),
            audit: self.audited_actions.all.clone(),
            spent_today: Cost::total(today).filter(|_| self.has_history && self.removed_through < Some(midnight)),
            usage: self.usage.as_ref().and_then(|usage| usage.published.clone()),
            problems: self
                .sessions
                .all_problems()
                .chain(&self.incidents.problems)
                .chain(&self.incidents.silences.problems)
                .chain(&self.watch_missed)
                .chain(&self.servers.problems)
                .chain(&self.budgets.problems)
                .chain(self.watcher.failure())
                .chain(&self.audited_actions.problem)
                .chain(self.orders.as_ref().err())
                .chain(&self.orphans)
                .chain(&self.full_disk)
                .cloned()
                .collect(),
            sessions,
            machines: None,
        }
    }
}
