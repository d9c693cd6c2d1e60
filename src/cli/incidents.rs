//! `mcpops incidents`.

use std::process::ExitCode;

use super::{Globals, output};
use crate::domain::incident::Incident;
use crate::feed::incidents::Incidents;

pub fn run(globals: &Globals) -> anyhow::Result<ExitCode> {
    // A broken config is itself an incident, which this command must be able to show.
    let incidents = Incidents::open(&globals.context_or_last_good());
    incidents.problems.iter().for_each(output::note);
    if globals.json {
        output::json(&incidents.all)?;
    } else if incidents.all.is_empty() {
        let folders: Vec<_> = incidents.folders.iter().map(|folder| folder.to_string_lossy()).collect();
        output::note(format_args!("no incidents in {}", folders.join(", ")));
    } else {
        output::table(["TIME", "SEVERITY", "STATUS", "ID", "TITLE"], incidents.all.iter().map(as_row))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn as_row(incident: &Incident) -> [String; 5] {
    [
        output::local_time(incident.time),
        incident.severity.clone(),
        incident.status.clone(),
        incident.id.clone(),
        incident.title.clone(),
    ]
}
