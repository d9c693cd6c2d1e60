//! Adds what the transcripts say of a session as a whole to its summary: its project, title and activity.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::transcripts::Transcripts;
use crate::domain::event::Event;
use crate::domain::event::hook::Activity;
use crate::domain::id::{SessionId, TenantId};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::summary::Summary;
use crate::store::erasure::Erasure;
use crate::store::purges::Purges;

#[derive(Default)]
pub struct Headings {
    pub purges: Arc<Purges>,
    /// The tenants of each journal that links a conversation.
    tenants: BTreeMap<SessionId, Vec<TenantId>>,
}

impl Headings {
    pub fn note_journal(&mut self, id: &SessionId, session: &Session) {
        match Vec::from_iter(session.tenants_served()) {
            tenants if tenants.is_empty() || session.links.is_empty() => self.tenants.remove(id),
            tenants => self.tenants.insert(id.clone(), tenants),
        };
    }

    /// `with_title` is false for a summary that must quote no payload.
    pub fn add_to(&self, summary: &mut Summary, session: &Session, transcripts: &Transcripts, with_title: bool) {
        let (id, index) = (summary.id.clone(), &transcripts.index);
        let conversations = || transcripts.conversations_of(&id);
        if summary.project.is_none() {
            summary.project = conversations().find_map(|it| index.conversations[it].heading.project.clone());
        }
        if with_title && let Some((of, title)) = conversations().find_map(|it| Some((it, index.title(it)?))) {
            let erasure = self.erasure(summary.tenant.as_ref(), conversations(), transcripts);
            // A title has no time of its own, and may be about anything since the conversation began.
            let first = index.records(of).map(|record| record.at).take(1);
            let began = first.chain(index.conversations[of].heading.began).min().unwrap_or_default();
            summary.title = (!erasure.hides(title, began)).then(|| title.to_owned());
        }
        if summary.is_live {
            let seen = conversations().filter_map(|it| activity(it, transcripts)).chain(session.hooks.activity);
            summary.activity = seen.max_by_key(|(at, _)| *at).map(|(_, activity)| activity);
        }
    }

    /// What the purges hide of these conversations, in a session of this tenant.
    pub fn erasure<'a>(
        &self,
        tenant: Option<&TenantId>,
        conversations: impl Iterator<Item = &'a SessionId>,
        transcripts: &Transcripts,
    ) -> Erasure {
        let mut erasure = Erasure::new(&self.purges, tenant);
        for conversation in conversations {
            let sessions = transcripts.claims_on(conversation).map(|(id, _)| id).chain([conversation]);
            erasure.note_conversation(conversation, sessions.filter_map(|id| self.tenants.get(id)).flatten());
            if let Some(listed) = transcripts.index.conversations.get(conversation) {
                erasure.note_marks(&listed.heading.marks);
            }
            erasure.note_calls_for(transcripts.index.records(conversation).filter_map(|record| match &record.event {
                Event::Observed(observed) => observed.0.tenant.as_ref(),
                _ => None,
            }));
        }
        erasure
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
