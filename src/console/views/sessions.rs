//! The sessions, worst first. Only the rows in sight are built.

use std::cmp::Ordering::{self, Equal};

use ratatui::layout::Rect;

use super::hints::{self, Hint, KILL, MARKING, MORE_ON_SESSION, RECOVER};
use super::listing::{empty_list, list_note, mark};
use crate::console::keymap::Action;
use crate::console::paint::table::{self, Fit, Row, column};
use crate::console::paint::{Canvas, Text, figures};
use crate::console::screen::Panel;
use crate::console::sort::{Order, Sortable};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::event::hook::Activity;
use crate::domain::event::{Identity, RunOutcome};
use crate::domain::time::Time;
use crate::domain::view::controls::Controls;
use crate::domain::view::cost::Cost;
use crate::domain::view::summary::{State, Summary};

/// From this width on, bars are longer and words are spelled out.
const ROOMY: u16 = 130;

impl Sortable for Summary {
    const ORDERS: &'static [Order<Summary>] = &[
        ("trouble", |_, _| Equal),
        ("cost", |a, b| descending(a, b, |row| row.cost.map(|it| it.amount))),
        ("$/min", |a, b| descending(a, b, |row| row.burn.map(|it| it.amount))),
        ("calls", |a, b| descending(a, b, |row| row.iterations + row.builtin_calls)),
        ("errors", |a, b| b.errors_in_window.len().cmp(&a.errors_in_window.len())),
        ("start", |a, b| b.started_at.cmp(&a.started_at)),
        ("name", |a, b| (a.id.machine(), a.label()).cmp(&(b.id.machine(), b.label()))),
    ];
}

/// Compares two rows by a figure as it is shown, which for a run includes its jobs.
fn descending<T: Ord>(a: &Summary, b: &Summary, figure: fn(&Summary) -> T) -> Ordering {
    figure(&b.with_jobs()).cmp(&figure(&a.with_jobs()))
}

pub fn hints(console: &Console) -> Vec<Hint> {
    let (hold, purge) = (hints::hold(console), (Action::Purge, "purge"));
    if console.lists.snapshot.sessions.is_empty() {
        return vec![purge, (Action::Next, "incidents")];
    }
    if console.lists.has_marks(Panel::Sessions) {
        return [&MARKING[..], &[KILL, hold, (Action::Extend, "extend"), (Action::Block, "block"), RECOVER]].concat();
    }
    let mut hints = hints::of_list(console, &[KILL, RECOVER, hints::RERUN, hold, purge]);
    hints.extend([(Action::Compare, "compare"), (Action::Next, "panel")]);
    hints.extend(MORE_ON_SESSION);
    hints.extend([(Action::Details, "details"), (Action::Sort, "sort"), (Action::Mark, "mark")]);
    hints.extend([hints::SHORTER, hints::LONGER]);
    hints
}

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    let (list, snapshot) = (&console.lists.sessions, &console.lists.snapshot);
    let has_focus = console.screen.panel() == Panel::Sessions;
    let inside = canvas.panel(area, "Sessions", list_note(list), has_focus);
    let visible = list.visible(inside.height.saturating_sub(1).into());
    let visible: Vec<_> = visible.map(|(index, is_selected)| (&*snapshot.sessions[*index], is_selected)).collect();
    let Some((first, _)) = visible.first() else {
        return canvas.line(inside, &empty_list(list, ""));
    };
    let window = first.policy.error_window_seconds;
    let is_one_window = visible.iter().all(|(session, _)| session.policy.error_window_seconds == window);
    let errors = if is_one_window { format!("ERR/{window}s") } else { "ERRORS".to_owned() };
    let is_roomy = inside.width >= ROOMY;
    // Sessions differ at the end of their labels, by a title or a run's number, so those get room first.
    let widest_label = visible.iter().map(|(session, _)| Text::plain(session.label()).width()).max().unwrap_or(0);
    let widest_label = widest_label + if list.marks().is_empty() { 0 } else { 2 };
    let label_width = widest_label.min(usize::from(inside.width / 3)).max(14);
    let has_descriptions = visible.iter().any(|(session, _)| description(session).is_some());
    let columns = [
        if snapshot.machines.is_some() { column("MACHINE", Fit::Name, 8, 0) } else { column("", Fit::Word, 0, 0) },
        column("SESSION", Fit::Name, label_width, 0),
        column("TENANT", Fit::Name, 8, 2),
        column("STATUS", Fit::Word, 8, 0),
        column("CALLS", Fit::Figure, 5, 0),
        column("", Fit::Gauge, 0, 4),
        column("COST", Fit::Figure, 6, 0),
        column(if is_roomy { "CEILING" } else { "" }, Fit::Word, 0, 5),
        column("$/MIN", Fit::Figure, 6, 1),
        column(&errors, Fit::Word, 0, 0),
        column("CAN STOP", Fit::Word, 0, 3),
        column("AGE", Fit::Figure, 6, 6),
        column("AGENT", Fit::Name, 8, 8),
        if has_descriptions { column("PROJECT", Fit::Name, 12, 7) } else { column("", Fit::Word, 0, 0) },
        column("DETECTIONS", Fit::Rest, 24, 7),
    ];
    let row = |(session, is_selected): (&Summary, bool)| {
        let mut cells = cells(&session.with_jobs(), snapshot.now, is_roomy);
        cells[1] = mark(list, &session.id).then(cells[1].clone());
        Row { cells, is_selected }
    };
    table::draw(canvas, inside, &columns, visible.into_iter().map(row).collect(), has_focus);
}

fn cells(session: &Summary, now: Time, is_roomy: bool) -> Vec<Text> {
    let Summary { policy, iterations, builtin_calls, cost, .. } = session;
    let gauge = |part: u64, whole: u64| {
        figures::gauge(part, whole, if is_roomy { 10 } else { 4 }, figures::pressure(part, whole))
    };
    // A limit applies to each job alone, so it is not shown against their sum.
    let cap = policy.max_iterations.filter(|_| session.jobs.is_none());
    let is_unguarded = session.is_live && !session.is_ceiling_enforced();
    let ceiling = policy.max_cost.filter(|_| is_roomy).map(|ceiling| {
        if is_unguarded {
            return Text::of(Role::Critical, format!("{ceiling} not enforced"));
        }
        if session.jobs.is_some() {
            return Text::of(Role::Muted, format!("{ceiling} each job"));
        }
        let gauge = cost.map(|cost| gauge(cost.amount.0, ceiling.0).and(Role::Text, " "));
        gauge.unwrap_or_default().and(Role::Muted, ceiling.to_string())
    });
    let cells = [
        session.id.machine().map(|machine| Text::plain(machine.as_str())).unwrap_or_default(),
        Text::plain(session.label()),
        session.tenant.as_ref().map_or(Text::of(Role::Muted, "-"), |tenant| Text::plain(tenant.as_str())),
        match session.silent_since.filter(|_| session.is_live) {
            Some(since) => status(session).and(Role::Text, format!(" {}", figures::ago(since, now))),
            None => status(session),
        },
        Text::plain(cap.map_or(iterations.to_string(), |cap| format!("{iterations}/{cap}")))
            .and(Role::Text, if *builtin_calls > 0 { format!("+{builtin_calls}") } else { String::new() }),
        cap.map(|cap| gauge(*iterations, cap)).unwrap_or_default(),
        Text::of(Role::Critical, if is_unguarded { "▲ " } else { "" }).then(money(*cost)),
        ceiling.unwrap_or_default(),
        if session.is_live { money(session.burn) } else { Text::plain("-") },
        if session.is_stale() { Text::plain("?") } else { errors(session, now, if is_roomy { 10 } else { 4 }) },
        Text::plain(can_stop(session)),
        Text::plain(figures::ago(session.started_at, now)),
        Text::plain(session.program.as_deref().unwrap_or("-")),
        description(session).map(Text::plain).unwrap_or_default(),
        Text::spaced(session.findings.iter().map(|finding| {
            let role = if finding.active { finding.detection.severity.into() } else { Role::Muted };
            Text::of(role, finding.detection.kind.as_str())
                .and(Role::Muted, if finding.active { "" } else { " (over)" })
        })),
    ];
    // A failed run is not dimmed, or it would pass for one that is merely over.
    let stands_out = session.is_live && !session.is_stale() || session.outcome == Some(RunOutcome::Failed);
    cells.into_iter().map(|cell| if stands_out { cell } else { cell.in_role(Role::Muted) }).collect()
}

/// The most that a kill would stop.
fn can_stop(session: &Summary) -> &'static str {
    match session.controls {
        _ if !session.is_live => "-",
        Controls { processes: true, .. } => "agent",
        Controls { model_requests: true, .. } => "spending",
        Controls { mcp_calls: true, .. } | Controls { builtin_calls: true, .. } => "calls",
        _ => "nothing",
    }
}

/// The project and title of a session whose row is named by its id.
fn description(session: &Summary) -> Option<String> {
    session.description().filter(|_| session.identity != Identity::Host)
}

pub fn status(session: &Summary) -> Text {
    let word = session.status_in_words();
    match (session.state, session.trouble()) {
        _ if session.is_stale() => Text::of(Role::Warning, format!("? {word}")),
        (State::Running, Some(fault)) => figures::marked(fault.severity.into(), word),
        (State::Running, None) => match session.activity {
            Some(waiting @ Activity::Waiting) => figures::marked(Role::Warning, waiting.as_str()),
            activity => Text::of(Role::Ok, format!("● {}", activity.map_or(word, Activity::as_str))),
        },
        (State::Killed | State::Held, _) => Text::of(Role::Warning, format!("■ {word}")),
        (State::Ended, _) => match session.outcome {
            Some(RunOutcome::Failed) => figures::marked(Role::Critical, word),
            Some(RunOutcome::Stopped) => Text::of(Role::Warning, format!("■ {word}")),
            _ if session.is_lost() => Text::of(Role::Warning, format!("? {word}")),
            _ => Text::plain(format!("○ {word}")),
        },
    }
}

pub fn money(cost: Option<Cost>) -> Text {
    cost.map_or(Text::of(Role::Muted, "?"), |cost| Text::plain(cost.to_string()))
}

/// The error window in slices, oldest first, then its count.
fn errors(session: &Summary, now: Time, slices: usize) -> Text {
    let window = session.policy.error_window().as_millis().max(1);
    let mut counts = vec![0usize; slices];
    for at in &session.errors_in_window {
        let age = (now.since(*at).as_millis() * slices as u128 / window).min(slices as u128 - 1);
        counts[slices - 1 - age as usize] += 1;
    }
    let slice = |line: Text, count: usize| match count {
        0 => line.and(Role::Muted, "▁"),
        1 => line.and(Role::Warning, "▃"),
        2 => line.and(Role::Warning, "▄"),
        _ => line.and(Role::Critical, "▆"),
    };
    let total = session.errors_in_window.len();
    let role = if total == 0 { Role::Muted } else { Role::Warning };
    counts.into_iter().fold(Text::default(), slice).and(role, format!(" {total:>2}"))
}
