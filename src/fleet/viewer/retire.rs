//! Retires a silent machine. Every member that can be reached records it, and other people learn of it from them.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};

use super::Shared;
use crate::action::{Act, Operator};
use crate::domain::id::{Fingerprint, MachineId};
use crate::domain::text::count;
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Request};
use crate::fleet::message::Order;
use crate::fleet::subject::Channel;

/// The retirement as the members plan it.
struct Survey {
    request: Request,
    target: Fingerprint,
    /// The target of each member's own plan.
    planned: BTreeMap<MachineId, Fingerprint>,
    /// Why members that take actions did not plan it.
    failures: Vec<String>,
}

async fn survey(fleet: &Shared, machine: &MachineId) -> anyhow::Result<Survey> {
    fleet.recall_machines().await;
    let mut joined_at = fleet.mirror.lock().join_to_retire(machine, fleet.now())?;
    let request = Request::RetireMachine { machine: machine.clone(), joined_at };
    let ask =
        async |member| fleet.request::<Plan>(Channel::Act, &member, Order::Plan(request.clone()), &mut |_| {}).await;
    let mut members = fleet.mirror.lock().machines(fleet.now());
    members.retain(|_, member| member.obstacle(fleet.now()).is_none());
    let (mut planned, mut failures) = (BTreeMap::new(), Vec::new());
    for (member, answer) in fleet.with_these(members.into_keys(), &ask).await {
        match answer {
            Ok(plan) => {
                if let Request::RetireMachine { joined_at: theirs, .. } = plan.request {
                    joined_at = joined_at.max(theirs);
                }
                planned.insert(member, plan.target);
            }
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    if let Some(failure) = failures.first().filter(|_| planned.is_empty()) {
        bail!("no machine can record the retirement, so nothing was done: {failure}");
    }
    Ok(Survey {
        request: Request::RetireMachine { machine: machine.clone(), joined_at },
        target: Fingerprint::of(format!("{machine} {}", joined_at.0)),
        planned,
        failures,
    })
}

pub async fn plan(fleet: &Shared, machine: &MachineId) -> anyhow::Result<Plan> {
    let Survey { request, target, planned, failures } = survey(fleet, machine).await?;
    let mut lines = vec![
        Line::Text(format!("No purge, kill or hold will wait for {machine}. It rejoins if its `watch` starts again.")),
        Line::Text(format!("This is recorded here, and on {}.", count(planned.len() as u64, "machine"))),
        Line::Warning(format!(
            "whatever {machine} holds of any tenant stays there; wipe its disk and caches yourself."
        )),
    ];
    lines.extend(failures.into_iter().map(|cause| Line::Warning(format!("a machine will not record it: {cause}."))));
    Ok(Plan { request, target, title: format!("Retire {machine} from the fleet?"), lines, consent: Consent::Yes })
}

pub async fn run(fleet: &Shared, machine: &MachineId, plan: &Plan, reason: Option<&str>) -> anyhow::Result<Outcome> {
    let Survey { request, target, planned, mut failures } = survey(fleet, machine).await?;
    ensure!(target == plan.target, "{machine} has joined again since that plan was made, so nothing was done");
    let here = Operator::new(fleet.context.clone(), false);
    here.execute(&here.plan(&request)?, reason, &mut |_| {})?;

    let total = planned.len() + failures.len();
    let record = async |member: MachineId| {
        let order = Order::Run { request: request.clone(), target: planned[&member], reason: reason.map(Into::into) };
        fleet.request::<Outcome>(Channel::Act, &member, order, &mut |_| {}).await
    };
    let results = fleet.with_these(planned.keys().cloned(), &record).await;
    failures.extend(results.into_iter().filter_map(|(_, result)| Some(format!("{:#}", result.err()?))));
    let all = count(total as u64, "machine");
    let summary = match total - failures.len() {
        done if done < total => format!("Retired {machine} here, but on only {done} of {all}. Run it again."),
        0 => format!("Retired {machine} here. No machine could be told, so run it again once one can."),
        _ => format!("Retired {machine}, here and on {all}."),
    };
    Ok(Outcome::new(failures.is_empty(), summary, failures.into_iter().map(Line::Warning).collect()))
}
