//! The demo's earlier runs, invented from its scenarios, so that the charts and the jobs have some days to show.
//!
//! They are written straight into journals, since real runs cannot happen in the past.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Map, Value};

use super::scenario::{Past, Scenario, Step, fill, fill_strings};
use super::transcript::Transcript;
use crate::config::prices::Prices;
use crate::domain::event::usage::{Source, Tokens, Turn};
use crate::domain::event::{Call, Ending, Event, Link, Opening, Record, Reply};
use crate::domain::id::{EntryId, Fingerprint, ProcessId, WriterId};
use crate::domain::time::Time;
use crate::domain::view::traffic::Side;
use crate::store::tenants::{self, Retirements};
use crate::store::{Context, SessionDir, clock, content, files, lines};
use crate::wire::json::Json;
use crate::wire::usage::Billable;
use crate::wire::{mask, reply};

/// The version that the scripted servers had in earlier runs, which gives `compare` a difference to find.
const EARLIER_VERSION: &str = "0.0.9";
/// The supervisor of an earlier run. No system gives out this pid.
const NO_PROCESS: ProcessId = ProcessId { pid: i32::MAX as u32, started: 0 };

pub struct Job<'a> {
    pub name: &'a str,
    pub scenario: &'a Scenario,
    pub home: &'a Path,
    pub work: &'a Path,
    /// A run starts at once, which will take the job's name. Otherwise the latest earlier run has that name.
    pub starts_now: bool,
}

/// Writes the job's earlier runs, oldest first.
pub fn write(context: &Context, prices: &Prices, job: &Job<'_>, past: &Past) -> Result<()> {
    let now = clock::now();
    let minutes = |count: u64| Duration::from_secs(count * 60);
    let mut latest = now - minutes(past.latest_minutes_ago.unwrap_or(past.every_minutes));
    if past.ran_today {
        latest = latest.max(clock::midnight(now));
    }
    job.scenario.demo.tenant.iter().for_each(|tenant| tenants::remember(&context.state, tenant));
    for age in (0..past.runs).rev() {
        let has_jobs_name = age == 0 && !job.starts_now;
        let id = if has_jobs_name { job.name.parse()? } else { context.state.take_unused_id(job.name, ".") };
        let dir = context.state.session(&id);
        let seed = Fingerprint::of(dir.id.as_str());
        // The latest run does exactly the scenario's work, and the others up to a third less.
        let share = if age == 0 { 100 } else { 67 + seed.0 % 34 };
        let at = latest - minutes(age * past.every_minutes);
        let mut run = Run {
            job,
            past,
            prices,
            dir,
            seed,
            share,
            at,
            now,
            entries: 0,
            records: Vec::new(),
            excerpts: Default::default(),
        };
        run.play(context)?;
        let (journal, mut buffer) = (files::open_append(&run.dir.journal())?, Vec::new());
        run.records.iter().try_for_each(|record| lines::append(&journal, record, &mut buffer).map(drop))?;
        journal.set_modified(run.at.utc().into())?;
    }
    Ok(())
}

struct Run<'a> {
    job: &'a Job<'a>,
    past: &'a Past,
    prices: &'a Prices,
    dir: SessionDir,
    seed: Fingerprint,
    /// The percentage of the scenario's tokens that each turn uses.
    share: u64,
    /// The time of the next record, which never passes `now`.
    at: Time,
    now: Time,
    entries: u32,
    records: Vec<Record>,
    excerpts: content::Writer,
}

impl Run<'_> {
    fn play(&mut self, context: &Context) -> Result<()> {
        let Job { scenario, home, work, .. } = *self.job;
        let transcript = Transcript::new(home, work, self.seed);
        self.record(Event::Opened(Box::new(Opening {
            run: self.seed,
            job: Some(self.job.name.parse()?),
            program: Some("mcpops".into()),
            directory: Some(work.to_owned()),
            tenant: scenario.demo.tenant.clone(),
            policy: context.config.policy(&scenario.demo.profile)?,
            supervisor: Some(NO_PROCESS),
            metered: true,
            ..Opening::default()
        })));
        let (conversation, home) = (transcript.id.parse()?, transcript.host_folder.clone());
        self.record(Event::Linked(Link { host: "claude".into(), conversation, home, since: self.at }));
        transcript.prompt(&scenario.task, self.at)?;
        for server in scenario.servers.keys() {
            self.record(Event::ServerVersion { server: server.into(), version: EARLIER_VERSION.into() });
        }
        let round = scenario.model.steps.iter().flat_map(|step| std::iter::repeat_n(step, step.times));
        let steps: Vec<&Step> = round.cycle().take(self.past.calls).collect();
        for (number, step) in (1..).zip(steps) {
            self.turn();
            self.call(step, number)?;
        }
        self.turn();
        transcript.answer(&self.past.closing, self.at)?;
        self.record(Event::Ended(Ending { status: Some(0), ..Ending::default() }));
        Ok(())
    }

    fn turn(&mut self) {
        let Scenario { agent, model, .. } = self.job.scenario;
        let [input, output, cache_read, cache_write] =
            [model.usage.input, model.usage.output, model.usage.cache_read, model.usage.cache_write]
                .map(|tokens| tokens * self.share / 100);
        let tokens = Tokens { input, output, cache_read, cache_write };
        let price = self.prices.price(&[&agent.model], &Billable { tokens, ..Billable::default() }, self.at);
        let (id, latency_ms) = (self.next_entry(), self.past.turn_seconds * 1_000);
        self.wait(latency_ms);
        self.record(Event::Turn(Turn {
            id,
            response: None,
            model: agent.model.as_str().into(),
            tokens,
            cost: price.cost,
            source: Source::Meter,
            pricing: price.pricing,
            partial: false,
            latency_ms: Some(latency_ms),
        }));
    }

    fn call(&mut self, step: &Step, number: u64) -> Result<()> {
        let scenario = self.job.scenario;
        let (server, name) = step.tool.split_once('/').context("an earlier run calls only MCP tools")?;
        let tool = scenario.servers.get(server).and_then(|server| server.tools.get(name));
        let tool = tool.with_context(|| format!("the scenario has no tool {}", step.tool))?;
        let mut values = Map::from_iter([("n".to_owned(), number.into())]);
        let mut arguments = Value::Object(step.arguments.clone());
        fill_strings(&mut arguments, &values);
        values.extend(arguments.as_object().cloned().unwrap_or_default());
        let request = arguments.to_string();
        let (fingerprint, signature) = mask::arguments(Json::unchecked(request.as_bytes()), &[] as &[&str]);
        let call = Call {
            id: self.next_entry(),
            server: server.into(),
            name: name.into(),
            size: request.len() as u64,
            arguments: fingerprint,
            signature,
            read_only: tool.annotations.as_ref().and_then(|it| it.read_only_hint) == Some(true),
            ..Call::default()
        };
        let earlier = self.past.replies.get(&step.tool);
        let error = tool.error.as_ref().filter(|_| earlier.is_none());
        let text = fill(earlier.or(error).unwrap_or(&tool.text), &values);
        let outcome = if error.is_some() { CallToolResult::error } else { CallToolResult::success };
        let result = serde_json::to_string(&outcome(vec![ContentBlock::text(&text)]))?;
        let read = match error {
            Some(_) => reply::of_error(&call, request.as_bytes(), None, &text),
            None => reply::of_result(&call, Json::unchecked(result.as_bytes())),
        };
        for (side, text) in [(Side::Request, &request), (Side::Response, &result)] {
            let tenant = scenario.demo.tenant.as_ref();
            self.excerpts.write(&self.dir, &Retirements::default(), tenant, (call.id, side), text)?;
        }
        self.record(Event::Call(call));
        let delay_ms = tool.delay_ms.max(1);
        self.wait(delay_ms);
        self.record(Event::Reply(Reply { micros: delay_ms * 1_000, size: result.len() as u64, ..read }));
        Ok(())
    }

    fn next_entry(&mut self) -> EntryId {
        self.entries += 1;
        EntryId::new(WriterId(self.seed.0 as u32), self.entries)
    }

    fn wait(&mut self, milliseconds: u64) {
        self.at = (self.at + Duration::from_millis(milliseconds)).min(self.now);
    }

    fn record(&mut self, event: Event) {
        self.records.push(Record::new(self.at, event));
    }
}
