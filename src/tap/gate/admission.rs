//! The one path by which a request of the client is admitted, refused or made to wait.

use super::Gate;
use super::flight::InFlight;
use crate::domain::event::Outcome;
use crate::domain::verdict::{Refusal, Verdict};
use crate::wire::mcp::Ask;

/// How a request comes to be decided.
pub enum Arrival<'a> {
    /// It has just come, and was read whole.
    Fresh(&'a Ask<'a>),
    /// It has waited, and its turn has come. A judge or a stash may have refused it.
    Waited { failed_vetting: Option<Refusal> },
    /// It is too large to inspect, so only its start was read.
    Oversized,
    /// Its inspection panicked, so its arguments are left unread.
    Uninspected,
}

/// A refusal by one of the tap's own checks, with the words that name the check in the log.
type Bar = (&'static str, Refusal);

fn named(check: &'static str, refusal: Option<Refusal>) -> Option<Bar> {
    Some((check, refusal?))
}

impl Gate {
    /// Runs the tap's own checks, records the request, and lets the journal's order decide. A refusal is recorded too.
    pub(super) fn admit(&self, flight: &InFlight, arrival: Arrival<'_>) -> Verdict {
        let mut bar = match arrival {
            // A panic here makes `Gate::pass` refuse the request, or bring it back as uninspected.
            Arrival::Fresh(_) => self.bar(flight, &arrival),
            // The request gets no further try, so a check that panics must not keep it from being counted.
            _ => self.tap.contained(|| self.bar(flight, &arrival)).flatten(),
        };
        match arrival {
            Arrival::Fresh(ask) if bar.is_none() => {
                bar = named("it cannot be stored for review", self.protections.offer_for_review(flight, ask.arguments));
                if bar.is_none()
                    && let Some(reason) = self.reason_to_queue(flight)
                {
                    flight.log("waits", Some(&reason));
                    return Verdict::Waits(reason);
                }
            }
            Arrival::Waited { failed_vetting } => bar = bar.or(named("a judge or a stash", failed_vetting)),
            _ => {}
        }
        let (check, bar) = bar.unzip();
        let verdict = flight.recorder.admit(&flight.call, bar);
        match &verdict {
            Verdict::Accepted | Verdict::TooLate => flight.log("admitted", None),
            Verdict::Waits(reason) => flight.log("waits", Some(reason)),
            Verdict::Refused(refusal) => {
                // A guard's sentence comes from the journal, which holds no payloads. A check's may quote one.
                flight.log("refused", check.or(Some(&refusal.sentence)));
                flight.end(Outcome::Refused, &refusal.sentence);
            }
        }
        if let Some(outcome) = flight.job_outcome.filter(|_| !matches!(verdict, Verdict::Waits(_))) {
            flight.recorder.end_job(Some(outcome));
        }
        verdict
    }

    /// A reason to refuse that the journal cannot know.
    ///
    /// It runs again for a request that has waited, so notes about a request belong in `receive` or `pass_request`. The
    /// tenant checks record a fault only when they refuse, which ends the request.
    fn bar(&self, flight: &InFlight, arrival: &Arrival<'_>) -> Option<Bar> {
        // The tool's name may lie beyond the part that was read, so the request could be any write.
        if matches!(arrival, Arrival::Oversized) && self.protections.is_any_set() {
            let reason = "it is too large for the checks that this server's writes must pass";
            return Some((reason, Refusal::because(reason)));
        }
        crate::process::fault_injection::pass(b"the checks before admission");
        let recovery = flight.recorder.recovery.as_ref().filter(|_| flight.call.role.is_tool());
        named("a name in it is not valid", flight.bad_name.clone())
            .or_else(|| named("the tenant check", self.tenants.refuse(flight)))
            .or_else(|| named("the retry's rules", self.retry.refuse(recovery?, &self.tap.server, &flight.call.name)))
            .or_else(|| named("its tenant is retired", flight.refuse_retired()))
            .or_else(|| named("a standing order", flight.recorder.refuse_by_order(&flight.call)))
            .or_else(|| named("the contract check", self.contracts.refuse(flight)))
    }

    /// Why a fresh request must wait before the journal is asked.
    fn reason_to_queue(&self, flight: &InFlight) -> Option<String> {
        if self.protections.is_vetted(&flight.call) {
            return Some("a judge or a stash must see it".to_owned());
        }
        let is_behind = self.waiting.has_queue_for(flight);
        is_behind.then(|| "an earlier call is waiting".to_owned()).or_else(|| self.contracts.backoff(flight))
    }
}
