//! The servers view, from the sessions' counts and the files that taps and pre-flights keep.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::domain::event::contract::{self, Change};
use crate::domain::event::health::Health;
use crate::domain::id::Name;
use crate::domain::state::servers::ServerUse;
use crate::domain::time::Time;
use crate::domain::view::servers::ServerView;
use crate::domain::view::summary::Summary;
use crate::store::Context;
use crate::store::servers::{self, Shared};
use crate::wire::schema::Baseline;

const WINDOW: Duration = Duration::from_secs(24 * 3600);

/// Keeps the servers view up to date. A file is parsed, and a baseline compared, only when it has changed.
#[derive(Default)]
pub struct Servers {
    health: BTreeMap<PathBuf, Shared<Health>>,
    baselines: BTreeMap<PathBuf, (Shared<Baseline>, Vec<Change>)>,
    /// The use by past sessions, with a stamp of those sessions and the minute. Summing thousands is slow, so it is
    /// done only when the stamp changes.
    past: ((usize, i64), BTreeMap<Name, ServerUse>),
    /// The servers, failing ones first.
    pub all: Arc<Vec<ServerView>>,
    pub problems: Vec<String>,
}

impl Servers {
    /// Rebuilds the view. `sessions` must be ranked, so that the live ones come first.
    pub fn refresh(&mut self, context: &Context, sessions: &[Arc<Summary>], now: Time) {
        self.problems = self.read(context).err().iter().map(io::Error::to_string).collect();
        let damage =
            self.health.values().map(|file| &file.damage).chain(self.baselines.values().map(|(file, _)| &file.damage));
        self.problems.extend(damage.flatten().cloned());

        let mut views = BTreeMap::new();
        for (name, settings) in &context.config.servers {
            view_of(&mut views, name).can_preflight = settings.is_reachable();
        }
        let (live, past) = sessions.split_at(sessions.partition_point(|session| session.is_live));
        let stamp = (past.iter().fold(0_usize, |sum, it| sum.wrapping_add(Arc::as_ptr(it).addr())), now.0 / 60_000);
        if std::mem::replace(&mut self.past.0, stamp) != stamp {
            self.past.1 = use_by_server(past, now);
        }
        for (name, used) in self.past.1.iter().chain(&use_by_server(live, now)) {
            view_of(&mut views, name).used.add(used);
        }
        let mut health: Vec<&Health> = self.health.values().map(Shared::cached).collect();
        health.sort_by_key(|health| health.last_heard());
        for health in health {
            add_health(view_of(&mut views, &health.server), health, now);
        }
        for (file, changes) in self.baselines.values() {
            view_of(&mut views, &file.cached().server).drift.extend(changes.iter().cloned());
        }

        let mut views: Vec<ServerView> = views.into_values().filter(|view| !view.name.is_empty()).collect();
        for view in &mut views {
            let (blocked, version) = (&context.config.server(&view.name).blocked_versions, view.version.as_deref());
            let package = context.config.server(&view.name).package();
            let named = package.as_ref().and_then(|package| package.version.as_deref());
            view.is_version_blocked = contract::blocked_version(&view.name, blocked, [version, named]).is_some();
            view.drift.sort();
            view.drift.dedup();
        }
        views.sort_by_key(ServerView::rank);
        if *self.all != views {
            self.all = Arc::new(views);
        }
    }

    fn read(&mut self, context: &Context) -> io::Result<()> {
        let (mut health, mut baselines) = (std::mem::take(&mut self.health), std::mem::take(&mut self.baselines));
        for path in servers::health_files(&context.state)? {
            let mut file = health.remove(&path).unwrap_or_else(|| Shared::new(path.clone(), Health::default()));
            file.refresh();
            self.health.insert(path, file);
        }
        for path in servers::baseline_files(&context.state)? {
            let unread = || (Shared::new(path.clone(), Baseline::default()), Vec::new());
            let (mut file, mut changes) = baselines.remove(&path).unwrap_or_else(unread);
            if file.refresh() {
                changes = servers::drift(context, file.cached());
            }
            self.baselines.insert(path, (file, changes));
        }
        Ok(())
    }
}

fn use_by_server(sessions: &[Arc<Summary>], now: Time) -> BTreeMap<Name, ServerUse> {
    let mut all = BTreeMap::<Name, ServerUse>::new();
    let recent = sessions.iter().filter(|session| now.since(session.active_at) < WINDOW);
    for (name, used) in recent.flat_map(|session| &session.server_use) {
        all.entry(name.clone()).or_default().add(used);
    }
    all
}

fn view_of<'a>(views: &'a mut BTreeMap<Name, ServerView>, name: &Name) -> &'a mut ServerView {
    views.entry(name.clone()).or_insert_with(|| ServerView { name: name.clone(), ..ServerView::default() })
}

/// Adds one credential's health. The latest used is added last, so a key that was replaced no longer shows as failing.
fn add_health(view: &mut ServerView, health: &Health, now: Time) {
    view.version = health.version.clone().or(view.version.take());
    view.protocol = health.protocol.clone().or(view.protocol.take());
    view.auth_ok_at = view.auth_ok_at.max(health.auth_ok_at);
    view.auth_failing_since = health.auth_failure.as_ref().map(|failure| failure.since);
    view.headroom = view.headroom.into_iter().chain(health.current_headroom(now)).min_by_key(|left| left.remaining);
    view.backoff_until = view.backoff_until.max(health.pause_left(now, Duration::ZERO).map(|left| now + left));
}
