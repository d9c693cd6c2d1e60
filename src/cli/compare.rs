//! `mcpops compare`.

use std::io;
use std::process::ExitCode;

use serde_json::{Value, json};

use super::globals::ConfigUse;
use super::{Globals, naming, output, sessions};
use crate::backend::Following;
use crate::domain::id::SessionId;
use crate::domain::text::{printable, shortened};
use crate::domain::view::comparison::alignment::Pair;
use crate::domain::view::comparison::figures::{self, Figure};
use crate::domain::view::comparison::run::RunCall;
use crate::domain::view::comparison::whole::{Comparison, Line};
use crate::domain::view::summary::Summary;

/// How much of a call, or of a prompt, each of the two columns shows.
const MAX_CELL_BYTES: usize = 56;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops compare nightly.1 nightly\n  mcpops compare nightly --json")]
pub struct Args {
    /// The first session. If it is the only one given, it is compared with its job's last successful run
    #[arg(value_name = "SESSION", value_parser = SessionId::named)]
    first: SessionId,
    /// The second session
    #[arg(value_name = "SESSION", value_parser = SessionId::named)]
    second: Option<SessionId>,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let following = if args.second.is_some() { Following::Beats } else { Following::Everything };
    let backend = globals.backend(ConfigUse::LastGood, following)?;
    let first = naming::noted(&backend, &args.first)?;
    let comparison = match &args.second {
        Some(second) => backend.compare(Some(&first), &naming::noted(&backend, second)?)?,
        None => backend.compare(None, &first)?,
    };
    backend.unreadable_receipts().iter().for_each(output::note);
    for Summary { id, job, tenant, .. } in &comparison.namesakes {
        let tenant = tenant.as_ref().map_or("no tenant", |tenant| tenant.as_str());
        output::note(format_args!("{job} also runs for {tenant}; `mcpops compare {id}` compares the latest such run"));
    }
    if globals.json { output::json(&as_json(&comparison)) } else { print(&comparison) }?;
    Ok(ExitCode::SUCCESS)
}

fn print(comparison: &Comparison) -> io::Result<()> {
    for (side, run) in ["A", "B"].into_iter().zip(&comparison.runs) {
        let Summary { id, tenant, started_at, .. } = &run.session;
        let tenant = tenant.as_ref().map(|tenant| format!(", for {tenant}")).unwrap_or_default();
        output::line(format_args!("{side}: {id}{tenant}, started {}", output::local_time(*started_at)))?;
    }
    output::line("")?;
    comparison.verdict().iter().try_for_each(output::line)?;
    let cell = |text: &String| shortened(&printable(text), MAX_CELL_BYTES);
    let row = |Figure { name, values: [a, b], change }: &Figure| [name.clone(), cell(a), cell(b), change.clone()];
    for (title, figures) in &comparison.tables {
        output::line("")?;
        output::table([title.to_uppercase().as_str(), "A", "B", "CHANGE"], figures.iter().map(row))?;
    }
    if comparison.parting.is_some() {
        let row = |line: &Line| {
            let (mark, [a, b]) = comparison.cells(*line);
            [mark.to_owned(), cell(&a), cell(&b)]
        };
        output::line("")?;
        output::table(["", "CALLS OF A", "CALLS OF B"], comparison.lines.iter().map(row))?;
    }
    Ok(())
}

fn as_json(comparison: &Comparison) -> Value {
    let runs = &comparison.runs;
    let pair = |pair: Pair| {
        let [a, b] = comparison.calls(pair);
        let change: &str = pair.change.into();
        json!({"change": change, "a": call_as_json(pair.a, a), "b": call_as_json(pair.b, b)})
    };
    let parting = comparison.parting.zip(comparison.parting_number()).map(|(parting, number)| {
        let [a, b] = runs.each_ref().map(|run| call_as_json(Some(number - 1), run.calls.get(number - 1)));
        json!({"call": number, "change": <&str>::from(parting.change), "a": a, "b": b})
    });
    let line = |line: &Line| match *line {
        Line::Calls(calls, count) => {
            let mut line = pair(calls);
            line["count"] = count.into();
            line
        }
        Line::Equal(count) => json!({"change": "same", "a": null, "b": null, "count": count}),
        Line::More(count) => json!({"change": "omitted", "a": null, "b": null, "count": count}),
    };
    let tools = figures::tools(runs).into_iter().map(|(tool, uses)| {
        let [a, b] = uses
            .map(Option::unwrap_or_default)
            .map(|used| json!({"calls": used.calls, "failed": used.failed, "refused": used.refused}));
        json!({"server": tool.server, "tool": tool.tool, "a": a, "b": b})
    });
    let models = figures::models(runs).into_iter().map(|(model, uses)| {
        let [a, b] = uses.map(|used| used.map(|used| json!({"turns": used.turns, "cost_usd": used.cost.dollars()})));
        json!({"model": model, "a": a, "b": b})
    });
    let servers = figures::servers(runs).into_iter().map(|(server, versions)| {
        let [a, b] = versions.map(|used| used.map(|version| json!({"version": version})));
        json!({"server": server, "a": a, "b": b})
    });
    let [a, b] = runs.each_ref().map(|run| run.session.with_jobs().cost.map(|cost| cost.amount.dollars()));
    json!({
        "a": sessions::as_json(&runs[0].session),
        "b": sessions::as_json(&runs[1].session),
        "parted": parting.is_some(),
        "first_difference": parting,
        "first_different_result": comparison.other_result.map(pair),
        "prompts_differ": figures::prompts_differ(runs),
        "cost_usd": {"a": a, "b": b, "change": a.zip(b).map(|(a, b)| ((b - a) * 1e9).round() / 1e9)},
        "tools": tools.collect::<Vec<_>>(),
        "models": models.collect::<Vec<_>>(),
        "servers": servers.collect::<Vec<_>>(),
        "alignment": comparison.lines.iter().map(line).collect::<Vec<_>>(),
        "alignment_is_rough": comparison.is_rough,
    })
}

fn call_as_json(index: Option<usize>, call: Option<&RunCall>) -> Value {
    let Some((index, RunCall { at, tool, outcome, arguments, error, .. })) = index.zip(call) else {
        return Value::Null;
    };
    json!({
        "call": index + 1,
        "time": at.rfc3339(),
        "server": tool.server,
        "tool": tool.tool,
        "outcome": outcome,
        "arguments": arguments,
        "error": error,
    })
}
