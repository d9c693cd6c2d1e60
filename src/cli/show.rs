//! `mcpops show`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use chrono::{Local, NaiveDate};
use serde_json::{Map, Value, json};

use super::globals::ConfigUse;
use super::{Globals, naming, output, sessions};
use crate::backend::Following;
use crate::domain::id::SessionId;
use crate::domain::text::{count, printable, shortened};
use crate::domain::time::Time;
use crate::domain::view::story::{Quote, Story};
use crate::domain::view::summary::Summary;
use crate::domain::view::timeline::row::{Content, Row, Totals};
use crate::domain::view::traffic::Item;
use crate::query::story::{Shown, StoryOf};
use crate::store;

/// How much of a row's text is printed into a pipe, and at least on a terminal.
const MAX_DETAIL_BYTES: usize = 300;
const LEAST_DETAIL_BYTES: usize = 40;
/// About the width of the columns before a row's text.
const OTHER_COLUMNS: usize = 56;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops show nightly\n  mcpops show nightly --all --json")]
pub struct Args {
    /// The session's id or the start of it, as `mcpops sessions --all` lists it
    #[arg(value_parser = SessionId::named)]
    session: SessionId,
    /// Print every step, without merging repeats or shortening a long timeline
    #[arg(long)]
    all: bool,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = globals.backend(ConfigUse::LastGood, Following::Beats)?;
    let session = naming::noted(&backend, &args.session)?;
    let shown = backend.look_up(&StoryOf { session, is_unfolded: args.all })?;
    shown.problems.iter().for_each(output::note);
    if globals.json { output::json(&as_json(&shown)) } else { print(&shown) }?;
    Ok(ExitCode::SUCCESS)
}

fn print(Shown { session, story, .. }: &Shown) -> io::Result<()> {
    let tenant = session.tenant.as_ref().map(|it| it.as_str());
    let about = [("program", session.program.as_deref()), ("project", session.project.as_deref()), ("tenant", tenant)];
    let about = about.into_iter().filter_map(|(label, value)| Some(format!("{label} {}, ", value?)));
    fact("Session", &format!("{} ({}{})", session.id, String::from_iter(about), session.coverage.as_str()))?;
    fact("Started", &output::local_time(session.started_at))?;
    fact("Outcome", &session.outcome_in_words(store::clock::now()))?;
    fact("Work", &story.totals.in_words())?;
    fact("Cost", &session.cost_in_words())?;
    if let Some((since, words)) = story.trouble_in_words() {
        let words = format!(
            "from {}, {words}",
            if day(since) == day(session.started_at) { clock(since) } else { output::local_time(since) }
        );
        fact("Trouble", &shortened(&printable(&words), MAX_DETAIL_BYTES))?;
    }
    for (label, quote) in [("Prompt", &story.prompt), ("Answer", &story.answer)] {
        match quote {
            Quote::Text(text) => fact(label, text)?,
            Quote::Missing(reason) => fact(label, &format!("({reason})"))?,
        }
    }
    story.last_words.iter().try_for_each(|words| fact("Last said", words))?;
    print_timeline(story, session)
}

/// A labelled text, whose later lines are indented so that none can pass for a line of ours.
fn fact(label: &str, text: &str) -> io::Result<()> {
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    labels.zip(text.lines()).try_for_each(|(label, line)| output::line(format!("{label:<10}{line}").trim_end()))
}

fn print_timeline(story: &Story, session: &Summary) -> io::Result<()> {
    if story.rows.is_empty() {
        return Ok(());
    }
    let columns = crossterm::terminal::size().ok().filter(|_| io::stdout().is_terminal()).map(|(columns, _)| columns);
    let room =
        columns.map_or(MAX_DETAIL_BYTES, |it| usize::from(it).saturating_sub(OTHER_COLUMNS).max(LEAST_DETAIL_BYTES));
    let has_one_day = story.rows.iter().all(|row| day(row.at) == day(session.started_at));
    let cells = |row: &Row| {
        let repeats = if row.count > 1 { format!(" ×{}", row.count) } else { String::new() };
        let mark = if row.is_first_trouble { "  <- first sign of trouble" } else { "" };
        [
            if has_one_day { clock(row.at) } else { output::local_time(row.at) },
            row.indented_label() + &repeats,
            row.outcome().unwrap_or_default().to_owned(),
            row.cost.map(|cost| cost.to_string()).unwrap_or_default(),
            shortened(&printable(&row.detail()), room) + mark,
        ]
    };
    output::line("")?;
    output::table(["TIME", "STEP", "RESULT", "COST", "DETAIL"], story.rows.iter().map(cells))?;
    let gaps = story.rows.iter().filter(|row| matches!(row.content, Content::Omitted(_))).count();
    if gaps > 0 {
        output::note(format_args!("this long timeline has {}; --all prints every step", count(gaps as u64, "gap")));
    }
    Ok(())
}

fn day(at: Time) -> NaiveDate {
    at.utc().with_timezone(&Local).date_naive()
}

fn clock(at: Time) -> String {
    at.utc().with_timezone(&Local).format("%H:%M:%S").to_string()
}

fn as_json(Shown { session, story, .. }: &Shown) -> Value {
    let own = json!({
        "prompt": story.prompt.text(),
        "prompt_missing": story.prompt.why_missing(),
        "answer": story.answer.text(),
        "answer_missing": story.answer.why_missing(),
        "last_said": story.last_words,
        "first_trouble": story.first_trouble().map(row_as_json),
    });
    let mut all = joined(sessions::as_json(session), own);
    all["timeline"] = story.rows.iter().map(row_as_json).collect();
    all
}

fn row_as_json(row: &Row) -> Value {
    let common = json!({
        "type": row.kind(),
        "time": row.at.rfc3339(),
        "last_time": row.until.rfc3339(),
        "depth": row.depth,
        "count": row.count,
        "cycle": row.cycle.map(|(place, length)| json!({"place": place + 1, "length": length})),
        "cost_usd": row.cost.map(|cost| cost.amount.dollars()),
        "first_trouble": row.is_first_trouble,
    });
    let sums = |totals: &Totals| json!({"calls": totals.calls, "turns": totals.turns, "errors": totals.errors, "refusals": totals.refusals});
    let own = match &row.content {
        Content::Entry(entry) => match &entry.item {
            Item::Call(call, _) => json!({
                "server": call.server,
                "tool": call.name,
                "builtin": call.builtin,
                "tenant": call.tenant,
                "outcome": entry.outcome(),
                "tenant_check": entry.tenancy(),
                "latency_ms": entry.latency().map(|latency| latency.as_secs_f64() * 1e3),
                "request": entry.request,
                "response": entry.response,
            }),
            Item::Turn(turn) => json!({"model": turn.model, "tokens": (row.count == 1).then_some(turn.tokens)}),
            Item::ModelError(error) => json!({"status": error.status, "class": error.class, "text": entry.response}),
            Item::Note(note) => json!({"server": note.server, "text": entry.response}),
        },
        Content::Notice(it) => {
            json!({"name": it.name, "severity": it.severity, "by": it.by, "reason": it.reason, "text": it.text})
        }
        Content::Subagent { task, totals, subtotal } => {
            let cost = subtotal.map(|cost| cost.amount.dollars());
            joined(sums(totals), json!({"task": task, "subtotal_usd": cost}))
        }
        Content::Job { id, ending, totals } => joined(sums(totals), json!({"id": id, "text": ending})),
        Content::Omitted(totals) => sums(totals),
    };
    joined(common, own)
}

/// The members of both objects.
fn joined(first: Value, second: Value) -> Value {
    let members = |object| if let Value::Object(members) = object { members } else { Map::new() };
    members(first).into_iter().chain(members(second)).collect()
}
