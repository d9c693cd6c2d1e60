//! A command route that keeps every message, resolutions included.

use std::fs;

use serde_json::Value;

use crate::support::{Sandbox, wait_for};

/// The route's section of a config.
pub fn route(sandbox: &Sandbox) -> String {
    let script = format!("cat >>{}/pages", sandbox.root().display());
    format!("[[paging.routes]]\nkind = 'command'\ncommand = ['sh', '-c', '{script}']\nsend_resolved = true\n")
}

/// A sandbox with that route, after this config. It has no ceiling, or a slow run would be paged for its missing cost.
pub fn paged(config: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.config(&format!("profiles.unattended.max_cost_usd = 'off'\n{config}\n{}", route(&sandbox)));
    sandbox
}

/// All the messages so far, once there are at least this many.
#[track_caller]
pub fn pages(sandbox: &Sandbox, at_least: usize) -> Vec<Value> {
    wait_for("the pages", || {
        let text = fs::read_to_string(sandbox.root().join("pages")).ok()?;
        let all: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).ok()).collect::<Option<_>>()?;
        (all.len() >= at_least).then_some(all)
    })
}

#[track_caller]
pub fn statuses(sandbox: &Sandbox, at_least: usize) -> Vec<String> {
    pages(sandbox, at_least).iter().map(|page| page["status"].as_str().unwrap().to_owned()).collect()
}

pub fn first_line(page: &Value) -> &str {
    page["text"].as_str().unwrap().lines().next().unwrap()
}

pub fn incidents(sandbox: &Sandbox) -> Vec<Value> {
    serde_json::from_value(sandbox.json(&["incidents"])).unwrap()
}

#[track_caller]
pub fn resolve(sandbox: &Sandbox, incident: &Value) {
    sandbox.run(&["incidents", "resolve", incident["id"].as_str().unwrap()]).success();
}
