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
                bar = self.protections.offer_for_review(flight, ask.arguments);
                if bar.is_none()
                    && let Some(reason) = self.reason_to_queue(flight)
                {
                    return Verdict::Waits(reason);
                }
            }
            Arrival::Waited { failed_vetting } => bar = bar.or(failed_vetting),
            _ => {}
        }
        let verdict = flight.recorder.admit(&flight.call, bar);
        if let Verdict::Refused(refusal) = &verdict {
            flight.end(Outcome::Refused, &refusal.sentence);
        }
        verdict
    }

    /// A reason to refuse that the journal cannot know.
    ///
    /// It runs again for a request that has waited, so notes about a request belong in `receive` or `pass_request`.
    fn bar(&self, flight: &InFlight, arrival: &Arrival<'_>) -> Option<Refusal> {
        // The tool's name may lie beyond the part that was read, so the request could be any write.
        if matches!(arrival, Arrival::Oversized) && self.protections.is_any_set() {
            return Some(Refusal::because("it is too large for the checks that this server's writes must pass"));
        }
        crate::process::fault_injection::pass(b"the checks before admission");
        let recovery = flight.recorder.recovery.as_ref().filter(|_| flight.call.role.is_tool());
        self.tenants
            .refuse(flight)
            .or_else(|| self.retry.refuse(recovery?, &self.tap.server, &flight.call.name))
            .or_else(|| flight.refuse_retired())
            .or_else(|| self.contracts.refuse(flight))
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
