//! The log of a shared incident: which sessions met its fault, and for which tenants it has been seen to be cured.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::incident::Affected;
use crate::domain::event::group::{SharedFault, Target};
use crate::domain::id::{Fingerprint, Name, RunId, SessionId, TenantId};
use crate::domain::state::conversation::is_same_model;
use crate::domain::time::Time;

/// One line of the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Hit(Box<Hit>),
    Cured { tenant: Option<TenantId>, at: Time },
    Renamed { run_id: RunId, session: SessionId },
}

/// One meeting with the fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hit {
    pub at: Time,
    /// `None` for a pre-flight.
    pub session: Option<Affected>,
    /// The name of the job, if that stands for one holder of a key.
    pub job: Option<Name>,
    /// `None` where the fault is not a server's or a provider's.
    pub shared: Option<(SharedFault, Target)>,
}

/// A request that worked.
#[derive(Clone, Debug, PartialEq)]
pub struct Success {
    pub target: Target,
    pub asked_at: Time,
    /// It called the server's `auth_probe`, which speaks for every tool.
    pub is_probe: bool,
}

impl Hit {
    pub fn tenant(&self) -> Option<&TenantId> {
        self.shared.as_ref()?.1.tenant.as_ref()
    }

    /// Whether the two differ only in their time.
    pub fn repeats(&self, other: &Hit) -> bool {
        self.session.as_ref().map(|it| &it.run_id) == other.session.as_ref().map(|it| &it.run_id)
            && self.shared == other.shared
    }

    /// Whether the success of a request of `job` shows that the fault is gone for whoever met it here.
    fn is_cured_by(&self, success: &Success, job: Option<&Name>) -> bool {
        let (Some((fault, failed)), worked) = (&self.shared, &success.target) else { return false };
        let unknown = Fingerprint::default();
        let addresses = [failed.account.address, worked.account.address];
        let is_same_place = failed.server == worked.server && (addresses[0] == addresses[1] || addresses[0] == unknown);
        // Many tools never use the key, or what is down, so only a request like the one that failed is proof.
        let is_same_request = match failed.server {
            Some(_) => failed.name.is_empty() || failed.name == worked.name || success.is_probe,
            None => is_same_model(&failed.name, &worked.name),
        };
        let is_same_tenant = failed.tenant == worked.tenant;
        let is_same_holder = match fault {
            SharedFault::Drift | SharedFault::BlockedVersion => false,
            SharedFault::Outage => true,
            // Where the key cannot be seen, each tenant may have its own.
            _ if failed.account.credential == worked.account.credential => {
                failed.account.credential != unknown || is_same_tenant
            }
            SharedFault::RateLimit => false,
            // The key was replaced.
            SharedFault::Key | SharedFault::Billing => {
                is_same_tenant && (failed.tenant.is_some() || job.is_some() && self.job.as_ref() == job)
            }
        };
        is_same_place && is_same_request && is_same_holder
    }
}

#[derive(Clone, Debug, Default)]
pub struct Hits {
    pub all: Vec<Hit>,
    cured: BTreeMap<Option<TenantId>, Time>,
    renamed: BTreeMap<RunId, SessionId>,
}

impl Hits {
    pub fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Hit(hit) => self.all.push(*hit),
            Entry::Cured { tenant, at } => _ = self.cured.insert(tenant, at),
            Entry::Renamed { run_id, session } => _ = self.renamed.insert(run_id, session),
        }
    }

    /// The sessions that met the fault, in the order in which they did, under their present ids.
    pub fn sessions(&self) -> Vec<Affected> {
        let mut seen = BTreeSet::new();
        let firsts = self.all.iter().filter_map(|hit| hit.session.as_ref()).filter(|it| seen.insert(&it.run_id));
        firsts.map(|it| Affected { id: self.renamed.get(&it.run_id).unwrap_or(&it.id).clone(), ..it.clone() }).collect()
    }

    pub fn last_at(&self) -> Option<Time> {
        self.all.iter().map(|hit| hit.at).max()
    }

    /// When the fault was seen to be cured for the tenant, if it was.
    pub fn cured_at(&self, tenant: Option<&TenantId>) -> Option<Time> {
        self.cured.get(&tenant.cloned()).copied()
    }

    /// Whether the fault is cured for every tenant that met it.
    pub fn is_cured(&self) -> bool {
        !self.all.is_empty() && self.all.iter().all(|hit| self.cured_at(hit.tenant()).is_some())
    }

    /// Whether the fault is cured for some tenant, and `has_left` names all those for which it is not.
    pub fn is_open_only_for(&self, has_left: impl Fn(&TenantId) -> bool) -> bool {
        let mut open = self.all.iter().map(Hit::tenant).filter(|tenant| self.cured_at(*tenant).is_none()).peekable();
        !self.cured.is_empty() && open.peek().is_some() && open.all(|tenant| tenant.is_some_and(&has_left))
    }

    /// The tenants for which this success is a cure. It must have been asked for after their last failure.
    pub fn cured_by(&self, success: &Success, job: Option<&Name>) -> BTreeSet<Option<TenantId>> {
        let open = || self.all.iter().filter(|hit| self.cured_at(hit.tenant()).is_none());
        let failed_since: BTreeSet<_> = open().filter(|hit| hit.at > success.asked_at).map(Hit::tenant).collect();
        let cured = open().filter(|hit| hit.is_cured_by(success, job) && !failed_since.contains(&hit.tenant()));
        cured.map(|hit| hit.tenant().cloned()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::event::group::Account;

    /// A tool, a tenant and a key. An empty tenant is none, and key 0 is unknown.
    type Request = (&'static str, &'static str, u64);

    fn target((tool, tenant, key): Request) -> Target {
        let account = Account { address: Fingerprint(1), credential: Fingerprint(key) };
        Target { server: Some("crm".into()), name: tool.into(), account, tenant: tenant.parse().ok() }
    }

    fn cures(fault: SharedFault, failed: Request, worked: Request, asked_at: i64) -> bool {
        let mut hits = Hits::default();
        let hit = Hit { at: Time(5), session: None, job: None, shared: Some((fault, target(failed))) };
        hits.apply(Entry::Hit(hit.into()));
        !hits.cured_by(&Success { target: target(worked), asked_at: Time(asked_at), is_probe: false }, None).is_empty()
    }

    #[test]
    fn only_a_later_success_of_the_same_request_and_holder_cures_a_key() {
        let cases = [
            (("find", "acme", 0), ("find", "acme", 0), true),
            (("find", "acme", 0), ("find", "hooli", 0), false),
            (("find", "acme", 0), ("help", "acme", 0), false),
            (("", "acme", 0), ("help", "acme", 0), true),
            (("find", "acme", 7), ("find", "hooli", 7), true),
            (("find", "acme", 7), ("find", "acme", 8), true),
            (("find", "acme", 7), ("find", "hooli", 8), false),
            (("find", "", 7), ("find", "", 8), false),
        ];
        for (failed, worked, is_cure) in cases {
            assert_eq!(cures(SharedFault::Key, failed, worked, 6), is_cure, "{failed:?} {worked:?}");
            assert!(!cures(SharedFault::Key, failed, worked, 4));
        }
    }

    #[test]
    fn anyone_can_see_an_outage_end_but_not_anothers_rate_limit() {
        assert!(cures(SharedFault::Outage, ("find", "acme", 7), ("find", "hooli", 8), 6));
        assert!(!cures(SharedFault::RateLimit, ("find", "acme", 7), ("find", "acme", 8), 6));
    }
}
