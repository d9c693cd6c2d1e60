//! The selected session in words: what is wrong, and the next key to press.

use ratatui::layout::Rect;

use super::details::{facts, makeup, unenforced};
use super::writes::sample;
use crate::console::keymap::Action;
use crate::console::paint::figures::{self, ago};
use crate::console::paint::{Canvas, Text, wrap_all, wrap_within};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::event::detection::Kind;
use crate::domain::event::hook::Activity;
use crate::domain::event::{RunOutcome, Without};
use crate::domain::time::Time;
use crate::domain::view::remedy::Remedy;
use crate::domain::view::summary::{Coverage, Finding, State, Summary};

const SAMPLED_WRITES: usize = 3;

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console, with_facts: bool) {
    let Some(session) = console.lists.session() else {
        canvas.panel(area, "No session selected", Text::default(), false);
        return;
    };
    let snapshot = &console.lists.snapshot;
    let note = Text::of(Role::Muted, format!("{} profile", session.policy.profile));
    let title = session.title.as_ref().map(|title| format!(": {title}")).unwrap_or_default();
    let room = usize::from(area.width).saturating_sub(note.width() + session.short_id().len() + 8);
    let title = Text::plain(title).clipped(room);
    let heading: String =
        [session.short_id()].into_iter().chain(title.spans().iter().map(|(_, words)| words.as_str())).collect();
    let inside = canvas.panel(area, &heading, note, false);
    let height = usize::from(inside.height);

    // The next step is kept in sight, however long the cause is.
    let more = Text::plain(" ").then(figures::hint(&console.keymap, Action::Details, "more"));
    let next = wrap_within(next_step(session, console).as_slice(), inside.width, height / 2, &more);
    // A session with no detection may still write the wrong thing, so one of its writes is kept in sight too.
    let kept = usize::from(session.trouble().is_none() && height > next.len() + 1 && sample(console).next().is_some());
    let mut lines = wrap_within(&situation(session, snapshot.now), inside.width, height - next.len() - kept, &more);
    lines.extend(next);
    let room = height.saturating_sub(lines.len()).min(if with_facts { SAMPLED_WRITES } else { 1 });
    lines.extend(sample(console).take(room));
    if with_facts {
        lines.extend((height > 10).then(Text::default));
        lines.extend(wrap_all(&[facts(session, snapshot), makeup(session, console)].concat(), inside.width));
    }
    canvas.lines(inside, &lines);
}

fn situation(session: &Summary, now: Time) -> Vec<Text> {
    let last_active = format!("Last active {} ago.", ago(session.active_at, now));
    let (finding, requests) = (session.findings.first(), session.controls.requests_in_words());
    let state = match (&session.killed_by, session.state) {
        _ if let Some(since) = session.silent_since.filter(|_| session.is_live) => {
            let words = format!("Stale: {} has been silent for {}. ", session.machine, ago(since, now));
            Text::of(Role::Warning, words).and(Role::Text, format!("It was {} then.", session.state.as_str()))
        }
        (Some(kill), _) => {
            let rest = match requests {
                _ if !session.is_live => last_active,
                Some(requests) => format!("Its {requests} are refused; some of its processes still run."),
                None => "Some of its processes still run.".to_owned(),
            };
            Text::of(Role::Warning, format!("Killed by {}. ", kill.by())).and(Role::Text, rest)
        }
        (None, State::Held) => {
            let effect =
                requests.map_or("nothing of it is known to wait".into(), |requests| format!("its {requests} wait"));
            Text::of(Role::Warning, format!("Held: {effect}. ")).and(Role::Text, last_active)
        }
        (None, State::Ended) => {
            let status = session.exit_status.map(|status| format!(" with status {status}")).unwrap_or_default();
            let (role, words) = match (session.not_started, session.outcome) {
                (Some(why), _) => (Role::Critical, format!("Not started, since {}. ", why.in_words())),
                (_, Some(RunOutcome::Failed)) if session.exit_status == Some(0) => {
                    (Role::Critical, "Failed, though the agent exited with status 0. ".to_owned())
                }
                (_, Some(RunOutcome::Failed)) => (Role::Critical, format!("Failed{status}. ")),
                (_, Some(RunOutcome::Stopped)) => (Role::Warning, format!("Stopped{status}. ")),
                (_, Some(RunOutcome::Succeeded)) => (Role::Ok, "Succeeded. ".to_owned()),
                _ if session.is_lost() => {
                    (Role::Warning, "Its supervisor died, so its outcome is unknown. ".to_owned())
                }
                (_, None) => (Role::Strong, format!("Ended{status}. ")),
            };
            Text::of(role, words).and(Role::Text, last_active)
        }
        _ if session.trouble().is_some() => Text::default(),
        _ if session.activity == Some(Activity::Waiting) => {
            Text::of(Role::Warning, "It waits for an answer from its user. ").and(Role::Text, last_active)
        }
        _ => Text::of(Role::Ok, "No guard sees a fault. ").and(Role::Text, last_active),
    };
    let cause = finding.map(|Finding { at, active, detection }| {
        let status = detection.status_in_words();
        let lead = match (active, session.state) {
            (true, State::Running) => {
                Text::of(detection.severity.into(), format!("{} for {}:", figures::capitalised(status), ago(*at, now)))
            }
            _ => Text::of(Role::Strong, format!("{} {} ago:", figures::capitalised(status), ago(*at, now))),
        };
        lead.and(Role::Text, format!(" {}.", detection.message))
    });
    // A failed run's detection already says how it ended.
    let is_repeated = session.state == State::Ended && finding.is_some_and(|it| it.detection.kind == Kind::JobFailed);
    let mut lines: Vec<Text> =
        [state].into_iter().filter(|state| state.width() > 0 && !is_repeated).chain(cause).collect();
    lines.extend(unenforced(session));
    lines.extend(session.recovery_of.as_ref().map(|original| Text::plain(format!("It is the retry of {original}."))));
    if session.trouble().is_none() && session.state == State::Running && !session.is_stale() {
        lines.push(Text::plain(format!("Limits: {}.", session.policy.limits_in_words())));
        if session.cost.is_none() && session.is_ceiling_enforced() {
            lines.push(Text::of(Role::Muted, "Cost is unknown: no model usage has been seen."));
        }
    }
    lines
}

fn retry_hint(session: &Summary, console: &Console, without: &Without) -> Text {
    let (without, limits) = (without.in_words(), session.policy.halved().limits_in_words());
    let words = match session.coverage {
        Coverage::Supervised => format!("restarts it {without}, with {limits}."),
        _ => format!("gives the command that restarts it {without}."),
    };
    figures::hint(&console.keymap, Action::Recover, &words)
}

fn next_step(session: &Summary, console: &Console) -> Option<Text> {
    if let Some(retry) = &session.recovered_as {
        let works = |retry: &Summary| {
            retry.iterations + retry.builtin_calls > 0 || retry.turns.is_some() || retry.exit_status == Some(0)
        };
        let is_recovered = console.lists.snapshot.session(retry).is_some_and(|retry| works(retry));
        return Some(Text::plain(format!("{} {retry}.", if is_recovered { "Recovered as" } else { "Its retry is" })));
    }
    let hint = |action, words: &str| figures::hint(&console.keymap, action, words);
    if session.is_stale() {
        return Some(Text::plain("Its guards go on there. No action can reach it until the machine is heard again."));
    }
    let can_act = !console.is_read_only && console.lists.snapshot.machine_obstacle(session.id.as_str()).is_none();
    if can_act && session.can_be_released && session.containment_obstacle().is_none() {
        let steps = hint(Action::Hold, "releases it. ").then(hint(Action::Kill, "kills it. "));
        return Some(steps.then(hint(Action::Writes, "lists its writes.")));
    }
    if can_act && !session.is_live && console.releases_job() {
        return Some(hint(Action::Hold, "releases its job from the restart loop."));
    }
    if can_act && session.has_pending_review {
        return Some(hint(Action::Review, "shows that write in full, to approve or reject it."));
    }
    // A session that still runs may yet get past any fault but corruption.
    let has_failed = session.state == State::Killed || session.state == State::Ended && session.exit_status != Some(0);
    match session.remedy() {
        _ if !can_act || session.recovery_obstacle().is_some() => {}
        Remedy::Retry(Without::ImageTools) => return Some(retry_hint(session, console, &Without::ImageTools)),
        Remedy::Retry(without @ Without::Tool(_)) if has_failed => return Some(retry_hint(session, console, &without)),
        Remedy::CureFirst(fault) if has_failed => {
            return Some(Text::plain(format!("Do not retry it until that is cured. {}", fault.advice)));
        }
        _ => {}
    }
    if can_act && session.outcome == Some(RunOutcome::Failed) && session.rerun_obstacle().is_none() {
        return Some(hint(Action::Rerun, "runs it again, once the cause is cured."));
    }
    let fault = session.trouble()?;
    // Suggest no action for a fault that has cleared or still may.
    let can_act = can_act && fault.is_incident();
    let step = if can_act && session.state == State::Running && session.kill_obstacle().is_none() {
        let kill = match session.coverage {
            Coverage::Supervised | Coverage::Observed => "kills it. ",
            Coverage::Tapped if session.controls.model_requests => "refuses its calls and model requests. ",
            Coverage::Tapped => "refuses its calls and stops its servers. ",
        };
        let other = match fault.evidence {
            Some(_) => hint(Action::Evidence, "shows the evidence."),
            None if console.budget_to_extend().is_some() => hint(Action::Extend, "extends the budget."),
            None if fault.kind.is_limit() => {
                hint(Action::Extend, "extends it. ").then(hint(Action::Evidence, "shows how it got there."))
            }
            None => hint(Action::Details, "says what else to do."),
        };
        hint(Action::Kill, kill).then(other)
    } else {
        Text::plain(&fault.advice)
    };
    Some(step)
}
