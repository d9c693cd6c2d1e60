//! The servers: the list, and one in full with its drift.

use std::cmp::Ordering::Equal;

use ratatui::layout::Rect;

use super::activity::{self, Figure};
use super::hints::{Hint, hold};
use super::listing::draw_table;
use super::tenants::order_line;
use crate::console::keymap::Action;
use crate::console::paint::figures::{self, fact};
use crate::console::paint::table::{Fit, column};
use crate::console::paint::{Canvas, Text};
use crate::console::sort::{Order, Sortable};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::text::{count, duration};
use crate::domain::view::series::Series;
use crate::domain::view::servers::ServerView;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::usage::Dimension;

const MAX_CHANGES: usize = 300;
const TRENDS: [Figure; 2] = [Figure::Calls, Figure::Errors];

impl Sortable for ServerView {
    const ORDERS: &'static [Order<ServerView>] = &[
        ("trouble", |_, _| Equal),
        ("calls", |a, b| b.used.calls.cmp(&a.used.calls)),
        ("error rate", |a, b| b.used.error_rate().unwrap_or(-1.0).total_cmp(&a.used.error_rate().unwrap_or(-1.0))),
        ("p95", |a, b| b.used.latency(95).cmp(&a.used.latency(95))),
        ("name", |a, b| a.name.cmp(&b.name)),
    ];
}

pub fn actions(console: &Console) -> [Hint; 3] {
    [(Action::Preflight, "pre-flight"), (Action::AcceptDrift, "accept"), hold(console)]
}

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    let (list, snapshot) = (&console.lists.servers, &console.lists.snapshot);
    let words = ("Servers", "None is seen or configured. `mcpops doctor` shows which are wrapped.");
    let columns = [
        column("SERVER", Fit::Name, 11, 0),
        column("STATUS", Fit::Word, 0, 0),
        column("VERSION", Fit::Name, 0, 5),
        column("PROTOCOL", Fit::Name, 10, 8),
        column("CALLS", Fit::Figure, 0, 0),
        column("", Fit::Word, 0, 3),
        column("ERRORS", Fit::Figure, 0, 0),
        column("", Fit::Word, 0, 1),
        column("P50", Fit::Figure, 6, 6),
        column("P95", Fit::Figure, 6, 0),
        column("P99", Fit::Figure, 6, 7),
        column("AUTH OK", Fit::Figure, 0, 4),
        column("HEADROOM", Fit::Figure, 0, 2),
        column("DRIFT", Fit::Rest, 20, 9),
    ];
    let buckets = activity::buckets(console, if area.width >= super::WIDE { 15 } else { 8 });
    draw_table(canvas, area, words, list, &columns, |index| {
        let server = &snapshot.servers[*index];
        let trends = TRENDS.map(|figure| figure.sparkline(&buckets, series(server, snapshot)));
        cells(server, trends, snapshot)
    });
}

/// The selected server's calls and errors over time.
pub fn draw_trends(canvas: &mut Canvas, area: Rect, console: &Console) {
    let (Some(server), snapshot, unused) = (console.lists.server(), &console.lists.snapshot, Series::default()) else {
        return;
    };
    let series = activity::has_groups(snapshot).then(|| series(server, snapshot).unwrap_or(&unused));
    activity::draw(canvas, area, console, (&TRENDS, series), |incident| {
        incident.server.as_ref().is_some_and(|name| match &incident.machine {
            Some(machine) => machine.name_of(name) == server.name,
            None => *name == server.name,
        })
    });
}

fn series<'a>(server: &ServerView, snapshot: &'a Snapshot) -> Option<&'a Series> {
    snapshot.usage.as_ref()?.group(Dimension::Server, &server.name)
}

fn cells(server: &ServerView, [calls, errors]: [Text; 2], snapshot: &Snapshot) -> Vec<Text> {
    let orders = snapshot.orders.iter().filter(|it| it.is_for_server(&server.name) && it.selector.tenant.is_none());
    let stop = orders.map(|order| order.stop).max();
    let or_dash = |role, words: Option<String>| words.map_or(Text::of(Role::Muted, "-"), |words| Text::of(role, words));
    let warned = |is_bad: bool| if is_bad { Role::Warning } else { Role::Text };
    let latency = |percentile| or_dash(Role::Text, server.used.latency(percentile).map(duration));
    let is_low = server.headroom.is_some_and(|headroom| headroom.is_low());
    vec![
        Text::plain(&server.name),
        stop.map_or_else(|| status(server), |stop| Text::of(Role::Warning, format!("■ {}", stop.state()))),
        or_dash(Role::Text, server.version.as_ref().map(ToString::to_string)),
        or_dash(Role::Text, server.protocol.as_ref().map(ToString::to_string)),
        Text::plain(server.used.calls.to_string()),
        calls,
        or_dash(warned(server.used.errors > 0), server.used.error_rate_in_words()),
        errors,
        latency(50),
        latency(95),
        latency(99),
        or_dash(Role::Text, server.auth_ok_at.map(|at| figures::ago(at, snapshot.now))),
        or_dash(warned(is_low), server.headroom.map(|headroom| headroom.to_string())),
        Text::of(Role::Muted, server.drift.first().map(ToString::to_string).unwrap_or_default()),
    ]
}

fn status(server: &ServerView) -> Text {
    match server.status() {
        (word, true) => figures::marked(Role::Critical, word),
        (word, false) if server.is_degraded() || !server.drift.is_empty() => figures::marked(Role::Warning, word),
        (word @ "ok", false) => Text::of(Role::Ok, format!("● {word}")),
        (word, false) => Text::of(Role::Muted, format!("○ {word}")),
    }
}

/// A server in full, with its faults first.
pub fn details(server: &ServerView, console: &Console) -> Vec<Text> {
    let (snapshot, used) = (&console.lists.snapshot, &server.used);
    let clock = |at| figures::clock(at, snapshot);
    let faults = [
        server.is_version_blocked.then(|| "Its version is blocked. Install another.".to_owned()),
        server
            .auth_failing_since
            .map(|at| format!("Its credentials fail since {}. Renew them, then check it.", clock(at))),
        server.backoff_until.map(|at| format!("It is rate limited, so calls to it wait until {}.", clock(at))),
    ];
    let mut lines: Vec<Text> = faults.iter().flatten().map(|fault| figures::marked(Role::Critical, fault)).collect();
    if let Some(rate) = used.error_rate_in_words().filter(|_| server.is_degraded()) {
        lines.push(figures::marked(Role::Warning, &format!("It fails {rate} of its calls.")));
    }
    lines.extend(snapshot.orders.iter().filter(|order| order.is_for_server(&server.name)).map(order_line));
    lines.extend(drift(server, console));
    let latencies = [50, 95, 99].map(|rank| Some(format!("p{rank} {}", duration(used.latency(rank)?))));
    let headroom = server.headroom.map(|headroom| {
        let reset = headroom.resets_at.map(|at| format!(", until {}", clock(at))).unwrap_or_default();
        format!("{headroom} requests left{reset}")
    });
    let users: Vec<&str> = console.lists.sessions_using(server).map(|session| session.id.as_str()).collect();
    let facts = [
        ("Version", server.version.as_ref().map(ToString::to_string)),
        ("Protocol", server.protocol.as_ref().map(ToString::to_string)),
        (
            "Traffic",
            Some(format!("{}, {}, in the last day's sessions", count(used.calls, "call"), count(used.errors, "error"))),
        ),
        ("Latency", latencies.into_iter().collect::<Option<Vec<_>>>().map(|all| all.join(", "))),
        ("Auth OK", server.auth_ok_at.map(|at| figures::timestamp(at, snapshot))),
        ("Headroom", headroom),
        ("In use by", Some(if users.is_empty() { "no live session".to_owned() } else { users.join(", ") })),
    ];
    lines.extend(facts.map(|(label, value)| fact(label, value.as_deref().unwrap_or("not seen"))));
    lines
}

fn drift(server: &ServerView, console: &Console) -> Vec<Text> {
    if server.drift.is_empty() {
        return Vec::new();
    }
    let heading = Text::of(
        Role::Strong,
        format!("{} since its tools were accepted.", count(server.drift.len() as u64, "change")),
    );
    let accept =
        (!console.is_read_only).then(|| figures::hint(&console.keymap, Action::AcceptDrift, "accepts the new ones."));
    let mut lines = vec![Text::spaced([heading].into_iter().chain(accept))];
    lines.extend(server.drift.iter().take(MAX_CHANGES).map(|change| {
        let role = if change.is_breaking() { Role::Critical } else { Role::Info };
        figures::marked(role, &format!("{:<12}", change.impact.as_str())).and(Role::Text, change.to_string())
    }));
    let rest = server.drift.len().saturating_sub(MAX_CHANGES);
    lines
        .extend((rest > 0).then(|| Text::of(Role::Muted, format!("and {rest} more; `mcpops servers` lists them all"))));
    lines.push(Text::default());
    lines
}
