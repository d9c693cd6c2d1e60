//! Rollback: put back what a session's stashed writes replaced, newest first.
//!
//! Each item is read before and after it is restored. That is what makes a second run safe after any interruption,
//! and what keeps another person's later change from being overwritten.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow, bail, ensure};
use serde_json::{Map, Value};

use super::Target;
use crate::domain::event::ToolRef;
use crate::domain::id::{Fingerprint, Name};
use crate::domain::plan::{Consent, Line, Outcome, Plan, Progress, Request, items};
use crate::domain::text::{count, duration};
use crate::net::mcp::{self, Client};
use crate::store::stash::{self, Before, Fields, Stashed};
use crate::store::{Context, writes};
use crate::wire::classify::classify;
use crate::wire::json::Json;
use crate::wire::redact::redact;
use crate::wire::tenancy::{self, Signature};
use crate::wire::{backoff, fields};

const MAX_PLANNED: usize = 5;
const MAX_TRIES: u32 = 8;
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
/// So many failures in a row mean that the server is down, and the rest are left for the next run.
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
    lines.push(Line::Text("An item that someone has changed since is skipped, and listed.".to_owned()));
    let is_stashed = |tool: &ToolRef| {
        stashed.iter().any(|write| (&write.before.server, &write.before.write) == (&tool.server, &tool.tool))
    };
    let mut unstashed: BTreeMap<_, u64> = BTreeMap::new();
    writes::of(dir, None)?.into_iter().for_each(|write| *unstashed.entry(write.tool).or_default() += 1);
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
    let mut todo = stash::of_session(dir)?;
    todo.retain(|write| !write.is_restored);
    let mut restorer =
        Restorer { context, clients: BTreeMap::new(), last_call: None, progress, done: 0, total: todo.len() as u64 };
    let (mut restored, mut changed, mut failed, mut failures_in_a_row) = (0, Vec::new(), Vec::new(), 0);
    let mut failed_items = HashSet::new();
    for write in todo.iter().rev() {
        let Before { server, read, read_arguments, .. } = &write.before;
        // It still holds our later write, which would pass for someone else's change.
        if failed_items.contains(&(server, read, read_arguments)) {
            restorer.done += 1;
            continue;
        }
        restorer.report("restoring".to_owned());
        let result = restorer.restore(write);
        failures_in_a_row = if result.is_err() { failures_in_a_row + 1 } else { 0 };
        match result {
            Ok(true) => {
                restored += 1;
                _ = stash::append(&write.file, &stash::Line::Restored(write.before.id));
            }
            Ok(false) => changed.push(Line::Item(item_of(&write.before))),
            Err(error) => {
                failed_items.insert((server, read, read_arguments));
                failed.push(Line::Item(format!("{}: {error:#}", item_of(&write.before))));
            }
        }
        restorer.done += 1;
        if failures_in_a_row >= MAX_FAILURES_IN_A_ROW {
            break;
        }
    }

    let left = todo.len() - restored - changed.len();
    let mut summary = format!("Rolled back {id}: {} restored and verified", count(restored as u64, "write"));
    let mut lines = Vec::new();
    if !changed.is_empty() {
        summary += &format!(", {} skipped as changed since", changed.len());
        lines.extend(
            [Line::Warning("skipped, as someone has changed them since:".to_owned())].into_iter().chain(changed),
        );
    }
    if left > 0 {
        summary += &format!(", {left} not restored; fix the cause and run it again");
        lines.extend([Line::Warning("failed:".to_owned())].into_iter().chain(failed));
    }
    Ok(Outcome::new(left == 0, summary + ".", lines))
}

struct Restorer<'a> {
    context: &'a Context,
    clients: BTreeMap<Name, Result<Client, String>>,
    last_call: Option<Instant>,
    progress: &'a mut dyn FnMut(Progress),
    done: u64,
    total: u64,
}

impl Restorer<'_> {
    /// False when the item holds neither the old value nor ours.
    fn restore(&mut self, Stashed { before, after, .. }: &Stashed) -> anyhow::Result<bool> {
        let current = self.read(before)?;
        if current == before.fields {
            return Ok(true);
        }
        let is_as_written = current.iter().all(|(name, value)| before.arguments.get(name) == Some(value));
        if !is_as_written && after.as_ref() != Some(&current) {
            return Ok(false);
        }
        let mut arguments = before.arguments.clone();
        arguments.extend(before.fields.clone());
        self.call(&before.server, &before.write, &arguments)?;
        ensure!(self.read(before)? == before.fields, "it was written back, but reads differently");
        Ok(true)
    }

    fn read(&mut self, before: &Before) -> anyhow::Result<Fields> {
        let result = self.call(&before.server, &before.read, &before.read_arguments)?;
        let result = Json::unchecked(result.as_bytes());
        let Signature { requested, resolved } = Signature::of(result, &[]);
        let is_same = |got: &String| {
            requested
                .iter()
                .any(|asked| self.context.config.tenants.canonical(asked) == self.context.config.tenants.canonical(got))
        };
        ensure!(resolved.iter().all(is_same), "{} answered for another tenant", before.read);
        fields::read(result, &before.paths).map_err(|missing| anyhow!("{}: {missing}", before.read))
    }

    /// Keeps to the server's pace, and waits out its rate limits.
    fn call(&mut self, server: &Name, tool: &str, arguments: &Map<String, Value>) -> anyhow::Result<String> {
        let config = &self.context.config;
        let pace = mcp::reachable(config, server)?
            .max_calls_per_second
            .map_or(Duration::ZERO, |rate| Duration::from_secs(1) / rate.get());
        let mut tries = 0;
        loop {
            let client = match self.clients.entry(server.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Client::connect(config, server).map_err(|error| format!("{error:#}"))),
            };
            std::thread::sleep(self.last_call.map_or(Duration::ZERO, |last| pace.saturating_sub(last.elapsed())));
            self.last_call = Some(Instant::now());
            let error = match client.as_ref().map_err(|error| anyhow!("{error}"))?.call(tool, arguments.clone()) {
                Ok(result) => return Ok(result),
                Err(error) => error,
            };
            let words = format!("{error:#}");
            if !classify(None, &words).is_transient() {
                return Err(error).with_context(|| format!("{tool} failed"));
            }
            tries += 1;
            ensure!(tries < MAX_TRIES, "{tool} is still rate limited after {MAX_TRIES} tries");
            let wait = backoff::retry_after(&words).unwrap_or(Duration::from_millis(250 << tries)).min(LONGEST_WAIT);
            self.report(format!("rate limited; waiting {}", duration(wait)));
            std::thread::sleep(wait);
        }
    }

    fn report(&mut self, step: String) {
        (self.progress)(Progress { step, done: self.done, total: self.total });
    }
}

fn item_of(before: &Before) -> String {
    let key = redact(&Value::from(before.read_arguments.clone()).to_string()).into_owned();
    tenancy::target_of(Json::unchecked(key.as_bytes())).unwrap_or(key)
}
