//! `mcpops servers`.

use std::process::ExitCode;
use std::time::Duration;

use serde_json::{Value, json};

use super::globals::ConfigUse;
use super::{Globals, output};
use crate::backend::Following;
use crate::domain::text;
use crate::domain::time::Time;
use crate::domain::view::servers::ServerView;
use crate::query::Listed;
use crate::query::servers::AllServers;
use crate::store::clock;

pub fn run(globals: &Globals) -> anyhow::Result<ExitCode> {
    let now = clock::now();
    let backend = globals.backend(ConfigUse::Required, Following::Beats)?;
    let Listed { all: servers, is_incomplete, .. } = output::noted(backend.ask(&AllServers)?);
    if globals.json {
        output::json(&servers.iter().map(as_json).collect::<Vec<_>>())?;
    } else if servers.is_empty() {
        output::note("no server has been seen or configured; `mcpops doctor` shows which are wrapped");
    } else {
        let header =
            ["SERVER", "STATUS", "VERSION", "PROTOCOL", "CALLS", "ERRORS", "P50", "P95", "P99", "AUTH OK", "HEADROOM"];
        output::table(header, servers.iter().map(|server| as_row(server, now)))?;
        for server in servers.iter().filter(|server| !server.drift.is_empty()) {
            output::line("")?;
            output::line(format_args!(
                "{0} has drifted; `mcpops preflight {0} --accept` takes the new tools:",
                server.name
            ))?;
            server.drift.iter().try_for_each(|change| output::line(format_args!("  {}", change.labelled())))?;
        }
    }
    let orders = backend.orders()?;
    orders.iter().filter(|order| order.selector.server.is_some()).for_each(|order| output::note(order.in_words()));
    Ok(output::status(is_incomplete))
}

fn as_row(server: &ServerView, now: Time) -> [String; 11] {
    let latency = |percentile| output::or_dash(server.used.latency(percentile).map(text::duration));
    let ago = |at: Time| format!("{} ago", text::duration(Duration::from_secs(now.since(at).as_secs().max(1))));
    [
        server.name.to_string(),
        server.status().0.to_owned(),
        output::or_dash(server.version.as_ref()),
        output::or_dash(server.protocol.as_ref()),
        server.used.calls.to_string(),
        output::or_dash(server.used.error_rate_in_words()),
        latency(50),
        latency(95),
        latency(99),
        output::or_dash(server.auth_ok_at.map(ago)),
        output::or_dash(server.headroom),
    ]
}

fn as_json(server: &ServerView) -> Value {
    let millis = |percentile| server.used.latency(percentile).map(|span| span.as_micros() as f64 / 1e3);
    json!({
        "name": server.name,
        "status": server.status().0,
        "version": server.version,
        "protocol": server.protocol,
        "calls": server.used.calls,
        "errors": server.used.errors,
        "error_rate": server.used.error_rate(),
        "latency_ms": {"p50": millis(50), "p95": millis(95), "p99": millis(99)},
        "last_auth_success": server.auth_ok_at.map(Time::rfc3339),
        "auth_failing_since": server.auth_failing_since.map(Time::rfc3339),
        "headroom": server.headroom.map(|left| json!({
            "remaining": left.remaining, "limit": left.limit, "resets_at": left.resets_at.map(Time::rfc3339),
        })),
        "backoff_until": server.backoff_until.map(Time::rfc3339),
        "drift": server.drift,
    })
}
