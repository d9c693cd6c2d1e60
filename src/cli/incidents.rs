//! `mcpops incidents`.

use std::process::ExitCode;

use serde::Serialize;

use super::globals::ConfigUse;
use super::{Globals, act, output};
use crate::action::Act;
use crate::backend::Following;
use crate::config::ConfigError;
use crate::domain::id::Name;
use crate::domain::text::printable;
use crate::domain::view::filter::Filter;
use crate::domain::view::incident::Incident;
use crate::domain::view::plan::{Handling, Request};
use crate::history::incident_detail::IncidentDetail;
use crate::process;
use crate::query::Listed;
use crate::query::incident::IncidentOf;
use crate::query::incidents::AllIncidents;
use crate::store::clock;

const MAX_SESSIONS_SHOWN: usize = 20;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops incidents --filter 'severity:critical status:open'")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// List only the incidents that match, such as 'severity:critical status:open age<7d'
    #[arg(long, value_name = "TERMS", allow_hyphen_values = true, value_parser = Filter::parse::<Incident>)]
    filter: Option<Filter>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Show an incident in full, with its sessions and the text of the error
    #[command(after_help = "Example:\n  mcpops incidents show 20261225-031204-loop-4f2a91")]
    Show {
        /// The incident's id or the start of it, as `mcpops incidents` lists it
        id: String,
    },
    /// Acknowledge an incident, so that nobody else is paged for it
    #[command(after_help = "Example:\n  mcpops incidents ack 20261225-031204-loop-4f2a91")]
    Ack {
        /// The incident's id, as `mcpops incidents` lists it
        id: String,
        #[command(flatten)]
        reason: act::Reason,
    },
    /// Add a note to an incident's timeline
    #[command(after_help = "Example:\n  mcpops incidents note 20261225-031204-loop-4f2a91 \"the key is rotated\"")]
    Note {
        /// The incident's id, as `mcpops incidents` lists it
        id: String,
        /// What you found or did
        text: String,
    },
    /// Close an incident
    #[command(
        after_help = "Example:\n  mcpops incidents resolve 20261225-031204-loop-4f2a91 \\\n    --root-cause \"partial page\" --remediation \"follow the cursor\""
    )]
    Resolve {
        /// The incident's id, as `mcpops incidents` lists it
        id: String,
        /// Why the incident happened. Agents that are retried later, and that used the same tool, may be told this
        #[arg(long, value_name = "TEXT")]
        root_cause: Option<String>,
        /// What was done to fix it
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
        Some(Command::Show { id }) => return show(id, globals),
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

fn show(id: String, globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = globals.backend(ConfigUse::LastGood, Following::Everything)?;
    let detail = backend.look_up(&IncidentOf(id))?;
    backend.unreadable_receipts().iter().for_each(output::note);
    let IncidentDetail { incident, error_class, error_code, error_text } = &detail;
    if globals.json {
        let mut object = serde_json::to_value(as_json(incident))?;
        for (key, value) in [("error_class", error_class), ("error_code", error_code), ("error_text", error_text)] {
            object[key] = value.as_deref().into();
        }
        output::json(&object)?;
        return Ok(ExitCode::SUCCESS);
    }
    let code = error_code.as_ref().map(|code| format!(" ({code})")).unwrap_or_default();
    let facts = [
        ("Incident", Some(incident.name())),
        ("Status", Some(format!("{}, {}", incident.status, incident.severity))),
        ("Time", incident.time.map(output::local_time)),
        ("Silenced", incident.silenced_until.map(|until| format!("until {}", output::local_time(until)))),
        ("Category", incident.category.clone()),
        ("Job", incident.job.clone()),
        (
            if incident.session_count > 1 { "Sessions" } else { "Session" },
            incident.sessions_in_words(MAX_SESSIONS_SHOWN),
        ),
        ("Server", incident.server.clone()),
        ("Tenant", incident.tenant.clone()),
        ("Error", error_class.as_ref().map(|class| format!("{class}{code}"))),
        ("It said", error_text.clone()),
        ("File", Some(incident.path.display().to_string())),
    ];
    output::line(printable(&incident.title))?;
    for (label, value) in facts {
        value.map_or(Ok(()), |value| output::line(format_args!("  {label:<9} {}", printable(&value))))?;
    }
    output::line("")?;
    let is_heading = |line: &&str| line.is_empty() || line.starts_with("# ");
    incident.body.trim().lines().skip_while(is_heading).try_for_each(|line| output::line(printable(line)))?;
    Ok(ExitCode::SUCCESS)
}

fn as_json(incident: &Incident) -> impl Serialize {
    #[derive(Serialize)]
    struct Row<'a> {
        #[serde(flatten)]
        incident: &'a Incident,
        name: String,
        machine: Name,
        silenced: bool,
    }
    let machine = incident.machine.as_ref().map_or_else(process::machine, |machine| machine.as_str().into());
    Row { incident, name: incident.name(), machine, silenced: incident.silenced_until.is_some() }
}

fn as_row(incident: &Incident) -> [String; 5] {
    [
        output::or_dash(incident.time.map(output::local_time)),
        incident.severity.clone(),
        incident.status_in_words().to_owned(),
        incident.name(),
        incident.title_with_count(),
    ]
}
