//! Observed sessions, which have no journal: a transcript's events are folded in memory, and guards can only alert.

use super::TranscriptIndex;
use super::rows::is_news;
use crate::config::Config;
use crate::domain::engine::{self, Mode};
use crate::domain::event::policy::Policy;
use crate::domain::event::{Identity, Opening, Record};
use crate::domain::id::{Fingerprint, SessionId};
use crate::domain::state::session::Session;

pub fn observed_policy(config: &Config) -> Policy {
    config.policy("interactive").unwrap_or_default()
}

impl TranscriptIndex {
    /// The conversation's session before any record. It gets no `Opened` record, which marks it as observed.
    pub fn empty_session(&self, id: &SessionId, policy: &Policy) -> Option<Session> {
        let conversation = self.conversations.get(id)?;
        let mut session = Session::default();
        session.opening = Opening {
            run: Fingerprint::of(id.as_str()),
            identity: Identity::Host,
            program: Some(conversation.link().host.clone()),
            directory: conversation.directory.clone(),
            policy: policy.clone(),
            ..Opening::default()
        };
        session.links.push(conversation.link().clone());
        session.hosts.extend(self.running.get(id));
        session.dropped = conversation.unreadable_rows();
        Some(session)
    }
}

/// Applies a transcript's record and the guards' alerts, unless the record is counted already. Returns whether it was
/// applied.
pub fn absorb(session: &mut Session, record: &Record) -> bool {
    let is_applied = count(session, record);
    if is_applied {
        engine::run_guards(session, record.at, Mode::AlertOnly);
    }
    is_applied
}

/// As `absorb`, without the guards.
pub fn count(session: &mut Session, record: &Record) -> bool {
    is_news(session, &record.event).then(|| session.apply(record)).is_some()
}
