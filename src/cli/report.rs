//! `mcpops report`.

use std::cmp::Reverse;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use chrono::{Days, Local, NaiveDate};
use serde_json::{Map, Value, json};

use super::globals::ConfigUse;
use super::{Globals, output};
use crate::backend::Following;
use crate::config::ConfigError;
use crate::domain::money::Usd;
use crate::domain::state::context::{Fullness, cache_hit_rate};
use crate::domain::text::duration;
use crate::domain::time::Time;
use crate::domain::view::incident::{self, Category};
use crate::history::report::{Dimension, Figures, Label, Report};
use crate::query::Listed;
use crate::query::incidents::AllIncidents;
use crate::query::report::ReportOf;
use crate::store::clock;

const FIGURES: [&str; 15] = [
    "cost_usd",
    "cost_is_estimate",
    "turns",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "calls",
    "errors",
    "calls_without_cost",
    "cache_hit_rate",
    "peak_context_tokens",
    "peak_context_share",
    "result_cost_usd",
    "result_cost_is_estimate",
];
/// The columns after the figures. Scripts may read the earlier ones by their place.
const LATER_COLUMNS: [&str; 4] = ["session", "run_id", "job", "hour"];

/// How many tools the ranking of results names.
const MAX_RANKED: usize = 10;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  mcpops report --by tenant,model --since 7d --csv\n  mcpops report --by job,hour --since 1d"
)]
pub struct Args {
    /// Print one row for each combination of these, separated by commas [default: one table each by day, tenant, model,
    /// server and tool]
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    by: Vec<Dimension>,
    /// Start at this local day (2026-12-25), RFC 3339 time or age (90m, 12h, 7d)
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| moment(text, 0))]
    since: Option<Time>,
    /// Stop at the end of this local day, or at this time or age
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| moment(text, 1))]
    until: Option<Time>,
    /// Report only the incidents, by category
    #[arg(long, conflicts_with = "by")]
    incidents: bool,
    /// Print CSV for spreadsheets
    #[arg(long)]
    csv: bool,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let period = args.since.unwrap_or(Time(i64::MIN))..args.until.unwrap_or(Time(i64::MAX));
    ensure!(!period.is_empty(), ConfigError::new("--since must be before --until"));
    ensure!(!(args.csv && globals.json), ConfigError::new("choose --csv or --json, not both"));
    let backend = globals.backend(ConfigUse::Required, Following::Everything)?;
    let incidents = if args.by.is_empty() { backend.ask(&AllIncidents)? } else { Listed::whole(Vec::new()) };
    // The warnings about single incident files belong to `mcpops incidents`.
    let incidents = output::noted(Listed { warnings: Vec::new(), ..incidents });
    let categories = incident::by_category(incidents.all.iter().filter(|incident| {
        incident.time.map_or(args.since.is_none() && args.until.is_none(), |time| period.contains(&time))
    }));
    if args.incidents {
        print_categories(&categories, args.csv, globals.json)?;
        return Ok(output::status(incidents.is_incomplete));
    }
    let is_usual = args.by.iter().all(|dimension| Dimension::USUAL.contains(dimension));
    let query = if is_usual { ReportOf::usual(period) } else { ReportOf { period, by: args.by.clone() } };
    let Listed { all: report, is_incomplete, .. } = output::noted(backend.ask(&query)?);
    report.removed_through.into_iter().for_each(note_removal);

    let groupings = if args.by.is_empty() { Dimension::USUAL.chunks(1).collect() } else { vec![&args.by[..]] };
    let rows = || {
        groupings.iter().flat_map(|by| report.grouped(by).into_iter().map(|(key, figures)| as_json(by, key, &figures)))
    };
    if globals.json {
        output::json(&rows().chain(categories.iter().map(category_as_json)).collect::<Vec<_>>())?;
    } else if args.csv {
        output::line(
            ["by"]
                .into_iter()
                .chain(Dimension::USUAL.map(Dimension::as_str))
                .chain(FIGURES)
                .chain(LATER_COLUMNS)
                .collect::<Vec<_>>()
                .join(","),
        )?;
        rows().try_for_each(|row| output::csv_row(row.values()))?;
    } else {
        print_tables(&report, &groupings)?;
        if !categories.is_empty() {
            output::line("")?;
            print_categories(&categories, false, false)?;
        }
    }
    Ok(output::status(is_incomplete))
}

/// Parses a time, an age or a day. A day means its first midnight, moved on by `days_on` days.
pub(super) fn moment(text: &str, days_on: u64) -> Result<Time, &'static str> {
    let day = || {
        let noon = text.parse::<NaiveDate>().ok()?.checked_add_days(Days::new(days_on))?.and_hms_opt(12, 0, 0)?;
        Some(clock::midnight(Time(noon.and_local_timezone(Local).earliest()?.timestamp_millis())))
    };
    let age = || Some(clock::now() - humantime::parse_duration(text.strip_prefix('+').unwrap_or(text)).ok()?);
    Time::parse_rfc3339(text)
        .or_else(day)
        .or_else(age)
        .ok_or("expected a day such as 2026-12-25, an RFC 3339 time, or an age such as 12h or 7d")
}

/// One row of the report. Every row has every column, so that groupings can share a file.
fn as_json(by: &[Dimension], key: Vec<Option<Label>>, figures: &Figures) -> Map<String, Value> {
    let names: Vec<&str> = by.iter().map(|dimension| dimension.as_str()).collect();
    let mut row = Map::from_iter([("by".to_owned(), json!(names.join("+")))]);
    row.extend(Dimension::USUAL.map(|dimension| (dimension.as_str().to_owned(), Value::Null)));
    let Figures { cost, tokens, .. } = figures;
    let known = |count: u64| json!(cost.map(|_| count));
    let values = [
        json!(cost.map(|cost| cost.amount.dollars())),
        json!(cost.map(|cost| cost.is_estimate)),
        known(figures.turns),
        known(tokens.input),
        known(tokens.output),
        known(tokens.cache_read),
        known(tokens.cache_write),
        json!(figures.calls),
        json!(figures.errors),
        json!(figures.calls_without_cost),
        json!(cache_hit_rate(*tokens)),
        json!(figures.peak_context.map(|peak| peak.tokens)),
        json!(figures.peak_context.and_then(Fullness::share)),
        json!(figures.result_cost.map(Usd::dollars)),
        json!(figures.result_cost.map(|_| true)),
    ];
    row.extend(FIGURES.into_iter().map(str::to_owned).zip(values));
    row.extend(LATER_COLUMNS.map(|name| (name.to_owned(), Value::Null)));
    for (name, label) in names.into_iter().zip(key) {
        if let Some(Label::Session(_, run)) = &label {
            row["run_id"] = json!(run);
        }
        row[name] = json!(label.map(|label| label.text()));
    }
    row
}

fn category_as_json(category: &Category) -> Map<String, Value> {
    let mut row = Map::from_iter([("by".to_owned(), json!("category"))]);
    row.extend(json!(category).as_object().cloned().unwrap_or_default());
    row
}

fn print_categories(categories: &[Category], csv: bool, json: bool) -> std::io::Result<()> {
    let mut rows = categories.iter().map(category_as_json);
    if json {
        return output::json(&rows.collect::<Vec<_>>());
    }
    if csv {
        output::line("by,category,incidents,share,open,median_recovery_seconds,longest_recovery_seconds")?;
        return rows.try_for_each(|row| output::csv_row(row.values()));
    }
    let time =
        |seconds: Option<u64>| output::or_dash(seconds.map(|seconds| duration(Duration::from_secs(seconds.max(1)))));
    let as_row = |row: &Category| {
        let (name, share) = (row.category.clone().unwrap_or("(none)".to_owned()), percent(row.share));
        [
            name,
            row.incidents.to_string(),
            share,
            row.open.to_string(),
            time(row.median_recovery_seconds),
            time(row.longest_recovery_seconds),
        ]
    };
    output::table(
        ["CATEGORY", "INCIDENTS", "SHARE", "OPEN", "MEDIAN RECOVERY", "LONGEST"],
        categories.iter().map(as_row),
    )
}

fn print_tables(report: &Report, groupings: &[&[Dimension]]) -> std::io::Result<()> {
    let Some(total) = report.grouped(&[]).into_values().next() else {
        output::note("nothing to report: no session made a call or had a model turn in this period");
        return Ok(());
    };
    for by in groupings {
        let title = by.iter().map(|dimension| dimension.as_str().to_uppercase()).collect::<Vec<_>>().join(" / ");
        let label = |key: Vec<Option<Label>>| key.into_iter().map(in_table).collect::<Vec<_>>().join(" / ");
        let rows = report.grouped(by).into_iter().map(|(key, figures)| as_row(label(key), &figures));
        let header = [title.as_str(), "COST", "TURNS", "TOKENS", "CALLS", "ERRORS", "CACHE HITS", "PEAK CONTEXT"];
        output::table(header, rows.chain([as_row("total".to_owned(), &total)]))?;
        output::line("")?;
    }
    print_costliest(report, &total)?;
    output::line("~ estimated   + some sessions have no source of cost   - unknown")?;
    output::line("Cost belongs to model turns, so a server or a tool has none of its own.")
}

fn in_table(label: Option<Label>) -> String {
    match label {
        None => "(none)".to_owned(),
        Some(Label::Hour(start)) => start.format("%Y-%m-%d %H:%M %:z").to_string(),
        Some(label) => label.text(),
    }
}

/// Ranks the tools by what their results cost in the turns after them.
fn print_costliest(report: &Report, total: &Figures) -> std::io::Result<()> {
    let by_tool = report.grouped(&[Dimension::Tool]).into_iter();
    let mut tools: Vec<_> = by_tool
        .filter_map(|(mut key, figures)| Some((key.pop()??.text(), figures.result_cost?, figures.calls)))
        .collect();
    let Some(all) = total.cost.filter(|cost| cost.amount > Usd::ZERO && !tools.is_empty()) else { return Ok(()) };
    tools.sort_by_key(|(_, cost, _)| Reverse(*cost));
    let rows = tools.into_iter().take(MAX_RANKED).map(|(tool, cost, calls)| {
        [tool, calls.to_string(), format!("~{cost}"), percent(cost.dollars() / all.amount.dollars())]
    });
    output::table(["COSTLIEST RESULTS", "CALLS", "COST IN LATER TURNS (ESTIMATE)", "OF ALL COST"], rows)?;
    output::line("")
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn as_row(label: String, figures: &Figures) -> [String; 8] {
    let Figures { cost, tokens, .. } = figures;
    let all_tokens =
        [tokens.input, tokens.output, tokens.cache_read, tokens.cache_write].into_iter().fold(0, u64::saturating_add);
    [
        label,
        output::or_dash(cost.map(|cost| format!("{cost}{}", if figures.calls_without_cost > 0 { "+" } else { "" }))),
        output::or_dash(cost.map(|_| figures.turns)),
        output::or_dash(cost.map(|_| all_tokens)),
        figures.calls.to_string(),
        figures.errors.to_string(),
        output::or_dash(cache_hit_rate(*tokens).map(percent)),
        output::or_dash(
            figures.peak_context.map(|peak| peak.share().map_or(format!("{} tokens", peak.tokens), percent)),
        ),
    ]
}

pub(super) fn note_removal(through: Time) {
    let time = output::local_time(through);
    output::note(format_args!("retention has removed sessions up to {time}, so the figures until then are incomplete"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_counts_back_from_now() {
        for (text, minutes) in [("90m", 90), ("12h", 720), ("7d", 10_080), ("0m", 0), ("+07h", 420), ("1h30m", 90)] {
            let age = Duration::from_secs(minutes * 60);
            let (earliest, parsed) = (clock::now() - age, moment(text, 0).unwrap());
            assert!((earliest..=clock::now() - age).contains(&parsed), "{text}");
        }
        for text in ["", "7", "-7d", "2026-02-30", "99999999999999999d"] {
            assert!(moment(text, 0).is_err(), "{text}");
        }
    }
}
