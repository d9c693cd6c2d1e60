//! The health and use of each server.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{AnyQuery, Listed, Query, rows};
use crate::domain::id::{MachineId, TenantId};
use crate::domain::view::audit::AuditedAction;
use crate::domain::view::jobs::JobView;
use crate::domain::view::servers::ServerView;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::standing::Standing;
use crate::history::servers::Servers;
use crate::history::sessions::Sessions;
use crate::store::{Context, clock};

/// The jobs are sorted worst first, so those that are left out are healthy ones.
const MAX_JOBS: usize = 500;
const MAX_AUDITED_ACTIONS: usize = 200;

pub struct AllServers;

impl Query for AllServers {
    type Answer = Vec<ServerView>;

    fn run(&self, context: &Context) -> anyhow::Result<Listed<Self::Answer>> {
        let (mut sessions, mut servers) = (Sessions::with_history(context), Servers::default());
        servers.refresh(context, sessions.ranked(), clock::now());
        let mut listed = Listed::from_sessions(servers.all.to_vec(), &sessions);
        listed.is_incomplete |= !servers.problems.is_empty();
        listed.problems.extend(servers.problems);
        Ok(listed)
    }

    fn wire_form(&self) -> AnyQuery {
        AnyQuery::Overview
    }

    fn merge(&self, parts: Vec<(MachineId, Self::Answer)>) -> Self::Answer {
        rows(parts, ServerView::on)
    }

    fn decode(reply: &[u8]) -> serde_json::Result<Listed<Self::Answer>> {
        serde_json::from_slice(reply).map(|overview: Overview| Listed::whole(overview.servers))
    }
}

/// A machine's servers, jobs, tenants and latest actions. Consoles ask for it every few seconds, so it is copied from the
/// machine's snapshot and not read from its files.
#[derive(Default, Serialize, Deserialize)]
pub struct Overview {
    pub servers: Vec<ServerView>,
    #[serde(default)]
    pub jobs: Vec<JobView>,
    pub tenants: BTreeSet<TenantId>,
    pub standings: BTreeMap<TenantId, Standing>,
    pub audit: Vec<AuditedAction>,
}

impl Overview {
    pub fn of(snapshot: &Snapshot) -> Overview {
        Overview {
            servers: snapshot.servers.to_vec(),
            jobs: snapshot.jobs.iter().take(MAX_JOBS).cloned().collect(),
            tenants: snapshot.tenants.clone(),
            standings: snapshot.standings.clone(),
            audit: snapshot.audit[snapshot.audit.len().saturating_sub(MAX_AUDITED_ACTIONS)..].to_vec(),
        }
    }
}
