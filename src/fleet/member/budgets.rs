//! Shares the totals and extensions of the fleet's budgets with the other machines.
//!
//! A machine sends what has changed at once, and all its totals every few seconds. The others keep the highest that they
//! have heard, on their disks, so a lost or repeated message does no harm and NATS stores nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::config::Budget;
use crate::domain::budget::{Account, Bounds, Scope};
use crate::domain::id::MachineId;
use crate::domain::money::Usd;
use crate::fleet::link::Link;
use crate::fleet::{message, subject};
use crate::log::OrLog;
use crate::store::budgets::peers::{Peers, STALE_AFTER, Share};
use crate::store::budgets::{Access, Balances, Extension, Freshness, Tracker, incidents};
use crate::store::{Context, clock};

/// How often changes are sent, and those that came are written to the disk.
const PACE: Duration = Duration::from_millis(250);
const REPEAT_EVERY: Duration = Duration::from_secs(5);
/// The size of a share or an extension whose names have their greatest length.
const MAX_ITEM_BYTES: usize = 640;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Report {
    shares: Vec<Share>,
    extensions: Vec<Extension>,
    /// The sender has just joined or come back, and asks for all that the others know.
    asks_for_all: bool,
}

/// This machine's part in the fleet's budgets.
#[derive(Clone)]
pub struct SharedBudgets {
    machine: MachineId,
    exchange: Arc<Mutex<Exchange>>,
}

struct Exchange {
    machine: MachineId,
    context: Context,
    tracker: Tracker,
    peers: Peers,
    sent_shares: BTreeMap<(Account, Bounds), Usd>,
    sent_extensions: Vec<Extension>,
    /// `None` until everything has been sent on the present connection.
    repeated_at: Option<Instant>,
}

impl SharedBudgets {
    pub fn new(context: &Context, machine: &MachineId) -> SharedBudgets {
        let exchange = Exchange {
            machine: machine.clone(),
            context: context.clone(),
            tracker: Tracker::new(context, Access::Write),
            peers: Peers::read(&context.state).unwrap_or_default(),
            sent_shares: BTreeMap::new(),
            sent_extensions: Vec::new(),
            repeated_at: None,
        };
        SharedBudgets { machine: machine.clone(), exchange: Arc::new(Mutex::new(exchange)) }
    }

    /// Runs work on another thread, since reading the ledger may take long.
    async fn with<T: Send + 'static>(&self, work: impl FnOnce(&mut Exchange) -> T + Send + 'static) -> Option<T> {
        let exchange = self.exchange.clone();
        tokio::task::spawn_blocking(move || work(&mut exchange.lock())).await.ok()
    }

    /// Shares for ever. It uses no subject until the config has a fleet's budget, since a role may not allow them.
    pub async fn run(&self, link: &Link) {
        loop {
            if link.ensure_connected().is_ok() && self.with(|exchange| exchange.is_wanted()).await == Some(true) {
                let mut connection_events = link.connection_events();
                tokio::select! {
                    ended = self.share_while_heard(link) => ended.or_log("share the fleet's budgets"),
                    _ = connection_events.interruption(link) => {}
                }
            }
            tokio::time::sleep(PACE).await;
        }
    }

    /// Returns when this machine's own messages have stopped coming back.
    async fn share_while_heard(&self, link: &Link) -> anyhow::Result<()> {
        let mut messages = link.client.subscribe(subject::budgets_of(None)).await?;
        self.with(|exchange| exchange.repeated_at = None).await;
        let (mut reports, mut echoed_at) = (Vec::new(), Instant::now());
        while echoed_at.elapsed() < STALE_AFTER {
            self.exchange_with(link, std::mem::take(&mut reports)).await?;
            let deadline = tokio::time::Instant::now() + PACE;
            while let Ok(Some(received)) = tokio::time::timeout_at(deadline, messages.next()).await {
                let report = subject::sender_of_budgets(&received.subject).zip(message::decode(&received.payload).ok());
                if report.as_ref().is_some_and(|(sender, _)| *sender == self.machine) {
                    echoed_at = Instant::now();
                }
                reports.extend(report);
            }
        }
        Ok(())
    }

    /// Sends the last changes, for a machine that stops.
    pub async fn send_last(&self, link: &Link) -> anyhow::Result<()> {
        link.ensure_connected()?;
        self.exchange_with(link, Vec::new()).await
    }

    async fn exchange_with(&self, link: &Link, received: Vec<(MachineId, Report)>) -> anyhow::Result<()> {
        let Some(mut report) = self.with(|exchange| exchange.step(received)).await.flatten() else { return Ok(()) };
        let room = (link.client.max_payload() / MAX_ITEM_BYTES / 2).max(1);
        loop {
            let shares = report.shares.split_off(room.min(report.shares.len()));
            let extensions = report.extensions.split_off(room.min(report.extensions.len()));
            link.client.publish(subject::budgets_of(Some(&self.machine)), message::encode(&report)?.into()).await?;
            if shares.is_empty() && extensions.is_empty() {
                return Ok(());
            }
            report = Report { shares, extensions, asks_for_all: false };
        }
    }
}

/// The account's budget, if this machine's config shares it with the fleet.
fn shared_budget<'a>(balances: &Balances<'a>, account: &Account) -> Option<&'a Budget> {
    let mut shared = balances.config.budgets.iter().filter(|budget| budget.scope == Scope::Fleet);
    shared.find(|budget| budget.account(account.key.as_deref()) == *account)
}

impl Exchange {
    fn is_wanted(&self) -> bool {
        self.tracker.refresh(Freshness::Now);
        let has_shared = |it: &Balances<'_>| it.config.budgets.iter().any(|budget| budget.scope == Scope::Fleet);
        self.tracker.has_budgets() && self.tracker.look(has_shared)
    }

    /// Takes in the reports that came, and returns the one to send, if any.
    fn step(&mut self, received: Vec<(MachineId, Report)>) -> Option<Report> {
        self.is_wanted().then_some(())?;
        let is_asked = received.iter().any(|(sender, report)| report.asks_for_all && *sender != self.machine);
        self.receive(received);
        let asks_for_all = self.repeated_at.is_none();
        let repeats = is_asked || self.repeated_at.is_none_or(|at| at.elapsed() >= REPEAT_EVERY);
        if repeats {
            (self.sent_shares, self.sent_extensions, self.repeated_at) =
                (BTreeMap::new(), vec![], Some(Instant::now()));
        }
        let (mut shares, mut extensions) = self.own_figures();
        shares.retain(|it| self.sent_shares.insert((it.account.clone(), it.bounds), it.spent) != Some(it.spent));
        extensions.retain(|extension| !self.sent_extensions.contains(extension));
        self.sent_extensions.extend(extensions.iter().cloned());
        if is_asked || asks_for_all {
            // A machine that has stopped cannot answer, but its spending still counts.
            shares.extend(self.peers.shares().cloned());
        }
        (repeats || !shares.is_empty() || !extensions.is_empty()).then_some(Report { shares, extensions, asks_for_all })
    }

    fn receive(&mut self, received: Vec<(MachineId, Report)>) {
        let (now, mut has_changed) = (clock::now(), false);
        for (sender, Report { shares, extensions, .. }) in received {
            // Only its own message shows that this machine may both send and receive.
            if sender == self.machine {
                (self.peers.heard_at, has_changed) = (Some(now), true);
                continue;
            }
            for share in shares.into_iter().filter(|share| share.machine != self.machine && now < share.bounds.end) {
                has_changed |= self.peers.note(share);
            }
            for extension in extensions.into_iter().filter(|extension| extension.bounds.contains(now)) {
                self.take_up(extension).or_log("take up an extension from the fleet");
            }
        }
        if has_changed {
            self.peers.drop_ended(now);
            self.peers.write(&self.context.state).or_log("write the fleet's totals");
        }
    }

    /// Records another machine's extension, unless this machine has it or a later one.
    fn take_up(&self, extension: Extension) -> std::io::Result<()> {
        let (account, limit) = (&extension.account, extension.limit);
        let before = self.tracker.look(|balances| {
            let is_new =
                balances.extension(account).is_none_or(|known| (known.at, known.limit) < (extension.at, limit));
            let budget = shared_budget(balances, account).filter(|_| is_new)?;
            Some(Balances::alert(balances.view(budget, account.clone())))
        });
        let Some(before) = before else { return Ok(()) };
        self.tracker.extend(extension)?;
        self.tracker.refresh(Freshness::Now);
        incidents::resolve_extended(&self.context, &before, limit);
        Ok(())
    }

    fn own_figures(&self) -> (Vec<Share>, Vec<Extension>) {
        self.tracker.look(|balances| {
            let mut shares = Vec::new();
            for budget in balances.config.budgets.iter().filter(|budget| budget.scope == Scope::Fleet) {
                let bounds = balances.bounds(budget);
                for account in balances.accounts(budget) {
                    let spent = balances.spent_here(&account, bounds);
                    shares.extend((spent > Usd::ZERO).then(|| Share {
                        machine: self.machine.clone(),
                        account,
                        bounds,
                        spent,
                    }));
                }
            }
            (
                shares,
                balances.extensions().filter(|it| shared_budget(balances, &it.account).is_some()).cloned().collect(),
            )
        })
    }
}
