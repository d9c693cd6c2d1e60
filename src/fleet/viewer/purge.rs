//! A purge of every known machine, with one receipt. It is complete only if each of them says that its part is.

use std::collections::BTreeMap;

use anyhow::{anyhow, bail, ensure};
use parking_lot::Mutex;

use super::Shared;
use super::advice::with_fleet_flag;
use super::asking::ReplyLost;
use crate::action::REMAINS;
use crate::domain::id::{Fingerprint, MachineId, TenantId};
use crate::domain::text::count;
use crate::domain::view::machine::twin_warning;
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Progress, PurgeScope, Request, Uncertain};
use crate::fleet::message::Order;
use crate::fleet::subject::Channel;
use crate::store::receipts::{self, FleetReceipt, MachineReport, MachineStatus};
use crate::wire::excerpt;

const UNKNOWN_MACHINES: &str =
    "No machine was purged that had been retired from the fleet, or that was ephemeral and had left it.";

pub async fn plan(fleet: &Shared, tenant: &TenantId, scope: &PurgeScope) -> anyhow::Result<Plan> {
    let ask = async |machine| {
        fleet.request::<Plan>(Channel::Act, &machine, Order::Plan(part_of(&machine, tenant, scope)), &mut |_| {}).await
    };
    let answers = fleet.with_each(&ask).await;
    ensure!(!answers.is_empty(), "the fleet has no machine, so there is nothing to purge");

    let total = answers.len() as u64;
    // Each machine plans again before it runs, and must then take only the uncertain entries that this plan shows.
    let mut scope = PurgeScope { include_uncertain: false, ..scope.without_findings() };
    let (mut absent, mut blocked, mut ready, mut kills) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (machine, answer) in answers {
        let part = match answer {
            Ok(part) => part,
            Err(error) => {
                absent.push(format!("{error:#}"));
                continue;
            }
        };
        if let Request::Purge { scope: own, .. } = part.request {
            scope.entries = scope.entries.saturating_add(own.entries);
            scope.offered.extend(own.offered);
            scope.erasable_transcripts = scope.erasable_transcripts.saturating_add(own.erasable_transcripts);
            let here = |entry| Uncertain { machine: Some(machine.clone()), ..entry };
            scope.uncertain.extend(own.uncertain.into_iter().map(here));
        }
        let lines = if matches!(part.consent, Consent::Blocked { .. }) { &mut blocked } else { &mut ready };
        lines.push(Line::Text(format!("{machine}:")));
        lines.extend(part.lines.iter().map(|line| Line::Item(with_fleet_flag(&line.to_string()))));
        if let Consent::Blocked { remedy: Some(remedy) } = part.consent {
            kills.extend(kills_on(&machine, *remedy));
        }
        scope.machines.push((machine, part.target));
    }
    if scope.machines.is_empty() {
        bail!("no machine can take part, so nothing was done: {}", absent.swap_remove(0));
    }
    scope.offered.sort();
    scope.offered.dedup();

    let verb = if scope.is_flush { "Flush the caches of" } else { "Purge" };
    let (title, consent) = if blocked.is_empty() {
        let reach = format!("{} of {}", scope.machines.len(), count(total, "machine"));
        (format!("{verb} {tenant} on {reach}? This cannot be undone."), Consent::Typed(tenant.to_string()))
    } else {
        let remedy = (!kills.is_empty()).then(|| Box::new(Request::each(kills.into_iter())));
        (format!("{tenant} cannot be purged yet"), Consent::Blocked { remedy })
    };
    let absent = absent
        .into_iter()
        .chain(fleet.doubts())
        .map(|cause| Line::Warning(format!("the purge will be incomplete: {cause}.")));
    let lines = absent.chain(blocked).chain(ready).collect();
    Ok(Plan {
        request: Request::Purge { tenant: tenant.clone(), scope },
        target: Fingerprint::default(),
        title,
        lines,
        consent,
    })
}

/// The request for one machine. It holds nothing of the others, which would make the traffic grow with the square of
/// the fleet.
fn part_of(machine: &MachineId, tenant: &TenantId, scope: &PurgeScope) -> Request {
    let included = scope.uncertain.iter().filter(|entry| entry.is_included && entry.machine.as_ref() == Some(machine));
    let uncertain = included.map(|entry| Uncertain { key: entry.key, is_included: true, ..Uncertain::default() });
    let scope = PurgeScope { uncertain: uncertain.collect(), entries: scope.entries, ..scope.without_findings() };
    Request::Purge { tenant: tenant.clone(), scope }
}

/// The kills in a machine's suggested remedy, limited to its own sessions. Any other action is dropped.
fn kills_on(machine: &MachineId, remedy: Request) -> Vec<Request> {
    match remedy {
        Request::Several(parts) => parts.into_iter().flat_map(|part| kills_on(machine, part)).collect(),
        Request::Kill { session, reach } => vec![Request::Kill { session: session.on(machine), reach }],
        _ => Vec::new(),
    }
}

pub async fn run(
    fleet: &Shared,
    tenant: &TenantId,
    scope: &PurgeScope,
    reason: Option<&str>,
    progress: &mut (dyn FnMut(Progress) + Send),
) -> anyhow::Result<Outcome> {
    let planned: BTreeMap<MachineId, Fingerprint> = scope.machines.iter().cloned().collect();
    let (time, finished) = (fleet.now(), Mutex::new((0, progress)));
    let purge = async |machine: MachineId| {
        let Some(&target) = planned.get(&machine) else {
            let obstacle =
                fleet.mirror.lock().machines(fleet.now()).get(&machine).and_then(|it| it.obstacle(fleet.now()));
            bail!(obstacle.unwrap_or_else(|| format!("{machine} had no part in the plan that was confirmed")));
        };
        let order = Order::Run { request: part_of(&machine, tenant, scope), target, reason: reason.map(str::to_owned) };
        let outcome = fleet.request::<Outcome>(Channel::Act, &machine, order, &mut |_| {}).await;
        let (done, progress) = &mut *finished.lock();
        *done += 1;
        progress(Progress { step: "machines".to_owned(), done: *done, total: planned.len() as u64 });
        outcome
    };
    let mut results = fleet.with_each(&purge).await;
    let is_missing = |machine: &&MachineId| results.binary_search_by_key(machine, |(known, _)| known).is_err();
    let left: Vec<MachineId> = planned.keys().filter(is_missing).cloned().collect();
    results
        .extend(left.into_iter().map(|machine| (machine, Err(anyhow!("it left the fleet after the plan was made")))));
    let twins = fleet.mirror.lock().machines(fleet.now()).into_values().filter(|machine| machine.has_twin);
    results.extend(twins.map(|machine| (machine.id.clone(), Err(anyhow!(twin_warning(&machine.id))))));

    let machines: Vec<MachineReport> = results.into_iter().map(report).collect();
    let done = machines.iter().filter(|machine| machine.status == MachineStatus::Done).count();
    let doubts = fleet.doubts();
    let (complete, all) = (done == machines.len() && doubts.is_empty(), count(machines.len() as u64, "machine"));
    let summary = match complete {
        true => format!("{} {tenant} on {all}.", if scope.is_flush { "Flushed" } else { "Purged" }),
        false if done == machines.len() => {
            format!("The purge of {tenant} is incomplete: done on {all}, but {}.", doubts.join("; "))
        }
        false => {
            format!("The purge of {tenant} is incomplete: done on {done} of {all}. Fix the cause and run it again.")
        }
    };
    let reason = reason.map(excerpt::of_text);
    let receipt = FleetReceipt {
        tenant,
        aliases: &scope.aliases,
        retired: !scope.is_flush,
        by: fleet.person.name(),
        time,
        reason: reason.as_deref(),
        complete,
        summary: &summary,
        machines: &machines,
        remains: &[&REMAINS[..], &[UNKNOWN_MACHINES]].concat(),
    };
    let written = receipts::write_for_fleet(&fleet.context.state, &receipt);
    let mut lines: Vec<Line> = machines.iter().flat_map(lines_of).collect();
    lines.push(match &written {
        Ok(path) => Line::Text(format!("Receipt: {}, with JSON beside it.", path.display())),
        Err(error) => Line::Warning(format!("cannot write the receipt: {error}")),
    });
    Ok(Outcome::new(complete && written.is_ok(), summary, lines))
}

fn report((machine, result): (MachineId, anyhow::Result<Outcome>)) -> MachineReport {
    let (status, summary, lines) = match result {
        Ok(Outcome { verified: true, summary, lines, .. }) => (MachineStatus::Done, summary, lines),
        Ok(Outcome { summary, lines, .. }) => (MachineStatus::Failed, summary, lines),
        Err(error) if error.is::<ReplyLost>() => {
            (MachineStatus::Unknown, format!("outcome unknown: {error}."), Vec::new())
        }
        Err(error) => (MachineStatus::NotDone, format!("not purged: {error:#}."), Vec::new()),
    };
    MachineReport { machine, status, summary, details: lines.iter().map(Line::to_string).collect() }
}

fn lines_of(MachineReport { machine, status, summary, details }: &MachineReport) -> Vec<Line> {
    let heading = format!("{machine}: {summary}");
    match status {
        MachineStatus::Done => vec![Line::Text(heading)],
        _ => [Line::Warning(heading)].into_iter().chain(details.iter().cloned().map(Line::Item)).collect(),
    }
}
