//! One process's view of the budgets. It follows the ledger, the fleet's totals and the config as they change.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::balances::Balances;
use super::charge::Charge;
use super::ledger::{self, Access, Entry, Extension};
use super::peers::{self, Peers};
use super::reader::{Reader, Stamp, stamp};
use super::totals::Grouping;
use crate::domain::budget::Scope;
use crate::domain::time::Time;
use crate::store::clock::{self, Recency};
use crate::store::{Context, StateDir};

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    /// The files were looked at within `clock::FRESH_FOR`, so that a burst of calls shares one look.
    Recent,
    Now,
}

pub struct Tracker {
    state: StateDir,
    config_path: Option<PathBuf>,
    access: Access,
    has_budgets: AtomicBool,
    inner: Mutex<Inner>,
}

struct Inner {
    context: Context,
    config_stamp: Option<Stamp>,
    /// `None` until someone asks for a total.
    reader: Option<Reader>,
    peers: Peers,
    peers_stamp: Stamp,
    recency: Recency,
    /// The minute of the last look. Every window starts on a whole minute.
    minute: i64,
    /// It grows whenever a balance may have changed.
    version: u64,
}

impl Tracker {
    pub fn new(context: &Context, access: Access) -> Tracker {
        Tracker {
            state: context.state.clone(),
            config_path: context.config_location(),
            access,
            has_budgets: (!context.config.budgets.is_empty()).into(),
            inner: Mutex::new(Inner {
                context: context.clone(),
                config_stamp: None,
                reader: None,
                peers: Peers::default(),
                peers_stamp: None,
                recency: Recency::default(),
                minute: 0,
                version: 0,
            }),
        }
    }

    /// The tracker that all of this process's sessions share.
    pub fn shared(context: &Context) -> Arc<Tracker> {
        static ALL: Mutex<Vec<Arc<Tracker>>> = Mutex::new(Vec::new());
        let (mut all, config_path) = (ALL.lock(), context.config_location());
        let known = all.iter().find(|known| known.state == context.state && known.config_path == config_path).cloned();
        known.unwrap_or_else(|| {
            let tracker = Arc::new(Tracker::new(context, Access::Write));
            all.push(tracker.clone());
            tracker
        })
    }

    /// Whether the config had a budget when it was last looked at.
    pub fn has_budgets(&self) -> bool {
        self.has_budgets.load(Ordering::Relaxed)
    }

    /// Looks for changes, and returns a number that is the same for as long as every balance is.
    pub fn refresh(&self, freshness: Freshness) -> u64 {
        let inner = &mut *self.inner.lock();
        if inner.recency.is_due() || freshness == Freshness::Now {
            let now = clock::now();
            let is_edited = self.reload_config(inner);
            let is_new_minute = std::mem::replace(&mut inner.minute, now.0 / 60_000) != inner.minute;
            if is_edited || is_new_minute {
                let grouping = Grouping::of(&inner.context.config, now);
                inner.reader.take_if(|reader| reader.totals.grouping != grouping);
            }
            let has_new_lines = inner.reader.as_mut().is_some_and(|reader| {
                reader.write_again();
                reader.refresh(now)
            });
            if let Some(reader) = inner.reader.as_mut().filter(|_| is_new_minute) {
                reader.totals.abridge(now);
            }
            let has_fleet_news = self.reload_peers(inner);
            inner.version += u64::from(is_edited || is_new_minute || has_new_lines || has_fleet_news);
        }
        inner.version
    }

    /// Loads an edited config, and returns whether there was one. A broken one leaves the last good one in force.
    fn reload_config(&self, inner: &mut Inner) -> bool {
        let Some(stamp) = self.config_path.as_deref().map(stamp) else { return false };
        if inner.config_stamp.replace(stamp) == Some(stamp) {
            return false;
        }
        let Ok(context) = inner.context.reload() else { return false };
        self.has_budgets.store(!context.config.budgets.is_empty(), Ordering::Relaxed);
        inner.context = context;
        true
    }

    /// Reads the fleet's totals if they have changed. If their file is lost, those in memory stay in force.
    fn reload_peers(&self, inner: &mut Inner) -> bool {
        if !inner.context.config.budgets.iter().any(|budget| budget.scope == Scope::Fleet) {
            return false;
        }
        let stamp = stamp(&peers::path(&self.state));
        let has_changed = std::mem::replace(&mut inner.peers_stamp, stamp) != stamp;
        if let Some(peers) = has_changed.then(|| Peers::read(&self.state)).flatten() {
            inner.peers = peers;
        }
        has_changed
    }

    /// Shows the balances as of the last `refresh`. The first call reads the ledger.
    pub fn look<T>(&self, look: impl FnOnce(&Balances<'_>) -> T) -> T {
        let (Inner { context, reader, peers, .. }, now): (&mut Inner, Time) = (&mut self.inner.lock(), clock::now());
        let config = &*context.config;
        let reader =
            reader.get_or_insert_with(|| Reader::open(&self.state, Grouping::of(config, now), self.access, now));
        look(&Balances { config, now, totals: &reader.totals, peers, problem: reader.problem.as_deref() })
    }

    /// Appends a charge, whether or not a budget is set, since one may be added later in the window.
    pub fn charge(&self, charge: Charge) {
        let written = ledger::append(&self.state, &[Entry::Charge(charge.clone())]);
        let inner = &mut *self.inner.lock();
        match (written, &mut inner.reader) {
            (Ok(()), _) => {}
            (Err(error), Some(reader)) => {
                reader.count_unwritten(charge, &error);
                inner.version += 1;
            }
            (Err(error), None) => tracing::debug!(%error, "cannot write the ledger"),
        }
    }

    /// Saves the totals for other processes, if that is due. Call it after a charge and a `refresh`.
    pub fn save(&self) {
        if let Some(reader) = &mut self.inner.lock().reader {
            reader.save_if_due(true);
        }
    }

    pub fn extend(&self, extension: Extension) -> io::Result<()> {
        ledger::append(&self.state, &[Entry::Extension(extension)])
    }
}
