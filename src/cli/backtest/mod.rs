//! `mcpops backtest`.

mod suggestion;

use std::io;
use std::process::ExitCode;

use serde_json::{Value, json};

use super::globals::ConfigUse;
use super::progress::ProgressBar;
use super::report::moment;
use super::{Globals, output};
use crate::backend::{Backend, Following};
use crate::domain::engine::replay::Stop;
use crate::domain::event::detection::Kind;
use crate::domain::text::count;
use crate::domain::time::Time;
use crate::domain::view::filter::Filter;
use crate::domain::view::summary::Summary;
use crate::history::backtest::{Backtest, Candidate, Gaps, Outcome, Question, Stopped};
use crate::query::Listed;
use crate::query::backtest::BacktestOf;

/// How many sessions a sentence names.
const MAX_NAMED: usize = 5;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops backtest --since 30d\n  mcpops backtest --suggest > suggested.toml")]
pub struct Args {
    /// The profile whose limits and guards are tried
    #[arg(long, default_value = "unattended")]
    profile: String,
    /// Replay only the sessions active since this local day (2026-12-25), RFC 3339 time or age (90m, 12h, 7d)
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| moment(text, 0))]
    since: Option<Time>,
    /// Replay only the sessions that match, such as 'tenant:acme session:nightly*'
    #[arg(long, value_name = "TERMS", allow_hyphen_values = true, value_parser = Filter::parse::<Summary>)]
    filter: Option<Filter>,
    /// Print a profile, as TOML, that would not have stopped any session that succeeded
    #[arg(long)]
    suggest: bool,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = globals.backend(ConfigUse::Required, Following::Everything)?;
    let question = Question {
        profile: Candidate::named(backend.context(), &args.profile)?,
        since: args.since,
        filter: args.filter.as_ref().map(|filter| filter.text().to_owned()).unwrap_or_default(),
        suggests: args.suggest,
    };
    let Listed { all: backtest, mut is_incomplete, .. } = output::noted(ask(&backend, question.clone())?);
    let mut suggested = None;
    if args.suggest {
        let profile = suggestion::profile(backend.context(), &question.profile, &backtest);
        // What is said of the suggested profile comes from a backtest of its own.
        let is_changed = !backtest.suggestion.changes.is_empty();
        let again = Question { profile: profile.clone(), suggests: false, ..question };
        let checked = is_changed.then(|| ask(&backend, again)).transpose()?;
        is_incomplete |= checked.as_ref().is_some_and(|checked| checked.is_incomplete);
        let after = checked.as_ref().map_or(&backtest, |checked| &checked.all);
        suggested = Some(suggestion::as_toml(&args.profile, &backtest, &profile, after));
    }
    match suggested {
        suggested if globals.json => output::json(&as_json(&args.profile, &backtest, suggested))?,
        Some(toml) => toml.lines().try_for_each(output::line)?,
        None if backtest.sessions() > 0 => print(&args.profile, &backtest)?,
        None if args.since.is_some() || args.filter.is_some() => output::note("nothing to replay: no session matches"),
        None => output::note("nothing to replay: there is no stored session or host transcript yet"),
    }
    Ok(output::status(is_incomplete))
}

fn ask(backend: &Backend, question: Question) -> anyhow::Result<Listed<Backtest>> {
    let bar = ProgressBar::new();
    backend.ask(&BacktestOf { question, show: &|progress| bar.show(progress) })
}

fn guard_of(stop: &Stop) -> &'static str {
    stop.kind.map_or("tool_cap", Kind::as_str)
}

fn print(profile: &str, backtest: &Backtest) -> io::Result<()> {
    if !backtest.stopped.is_empty() {
        let header = ["SESSION", "WOULD BE", "AT", "CALL", "REALLY ENDED", "SPENT AFTER", "WHY"];
        output::table(header, backtest.stopped.iter().map(as_row))?;
        output::line("")?;
    }
    output::line(format_args!("Profile {profile} {}.", backtest.share_in_words()))?;
    if let Some(cost) = backtest.cost_after() {
        let is_partial = backtest.stopped.iter().any(|row| row.cost_after.is_none());
        output::line(format_args!("After that point they spent {}{cost}.", if is_partial { "at least " } else { "" }))?;
    }
    if backtest.tally(Outcome::Succeeded).stopped > 0 {
        output::line("With --suggest, this prints a profile that spares the successes.")?;
    }
    output::line("")?;
    output::line("What cannot be replayed:")?;
    not_replayed(backtest).iter().try_for_each(|sentence| output::line(format_args!("  {sentence}")))
}

fn as_row(Stopped { id, stop, end, cost_after, .. }: &Stopped) -> [String; 7] {
    [
        id.to_string(),
        <&str>::from(stop.intervention).to_owned(),
        output::local_time(stop.at),
        stop.call.to_string(),
        format!("{}: {}", <&str>::from(end.outcome), end.evidence),
        output::or_dash(*cost_after),
        format!("{}: {}", guard_of(stop), stop.reason),
    ]
}

/// The first few names, and a count of the rest.
fn some_of(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = (names.len() > MAX_NAMED).then(|| format!("and {} more", names.len() - MAX_NAMED));
    names.take(MAX_NAMED).chain(more).collect::<Vec<_>>().join(", ")
}

/// What the record cannot tell, one sentence for each gap.
fn not_replayed(backtest: &Backtest) -> Vec<String> {
    let Gaps { without_cost, transcript_only, with_lost_records } = backtest.gaps;
    let cut_short = match some_of(backtest.cut_short.iter().map(ToString::to_string)) {
        names if names.is_empty() => names,
        names => format!(" This profile would not have stopped these any earlier: {names}."),
    };
    let stopped = format!("stopped at the time: nothing records what would have come next.{cut_short}");
    let gaps = [
        (backtest.tally(Outcome::Stopped).sessions, stopped.as_str()),
        (backtest.tally(Outcome::Unknown).sessions, "with no recorded end: success or failure is unknown."),
        (without_cost, "with no recorded cost: no limit on cost or turns could be tried."),
        (transcript_only, "known only from a transcript, which shows no hung call, drift or wrong tenant."),
        (with_lost_records, "with records that were lost or cannot be read."),
    ];
    let gaps = gaps.into_iter().filter(|(sessions, _)| *sessions > 0);
    let removed = backtest.removed_through.map(output::local_time);
    let always = [
        "How an agent would have reacted: a replay ends at its first refusal, which a real agent may get past.",
        "Reviews, an operator's actions, and settings that change the traffic itself, such as back-off or size limits.",
    ];
    gaps.map(|(sessions, gap)| format!("{} {gap}", count(sessions, "session")))
        .chain(removed.map(|time| format!("Sessions up to {time}, which retention has removed.")))
        .chain(always.map(str::to_owned))
        .collect()
}

fn as_json(profile: &str, backtest: &Backtest, suggested: Option<String>) -> Value {
    let outcomes = [Outcome::Succeeded, Outcome::Failed, Outcome::Stopped, Outcome::Unknown];
    let outcomes = outcomes.map(|outcome| (<&str>::from(outcome).to_owned(), json!(backtest.tally(outcome))));
    json!({
        "profile": profile,
        "sessions": backtest.sessions(),
        "outcomes": serde_json::Map::from_iter(outcomes),
        "stopped": backtest.stopped.iter().map(row_as_json).collect::<Vec<_>>(),
        "cost_after_usd": backtest.cost_after().map(|cost| cost.amount.dollars()),
        "cut_short": backtest.cut_short,
        "not_replayed": not_replayed(backtest),
        "suggestion": suggested,
    })
}

fn row_as_json(Stopped { id, machine, stop, end, cost_after }: &Stopped) -> Value {
    json!({
        "id": id.local(),
        "name": id,
        "machine": machine,
        "action": stop.intervention,
        "time": stop.at.rfc3339(),
        "call": stop.call,
        "turn": cost_after.map(|_| stop.turn),
        "kind": guard_of(stop),
        "message": stop.reason,
        "server": stop.tool.as_ref().map(|tool| &tool.server),
        "tool": stop.tool.as_ref().map(|tool| &tool.tool),
        "outcome": Some(end.outcome).filter(|outcome| *outcome != Outcome::Unknown),
        "ended": end.evidence,
        "exit_status": end.exit_status,
        "cost_after_usd": cost_after.map(|cost| cost.amount.dollars()),
        "cost_is_estimate": cost_after.map(|cost| cost.is_estimate),
    })
}
