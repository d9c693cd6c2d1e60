//! The tenants, and the sessions that were started for them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::servers::Overview;
use super::{AnyQuery, Listed, Query};
use crate::domain::id::MachineId;
use crate::domain::time::Time;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::summary::Summary;
use crate::history::sessions::Sessions;
use crate::store::tenants::{self, Retired};
use crate::store::{Context, retention};

pub struct AllTenants;

/// The parts of a snapshot from which the rows of the Tenants view are made.
#[derive(Default, Serialize, Deserialize)]
pub struct Tenancy {
    known: Overview,
    sessions: Vec<Arc<Summary>>,
    /// Retention has removed sessions up to this time.
    #[serde(default)]
    pub removed_through: Option<Time>,
}

impl Tenancy {
    pub fn into_snapshot(self) -> Snapshot {
        let Tenancy { known: Overview { tenants, standings, .. }, sessions, .. } = self;
        Snapshot { tenants, standings, sessions, ..Snapshot::default() }
    }
}

impl Query for AllTenants {
    type Answer = Tenancy;

    fn run(&self, context: &Context) -> anyhow::Result<Listed<Self::Answer>> {
        let mut sessions = Sessions::with_history(context);
        let standings = tenants::standings(&context.config, &Retired::read(&context.state));
        let all = Tenancy {
            removed_through: retention::removed_through(&context.state),
            known: Overview { tenants: sessions.tenants.clone(), standings, ..Overview::default() },
            sessions: sessions.ranked().iter().filter(|session| session.tenant.is_some()).cloned().collect(),
        };
        Ok(Listed { place: context.state.path().display().to_string(), ..Listed::from_sessions(all, &sessions) })
    }

    fn wire_form(&self) -> AnyQuery {
        AnyQuery::Tenants
    }

    fn merge(&self, parts: Vec<(MachineId, Self::Answer)>) -> Self::Answer {
        let mut all = Tenancy::default();
        for (machine, Tenancy { known, sessions, removed_through }) in parts {
            all.removed_through = all.removed_through.max(removed_through);
            all.sessions.extend(sessions.into_iter().map(|it| Arc::new(Arc::unwrap_or_clone(it).on(&machine))));
            all.known.tenants.extend(known.tenants);
            for (tenant, standing) in known.standings {
                all.known.standings.entry(tenant).or_default().merge(standing);
            }
        }
        all
    }
}
