//! `mcpops search`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::globals::ConfigUse;
use super::output::JsonArray;
use super::{Globals, output, report, tail};
use crate::backend::Following;
use crate::domain::text::printable;
use crate::domain::time::Time;
use crate::domain::view::filter::CallFilter;
use crate::domain::view::search::{Hit, ONLY_EXCERPTS, Question};
use crate::domain::view::traffic::Side;
use crate::wire::literal::Literal;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops search 'rate limit' --filter 'status:error job:nightly' --since 2d")]
pub struct Args {
    /// The exact text to find in a call's arguments, result or error, in any letter case [default: list every call]
    #[arg(value_parser = |text: &str| Literal::new(text).map(|_| text.to_owned()))]
    text: Option<String>,
    /// List only the calls that match, by their own fields or their session's, such as 'tool:get_* latency>2s
    /// tenant:acme outcome:failed'
    #[arg(long, value_name = "TERMS", allow_hyphen_values = true)]
    #[arg(value_parser = |text: &str| CallFilter::parse(text).map(|_| text.to_owned()))]
    filter: Option<String>,
    /// Search only since this local day (2026-12-25), RFC 3339 time or age (90m, 12h, 7d)
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| report::moment(text, 0))]
    since: Option<Time>,
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = globals.backend(ConfigUse::LastGood, Following::Everything)?;
    let question =
        Question { text: args.text.unwrap_or_default(), filter: args.filter.unwrap_or_default(), since: args.since };
    let (mut array, mut table, mut has_hits) = (JsonArray::default(), Table::default(), false);
    let searched = backend.search(&question, |hits| {
        has_hits |= !hits.is_empty();
        if globals.json { array.extend(hits.iter().map(|hit| as_json(hit))) } else { table.extend(hits) }
    })?;
    if globals.json {
        array.finish()?;
    }
    let searched = output::noted(searched);
    match (has_hits, question.text.is_empty()) {
        (true, _) => {}
        (false, true) => output::note("no call matches"),
        (false, false) => output::note(format_args!("no call matches; {ONLY_EXCERPTS}")),
    }
    searched.all.in_words(output::local_time).into_iter().for_each(output::note);
    Ok(output::status(searched.is_incomplete))
}

/// The call as `tail` prints it, and what the search adds.
fn as_json(hit: &Hit) -> Value {
    let mut call = tail::as_json(&hit.session, &hit.entry);
    let side = if hit.snippet.side == Side::Request { "request" } else { "response" };
    let added = [
        ("run_id", json!(hit.run_id)),
        ("job", json!(hit.job)),
        ("tenant", json!(hit.tenant)),
        ("match", json!(hit.snippet.line())),
        ("match_in", json!(side)),
    ];
    for (name, value) in added {
        call[name] = value;
    }
    call
}

/// A table that is printed as its rows come. A column widens when a row needs it to.
#[derive(Default)]
struct Table {
    widths: Option<[usize; 5]>,
}

impl Table {
    fn extend(&mut self, hits: &[Arc<Hit>]) -> io::Result<()> {
        if hits.is_empty() {
            return Ok(());
        }
        let as_row = |hit: &Arc<Hit>| {
            let (time, outcome) = (output::local_time(hit.entry.at), output::or_dash(hit.entry.status()));
            [time, hit.session.to_string(), hit.tool(), outcome, hit.snippet.line()]
                .map(|it| printable(&it).into_owned())
        };
        let header = self.widths.is_none().then(|| ["TIME", "SESSION", "TOOL", "STATUS", "TEXT"].map(str::to_owned));
        let rows: Vec<[String; 5]> = header.into_iter().chain(hits.iter().map(as_row)).collect();
        let widths = self.widths.get_or_insert_default();
        for (column, width) in widths.iter_mut().enumerate().take(4) {
            *width = rows.iter().map(|row| row[column].width()).fold(*width, usize::max);
        }
        let mut out = io::BufWriter::new(io::stdout().lock());
        for row in &rows {
            let pad =
                |(cell, width): (&String, usize)| cell.clone() + &" ".repeat(width.saturating_sub(cell.width()) + 2);
            writeln!(out, "{}", row.iter().zip(*widths).map(pad).collect::<String>().trim_end())?;
        }
        out.flush()
    }
}
