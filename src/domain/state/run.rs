//! A session as one run of a job: its lasting id, its job, its tenants and its outcome.

use super::session::Session;
use crate::domain::event::Identity;
use crate::domain::event::tenancy::Problem;
use crate::domain::id::{Fingerprint, RunId, SessionId, TenantId};

impl Session {
    /// The tenant that it was started for, and those whose replies it got in place of another's.
    pub fn tenants_served(&self) -> impl Iterator<Item = TenantId> + use<'_> {
        let answered_for = self.tenancy.faults.iter().filter_map(|fault| match &fault.problem {
            Problem::WrongReply { got: name, .. } | Problem::SameResult { other: name, .. } => name.parse().ok(),
            _ => None,
        });
        self.opening.tenant.clone().into_iter().chain(answered_for)
    }

    /// The id that the run keeps when its session is renamed. `id` is the session's present id.
    pub fn run_id(&self, id: &SessionId) -> RunId {
        RunId::new(match self.opening.identity {
            // A conversation may be seen in its transcript before it has a journal, and after retention removes that.
            Identity::Host => Fingerprint::of(self.opening.job.as_ref().unwrap_or(id).as_str()),
            _ if self.opening.run != Fingerprint::default() => self.opening.run,
            // The record that opened the journal is damaged, or was never written.
            _ => Fingerprint::of(id.as_str()),
        })
    }

    /// The name that the runs of its job share. A session that nobody named is a job of its own.
    ///
    /// `SessionDir::job` also knows the job of a numbered session that recorded none.
    pub fn job(&self, id: &SessionId) -> SessionId {
        let first_attempt = || id.without_number("-retry").filter(|_| self.opening.recovery.is_some());
        self.opening.job.clone().or_else(first_attempt).unwrap_or_else(|| id.clone())
    }

    /// Whether a person or an orchestrator chose its job's name, so that later runs may share it.
    pub fn is_named(&self, id: &SessionId) -> bool {
        let is_made_up = || {
            let start = SessionId::derived(self.opening.program.as_deref().unwrap_or_default(), "-");
            let job = self.job(id);
            job.as_str().strip_prefix(start.as_str()).is_some_and(|pid| pid.starts_with(|c: char| c.is_ascii_digit()))
        };
        match self.opening.identity {
            Identity::Job | Identity::Explicit => true,
            Identity::Run => self.opening.job.is_some() || !is_made_up(),
            Identity::Host | Identity::Ancestor => false,
        }
    }
}
