//! Rollback: put back what a session's stashed writes replaced, newest first.
//!
//! Each item is read before and after it is restored. So a second run is safe after an interruption, and another
//! person's later change is not overwritten.

mod authorship;
mod restorer;
mod server;
mod unsettled;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure};
use serde_json::Value;

use self::restorer::{Restorer, Status};
use super::Target;
use crate::domain::event::ToolRef;
use crate::domain::id::{Fingerprint, Name, SessionId};
use crate::domain::text::count;
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Progress, Request, items};
use crate::history::writes;
use crate::log::OrLog;
use crate::net::mcp;
use crate::store::Context;
use crate::store::stash::{self, Before, Stashed};
use crate::wire::json::Json;
use crate::wire::redact::redact;
use crate::wire::tenancy;

const MAX_PLANNED: usize = 5;
/// After this many failures in a row the server counts as down, and the other writes are left for the next run.
const MAX_FAILURES_IN_A_ROW: u32 = 10;

pub fn plan(context: &Context, target: &Target) -> anyhow::Result<Plan> {
    let (dir, id) = (&target.dir, &target.dir.id);
    if let Some(obstacle) = target.summary.rollback_obstacle() {
        bail!(obstacle);
    }
    let stashed = stash::of_session(dir)?;
    ensure!(
        !stashed.is_empty(),
        "{id} has no stashed writes; only a tool with a stash in the config can be rolled back, and a purge erases stashes"
    );
    let mut by_tool: BTreeMap<(&Name, &Name), Vec<&Stashed>> = BTreeMap::new();
    for write in stashed.iter().rev().filter(|write| !write.is_restored) {
        by_tool.entry((&write.before.server, &write.before.write)).or_default().push(write);
    }

    let mut lines = Vec::new();
    for ((server, tool), writes) in &by_tool {
        mcp::reachable(&context.config, server)?;
        lines.push(Line::Text(format!(
            "Restores {} to {server}/{tool}, newest first:",
            count(writes.len() as u64, "write")
        )));
        lines.extend(items(writes.iter().map(|write| item_of(&write.before)), MAX_PLANNED));
    }
    let restored = stashed.iter().filter(|write| write.is_restored).count() as u64;
    if restored > 0 {
        lines.push(Line::Text(format!("An earlier rollback restored {}.", count(restored, "write"))));
    }
    let in_flight = stashed.iter().filter(|write| unsettled::is_in_flight(write)).count() as u64;
    if in_flight > 0 {
        lines.push(Line::Text(format!("It first waits for {} in flight.", count(in_flight, "write"))));
    }
    lines.push(Line::Text("An item that someone has changed since is skipped, and listed.".to_owned()));
    let is_stashed = |tool: &ToolRef| {
        stashed.iter().any(|write| (&write.before.server, &write.before.write) == (&tool.server, &tool.tool))
    };
    let mut unstashed: BTreeMap<_, u64> = BTreeMap::new();
    for write in writes::of(dir, None)? {
        *unstashed.entry(write.tool).or_default() += 1;
    }
    unstashed.retain(|tool, _| !is_stashed(tool));
    lines.extend(unstashed.iter().map(|(tool, calls)| {
        Line::Warning(format!("{tool} has no stash, so whatever its {} wrote stays.", count(*calls, "call")))
    }));
    Ok(Plan {
        request: Request::Rollback { session: id.clone() },
        target: target.session.opening.run.and(Fingerprint(stashed.len() as u64)),
        title: format!("Roll back {id}?"),
        lines,
        consent: Consent::Yes,
    })
}

pub fn run(context: &Context, target: &Target, progress: &mut dyn FnMut(Progress)) -> anyhow::Result<Outcome> {
    let (dir, id) = (&target.dir, &target.dir.id);
    let lock = File::open(dir.content())?;
    lock.try_lock().map_err(|_| anyhow!("another rollback of {id} is running"))?;
    let timeouts =
        stash::of_session(dir)?.into_iter().map(|write| mcp::timeout(context.config.server(&write.before.server)));
    let deadline = Instant::now() + timeouts.max().unwrap_or(Duration::ZERO);
    let (todo, unstashed) = unsettled::wait(&context.config, dir, deadline, progress)?;
    let mut items: HashMap<Item<'_>, Vec<usize>> = HashMap::new();
    for (index, write) in todo.iter().enumerate() {
        items.entry(item_key(write)).or_default().push(index);
    }

    let mut restorer = Restorer::new(context, dir, deadline, progress);
    restorer.progress.total = todo.len() as u64;
    let (mut statuses, mut failures, mut failures_in_a_row) = (vec![Status::Failed; todo.len()], Vec::new(), 0);
    for (index, write) in todo.iter().enumerate().rev() {
        // The other writes to any of the same fields of the same item.
        let related = || items[&item_key(write)].iter().copied().filter(|other| shares_a_field(write, &todo[*other]));
        let is_kept =
            |later: &usize| *later > index && !matches!(statuses[*later], Status::Restored | Status::NeverLanded);
        let kept = related().find(is_kept).map(|later| statuses[later]);
        statuses[index] = if restorer.is_retired(write) {
            Status::Retired
        } else if related().any(|other| unsettled::is_in_flight(&todo[other])) {
            Status::Open
        } else if let Some(status) = kept {
            // The value that a later write left in place must stay, even if it equals this write's.
            status
        } else if failures_in_a_row >= MAX_FAILURES_IN_A_ROW {
            Status::Failed
        } else {
            let earlier = related().filter(|other| *other < index).map(|other| &todo[other]);
            let concurrent: Vec<_> = earlier.filter(|earlier| unsettled::overlaps(earlier, write)).collect();
            let result = restorer.restore(write, &concurrent);
            failures_in_a_row = if result.is_err() { failures_in_a_row + 1 } else { 0 };
            result.unwrap_or_else(|error| {
                failures.push(Line::Item(format!("{}: {error:#}", item_of(&write.before))));
                Status::Failed
            })
        };
        if statuses[index] == Status::Restored {
            stash::append(&write.file, &stash::Line::Restored(write.before.id)).or_log("mark a write as restored");
        }
        tracing::debug!(call = write.before.id.0, status = ?statuses[index], "rolled back a write");
        restorer.progress.done += 1;
    }
    Ok(outcome(id, &todo, &statuses, unstashed, failures))
}

fn outcome(id: &SessionId, writes: &[Stashed], statuses: &[Status], unstashed: usize, failures: Vec<Line>) -> Outcome {
    let with = |wanted: Status| writes.iter().zip(statuses).rev().filter(move |(_, status)| **status == wanted);
    let restored = count(with(Status::Restored).count() as u64, "write");
    let mut summary = format!("Rolled back {id}: {restored} restored and verified");
    let mut lines = Vec::new();
    let groups = [
        (Status::NeverLanded, "never landed", "never landed; the items hold their old values:"),
        (Status::Changed, "skipped as changed since", "skipped, as someone has changed them since:"),
        (Status::Uncertain, "skipped as uncertain", "skipped, as the value may be someone else's; check each by hand:"),
        (Status::Open, "still open", "still open, as a write may yet land; run the rollback again later:"),
    ];
    for (status, words, heading) in groups {
        let amount = with(status).count() + if status == Status::Open { unstashed } else { 0 };
        if amount > 0 {
            summary += &format!(", {amount} {words}");
            lines.push(Line::Warning(heading.to_owned()));
            lines.extend(with(status).map(|(write, _)| Line::Item(item_of(&write.before))));
        }
    }
    // A retired tenant's items are counted, and never named.
    if let retired @ 1.. = with(Status::Retired).count() {
        summary += &format!(", {retired} left as their tenant is retired");
    }
    if let failed @ 1.. = with(Status::Failed).count() {
        summary += &format!(", {failed} not restored; fix the cause and run it again");
        lines.extend([Line::Warning("failed:".to_owned())].into_iter().chain(failures));
    }
    let is_done = |status: &Status| matches!(status, Status::Restored | Status::NeverLanded | Status::Changed);
    Outcome::new(unstashed == 0 && statuses.iter().all(is_done), summary + ".", lines)
}

/// Identifies an item by its stash file, which is per tenant, and by the server, tool and arguments that read it.
type Item<'a> = (&'a Path, &'a Name, &'a Name, &'a stash::Fields);

fn item_key(Stashed { before, file, .. }: &Stashed) -> Item<'_> {
    (file, &before.server, &before.read, &before.read_arguments)
}

fn shares_a_field(one: &Stashed, other: &Stashed) -> bool {
    one.before.paths.iter().any(|(_, path)| other.before.paths.iter().any(|(_, theirs)| path == theirs))
}

fn item_of(before: &Before) -> String {
    let key = redact(&Value::from(before.read_arguments.clone()).to_string()).into_owned();
    tenancy::target_of(Json::unchecked(key.as_bytes())).unwrap_or(key)
}
