//! What the screens and reports see: plain values, with no file or clock behind them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::audit::AuditedAction;
use super::cost::Cost;
use super::detail::SessionDetail;
use super::incident::Incident;
use super::machine::Machine;
use super::servers::ServerView;
use super::standing::Standing;
use super::summary::Summary;
use super::traffic::Entry;
use crate::domain::id::{Fingerprint, MachineId, SessionId, TenantId};
use crate::domain::time::Time;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    pub now: Time,
    /// Seconds east of UTC.
    pub utc_offset: i32,
    /// Whose state this is, and where it was read.
    pub user: String,
    pub state_dir: PathBuf,
    /// Worst first.
    pub sessions: Vec<Arc<Summary>>,
    /// Open ones first, then the newest.
    pub incidents: Arc<Vec<Incident>>,
    /// The latest traffic of the session that the viewer asked for, oldest first.
    pub traffic: Option<(SessionId, Arc<Vec<Entry>>)>,
    /// Failing ones first.
    pub servers: Arc<Vec<ServerView>>,
    /// Those seen in sessions and caches.
    pub tenants: BTreeSet<TenantId>,
    /// Those that have aliases, or are retired.
    pub standings: BTreeMap<TenantId, Standing>,
    /// Of the session whose page the viewer has open.
    pub detail: Option<Arc<SessionDetail>>,
    /// The latest actions, oldest first.
    pub audit: Arc<Vec<AuditedAction>>,
    /// Since local midnight. Unknown until the history is read, and when no session has a known cost.
    pub spent_today: Option<Cost>,
    /// What could not be read or watched: the picture is incomplete.
    pub problems: Vec<String>,
    /// Present when it shows a fleet.
    pub machines: Option<Arc<BTreeMap<MachineId, Machine>>>,
}

/// What the viewer is looking at, beyond what every snapshot carries.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ViewRequest {
    /// For its traffic.
    pub session: Option<SessionId>,
    /// For that session's dossier too.
    pub wants_detail: bool,
    pub remote: RemoteViewRequest,
}

/// What a fleet's feed must ask its machines for. One machine's feed always has these.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RemoteViewRequest {
    /// For its body.
    pub incident: Option<(MachineId, Fingerprint)>,
    /// The servers, tenants and audit logs.
    pub overview: bool,
}

impl Snapshot {
    pub fn session(&self, id: &SessionId) -> Option<&Arc<Summary>> {
        self.sessions.iter().find(|session| session.id == *id)
    }

    /// Changes whenever a purge begins or ends.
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

    /// Whether it is the same picture in the same second. The long lists count as equal only if they are shared.
    pub fn looks_like(&self, other: &Snapshot) -> bool {
        let Snapshot { now, sessions, incidents, audit, traffic, servers, detail, .. } = self;
        let Snapshot { utc_offset, user, state_dir, tenants, standings, spent_today, problems, machines, .. } = self;
        let shared = |traffic: &Option<(SessionId, Arc<Vec<Entry>>)>| traffic.as_ref().map(|(_, all)| Arc::as_ptr(all));
        now.0 / 1000 == other.now.0 / 1000
            && sessions.iter().map(Arc::as_ptr).eq(other.sessions.iter().map(Arc::as_ptr))
            && Arc::ptr_eq(incidents, &other.incidents)
            && Arc::ptr_eq(audit, &other.audit)
            && shared(traffic) == shared(&other.traffic)
            && (servers, detail, utc_offset, user) == (&other.servers, &other.detail, &other.utc_offset, &other.user)
            && (state_dir, tenants, standings) == (&other.state_dir, &other.tenants, &other.standings)
            && (spent_today, problems, machines) == (&other.spent_today, &other.problems, &other.machines)
    }

    /// What all sessions spent in the last minute.
    pub fn burn(&self) -> Option<Cost> {
        Cost::total(self.sessions.iter().filter_map(|session| session.burn))
    }
}
