//! This machine as a member of the fleet: it publishes summaries, and answers requests.

mod budgets;
mod catch_up;
mod orders;
mod peers;
mod publisher;
mod query_handler;
mod responder;
mod values;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use self::budgets::SharedBudgets;
use self::publisher::Publisher;
use super::link::{Link, RETRY};
use super::memory::Memory;
use super::message::fresh_id;
use super::settings::Settings;
use super::subject;
use crate::config::{self, ConfigError};
use crate::domain::id::{MachineId, Name};
use crate::domain::time::Time;
use crate::domain::view::snapshot::Snapshot;
use crate::log::OrLog;
use crate::process;
use crate::store::{Context, clock};

const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Member {
    /// The context at the start, which decides how the member connects.
    context: Context,
    /// The context with the last config that loaded.
    latest: Mutex<Context>,
    memory: Mutex<Memory>,
    machine: MachineId,
    instance: Name,
    started_at: Time,
    snapshots: watch::Receiver<Arc<Snapshot>>,
    pub health: Health,
}

#[derive(Default)]
pub struct Health {
    /// The bucket has all that this machine knows.
    pub is_current: AtomicBool,
    pub malformed: AtomicU64,
    pub newer: AtomicU64,
    /// An older `watch` has this name, so this one neither publishes nor answers.
    is_yielding: AtomicBool,
    trouble: Mutex<Option<String>>,
    /// Why the fleet's stored orders and silences cannot be read.
    stored_problem: Mutex<Option<String>>,
}

impl Health {
    fn report(&self, trouble: Option<String>) {
        self.is_current.store(trouble.is_none(), Ordering::Relaxed);
        *self.trouble.lock() = trouble;
    }
}

fn takes_actions(context: &Context) -> bool {
    context.config.fleet.as_ref().is_some_and(|fleet| fleet.remote_actions)
}

impl Member {
    /// `None` when the config names no fleet. It connects to nothing yet.
    pub fn configure(
        context: &Context,
        snapshots: watch::Receiver<Arc<Snapshot>>,
    ) -> Result<Option<Member>, ConfigError> {
        let Some(config) = &context.config.fleet else { return Ok(None) };
        Settings::read(config)?;
        let machine = process::machine().parse();
        let mut memory = Memory::default();
        memory.sync(context, false);
        Ok(Some(Member {
            context: context.clone(),
            latest: Mutex::new(context.clone()),
            machine: machine.map_err(|error| ConfigError::new(format_args!("{error}; set machine in [fleet]")))?,
            memory: Mutex::new(memory),
            instance: fresh_id(),
            started_at: clock::now(),
            snapshots,
            health: Health::default(),
        }))
    }

    /// Whether this machine is in the fleet, as a message. `None` until it has tried to join.
    pub fn standing(&self) -> Option<String> {
        match &*self.health.trouble.lock() {
            Some(trouble) => Some(format!("out of the fleet, but the guards still work: {trouble}")),
            None => self.health.is_current.load(Ordering::Relaxed).then(|| format!("in the fleet as {}", self.machine)),
        }
    }

    /// The context with the config as it is now. If that is broken: the last good one, and the error.
    fn current(&self) -> (Context, Option<ConfigError>) {
        let mut latest = self.latest.lock();
        let error = latest.reload().map(|context| *latest = context).err();
        (latest.clone(), error)
    }

    async fn connect(&self, config: &config::Fleet) -> anyhow::Result<Link> {
        Link::connect(Settings::read(config)?, subject::inbox_of(&self.machine)).await
    }

    /// Publishes and answers, through any outage. Once `stop` is ready, it lets running actions finish, and tells the
    /// fleet that it has stopped.
    pub async fn run(self: Arc<Self>, stop: impl Future) {
        let Some(config) = &self.context.config.fleet else { return };
        let first_link = async {
            loop {
                match self.connect(config).await {
                    Ok(link) => return link,
                    Err(error) => self.health.report(Some(format!("{error:#}"))),
                }
                tokio::time::sleep(RETRY).await;
            }
        };
        tokio::pin!(stop);
        let link = tokio::select! {
            link = first_link => link,
            _ = &mut stop => return,
        };
        let budgets = SharedBudgets::new(&self.context, &self.machine);
        let (mut publisher, mut jobs) = (Publisher::new(&self, config, &link), tokio::task::JoinSet::new());
        tokio::select! {
            // The responder must subscribe before the first heartbeat invites requests.
            biased;
            _ = &mut stop => {}
            error = responder::serve(&self, &link, &mut jobs) => self.health.report(Some(format!("{error:#}"))),
            () = publisher.run() => {}
            () = self.remember_peers(&link) => {}
            () = self.follow_stored_actions(&link, config.heartbeat()) => {}
            () = budgets.run(&link) => {}
        }
        while jobs.join_next().await.is_some() {}
        let leave = async {
            budgets.send_last(&link).await.or_log("share the budgets' last totals");
            publisher.announce_stop().await.or_log("tell the fleet that this machine stops");
            link.client.flush().await.or_log("send the last messages to NATS");
        };
        tokio::time::timeout(LEAVE_TIMEOUT, leave).await.or_log("leave the fleet in time");
    }
}
