//! One report of what a model response cost, and who pays for it.

use serde::{Deserialize, Serialize};

use crate::domain::event::Parent;
use crate::domain::event::usage::{Pricing, Source, Turn};
use crate::domain::id::{Fingerprint, Name, SessionId};
use crate::domain::money::Usd;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::store::{SessionDir, StateDir};

/// Whom a session's spending is charged to, besides the machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Payer {
    /// The tenant as the session names it. Aliases are resolved in summing, since the config may change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Name>,
    /// The session's job and that of its run, where someone named them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<Name>,
    /// The run whose `--max-total-cost` applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Fingerprint>,
}

impl Payer {
    /// `parent_job` is what [`Payer::job_of_parent`] gives for the session's parent.
    pub fn of(dir: &SessionDir, session: &Session, parent_job: Option<SessionId>) -> Payer {
        let opening = &session.opening;
        let own_job = session.is_named(&dir.id).then(|| dir.job(session));
        let mut jobs: Vec<Name> = own_job.iter().chain(&parent_job).map(|job| job.as_str().into()).collect();
        jobs.dedup();
        let run = opening.parent.as_ref().map_or(opening.run, |parent| parent.run);
        Payer {
            tenant: opening.tenant.as_ref().map(|tenant| tenant.as_str().into()),
            jobs,
            run: opening.policy.max_total_cost.map(|_| run),
        }
    }

    /// The job of a named job's run, unless nobody named that run.
    pub fn job_of_parent(state: &StateDir, parent: &Parent) -> Option<SessionId> {
        let dir = state.session(&parent.id);
        // A later run that has taken the id belongs to the same job.
        dir.outline().ok().filter(|run| run.is_named(&dir.id)).map(|run| dir.job(&run))
    }
}

/// How well a report knows the cost, worst first. The order follows the merging of a session's turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// A guess at a request whose counts are still to come, such as a compaction.
    Guess,
    /// A transcript's counts, or those of a response that was cut, at list prices.
    Listed,
    /// A cost that owes nothing to a price list.
    Reported,
    /// The final counts of a metered response.
    Exact,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    pub at: Time,
    /// The same in all reports that one session has of the response from one source.
    pub id: Fingerprint,
    /// The fingerprint of the provider's id, which other sources and other sessions see too.
    pub response: Option<Fingerprint>,
    pub is_metered: bool,
    pub basis: Basis,
    pub cost: Usd,
    pub payer: Payer,
}

impl Charge {
    /// `run` is that of the session that records the turn.
    pub fn of(at: Time, turn: &Turn, run: Fingerprint, payer: Payer) -> Charge {
        let is_metered = turn.source != Source::Transcript;
        let entry = Fingerprint(turn.id.0);
        let response = if is_metered { turn.response } else { turn.response.or(Some(entry)) };
        let id = match response {
            // A background response goes by its own id, whichever session fetches it.
            Some(response) if is_metered && response == entry => entry,
            Some(response) if !is_metered => run.and(response).and(Fingerprint::default()),
            _ => run.and(entry),
        };
        let basis = match turn.pricing {
            _ if is_metered && !turn.partial => Basis::Exact,
            Pricing::Reported | Pricing::Local => Basis::Reported,
            _ if !is_metered && turn.partial && turn.response.is_none() => Basis::Guess,
            _ => Basis::Listed,
        };
        Charge { at, id, response, is_metered, basis, cost: turn.cost, payer }
    }

    /// The better of two reports of one response. A tenant or job that only one of them knows is kept.
    pub fn merged_with(&self, new: &Charge) -> Charge {
        let is_better = new.basis == Basis::Exact || (new.basis, new.cost) > (self.basis, self.cost);
        let (best, other) = if is_better { (new, self) } else { (self, new) };
        let payer = Payer {
            tenant: best.payer.tenant.clone().or_else(|| other.payer.tenant.clone()),
            jobs: if best.payer.jobs.is_empty() { other.payer.jobs.clone() } else { best.payer.jobs.clone() },
            run: best.payer.run.or(other.payer.run),
        };
        let at = if new.basis == self.basis { self.at.min(new.at) } else { best.at };
        Charge { at, is_metered: self.is_metered || new.is_metered, payer, ..best.clone() }
    }
}
