//! `mcpops budgets`.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::globals::ConfigUse;
use super::{Globals, output};
use crate::backend::Following;
use crate::domain::money::Usd;
use crate::domain::text::count;
use crate::domain::time::Time;
use crate::domain::view::budget::BudgetView;
use crate::domain::view::filter::Filter;
use crate::query::Listed;
use crate::query::budgets::AllBudgets;
use crate::store::clock;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops budgets --filter state:spent")]
pub struct Args {
    /// List only the rows that match, such as 'tenant:acme used>80'
    #[arg(long, value_name = "TERMS", allow_hyphen_values = true, value_parser = Filter::parse::<BudgetView>)]
    filter: Option<Filter>,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = globals.backend(ConfigUse::Required, Following::Beats)?;
    let Listed { all, is_incomplete, .. } = output::noted(backend.ask(&AllBudgets)?);
    let now = clock::now();
    let passes = |row: &&BudgetView| args.filter.as_ref().is_none_or(|filter| filter.passes(*row, now));
    let rows: Vec<&BudgetView> = all.iter().filter(passes).collect();
    if globals.json {
        output::json(&rows.iter().map(|row| as_json(row, now)).collect::<Vec<_>>())?;
    } else if all.is_empty() {
        output::note("no budget is set; add [[budgets]] to the config, as `mcpops config` shows");
    } else if rows.is_empty() {
        output::nothing_matches(all.len(), "account");
    } else {
        let header =
            ["BUDGET", "PER", "WINDOW", "SCOPE", "STATE", "SPENT", "LIMIT", "USED", "FORECAST", "RUNS OUT", "RENEWS"];
        output::table(header, rows.iter().map(|row| as_row(row, now)))?;
        if let Some(most) = rows.iter().map(|row| row.uncounted_sessions).max().filter(|most| *most > 0) {
            let sessions = count(most, "session");
            output::note(format_args!(
                "+ and ? leave out {sessions} whose cost is unknown or only observed; see `mcpops doctor`"
            ));
        }
    }
    Ok(output::status(is_incomplete))
}

fn as_row(row: &BudgetView, now: Time) -> [String; 11] {
    let minute = |at: Time| output::local_time(at).rsplit_once(':').map(|(start, _)| start.to_owned());
    [
        row.label(),
        row.account.per.as_str().to_owned(),
        row.account.window.as_str().to_owned(),
        row.scope.as_str().to_owned(),
        row.state().as_str().to_owned(),
        row.spent_in_words(),
        format!("{}{}", row.limit, if row.limit > row.configured_limit { " (extended)" } else { "" }),
        output::or_dash(row.percent_used().map(|percent| format!("{percent}%"))),
        output::or_dash(row.forecast(now)),
        output::or_dash(row.runs_out_at(now).and_then(minute)),
        output::or_dash(minute(row.bounds.end)),
    ]
}

fn as_json(row: &BudgetView, now: Time) -> Value {
    json!({
        "name": row.account.name,
        "per": row.account.per,
        "key": row.account.key,
        "target": row.target(),
        "machine": row.machine,
        "scope": row.scope,
        "window": row.account.window,
        "window_start": row.bounds.start.rfc3339(),
        "window_end": row.bounds.end.rfc3339(),
        "state": row.state(),
        "spent_usd": row.known_spent().map(Usd::dollars),
        "is_lower_bound": row.is_lower_bound(),
        "uncounted_sessions": row.uncounted_sessions,
        "limit_usd": row.limit.dollars(),
        "max_cost_usd": row.configured_limit.dollars(),
        "forecast_usd": row.forecast(now).map(Usd::dollars),
        "runs_out_at": row.runs_out_at(now).map(Time::rfc3339),
    })
}
