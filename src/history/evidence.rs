//! All that is known of one session, for `export`.

use anyhow::{Context as _, ensure};
use serde::{Deserialize, Serialize};

use super::entries::Entries;
use super::incidents::Incidents;
use super::sessions::Sessions;
use crate::domain::event::tenancy::Tenancy;
use crate::domain::id::SessionId;
use crate::domain::view::incident::Incident;
use crate::domain::view::summary::Summary;
use crate::domain::view::traffic::Entry;
use crate::store::{Context, audit, clock};

#[derive(Serialize, Deserialize)]
pub struct Evidence<T = Vec<Entry>> {
    pub session: Summary,
    pub incidents: Vec<Incident>,
    pub audit: Vec<audit::Entry>,
    pub traffic: T,
}

/// The evidence with all of its traffic in memory, to be sent to another machine. Fails past `max_bytes` of traffic.
pub fn collected(context: &Context, id: &SessionId, max_bytes: usize) -> anyhow::Result<Evidence> {
    let Evidence { session, incidents, audit, traffic: entries } = of(context, id)?;
    let (mut traffic, mut bytes) = (Vec::new(), 0);
    for entry in entries {
        let entry = entry?;
        bytes += serde_json::to_vec(&entry)?.len();
        let limit = max_bytes >> 20;
        ensure!(bytes <= max_bytes, "the answer is over the limit of {limit} MiB; run the command on that machine");
        traffic.push(entry);
    }
    Ok(Evidence { session, incidents, audit, traffic })
}

/// The evidence of a session, with its traffic as a stream.
pub fn of(
    context: &Context,
    id: &SessionId,
) -> anyhow::Result<Evidence<impl Iterator<Item = anyhow::Result<Entry>> + use<>>> {
    let now = clock::now();
    let mut all = Sessions::open(context.state.clone(), &context.config, now);
    all.read_recent(0, Some(id), now);
    all.read_runs_and_jobs(now);
    let dir = all.existing(id)?;
    let session = Summary::clone(all.get(id).with_context(|| format!("session {id} has nothing to export"))?);
    let traffic = Entries::open(dir, &all)?.map(|entry| entry.map(without_foreign_reply));
    let is_its = |incident: &&Incident| incident.ours && incident.session_names().contains(&id.as_str());
    // The export may go to this session's tenant, who must not learn of the others that met a shared fault.
    let alone = |incident: &Incident| match incident.sessions.iter().find(|hit| hit.id == *id) {
        Some(hit) if incident.session_count > 1 => Incident {
            session: Some(id.to_string()),
            job: hit.job.as_ref().map(ToString::to_string),
            tenant: hit.tenant.as_ref().map(ToString::to_string),
            sessions: vec![hit.clone()],
            body: Default::default(),
            ..incident.clone()
        },
        _ => incident.clone(),
    };
    let incidents = Incidents::open(context).all.iter().filter(is_its).map(alone).collect();
    let (mut audit, _) = audit::read(&context.state)?;
    audit.retain(|action| action.target == id.as_str() && action.time >= session.started_at);
    Ok(Evidence { session, incidents, audit, traffic })
}

/// Leaves out a reply that is another tenant's, since the export may go to this session's tenant.
fn without_foreign_reply(entry: Entry) -> Entry {
    if entry.tenancy() == Some(Tenancy::Mismatched) { Entry { response: None, ..entry } } else { entry }
}
