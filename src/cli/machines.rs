//! `mcpops machines`.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::{Globals, act, output};
use crate::action::Act;
use crate::domain::id::MachineId;
use crate::domain::text::duration;
use crate::domain::time::Time;
use crate::domain::view::machine::Machine;
use crate::domain::view::plan::Request;
use crate::fleet::{Fleet, Following};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops machines --json")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Remove a machine that no longer reports from the fleet, so that purges and kills stop waiting for it
    #[command(after_help = "Example:\n  mcpops machines retire worker-2 --reason \"disk wiped\"")]
    Retire {
        /// The machine's name, as `mcpops machines` lists it
        machine: MachineId,
        /// Show the plan, and change nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        reason: act::Reason,
    },
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let Some(Command::Retire { machine, dry_run, reason }) = args.command else { return list(globals) };
    let fleet = Fleet::connect(&globals.context()?, Following::Beats, false)?;
    let plan = fleet.plan(&Request::RetireMachine { machine, joined_at: Time::default() })?;
    if dry_run { act::show(&plan, globals) } else { act::carry_out(&fleet, &plan, None, &reason, globals) }
}

fn list(globals: &Globals) -> anyhow::Result<ExitCode> {
    let snapshot = Fleet::connect(&globals.context()?, Following::Everything, false)?.snapshot();
    for problem in &snapshot.problems {
        output::note(problem);
    }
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
    let is_known = !machine.is_missing();
    [
        machine.id.to_string(),
        machine.status().to_owned(),
        output::or_dash(is_known.then(|| format!("{} ago", duration(machine.age(now))))),
        output::or_dash(is_known.then_some(machine.live_sessions)),
        output::or_dash(machine.burn),
        if machine.obstacle(now).is_none() { "on" } else { "off" }.to_owned(),
        output::or_dash(machine.version.as_ref()),
    ]
}

fn as_json(machine: &Machine, now: Time) -> Value {
    json!({
        "machine": machine.id,
        "stale": machine.silence.is_some(),
        "missing": machine.is_missing(),
        "last_heard": machine.heard_at.rfc3339(),
        "age_seconds": now.since(machine.heard_at).as_secs(),
        "live_sessions": machine.live_sessions,
        "usd_per_minute": machine.burn.map(|burn| burn.amount.dollars()),
        "remote_actions": machine.takes_actions,
        "version": machine.version,
    })
}
