//! Keeps what a purge erased out of what is shown of a session, although the host's transcript may still hold it.

use super::sessions::Sessions;
use crate::domain::id::{SessionId, TenantId};
use crate::domain::view::audit::AuditedAction;
use crate::domain::view::summary::Summary;
use crate::domain::view::traffic::{Entry, Item};
use crate::store::content::naming;
use crate::store::tenants::Retirement;

#[derive(Default)]
pub struct Erased {
    /// The names of the tenants that are retired, or were purged after the session began and reinstated since.
    names: Vec<TenantId>,
    /// The session is one of those tenants' own.
    is_whole: bool,
    /// One of them had a part in the conversation, so any text in it may be that tenant's.
    pub hides_transcripts: bool,
}

impl Erased {
    pub fn new(retired: &[Retirement], audit: &[AuditedAction], session: &Summary) -> Erased {
        let purges = audit.iter().filter(|action| action.action == "purge" && action.time >= session.started_at);
        let purged = purges.filter_map(|action| action.target.parse().ok());
        let names: Vec<TenantId> = retired.iter().flat_map(Retirement::names).cloned().chain(purged).collect();
        let is_whole = session.tenant.as_ref().is_some_and(|tenant| names.contains(tenant));
        Erased { names, is_whole, hides_transcripts: is_whole }
    }

    /// Takes note of tenants that had a part in the session.
    pub fn note_parties<'a>(&mut self, mut tenants: impl Iterator<Item = &'a TenantId>) {
        self.hides_transcripts |= !self.names.is_empty() && tenants.any(|tenant| self.names.contains(tenant));
    }

    /// Takes note of the tenants that had a part in these conversations, in whichever session.
    pub fn note_conversations<'a>(&mut self, ids: impl Iterator<Item = &'a SessionId>, sessions: &'a Sessions) {
        self.note_parties(ids.flat_map(|id| sessions.headings.tenants_in(id, &sessions.transcripts)));
    }

    /// Whether a prompt or an answer must not be shown.
    pub fn hides(&self, text: &str) -> bool {
        self.hides_transcripts || self.names.iter().any(|name| naming::in_text(text.as_bytes(), name))
    }

    /// Removes the excerpts that a purge erases.
    pub fn remove_from(&self, entry: &mut Entry) {
        let tenant = if let Item::Call(call, _) = &entry.item { call.tenant.as_ref() } else { None };
        let is_asked_for = |name: &TenantId| {
            tenant == Some(name) || entry.request.as_ref().is_some_and(|request| naming::in_request(request, name))
        };
        if self.is_whole || self.names.iter().any(is_asked_for) {
            (entry.request, entry.response) = (None, None);
        }
        entry.response.take_if(|reply| self.names.iter().any(|name| naming::in_reply(reply, name)));
    }
}
