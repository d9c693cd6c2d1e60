//! What the purges hide of one session's transcripts. Every reader of a transcript's text goes through this.

use std::sync::Arc;

use super::content::naming;
use super::purges::Purges;
use super::receipts::Mark;
use crate::domain::event::{Call, Event, Record};
use crate::domain::id::{SessionId, TenantId};
use crate::domain::time::Time;
use crate::domain::view::traffic::{Entry, Item};

#[derive(Clone, PartialEq)]
pub struct Erasure {
    purges: Arc<Purges>,
    /// The session's tenant.
    tenant: Option<TenantId>,
    /// Through this time, the session's own tenant is purged. That covers every call, since an argument that seems to
    /// name another tenant may be an OAuth client or a CRM record.
    session_through: Option<Time>,
    /// Through this time, a call that is for no tenant may be a purged one's.
    calls_through: Option<Time>,
    /// Through this time, a prompt, an answer or a title may be a purged tenant's.
    text_through: Option<Time>,
}

impl Erasure {
    /// For a session of this tenant.
    pub fn new(purges: &Arc<Purges>, tenant: Option<&TenantId>) -> Erasure {
        let through = tenant.and_then(|tenant| purges.of_tenant(tenant));
        Erasure {
            purges: purges.clone(),
            tenant: tenant.cloned(),
            session_through: through,
            calls_through: through,
            text_through: through,
        }
    }

    pub fn purges(&self) -> &Purges {
        &self.purges
    }

    /// Whether it was made from this very reading of the purges.
    pub fn is_from(&self, purges: &Arc<Purges>) -> bool {
        Arc::ptr_eq(&self.purges, purges)
    }

    /// Notes one of the session's conversations, with the tenants of the journals that link it.
    pub fn note_conversation<'a>(&mut self, id: &SessionId, tenants: impl IntoIterator<Item = &'a TenantId>) {
        let of_tenants = tenants.into_iter().filter_map(|tenant| self.purges.of_tenant(tenant)).max();
        self.calls_through = self.calls_through.max(of_tenants).max(self.purges.of_conversation(id));
        self.text_through = self.text_through.max(self.calls_through);
    }

    /// Notes the marks of one of the session's conversations, which tell whether it is a fork of a purged tenant's.
    pub fn note_marks(&mut self, marks: &[Mark]) {
        for mark in marks.iter().take_while(|_| self.purges.has_marks()) {
            let [calls, text] = self.purges.of_mark(*mark);
            (self.calls_through, self.text_through) = (self.calls_through.max(calls), self.text_through.max(text));
        }
    }

    /// Notes the tenants that calls of the conversations were for.
    pub fn note_calls_for<'a>(&mut self, tenants: impl IntoIterator<Item = &'a TenantId>) {
        if !self.purges.is_empty() {
            let through = tenants.into_iter().filter_map(|tenant| self.purges.of_tenant(tenant)).max();
            self.text_through = self.text_through.max(through);
        }
    }

    /// Whether every prompt, answer and title of this time is hidden.
    pub fn hides_all_text(&self, at: Time) -> bool {
        !self.purges.is_complete() || Some(at) <= self.text_through
    }

    /// Whether this prompt, answer or title is hidden.
    pub fn hides(&self, text: &str, at: Time) -> bool {
        self.hides_all_text(at) || self.purges.names(at).any(|name| naming::in_text(text.as_bytes(), name))
    }

    /// Removes the hidden excerpts from an entry that was read from a transcript. Returns whether it is hidden whole.
    pub fn erase_from(&self, entry: &mut Entry) -> bool {
        let call = if let Item::Call(call, _) = &entry.item { Some(call) } else { None };
        self.erase(entry.at, call, [&mut entry.request, &mut entry.response])
    }

    /// Removes the hidden excerpts from the request and the response of a transcript's row.
    pub fn erase_from_row(&self, record: &Record, excerpts: [&mut Option<String>; 2]) {
        let call = if let Event::Observed(observed) = &record.event { Some(&observed.0) } else { None };
        self.erase(record.at, call, excerpts);
    }

    fn erase(&self, at: Time, call: Option<&Call>, [request, response]: [&mut Option<String>; 2]) -> bool {
        let has_no_tenant = self.tenant.is_none() && call.is_none_or(|call| call.tenant.is_none());
        let through = if has_no_tenant { self.calls_through } else { self.session_through };
        if !self.purges.is_complete() || Some(at) <= through {
            (*request, *response) = (None, None);
            return true;
        }
        self.purges.erase(at, call, self.tenant.as_ref(), [request, response])
    }
}
