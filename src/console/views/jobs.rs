//! The jobs: the list, and one with its recent runs.

use std::cmp::Ordering::Equal;

use ratatui::layout::Rect;

use super::activity::{self, Figure};
use super::hints::{self, Hint, KILL, RERUN};
use super::listing::draw_table;
use crate::console::keymap::Action;
use crate::console::paint::figures::{self, fact};
use crate::console::paint::table::{Fit, column};
use crate::console::paint::{Canvas, Text};
use crate::console::sort::{Order, Sortable};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::text::{count, duration};
use crate::domain::view::jobs::{JobView, Run};
use crate::domain::view::usage::Dimension;

/// From this width on, the strip is longer and the usual figures stand beside the last run's.
const ROOMY: u16 = 120;
const SHORT_STRIP: usize = 10;

impl Sortable for JobView {
    const ORDERS: &'static [Order<JobView>] = &[
        ("trouble", |_, _| Equal),
        ("name", |a, b| a.name.cmp(&b.name)),
        ("last success", |a, b| a.last_success.cmp(&b.last_success)),
        ("cost", |a, b| b.last_cost().cmp(&a.last_cost())),
    ];
}

pub fn actions(console: &Console) -> [Hint; 4] {
    [RERUN, hints::hold(console), KILL, (Action::Details, "last run")]
}

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    let (list, snapshot) = (&console.lists.jobs, &console.lists.snapshot);
    let words = ("Jobs", "None. `mcpops run --session NAME` starts a run of a job.");
    let is_roomy = area.width >= ROOMY;
    let title = |figure: &str| if is_roomy { format!("{figure} (USUAL)") } else { figure.to_owned() };
    let columns = [
        column("JOB", Fit::Name, 14, 0),
        column("TENANT", Fit::Name, 8, 3),
        column("STATUS", Fit::Word, 9, 0),
        column("RUNS", Fit::Word, 0, 0),
        column("SUCCEEDED", Fit::Figure, 0, 0),
        column(&title("COST"), Fit::Figure, 6, 0),
        column(&title("CALLS"), Fit::Figure, 0, 1),
        column(&title("TIME"), Fit::Figure, 0, 2),
        column("NOTE", Fit::Rest, 16, 4),
    ];
    draw_table(canvas, area, words, list, &columns, |index| {
        let job = &snapshot.jobs[*index];
        let shown = if is_roomy { job.runs.len() } else { job.runs.len().min(SHORT_STRIP) };
        let strip = job.runs[job.runs.len() - shown..]
            .iter()
            .fold(Text::default(), |strip, run| strip.and(role(run), run.symbol()));
        let success = job.last_success.map(|at| Text::plain(format!("{} ago", figures::ago(at, snapshot.now))));
        let mut cells = vec![
            Text::plain(job.name.as_str()),
            job.tenant.as_ref().map_or(Text::of(Role::Muted, "-"), |tenant| Text::plain(tenant.as_str())),
            status(job),
            strip,
            success.unwrap_or_else(|| Text::of(Role::Muted, "-")),
        ];
        cells.extend(compared(job).map(|(own, usual)| match usual.filter(|_| is_roomy) {
            Some(usual) => own.and(Role::Muted, format!(" ({usual})")),
            None => own,
        }));
        cells.push(Text::of(Role::Muted, job.note()));
        cells
    });
}

/// The selected job's spending, calls and errors over time. In a fleet they cover its runs on every machine.
pub fn draw_trends(canvas: &mut Canvas, area: Rect, console: &Console) {
    let snapshot = &console.lists.snapshot;
    let Some(index) = console.lists.jobs.selected() else { return };
    let name = snapshot.jobs[*index].name.local();
    let usage = snapshot.usage.as_ref().filter(|usage| usage.has_groups);
    let series = usage.map(|usage| usage.group(Dimension::Job, name.as_str()).cloned().unwrap_or_default());
    activity::draw(canvas, area, console, (&Figure::ALL, series.as_ref()), |incident| {
        incident.job.as_deref() == Some(name.as_str())
    });
}

fn role(run: &Run) -> Role {
    run.status().1.map_or(Role::Ok, Role::from)
}

fn status(job: &JobView) -> Text {
    let (word, severity) = job.status();
    match severity {
        None if job.is_running() => Text::of(Role::Ok, format!("● {word}")),
        _ => figures::marked(severity.map_or(Role::Ok, Role::from), &word.replace('_', " ")),
    }
}

/// The last run's cost, calls and duration, each with its usual value.
fn compared(job: &JobView) -> [(Text, Option<String>); 3] {
    let Some(run) = job.last_run() else { return [(); 3].map(|()| (Text::of(Role::Muted, "-"), None)) };
    let usual = job.usual;
    let figure = |is_unusual: bool, words: String| match is_unusual {
        true => figures::marked(Role::Warning, &words),
        false => Text::plain(words),
    };
    [
        (figure(run.has_unusual_cost, cost(run)), usual.and_then(|it| it.cost).map(|it| it.to_string())),
        (figure(run.has_unusual_calls, run.calls.to_string()), usual.map(|it| it.calls.to_string())),
        (Text::plain(duration(run.duration)), usual.map(|it| duration(it.duration))),
    ]
}

fn cost(run: &Run) -> String {
    run.cost.map_or("?".to_owned(), |cost| cost.to_string())
}

pub fn details(job: &JobView, console: &Console) -> Vec<Text> {
    let snapshot = &console.lists.snapshot;
    let mut lines = Vec::new();
    if job.is_in_restart_loop {
        let words = figures::marked(Role::Critical, "Guards kept stopping it, so it is no longer started. ");
        let release = console
            .obstacle(Action::Hold)
            .is_none()
            .then(|| figures::hint(&console.keymap, Action::Hold, "releases it."));
        lines.push(words.then(release.unwrap_or_default()));
    }
    if let Some(due) = job.due_at.filter(|_| job.is_overdue) {
        lines.push(figures::marked(
            Role::Critical,
            &format!("A success was due {} ago.", figures::ago(due, snapshot.now)),
        ));
    }
    lines.push(fact(
        "Success",
        job.last_success
            .map_or("none is known".to_owned(), |at| format!("last at {}", figures::timestamp(at, snapshot))),
    ));
    if let Some(every) = job.expect_every {
        let due = job.due_at.map(|due| format!(", next by {}", figures::timestamp(due, snapshot))).unwrap_or_default();
        lines.push(fact("Expected", format!("every {}{due}", duration(every))));
    }
    if job.last_run().is_some() {
        lines.extend(["Cost", "Calls", "Time"].into_iter().zip(compared(job)).map(|(label, (own, usual))| {
            let usual = usual.map(|usual| format!(" in its last run; usually {usual}"));
            fact(label, "").then(own).and(Role::Muted, usual.unwrap_or_else(|| " in its last run".to_owned()))
        }));
    }
    if job.runs.is_empty() {
        lines.push(Text::of(Role::Muted, "No run of it is kept."));
        return lines;
    }
    lines.extend([Text::default(), Text::of(Role::Strong, "Runs, latest first")]);
    lines.extend(job.runs.iter().rev().map(|run| {
        let outcome = run.outcome.map_or(run.status().0, |outcome| outcome.as_str());
        let work = format!("{:>7} {:>9} {:>7}", cost(run), count(run.calls, "call"), duration(run.duration));
        let parts = [
            Text::of(role(run), format!("{} {outcome:<9}", run.symbol())),
            Text::of(Role::Muted, format!("{:>10}", figures::clock(run.started_at, snapshot))),
            Text::plain(work),
            Text::plain(run.id.local().as_str()),
            Text::of(Role::Muted, run.remarks().join(", ")),
        ];
        Text::spaced(parts.into_iter().filter(|part| part.width() > 0))
    }));
    let rest = job.kept_runs.saturating_sub(job.runs.len() as u64);
    lines.extend((rest > 0).then(|| Text::of(Role::Muted, format!("and {rest} earlier"))));
    lines
}
