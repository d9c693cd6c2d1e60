//! Stops calls whose tenant was retired after they arrived, whether they wait, are in flight or run as tasks.

use super::flight::{Asked, InFlight, Origin};
use crate::domain::event::tenancy::Problem;
use crate::domain::event::{Call, Role};
use crate::domain::id::{self, TenantId};
use crate::domain::verdict::Refusal;
use crate::recorder::Recorder;

/// The retired tenant that a call is for. Listings and pings are exempt, so that a host keeps its connection, and so is
/// the cancellation of a task.
fn retired_tenant(recorder: &Recorder, call: &Call, asked: &Asked) -> Option<TenantId> {
    let is_for_nobody = match call.role {
        Role::Routine | Role::FromServer => true,
        Role::Request => call.name.ends_with("/list") || call.name == "tasks/cancel",
        Role::Tool | Role::Continuation => false,
    };
    if is_for_nobody {
        return None;
    }
    let owners = call.tenant.iter().chain(&recorder.tenant).map(TenantId::as_str);
    recorder.retired_among(asked.tenants.iter().map(String::as_str).chain(owners))
}

/// Records the fault, and returns it in words.
fn report_retired(origin: &Origin, tenant: &TenantId) -> String {
    let problem = Problem::RetiredMeanwhile(id::name(tenant.as_str()));
    let words = problem.in_words(&origin.call.tool());
    origin.report(problem);
    words
}

impl InFlight {
    pub fn is_for_retired(&self) -> bool {
        retired_tenant(&self.recorder, &self.call, &self.asked).is_some()
    }

    /// Refuses a call if its tenant is retired by now, and records that fault.
    pub fn refuse_retired(&self) -> Option<Refusal> {
        let tenant = retired_tenant(&self.recorder, &self.call, &self.asked)?;
        Some(Refusal::because(report_retired(&Origin::of(self), &tenant)))
    }
}

impl Origin {
    pub fn is_for_retired(&self) -> bool {
        retired_tenant(&self.recorder, &self.call, &self.asked).is_some()
    }

    /// Withholds a reply, whatever it holds, if its call's tenant is retired by now.
    pub fn withhold_retired(&self) -> Option<Refusal> {
        let words = report_retired(self, &retired_tenant(&self.recorder, &self.call, &self.asked)?);
        let sentence = format!("mcpops withheld this reply: {words}, so do no more work for that tenant.");
        Some(Refusal { sentence, toward_kill: None })
    }
}
