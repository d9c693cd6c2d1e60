//! `mcpops audit`.

use std::process::ExitCode;

use super::globals::ConfigUse;
use super::{Globals, output};
use crate::backend::Following;
use crate::domain::view::filter::Filter;
use crate::query::Listed;
use crate::query::audit::AuditLog;
use crate::store::audit::Entry;
use crate::store::clock;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// List only the actions that match, such as 'action:kill who:dana age<1d'
    #[arg(long, value_name = "TERMS", allow_hyphen_values = true, value_parser = Filter::parse::<Entry>)]
    filter: Option<Filter>,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = globals.backend(ConfigUse::Unused, Following::Beats)?;
    let Listed { all: mut entries, place, .. } = output::noted(backend.ask(&AuditLog)?);
    let (listed, now) = (entries.len(), clock::now());
    entries.retain(|entry| args.filter.iter().all(|filter| filter.passes(entry, now)));
    if globals.json {
        output::json(&entries)?;
    } else if entries.is_empty() && listed > 0 {
        output::nothing_matches(listed, "record");
    } else if entries.is_empty() {
        output::note(format_args!("no actions in {place}"));
    } else {
        output::table(
            ["TIME", "WHO", "ACTION", "TARGET", "PHASE", "DETAIL", "REASON"],
            entries.into_iter().map(|entry| as_row(entry, globals.fleet)),
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

fn as_row(entry: Entry, is_fleet: bool) -> [String; 7] {
    let who = entry.who();
    let phase = entry.phase.as_str().to_owned();
    [
        output::local_time(entry.time),
        who,
        entry.action.into(),
        if is_fleet { format!("{}/{}", entry.machine, entry.target) } else { entry.target },
        phase,
        entry.detail,
        output::or_dash(entry.reason),
    ]
}
