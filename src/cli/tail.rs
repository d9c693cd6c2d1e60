//! `mcpops tail`.

use std::process::ExitCode;

use chrono::Local;
use serde_json::{Value, json};

use super::{Globals, naming, output};
use crate::backend::Following;
use crate::domain::event::Outcome;
use crate::domain::event::tenancy::Tenancy;
use crate::domain::id::SessionId;
use crate::domain::text;
use crate::domain::view::filter::Filter;
use crate::domain::view::traffic::{Entry, Item};
use crate::wire::error_detail;

const MAX_GIST_BYTES: usize = 160;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops tail nightly --json | jq 'select(.outcome == \"error\")'")]
pub struct Args {
    /// The session to follow until it ends [default: all live and recent sessions]
    #[arg(value_parser = SessionId::named)]
    session: Option<SessionId>,
    /// Print what has been recorded so far, and exit
    #[arg(long)]
    no_follow: bool,
    /// Print only the entries that match, such as 'status:error tool:get_* latency>2s'
    #[arg(long, value_name = "TERMS", allow_hyphen_values = true, value_parser = Filter::parse::<Entry>)]
    filter: Option<Filter>,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let (backend, _) = globals.backend_or_defaults(Following::Everything)?;
    let session = args.session.as_ref().map(|typed| naming::noted(&backend, typed)).transpose()?;
    let (session, filter) = (session.as_ref(), args.filter.as_ref());
    backend.tail(
        session,
        filter,
        args.no_follow,
        |problem| output::note(problem),
        |entries| print(entries, globals),
    )?;
    Ok(ExitCode::SUCCESS)
}

fn print(mut entries: Vec<(&SessionId, Entry)>, globals: &Globals) -> std::io::Result<()> {
    entries.sort_by_key(|(_, entry)| entry.at);
    entries.iter().try_for_each(|(id, entry)| match globals.json {
        true => output::json_line(&as_json(id, entry)),
        false => output::line(as_line(id, entry)),
    })
}

fn as_line(session: &SessionId, entry: &Entry) -> String {
    format!(
        "{}  {session}  {:<12} {:<22} {:<9} {:<10} {:>7} {:>7}  {}",
        entry.at.utc().with_timezone(&Local).format("%H:%M:%S"),
        entry.server(),
        entry.name(),
        entry.status().unwrap_or("-"),
        entry.tenancy().map_or("-", Tenancy::as_str),
        output::or_dash(entry.latency().map(text::duration)),
        output::or_dash(entry.size().map(text::bytes)),
        gist(entry),
    )
}

/// The start of the entry's content, and of a failed call's error.
fn gist(entry: &Entry) -> String {
    let has_failed =
        matches!(&entry.item, Item::Call(_, Some(reply)) if matches!(reply.outcome, Outcome::Error(_) | Outcome::Lost));
    let error = entry.response.as_deref().filter(|_| has_failed).map(error_detail::words);
    let error = error.map(|words| format!("  -> {}", text::printable(text::prefix(&words, MAX_GIST_BYTES))));
    format!("{}{}", text::prefix(&entry.gist(), MAX_GIST_BYTES), error.unwrap_or_default())
}

pub fn as_json(session: &SessionId, entry: &Entry) -> Value {
    let common = json!({
        "time": entry.at.rfc3339(),
        "session": session,
        "server": entry.server(),
        "name": entry.name(),
        "outcome": entry.status(),
        "latency_ms": entry.latency().map(|latency| latency.as_secs_f64() * 1e3),
        "request": entry.request,
        "response": entry.response,
        "response_bytes": entry.size(),
    });
    let particular = match &entry.item {
        Item::Call(call, reply) => json!({
            "type": "call",
            "role": call.role,
            "tool": call.role.is_tool().then_some(&call.name),
            "tenant": call.tenant,
            "tenant_check": entry.tenancy().map(Tenancy::as_str),
            "request_bytes": call.size,
            "images": entry.images(),
            "error_class": reply.as_ref().filter(|_| !entry.is_declined_probe()).and_then(|reply| if let Outcome::Error(class) = reply.outcome { Some(class) } else { None }),
        }),
        Item::Note(_) => json!({"type": "note"}),
        Item::Turn(turn) => json!({
            "type": "turn",
            "tokens": turn.tokens,
            "cost_usd": turn.cost.dollars(),
            "source": turn.source,
            "pricing": turn.pricing,
            "partial": turn.partial,
        }),
        Item::ModelError(error) => {
            json!({"type": "model_error", "status": error.status, "error_class": error.class, "retry": error.retry})
        }
    };
    [particular, common]
        .iter()
        .filter_map(Value::as_object)
        .flatten()
        .map(|(key, value)| (key, value.clone()))
        .collect()
}
