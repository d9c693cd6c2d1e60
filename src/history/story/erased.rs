//! Keeps what a purge erased out of a story, although the host's transcript may still hold it.

use std::collections::BTreeSet;

use crate::domain::id::TenantId;
use crate::domain::view::audit::AuditedAction;
use crate::domain::view::summary::Summary;
use crate::domain::view::traffic::{Entry, Item};
use crate::store::content::naming;
use crate::store::tenants::Retirement;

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

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// Takes note of the tenants that the session's calls and conversations were for.
    pub fn note_parties(&mut self, tenants: &BTreeSet<TenantId>) {
        self.hides_transcripts |= self.names.iter().any(|name| tenants.contains(name));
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
