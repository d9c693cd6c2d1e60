//! `mcpops tail`.

mod fleet;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use chrono::Local;
use serde_json::{Value, json};

use super::{Globals, output};
use crate::domain::event::Outcome;
use crate::domain::event::tenancy::Tenancy;
use crate::domain::id::{SessionId, TenantId};
use crate::domain::text;
use crate::domain::view::filter::Filter;
use crate::domain::view::summary::Coverage;
use crate::domain::view::traffic::{Entry, Item};
use crate::fleet::Following;
use crate::history::sessions::Sessions;
use crate::history::tail::Tail;
use crate::store::{self, StateDir, clock};

const POLL: Duration = Duration::from_millis(100);
/// Asking whether a session has ended reads its whole journal.
const POLLS_PER_END_CHECK: u32 = 10;
/// With no session named: how many past ones are shown, and how much of each journal's end.
const RECENT_SESSIONS: usize = 10;
const RECENT_BYTES: u64 = 256 * 1024;
const MAX_GIST_BYTES: usize = 160;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops tail nightly --json | jq 'select(.outcome == \"error\")'")]
pub struct Args {
    /// The session, followed until it ends [default: all live and recent ones]
    #[arg(value_parser = SessionId::named)]
    session: Option<SessionId>,
    /// Print what is there, and exit
    #[arg(long)]
    no_follow: bool,
    /// Show only what matches, as in 'status:error tool:get_* latency>2s'
    #[arg(long, value_name = "TERMS", allow_hyphen_values = true, value_parser = Filter::parse::<Entry>)]
    filter: Option<Filter>,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    if let Some(all) = globals.fleet(Following::Everything)? {
        return fleet::run(&all, args, globals).map(|()| ExitCode::SUCCESS);
    }
    let state = globals.locations().state()?;
    let config = globals.context().map(|context| context.config).unwrap_or_default();
    let (named, mut sessions) = (args.session.as_ref(), Sessions::open(state.clone(), &config, clock::now()));
    sessions.read_recent(if named.is_some() { 0 } else { RECENT_SESSIONS }, named, clock::now());
    sessions.all_problems().for_each(output::note);
    let mut tails = BTreeMap::new();
    match named {
        Some(id) => {
            let untapped = sessions.untapped(id);
            let dir = if untapped.is_some() { state.session(id) } else { state.existing(id)? };
            tails.insert(id.clone(), Tail::open(dir, untapped, u64::MAX)?);
        }
        None => {
            let mut ids = recent_ids(&state)?;
            let observed = sessions.ranked().iter().filter(|session| session.coverage == Coverage::Observed);
            ids.extend(observed.map(|session| session.id.clone()));
            add_sessions(&mut tails, &state, &sessions, ids);
        }
    }
    if tails.is_empty() {
        let next = if args.no_follow { "" } else { "; waiting for one" };
        output::note(format_args!("no sessions in {}{next}", state.path().display()));
    }
    for poll in 0.. {
        let is_checking = poll % POLLS_PER_END_CHECK == 0;
        if is_checking && poll > 0 {
            sessions.rescan(clock::now());
            sessions.read_recent(0, named, clock::now());
        }
        if named.is_none() {
            let observed = sessions.ranked().iter().filter(|session| session.is_live).map(|session| session.id.clone());
            let ids = observed.chain(state.maybe_live_ids()?).collect();
            add_sessions(&mut tails, &state, &sessions, ids);
        }
        let is_over = |id: &SessionId| {
            !sessions.get(id).is_some_and(|session| session.is_live)
                && !state.session(id).load().is_ok_and(|session| store::is_live(&session))
        };
        let has_ended = is_checking && named.is_some_and(is_over);
        let is_last = args.no_follow || has_ended;
        let mut ready = Vec::new();
        for (id, tail) in &mut tails {
            tail.read()?;
            tail.traffic.abandon(|_| has_ended);
            let (pending, settled) = tail.traffic.entries.drain(..).partition(|entry| entry.is_pending() && !is_last);
            tail.traffic.entries = pending;
            let mut settled = Vec::from(settled);
            if let Some(filter) = args.filter.as_ref().filter(|_| !settled.is_empty()) {
                let tenant = tenant_of(id, &sessions, &state);
                settled.retain(|entry| filter.passes_under(tenant.as_ref(), entry, clock::now()));
            }
            ready.extend(settled.into_iter().map(|entry| (id, entry)));
        }
        print(ready, globals)?;
        if is_last {
            break;
        }
        std::thread::sleep(POLL);
    }
    Ok(ExitCode::SUCCESS)
}

fn print(mut entries: Vec<(&SessionId, Entry)>, globals: &Globals) -> std::io::Result<()> {
    entries.sort_by_key(|(_, entry)| entry.at);
    entries.iter().try_for_each(|(id, entry)| match globals.json {
        true => output::json_line(&as_json(id, entry)),
        false => output::line(as_line(id, entry)),
    })
}

/// A session's first calls can come before the next scan lists it.
fn tenant_of(id: &SessionId, sessions: &Sessions, state: &StateDir) -> Option<TenantId> {
    match sessions.get(id) {
        Some(session) => session.tenant.clone(),
        None => state.session(id).load().ok()?.opening.tenant,
    }
}

fn recent_ids(state: &StateDir) -> std::io::Result<Vec<SessionId>> {
    let mut ids = state.session_ids()?;
    ids.sort_by_cached_key(|id| {
        Reverse(state.session(id).journal().metadata().and_then(|journal| journal.modified()).ok())
    });
    ids.truncate(RECENT_SESSIONS);
    Ok(ids)
}

fn add_sessions(tails: &mut BTreeMap<SessionId, Tail>, state: &StateDir, sessions: &Sessions, ids: Vec<SessionId>) {
    for id in ids {
        if tails.get(&id).is_none_or(Tail::is_replaced)
            && let Ok(tail) = Tail::open(
                state.session(&id),
                sessions.untapped(&id).filter(|_| !tails.contains_key(&id)),
                RECENT_BYTES,
            )
        {
            tails.insert(id, tail);
        }
    }
}

fn as_line(session: &SessionId, entry: &Entry) -> String {
    format!(
        "{}  {session}  {:<12} {:<22} {:<9} {:<10} {:>7} {:>7}  {}",
        entry.at.utc().with_timezone(&Local).format("%H:%M:%S"),
        entry.server(),
        entry.name(),
        entry.outcome().unwrap_or("-"),
        entry.tenancy().map_or("-", Tenancy::as_str),
        output::or_dash(entry.latency().map(text::duration)),
        output::or_dash(entry.size().map(text::bytes)),
        text::prefix(&entry.gist(), MAX_GIST_BYTES),
    )
}

pub fn as_json(session: &SessionId, entry: &Entry) -> Value {
    let common = json!({
        "time": entry.at.rfc3339(),
        "session": session,
        "server": entry.server(),
        "name": entry.name(),
        "outcome": entry.outcome(),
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
            "error_class": reply.as_ref().and_then(|reply| if let Outcome::Error(class) = reply.outcome { Some(class) } else { None }),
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
