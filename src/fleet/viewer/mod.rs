//! A person's side of the fleet: the mirror of the bucket, and requests to machines.

mod acting;
mod advice;
mod asking;
mod everywhere;
mod following;
mod known;
mod live;
mod mirror;
mod orders;
mod purge;
mod reading;
mod recall;
mod retire;
mod selection;
mod tail;
mod usage;

use std::sync::Arc;

use anyhow::Context as _;
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;

use self::mirror::Mirror;
use self::recall::Recalled;
use super::link::Link;
use super::settings::{self, Settings};
use super::stored::StoredActions;
use super::subject::Person;
use crate::domain::time::Time;
use crate::domain::view::snapshot::Snapshot;
use crate::process;
use crate::store::{Context, clock};

/// How much of the bucket is mirrored.
#[derive(Clone, Copy, PartialEq)]
pub enum Following {
    /// Only the heartbeats, which are enough to reach each machine.
    Beats,
    Everything,
}

pub struct Fleet {
    shared: Arc<Shared>,
    following: Following,
    runtime: Runtime,
}

struct Shared {
    context: Context,
    person: Person,
    link: Link,
    is_read_only: bool,
    mirror: Mutex<Mirror>,
    /// Whoever needs both locks takes this one before the mirror.
    recalled: Mutex<Recalled>,
    stored: tokio::sync::Mutex<StoredActions>,
    /// A time on the server's clock, and when that was. Ages come from it, so this machine's clock may be wrong.
    clock: Mutex<(Time, Instant)>,
    changed: Notify,
}

impl Fleet {
    /// Returns once the mirror is complete, and keeps it so from then on.
    pub fn connect(context: &Context, following: Following, is_read_only: bool) -> anyhow::Result<Fleet> {
        tracing::debug!(is_read_only, "using the fleet backend");
        let settings = Settings::read(settings::section(&context.config)?)?;
        let own_name = || std::env::var("SUDO_USER").unwrap_or_else(|_| process::user().into());
        let person = Person::new(&settings.user.clone().unwrap_or_else(own_name));
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let shared = Arc::new(Shared {
            link: runtime.block_on(Link::connect(settings, person.inbox()))?,
            context: context.clone(),
            person,
            is_read_only,
            mirror: Mutex::default(),
            recalled: Mutex::default(),
            stored: tokio::sync::Mutex::default(),
            clock: Mutex::new((clock::now(), Instant::now())),
            changed: Notify::new(),
        });
        let (loads, mut loaded) = mpsc::channel(1);
        runtime.spawn(shared.clone().keep_mirror(following, loads));
        loaded.blocking_recv().context("cannot read the fleet")??;
        if following == Following::Everything {
            runtime.block_on(shared.recall_machines());
        }
        Ok(Fleet { shared, following, runtime })
    }

    pub fn context(&self) -> &Context {
        &self.shared.context
    }

    pub fn snapshot(&self) -> Snapshot {
        self.shared.snapshot()
    }

    /// A snapshot with the summaries. If only heartbeats are followed, it connects again to read them.
    pub fn whole_snapshot(&self) -> anyhow::Result<Snapshot> {
        match self.following {
            Following::Everything => Ok(self.snapshot()),
            Following::Beats => Ok(Fleet::connect(self.context(), Following::Everything, true)?.snapshot()),
        }
    }
}

impl Shared {
    fn now(&self) -> Time {
        let (then, at) = *self.clock.lock();
        then + at.elapsed()
    }

    fn snapshot(&self) -> Snapshot {
        let now = self.now();
        let mut snapshot = self.mirror.lock().snapshot(now, clock::midnight(now));
        snapshot.problems.extend(self.recalled.lock().problems());
        Snapshot { utc_offset: clock::utc_offset(now), user: self.person.name().to_string(), ..snapshot }
    }

    /// Each reason why the fleet may have machines that are not known here.
    fn doubts(&self) -> Vec<String> {
        self.recalled.lock().doubts()
    }
}
