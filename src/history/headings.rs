//! Adds what the transcripts say of a session as a whole to its summary: its project, title and activity.

use std::collections::BTreeMap;

use super::transcripts::Transcripts;
use crate::domain::event::Event;
use crate::domain::event::hook::Activity;
use crate::domain::id::{SessionId, TenantId};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::summary::Summary;
use crate::store::StateDir;
use crate::store::content::naming;
use crate::store::tenants::Retired;

#[derive(Default)]
pub struct Headings {
    retired: Retired,
    /// The tenant of each journal that links a conversation.
    tenants: BTreeMap<SessionId, TenantId>,
}

impl Headings {
    /// Reads the retired tenants. Returns whether they have changed.
    pub fn refresh(&mut self, state: &StateDir) -> bool {
        let before = self.retired.all.clone();
        self.retired.refresh(state);
        self.retired.all != before
    }

    pub fn note_journal(&mut self, id: &SessionId, session: &Session) {
        match session.opening.tenant.as_ref().filter(|_| !session.links.is_empty()) {
            Some(tenant) => self.tenants.insert(id.clone(), tenant.clone()),
            None => self.tenants.remove(id),
        };
    }

    /// `with_title` is false for a summary that must quote no payload.
    pub fn add_to(&self, summary: &mut Summary, session: &Session, transcripts: &Transcripts, with_title: bool) {
        let (id, index) = (summary.id.clone(), &transcripts.index);
        let conversations = || transcripts.conversations_of(&id);
        if summary.project.is_none() {
            summary.project = conversations().find_map(|it| index.conversations[it].heading.project.clone());
        }
        if with_title && !conversations().any(|conversation| self.is_purged(conversation, transcripts)) {
            summary.title = conversations().find_map(|conversation| index.title(conversation)).map(str::to_owned);
            summary.title.take_if(|title| self.retired_names().any(|name| naming::in_text(title.as_bytes(), name)));
        }
        if summary.is_live {
            let seen = conversations().filter_map(|it| activity(it, transcripts)).chain(session.hooks.activity);
            summary.activity = seen.max_by_key(|(at, _)| *at).map(|(_, activity)| activity);
        }
    }

    /// Whether a purged tenant had a part in the conversation: through a session, or as the tenant of a call. Its title
    /// may then be that tenant's data, in whichever session it would be shown.
    fn is_purged(&self, conversation: &SessionId, transcripts: &Transcripts) -> bool {
        let is_retired = |tenant| self.retired_names().any(|name| name == tenant);
        !self.retired.all.is_empty() && self.tenants_in(conversation, transcripts).any(is_retired)
    }

    fn retired_names(&self) -> impl Iterator<Item = &TenantId> {
        self.retired.all.iter().flat_map(|retirement| retirement.names())
    }

    /// The tenants of the sessions that have a share in a conversation, and of its calls.
    pub fn tenants_in<'a>(
        &'a self,
        conversation: &'a SessionId,
        transcripts: &'a Transcripts,
    ) -> impl Iterator<Item = &'a TenantId> {
        let sessions = transcripts.claims_on(conversation).map(|(id, _)| id).chain([conversation]);
        let of_calls = transcripts.index.records(conversation).filter_map(|record| match &record.event {
            Event::Observed(observed) => observed.0.tenant.as_ref(),
            _ => None,
        });
        sessions.filter_map(|id| self.tenants.get(id)).chain(of_calls)
    }
}

/// The later of what the host's process and the transcript say. A transcript shows a permission prompt as work, and
/// other calls can finish while one waits, so its work never ends a wait.
fn activity(conversation: &SessionId, transcripts: &Transcripts) -> Option<(Time, Activity)> {
    let index = &transcripts.index;
    match (index.noted_activity(conversation), index.conversations[conversation].heading.activity) {
        (Some((since, Activity::Waiting)), Some((at, Activity::Working))) => Some((since.max(at), Activity::Waiting)),
        (noted, written) => written.into_iter().chain(noted).max_by_key(|(at, _)| *at),
    }
}
