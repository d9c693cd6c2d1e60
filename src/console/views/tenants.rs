//! The tenants: the list, and one in full.

use std::cmp::Ordering::Equal;

use ratatui::layout::Rect;

use super::activity::{self, Figure};
use super::hints::{Hint, KILL, hold};
use super::listing::draw_table;
use super::sessions;
use crate::console::keymap::Action;
use crate::console::paint::figures::{self, fact};
use crate::console::paint::table::{Fit, column};
use crate::console::paint::{Canvas, Text};
use crate::console::sort::{Order, Sortable};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::id::TenantId;
use crate::domain::text::count;
use crate::domain::view::order;
use crate::domain::view::roster::Tenant;
use crate::domain::view::series::Series;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::usage::Dimension;

const MAX_SESSIONS: usize = 100;

impl Sortable for Tenant {
    const ORDERS: &'static [Order<Tenant>] = &[
        ("name", |_, _| Equal),
        ("cost", |a, b| b.cost.map(|it| it.amount).cmp(&a.cost.map(|it| it.amount))),
        ("sessions", |a, b| b.sessions.len().cmp(&a.sessions.len())),
        ("activity", |a, b| b.active_at.cmp(&a.active_at)),
    ];
}

pub fn actions(console: &Console) -> [Hint; 3] {
    [(Action::Purge, "purge"), hold(console), KILL]
}

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    let (list, snapshot) = (&console.lists.tenants, &console.lists.snapshot);
    let words = ("Tenants", "None. `mcpops run --tenant ID` names a session's tenant.");
    let columns = [
        column("TENANT", Fit::Name, 12, 0),
        column("STATUS", Fit::Word, 9, 0),
        column("LIVE", Fit::Figure, 0, 0),
        column("SESSIONS", Fit::Figure, 0, 0),
        column("COST", Fit::Figure, 7, 0),
        column("SPENDING", Fit::Word, 0, 1),
        column("CALLS", Fit::Word, 0, 4),
        column("ERRORS", Fit::Word, 0, 5),
        column("ACTIVE", Fit::Word, 8, 3),
        column("ALIASES", Fit::Rest, 10, 2),
    ];
    let buckets = activity::buckets(console, if area.width >= super::WIDE { 24 } else { 8 });
    draw_table(canvas, area, words, list, &columns, |tenant| {
        let at_least = if tenant.uncosted > 0 && tenant.cost.is_some() { "+" } else { "" };
        let cost = if tenant.sessions.is_empty() { Text::of(Role::Muted, "-") } else { sessions::money(tenant.cost) };
        let series = series(tenant, snapshot);
        let [spending, calls, errors] = Figure::ALL.map(|figure| figure.sparkline(&buckets, Some(&series)));
        vec![
            Text::plain(tenant.id.as_str()),
            status(tenant),
            Text::plain(tenant.live_sessions.to_string()),
            Text::plain(tenant.sessions.len().to_string()),
            cost.and(Role::Text, at_least),
            spending,
            calls,
            errors,
            Text::of(Role::Muted, tenant.active_at.map_or("-".to_owned(), |at| figures::clock(at, snapshot))),
            Text::of(Role::Muted, aliases(tenant)),
        ]
    });
}

/// The selected tenant's spending, calls and errors over time.
pub fn draw_trends(canvas: &mut Canvas, area: Rect, console: &Console) {
    let (Some(tenant), snapshot) = (console.lists.tenants.selected(), &console.lists.snapshot) else { return };
    let series = activity::has_groups(snapshot).then(|| series(tenant, snapshot));
    activity::draw(canvas, area, console, (&Figure::ALL, series.as_ref()), |incident| {
        names(tenant).any(|name| incident.tenant.as_deref() == Some(name.as_str()))
    });
}

fn names(tenant: &Tenant) -> impl Iterator<Item = &TenantId> {
    [&tenant.id].into_iter().chain(&tenant.standing.aliases)
}

/// The usage of the sessions that count for the tenant. An alias that has a row of its own counts there.
fn series(tenant: &Tenant, snapshot: &Snapshot) -> Series {
    let aliases = tenant.standing.aliases.iter().filter(|alias| !snapshot.standings.contains_key(*alias));
    let mut sum = Series::default();
    for name in aliases.chain([&tenant.id]) {
        let own = snapshot.usage.as_ref().and_then(|usage| usage.group(Dimension::Tenant, name.as_str()));
        own.into_iter().for_each(|series| sum.merge(series));
    }
    sum
}

fn status(tenant: &Tenant) -> Text {
    let word = tenant.status();
    match (tenant.standing.retired.is_some(), tenant.live_sessions > 0) {
        (true, true) => figures::marked(Role::Critical, word),
        (true, false) => Text::of(Role::Warning, format!("■ {word}")),
        (false, _) if tenant.stop().is_some() => Text::of(Role::Warning, format!("■ {word}")),
        (false, true) => Text::of(Role::Ok, format!("● {word}")),
        (false, false) => Text::plain(format!("○ {word}")),
    }
}

fn aliases(tenant: &Tenant) -> String {
    tenant.standing.aliases.iter().map(|alias| alias.as_str()).collect::<Vec<_>>().join(", ")
}

pub fn order_line(order: &order::Order) -> Text {
    Text::of(Role::Warning, format!("■ Now {}.", order.in_words()))
}

pub fn details(tenant: &Tenant, snapshot: &Snapshot) -> Vec<Text> {
    let mut lines: Vec<Text> = tenant.orders.iter().map(order_line).collect();
    if let Some((at, by)) = &tenant.standing.retired {
        let in_use = format!("It is retired, yet in use by {}.", count(tenant.live_sessions, "live session"));
        lines.extend((tenant.live_sessions > 0).then(|| figures::marked(Role::Critical, &in_use)));
        lines.push(fact("Retired", format!("{} by {by}", figures::timestamp(*at, snapshot))));
    }
    lines.extend((!tenant.standing.aliases.is_empty()).then(|| fact("Aliases", aliases(tenant))));
    if tenant.sessions.is_empty() {
        lines.push(Text::of(Role::Muted, "No kept session was started for it."));
        return lines;
    }
    let cost = match (tenant.cost, tenant.uncosted) {
        (None, _) => "unknown".to_owned(),
        (Some(cost), 0) => cost.to_string(),
        (Some(cost), unknown) => format!("{cost}, without {} of unknown cost", count(unknown, "session")),
    };
    lines.extend([fact("Cost", cost), Text::default(), Text::of(Role::Strong, "Sessions")]);
    let listed = tenant.sessions.iter().take(MAX_SESSIONS).filter_map(|index| snapshot.sessions.get(*index));
    lines.extend(aligned(listed.map(|session| {
        let calls = Text::plain(count(session.iterations, "call"));
        [sessions::status(session), Text::plain(session.id.as_str()), calls, sessions::money(session.cost)]
    })));
    let rest = tenant.sessions.len().saturating_sub(MAX_SESSIONS);
    lines.extend((rest > 0).then(|| Text::of(Role::Muted, format!("and {rest} more"))));
    lines
}

/// Joins each row's cells, so that they stand in columns.
fn aligned<const N: usize>(rows: impl Iterator<Item = [Text; N]>) -> Vec<Text> {
    let rows: Vec<[Text; N]> = rows.collect();
    let widths: [usize; N] = std::array::from_fn(|index| rows.iter().map(|row| row[index].width()).max().unwrap_or(0));
    let padded = |(cell, width): (Text, usize)| {
        let padding = " ".repeat(width - cell.width());
        cell.and(Role::Text, padding)
    };
    rows.into_iter().map(|row| Text::spaced(row.into_iter().zip(widths).map(padded))).collect()
}
