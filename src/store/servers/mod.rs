//! What outlasts a session about each server: its health, and the baseline of its tools.

mod shared;

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub use self::shared::Shared;
use super::{Context, StateDir, clock, cures, files};
use crate::domain::event::contract::{self, Change};
use crate::domain::event::detection::Detection;
use crate::domain::event::group::Account;
use crate::domain::event::health::{Headroom, Health};
use crate::domain::id::{Fingerprint, Name};
use crate::log::OrLog;
use crate::wire::rate_headers::RateHeaders;
use crate::wire::redact::is_secret_key;
use crate::wire::schema::{Baseline, Capabilities, Tools};

const HEALTH: &str = ".health.json";
const TOOLS: &str = ".tools.json";
/// The most health files, and the most baselines, for one server name. Short-lived tokens and scratch folders would
/// otherwise pile them up.
const MAX_FILES: usize = 256;
/// The shortest time between two saves of a headroom that is not low.
const HEADROOM_PACE: Duration = Duration::from_secs(1);

/// What tells servers of one name apart, unless the config declares that name.
#[derive(Clone, Copy, Debug, Default)]
pub struct Source {
    /// The fingerprint of its URL, or of the program that its command runs.
    pub program: Fingerprint,
    /// The fingerprint of the folder that it runs in. Projects have their own baselines, but share a rate limit.
    pub place: Fingerprint,
}

/// One server, as callers with one credential see it.
pub struct Server {
    pub health: Shared<Health>,
    pub baseline: Shared<Baseline>,
    pub account: Account,
    source: Fingerprint,
}

impl Server {
    pub fn open(context: &Context, name: &Name, source: Source, credential: Fingerprint) -> Server {
        let source = if context.config.servers.contains_key(name) { Source::default() } else { source };
        let account = source.program.and(credential);
        let [health, baseline] = [(account, HEALTH), (account.and(source.place), TOOLS)].map(|(id, ending)| {
            let path = folder(&context.state).join(format!("{}{:016x}{ending}", stem(name), id.0));
            if !path.exists() {
                make_room(&context.state, name, ending);
            }
            path
        });
        Server {
            health: Shared::new(health, Health { server: name.clone(), ..Health::default() }),
            baseline: Shared::new(baseline, Baseline::of(name)),
            account: Account { address: source.program.and(Fingerprint::of(name)), credential },
            source: source.program.and(source.place),
        }
    }

    /// Records a complete tool list. The first one becomes the accepted baseline.
    pub fn observe(&mut self, tools: &Tools, client: &Capabilities) -> io::Result<()> {
        self.baseline.update(|baseline| {
            baseline.source = Some(self.source);
            baseline.observe(tools, client, clock::now());
        })
    }

    /// How the tool list of a new credential, such as a rotated key, differs from the latest baseline of another. Call
    /// it before [`Server::observe`].
    pub fn drift_with_new_credential(
        &mut self,
        context: &Context,
        tools: &Tools,
        client: &Capabilities,
    ) -> Option<Detection> {
        let name = Some(self.baseline.get()).filter(|own| own.accepted_at.is_none())?.server.clone();
        let is_declared = context.config.servers.contains_key(&name);
        let mut paths = paths(&context.state, &stem(&name), TOOLS).ok()?;
        paths.sort_by_cached_key(|path| written(path));
        let mut others = paths.iter().rev().filter_map(|path| files::read_json::<Baseline>(path).ok());
        let last = others.find(|other| other.source.map_or(is_declared, |source| source == self.source))?;
        contract::drift_with_new_credential(&name, &compare(context, &last, tools, client))
    }

    /// Records the headroom that an HTTP reply states. A reply with nothing new costs no system call.
    pub fn heard_http<'a>(&mut self, headers: impl IntoIterator<Item = (&'a str, &'a str)>) {
        let Some(new) = RateHeaders::read(headers, clock::now()).headroom else { return };
        let is_stale =
            |known: Headroom| new.seen_at.since(known.seen_at) >= HEADROOM_PACE || new.is_low() || known.is_low();
        if self.health.cached().headroom.is_none_or(is_stale) {
            self.health.update(|health| health.headroom = Some(new)).or_log("save a server's headroom");
        }
    }
}

/// A fingerprint of the secrets among a server's headers or variables, in any order. Zero when there are none.
pub fn credential<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Fingerprint {
    let secrets = pairs.into_iter().filter(|(name, _)| is_secret_key(name));
    Fingerprint(secrets.fold(0, |sum, (_, value)| sum.wrapping_add(Fingerprint::of(value).0)))
}

pub fn folder(state: &StateDir) -> PathBuf {
    state.path().join("servers")
}

/// The start of a server's file names. It is a hash, since a server's name may hold any character.
fn stem(name: &str) -> String {
    format!("{:016x}-", Fingerprint::of(name).0)
}

fn paths(state: &StateDir, start: &str, ending: &str) -> io::Result<Vec<PathBuf>> {
    let mut names = files::names(&folder(state))?;
    names.retain(|name| name.starts_with(start) && name.ends_with(ending));
    names.sort();
    Ok(names.iter().map(|name| folder(state).join(name)).collect())
}

pub fn health_files(state: &StateDir) -> io::Result<Vec<PathBuf>> {
    paths(state, "", HEALTH)
}

pub fn baseline_files(state: &StateDir) -> io::Result<Vec<PathBuf>> {
    paths(state, "", TOOLS)
}

/// The baselines of all servers with this name, for all credentials.
pub fn baselines(state: &StateDir, name: &Name) -> io::Result<Vec<Shared<Baseline>>> {
    Ok(paths(state, &stem(name), TOOLS)?.into_iter().map(|path| Shared::new(path, Baseline::of(name))).collect())
}

/// Resolves the incidents of the server's breaking drift, if none of its baselines has any left.
pub fn resolve_cured_drift(context: &Context, name: &Name) {
    cures::after_tool_list(context, name, || {
        let Ok(mut baselines) = baselines(&context.state, name) else { return true };
        baselines.iter_mut().flat_map(|file| drift(context, file.get())).any(|change| change.is_breaking())
    });
}

/// How the tool list seen last differs from the accepted one.
pub fn drift(context: &Context, baseline: &Baseline) -> Vec<Change> {
    compare(context, baseline, &baseline.seen, &baseline.seen_by)
}

pub fn compare(context: &Context, baseline: &Baseline, tools: &Tools, client: &Capabilities) -> Vec<Change> {
    let dynamic = &context.config.server(&baseline.server).dynamic_tools;
    baseline.compare(tools, client, |tool| dynamic.matches(&baseline.server, tool))
}

fn written(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

fn make_room(state: &StateDir, name: &str, ending: &str) {
    let paths = paths(state, &stem(name), ending).unwrap_or_default();
    if paths.len() >= MAX_FILES
        && let Some(oldest) = paths.iter().min_by_key(|path| written(path))
    {
        std::fs::remove_file(oldest).or_log("remove a server's oldest file");
    }
}
