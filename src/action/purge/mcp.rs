//! The `mcp` cache: a server's purge tool. A stdio server's memory lies in each running copy, so each live tap calls
//! the tool too.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use serde_json::{Map, Value};

use super::{Holdings, Place, Subject};
use crate::config::{McpCache, TENANT_PLACEHOLDER, Templated};
use crate::domain::id::ProcessId;
use crate::net::mcp::{Client, reachable};
use crate::process;
use crate::store::Context;
use crate::store::delegated_calls::{self, DelegatedCall, Posted};

const TIMEOUT: Duration = delegated_calls::TIMEOUT.saturating_add(Duration::from_secs(5));

pub struct Mcp<'a>(pub &'a McpCache, pub &'a Context);

fn filled(value: &Value, name: &str) -> Value {
    match value {
        Value::String(text) => text.replace(TENANT_PLACEHOLDER, name).into(),
        Value::Array(items) => items.iter().map(|item| filled(item, name)).collect(),
        Value::Object(members) => members.iter().map(|(key, value)| (key.clone(), filled(value, name))).collect(),
        other => other.clone(),
    }
}

impl Mcp<'_> {
    fn live_taps(&self) -> anyhow::Result<BTreeSet<ProcessId>> {
        let (state, mut taps) = (&self.1.state, BTreeSet::new());
        for session in state.maybe_live_ids()?.iter().filter_map(|id| state.session(id).load().ok()) {
            taps.extend(session.taps.iter().filter(|tap| tap.server == self.0.server).map(|tap| tap.process));
        }
        taps.retain(|tap| process::is_alive(*tap));
        Ok(taps)
    }

    fn call_through(&self, tap: ProcessId, delegated: &DelegatedCall) -> anyhow::Result<String> {
        let posted = Posted::new(&self.1.state, tap, delegated)?;
        process::nudge(tap);
        crate::action::wait_until(TIMEOUT, || posted.answer().is_some() || !process::is_alive(tap));
        posted.answer().context("it did not answer")?.map_err(anyhow::Error::msg)
    }

    /// The results of every copy of the server, for every name.
    fn call_all(
        &self,
        subject: &Subject,
        tool: &str,
        arguments: &Templated<Map<String, Value>>,
    ) -> anyhow::Result<Vec<String>> {
        let (config, server) = (&self.1.config, self.0.server.as_str());
        let delegated_calls = subject.names.iter().map(|name| DelegatedCall {
            tool: tool.to_owned(),
            arguments: arguments.0.iter().map(|(key, value)| (key.clone(), filled(value, name.as_str()))).collect(),
        });
        let delegated_calls: Vec<DelegatedCall> = delegated_calls.collect();
        let is_remote = reachable(config, server).is_ok_and(|server| server.command.is_empty());
        let taps = if is_remote { BTreeSet::new() } else { self.live_taps()? };
        let mut results = Vec::new();
        for tap in &taps {
            let answers = delegated_calls.iter().map(|delegated| self.call_through(*tap, delegated));
            let answers: anyhow::Result<Vec<String>> = answers.collect();
            results.push(answers.with_context(|| format!("the tap with pid {}", tap.pid)));
        }
        if taps.is_empty() {
            let client = Client::connect(config, server)?;
            results.push(delegated_calls.into_iter().map(|delegated| client.call(tool, delegated.arguments)).collect());
        }
        Ok(results.into_iter().collect::<anyhow::Result<Vec<_>>>()?.concat())
    }
}

impl Place for Mcp<'_> {
    fn name(&self) -> String {
        format!("{} ({} on {})", self.0.name, self.0.tool, self.0.server)
    }

    fn unit(&self) -> Option<&'static str> {
        None
    }

    fn erase(&self, subject: &Subject, _: &mut dyn FnMut(u64)) -> anyhow::Result<()> {
        self.call_all(subject, &self.0.tool, &self.0.arguments).map(drop)
    }

    fn verify(&self, subject: &Subject) -> anyhow::Result<Option<Holdings>> {
        let Some(verify) = &self.0.verify else { return Ok(None) };
        for result in self.call_all(subject, &verify.tool, &verify.arguments)? {
            let result: Value = serde_json::from_str(&result)?;
            let text = result["content"][0]["text"].as_str().map(str::trim);
            ensure!(text == Some(&verify.expect), "{} did not answer {:?}", verify.tool, verify.expect);
        }
        Ok(Some(Holdings::default()))
    }
}
