//! What the screens and reports see: plain values, with no file or clock behind them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::audit::AuditedAction;
use super::buckets::Zone;
use super::budget::BudgetView;
use super::cost::Cost;
use super::detail::SessionDetail;
use super::incident::Incident;
use super::jobs::JobView;
use super::machine::Machine;
use super::order::Order;
use super::servers::ServerView;
use super::silence::Silence;
use super::standing::Standing;
use super::summary::Summary;
use super::traffic::Entry;
use super::usage::Usage;
use crate::domain::id::{Fingerprint, MachineId, RunId, SessionId, TenantId};
use crate::domain::time::Time;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    pub now: Time,
    /// Seconds east of UTC.
    pub utc_offset: i32,
    /// Whose state this is, and where it was read.
    pub user: String,
    pub state_dir: PathBuf,
    /// The sessions, worst first.
    pub sessions: Vec<Arc<Summary>>,
    /// The incidents: open ones first, then the newest.
    pub incidents: Arc<Vec<Incident>>,
    /// The latest traffic of the session that the viewer asked for, oldest first.
    pub traffic: Option<(SessionId, Arc<Vec<Entry>>)>,
    /// The servers, failing ones first.
    pub servers: Arc<Vec<ServerView>>,
    /// The budgets' accounts, most used first.
    pub budgets: Arc<Vec<BudgetView>>,
    /// The jobs, worst first. Empty until the history is read.
    pub jobs: Arc<Vec<JobView>>,
    /// The silences in force, the first to end first.
    pub silences: Vec<Silence>,
    /// The tenants seen in sessions and caches.
    pub tenants: BTreeSet<TenantId>,
    /// The tenants that have aliases, or are retired.
    pub standings: BTreeMap<TenantId, Standing>,
    /// The standing orders, oldest first.
    pub orders: Vec<Order>,
    /// The details of the session whose page the viewer has open.
    pub detail: Option<Arc<SessionDetail>>,
    /// The latest actions, oldest first.
    pub audit: Arc<Vec<AuditedAction>>,
    /// The cost since local midnight. Unknown until the history is read, and when no session has a known cost.
    pub spent_today: Option<Cost>,
    /// Cost, calls and errors over time. `None` until the sessions are known.
    pub usage: Option<Arc<Usage>>,
    /// What could not be read or watched, and so is missing from the snapshot.
    pub problems: Vec<String>,
    /// The machines, if the snapshot is of a fleet.
    pub machines: Option<Arc<BTreeMap<MachineId, Machine>>>,
}

/// What the viewer is looking at, beyond what every snapshot carries.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ViewRequest {
    /// The session whose traffic is wanted.
    pub session: Option<SessionId>,
    /// Whether that session's details are wanted too.
    pub wants_detail: bool,
    /// Whether the usage of each tenant, job, project, model and server is wanted.
    pub wants_groups: bool,
    pub remote: RemoteViewRequest,
}

/// What a viewer of a fleet must ask the machines for. A local snapshot always has these.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RemoteViewRequest {
    /// The incident whose body is wanted.
    pub incident: Option<(MachineId, Fingerprint)>,
    /// Whether the servers, tenants and audit logs are wanted.
    pub overview: bool,
}

impl Snapshot {
    /// Moves the ended sessions that have an open incident before the other ended ones. Both keep their order.
    pub fn put_open_incidents_first(&mut self) {
        let open = Vec::from_iter(self.incidents.iter().filter(|incident| incident.ours && incident.is_open()));
        if open.is_empty() {
            return;
        }
        // A console does this at each snapshot, so most sessions are ruled out by their ids alone.
        let runs: HashSet<&RunId> = open.iter().flat_map(|it| &it.sessions).map(|hit| &hit.run_id).collect();
        let ids: HashSet<SessionId> = open.iter().filter_map(|it| it.session_id()).collect();
        let has_incident = |session: &Summary| {
            runs.contains(&session.run_id) || ids.contains(&session.id) && open.iter().any(|it| it.is_about(session))
        };
        let live = self.sessions.iter().take_while(|session| session.is_live).count();
        let troubled = Vec::from_iter(self.sessions.extract_if(live.., |session| has_incident(session)));
        self.sessions.splice(live..live, troubled);
    }

    pub fn session(&self, id: &SessionId) -> Option<&Arc<Summary>> {
        self.sessions.iter().find(|session| session.id == *id)
    }

    pub fn zone(&self) -> Zone {
        Zone { offset: self.utc_offset, change: self.usage.as_ref().and_then(|usage| usage.clock_change) }
    }

    /// A fingerprint that changes whenever a purge begins or ends.
    pub fn purges(&self) -> Option<Fingerprint> {
        let purges = self.audit.iter().filter(|audited| audited.action == "purge");
        purges
            .map(|audited| Fingerprint(audited.number).and(Fingerprint::of(audited.status())))
            .reduce(Fingerprint::and)
    }

    /// Why the machine of a `MACHINE/NAME` cannot act now, if it cannot.
    pub fn machine_obstacle(&self, name: &str) -> Option<String> {
        self.machines.as_ref()?.get(&MachineId::split(name)?.0)?.obstacle(self.now)
    }

    /// Whether both snapshots show the same things in the same second. For speed, the long lists are compared by
    /// pointer.
    pub fn looks_like(&self, other: &Snapshot) -> bool {
        let Snapshot { now, sessions, incidents, audit, traffic, servers, detail, .. } = self;
        let Snapshot { utc_offset, user, state_dir, tenants, standings, spent_today, problems, machines, .. } = self;
        let shared = |traffic: &Option<(SessionId, Arc<Vec<Entry>>)>| traffic.as_ref().map(|(_, all)| Arc::as_ptr(all));
        now.0 / 1000 == other.now.0 / 1000
            && self.budgets == other.budgets
            && self.silences == other.silences
            && sessions.iter().map(Arc::as_ptr).eq(other.sessions.iter().map(Arc::as_ptr))
            && Arc::ptr_eq(incidents, &other.incidents)
            && Arc::ptr_eq(&self.jobs, &other.jobs)
            && Arc::ptr_eq(audit, &other.audit)
            && self.usage.as_ref().map(Arc::as_ptr) == other.usage.as_ref().map(Arc::as_ptr)
            && shared(traffic) == shared(&other.traffic)
            && (servers, detail, utc_offset, user) == (&other.servers, &other.detail, &other.utc_offset, &other.user)
            && self.orders == other.orders
            && (state_dir, tenants, standings) == (&other.state_dir, &other.tenants, &other.standings)
            && (spent_today, problems, machines) == (&other.spent_today, &other.problems, &other.machines)
    }

    /// What all sessions spent in the last minute.
    pub fn burn(&self) -> Option<Cost> {
        Cost::total(self.sessions.iter().filter_map(|session| session.burn))
    }
}
