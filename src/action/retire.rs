//! Records on this machine that another machine has left the fleet for good.

use anyhow::Context as _;

use crate::domain::id::{Fingerprint, MachineId};
use crate::domain::time::Time;
use crate::domain::view::plan::{Consent, Outcome, Plan, Request};
use crate::store::Context;
use crate::store::machines::{self, KnownMachines};

/// The plan names the latest join that is known here, which may be later than the one in the request.
pub fn plan(context: &Context, machine: &MachineId, joined_at: Time) -> anyhow::Result<Plan> {
    let joined_at = machines::load(context)?.get(machine).map_or(joined_at, |known| known.joined_at.max(joined_at));
    Ok(Plan {
        request: Request::RetireMachine { machine: machine.clone(), joined_at },
        target: Fingerprint::of(machine.as_str()),
        title: format!("Retire {machine} from the fleet?"),
        lines: Vec::new(),
        consent: Consent::Yes,
    })
}

pub fn run(context: &Context, machine: &MachineId, joined_at: Time) -> anyhow::Result<Outcome> {
    let mut retirement = KnownMachines::default();
    retirement.retire(machine, joined_at);
    machines::save(context, &retirement)?;
    let stored = machines::load(context)?.get(machine).filter(|known| known.is_retired());
    stored.with_context(|| format!("{machine} has joined the fleet again, so it is not retired"))?;
    Ok(Outcome::new(true, format!("Retired {machine}."), Vec::new()))
}
