//! All that is known of one session, for `export`.

use anyhow::Context as _;
use serde::{Deserialize, Serialize};

use super::incidents::Incidents;
use super::sessions::Sessions;
use super::tail::Tail;
use crate::domain::id::SessionId;
use crate::domain::incident::Incident;
use crate::domain::summary::Summary;
use crate::domain::tenancy::Tenancy;
use crate::domain::traffic::Entry;
use crate::store::{Context, audit, clock};

#[derive(Serialize, Deserialize)]
pub struct Evidence {
    pub session: Summary,
    pub incidents: Vec<Incident>,
    pub audit: Vec<audit::Entry>,
    pub traffic: Vec<Entry>,
}

pub fn of(context: &Context, id: &SessionId) -> anyhow::Result<Evidence> {
    let now = clock::now();
    let mut all = Sessions::open(context.state.clone(), &context.config, now);
    all.read_recent(0, Some(id), now);
    let untapped = all.untapped(id);
    let dir = if untapped.is_some() { context.state.session(id) } else { context.state.existing(id)? };
    all.refresh(id, now);
    let session = Summary::clone(all.get(id).with_context(|| format!("session {id} has nothing to export"))?);

    let mut tail = Tail::open(dir, untapped, u64::MAX)?;
    tail.read()?;
    let mut traffic = Vec::from(tail.traffic.entries);
    for entry in traffic.iter_mut().filter(|entry| entry.tenancy() == Some(Tenancy::Mismatched)) {
        // It is another tenant's, and this file may go to this session's.
        entry.response = None;
    }
    let is_its = |incident: &&Incident| incident.ours && incident.session.as_deref() == Some(id.as_str());
    let incidents = Incidents::open(context).all.iter().filter(is_its).cloned().collect();
    let (mut audit, _) = audit::read(&context.state)?;
    audit.retain(|action| action.target == id.as_str() && action.time >= session.started_at);
    Ok(Evidence { session, incidents, audit, traffic })
}
