//! One incident in full, with the text of the error behind it.

use anyhow::{Context as _, ensure};
use serde::{Deserialize, Serialize};

use super::incidents::Incidents;
use super::sessions::Sessions;
use super::traffic::Latest;
use crate::domain::id::{EntryId, SessionId};
use crate::domain::text;
use crate::domain::view::incident::Incident;
use crate::store::incident_record::Record;
use crate::store::{Context, content};

#[derive(Serialize, Deserialize)]
pub struct IncidentDetail {
    #[serde(flatten)]
    pub incident: Incident,
    pub error_class: Option<String>,
    pub error_code: Option<String>,
    /// The error's own text, from the excerpts of its session. It is gone once they are purged or pruned.
    pub error_text: Option<String>,
}

/// `typed` is an incident's id, or the start of only one.
pub fn of(context: &Context, typed: &str) -> anyhow::Result<IncidentDetail> {
    let all = Incidents::open(context).all;
    let starting: Vec<&Incident> = all.iter().filter(|incident| incident.id.starts_with(typed)).collect();
    let exact = starting.iter().filter(|incident| incident.id == typed).max_by_key(|incident| incident.ours);
    let matches = starting.len();
    ensure!(exact.is_some() || matches <= 1, "{matches} incidents start with `{typed}`; give more of the id");
    let incident = exact.or(starting.first()).map(|incident| Incident::clone(incident)).with_context(|| {
        let nearest = text::nearest(typed, all.iter().map(|incident| incident.id.as_str()));
        let hint = nearest.map_or("`mcpops incidents` lists them".to_owned(), |id| format!("did you mean `{id}`?"));
        format!("there is no incident `{typed}`; {hint}")
    })?;
    let record = Record::read(context, &incident.id).ok().filter(|_| incident.ours);
    let field = |key| record.as_ref()?.field(key);
    let entry = field("error_entry").and_then(|entry| entry.parse().ok()).map(EntryId);
    let error_text = incident.session_id().zip(entry).and_then(|(id, entry)| error_text(context, &id, entry));
    let (error_class, error_code) = (field("error_class"), field("error_code"));
    Ok(IncidentDetail { incident, error_class, error_code, error_text })
}

fn error_text(context: &Context, id: &SessionId, entry: EntryId) -> Option<String> {
    let of_transcript = || {
        let sessions = Sessions::of_one(context.state.clone(), &context.config, id);
        let latest = Latest::of(id, &sessions, None).ok()?;
        latest.entries.iter().find(|known| known.id == entry)?.response.clone()
    };
    let dir = context.state.session(id);
    if dir.exists() { content::error_text(&dir, entry, u64::MAX) } else { of_transcript() }
}
