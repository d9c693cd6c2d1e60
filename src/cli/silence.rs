//! `mcpops silence`.

use std::process::ExitCode;
use std::time::Duration;

use serde::Serialize;

use super::{Globals, act, output};
use crate::action::Act;
use crate::backend::Backend;
use crate::domain::id::Name;
use crate::domain::text::duration;
use crate::domain::view::filter::Filter;
use crate::domain::view::plan::Request;
use crate::domain::view::silence::{self, Silence, Terms};
use crate::process;
use crate::query::Listed;
use crate::query::silences::ActiveSilences;
use crate::store::clock;

#[derive(Debug, clap::Args)]
#[command(
    group = clap::ArgGroup::new("what").required(true).args(["filter", "list", "undo"]),
    after_help = "Example:\n  mcpops silence 'server:crm' --for 1h --reason 'rotating its key'\n  mcpops silence --list"
)]
pub struct Args {
    /// The incidents to silence, written as for `mcpops incidents --filter`
    #[arg(requires = "duration", value_parser = silence::parse_filter)]
    filter: Option<Filter>,
    /// How long the silence lasts, such as 30m, 1h or 2d
    #[arg(long = "for", value_name = "DURATION", conflicts_with_all = ["list", "undo"], value_parser = silence::parse_duration)]
    duration: Option<Duration>,
    /// List the silences in force
    #[arg(long, conflicts_with = "reason")]
    list: bool,
    /// End the silence that has this id
    #[arg(long, value_name = "ID")]
    undo: Option<String>,
    #[command(flatten)]
    reason: act::Reason,
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    // A broken config is itself an incident, which someone may want to silence.
    let backend = act::urgent_backend(globals)?;
    if args.list {
        return list(&backend, globals);
    }
    let terms =
        args.filter.zip(args.duration).map(|(filter, duration)| Terms { filter: filter.text().into(), duration });
    // Ending a silence only lets pages through, so naming it is consent enough.
    let globals = &globals.with_yes(globals.yes || terms.is_none());
    let plan = backend.plan(&Request::Silence { id: args.undo.unwrap_or_default(), terms })?;
    act::carry_out(&backend, &plan, None, &args.reason, globals)
}

fn list(backend: &Backend, globals: &Globals) -> anyhow::Result<ExitCode> {
    let Listed { all, place, is_incomplete, .. } = output::noted(backend.ask(&ActiveSilences)?);
    if globals.json {
        output::json(&all.iter().map(as_json).collect::<Vec<_>>())?;
    } else if all.is_empty() {
        output::note(format_args!("no silence is in force in {place}"));
    } else {
        output::table(["ID", "UNTIL", "LEFT", "BY", "FILTER", "REASON"], all.iter().map(as_row))?;
    }
    Ok(output::status(is_incomplete))
}

fn as_json(silence: &Silence) -> impl Serialize {
    #[derive(Serialize)]
    struct Row<'a> {
        #[serde(flatten)]
        silence: &'a Silence,
        machine: Name,
    }
    Row { silence, machine: silence.machine.as_ref().map_or_else(process::machine, |machine| machine.as_str().into()) }
}

fn as_row(silence: &Silence) -> [String; 6] {
    [
        silence.machine.as_ref().map_or_else(|| silence.id.clone(), |machine| machine.name_of(&silence.id)),
        output::local_time(silence.until),
        duration(silence.until.since(clock::now())),
        silence.by.to_string(),
        silence.filter.clone(),
        output::or_dash(silence.reason.as_ref()),
    ]
}
