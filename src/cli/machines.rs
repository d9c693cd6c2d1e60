//! `mcpops machines`.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::{Globals, output};
use crate::domain::machine::Machine;
use crate::domain::text::duration;
use crate::domain::time::Time;
use crate::fleet::{Fleet, Following};

pub fn run(globals: &Globals) -> anyhow::Result<ExitCode> {
    let snapshot = Fleet::connect(&globals.context()?, Following::Everything, true)?.snapshot();
    snapshot.problems.iter().for_each(output::note);
    let machines: Vec<&Machine> = snapshot.machines.iter().flat_map(|machines| machines.values()).collect();
    if globals.json {
        output::json(&machines.iter().map(|machine| as_json(machine, snapshot.now)).collect::<Vec<_>>())?;
    } else if machines.is_empty() {
        output::note("the fleet has no machine yet; run `mcpops watch` on each, with [fleet] in its config");
    } else {
        let header = ["MACHINE", "STATUS", "HEARD", "LIVE", "$/MIN", "ACTIONS", "VERSION"];
        output::table(header, machines.iter().map(|machine| as_row(machine, snapshot.now)))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn as_row(machine: &Machine, now: Time) -> [String; 7] {
    [
        machine.id.to_string(),
        machine.status().to_owned(),
        format!("{} ago", duration(machine.age(now))),
        machine.live_sessions.to_string(),
        output::or_dash(machine.burn),
        if machine.obstacle(now).is_none() { "on" } else { "off" }.to_owned(),
        output::or_dash(machine.version.as_ref()),
    ]
}

fn as_json(machine: &Machine, now: Time) -> Value {
    json!({
        "machine": machine.id,
        "stale": machine.silence.is_some(),
        "last_heard": machine.heard_at.rfc3339(),
        "age_seconds": now.since(machine.heard_at).as_secs(),
        "live_sessions": machine.live_sessions,
        "usd_per_minute": machine.burn.map(|burn| burn.amount.dollars()),
        "remote_actions": machine.takes_actions,
        "version": machine.version,
    })
}
