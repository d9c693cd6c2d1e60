//! `mcpops incidents`.

use std::process::ExitCode;

use serde::Serialize;

use super::globals::ConfigUse;
use super::{Globals, act, output};
use crate::action::Act;
use crate::backend::Following;
use crate::config::ConfigError;
use crate::domain::id::Name;
use crate::domain::view::filter::Filter;
use crate::domain::view::incident::Incident;
use crate::domain::view::plan::{Handling, Request};
use crate::process;
use crate::query::Listed;
use crate::query::incidents::AllIncidents;
use crate::store::clock;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops incidents --filter 'severity:critical status:open'")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Show only what matches, as in 'severity:critical status:open age<7d'
    #[arg(long, value_name = "TERMS", allow_hyphen_values = true, value_parser = Filter::parse::<Incident>)]
    filter: Option<Filter>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Say that someone is on it, which stops its escalation
    #[command(after_help = "Example:\n  mcpops incidents ack 20261225-031204-loop-4f2a91")]
    Ack {
        /// As `mcpops incidents` lists it
        id: String,
        #[command(flatten)]
        reason: act::Reason,
    },
    /// Add a line to its timeline
    #[command(after_help = "Example:\n  mcpops incidents note 20261225-031204-loop-4f2a91 \"the key is rotated\"")]
    Note {
        /// As `mcpops incidents` lists it
        id: String,
        /// What you found or did
        text: String,
    },
    /// Close it
    #[command(
        after_help = "Example:\n  mcpops incidents resolve 20261225-031204-loop-4f2a91 \\\n    --root-cause \"partial page\" --remediation \"follow the cursor\""
    )]
    Resolve {
        /// As `mcpops incidents` lists it
        id: String,
        /// Why it happened; later recovery briefs quote this
        #[arg(long, value_name = "TEXT")]
        root_cause: Option<String>,
        /// What was done about it
        #[arg(long, value_name = "TEXT")]
        remediation: Option<String>,
        #[command(flatten)]
        reason: act::Reason,
    },
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    if args.command.is_some() && args.filter.is_some() {
        return Err(ConfigError::new("--filter only narrows the list; leave it out, and name the incident").into());
    }
    let (id, how, reason) = match args.command {
        None => return list(&args.filter.unwrap_or_default(), globals),
        Some(Command::Ack { id, reason }) => (id, Handling::Acknowledge, reason),
        Some(Command::Note { id, text }) => (id, Handling::Note(text), act::Reason { reason: None }),
        Some(Command::Resolve { id, root_cause, remediation, reason }) => {
            (id, Handling::Resolve { root_cause, remediation }, reason)
        }
    };
    let backend = act::urgent_backend(globals)?;
    // These only add to a record, so naming the incident is consent enough.
    let consenting = globals.with_yes(true);
    act::carry_out(&backend, &backend.plan(&Request::Incident { id, how })?, None, &reason, &consenting)
}

fn list(filter: &Filter, globals: &Globals) -> anyhow::Result<ExitCode> {
    // A broken config is itself an incident, which this command must be able to show.
    let backend = globals.backend(ConfigUse::LastGood, Following::Everything)?;
    let Listed { all, place, .. } = output::noted(backend.ask(&AllIncidents)?);
    let now = clock::now();
    let shown: Vec<&Incident> = all.iter().filter(|incident| filter.passes(*incident, now)).collect();
    if globals.json {
        output::json(&shown.into_iter().map(as_json).collect::<Vec<_>>())?;
    } else if all.is_empty() {
        output::note(format_args!("no incidents in {place}"));
    } else if shown.is_empty() {
        output::nothing_matches(all.len(), "incident");
    } else {
        output::table(["TIME", "SEVERITY", "STATUS", "ID", "TITLE"], shown.into_iter().map(as_row))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn as_json(incident: &Incident) -> impl Serialize {
    #[derive(Serialize)]
    struct Row<'a> {
        #[serde(flatten)]
        incident: &'a Incident,
        name: String,
        machine: Name,
    }
    let machine = incident.machine.as_ref().map_or_else(process::machine, |machine| machine.as_str().into());
    Row { incident, name: incident.name(), machine }
}

fn as_row(incident: &Incident) -> [String; 5] {
    [
        output::or_dash(incident.time.map(output::local_time)),
        incident.severity.clone(),
        incident.status.clone(),
        incident.name(),
        incident.title.clone(),
    ]
}
