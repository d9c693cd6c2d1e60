//! Containment short of a kill. Each action is one journal record, which every tap, hook and meter obeys at once.

use anyhow::{bail, ensure};

use super::{Target, claims, tool_names};
use crate::domain::event::policy::Policy;
use crate::domain::event::{Actor, Event, Limits};
use crate::domain::id::{Fingerprint, Name, SessionId};
use crate::domain::text::{and_list, count};
use crate::domain::time::Minutes;
use crate::domain::view::order::Stop;
use crate::domain::view::plan::{Consent, Containment, Limit, Line, NewLimits, Outcome, Plan, Request};
use crate::domain::view::summary::{Coverage, Finding};
use crate::log::OrLog;
use crate::recorder::{Recorder, inherited};
use crate::store::{self, Context, orders};

pub fn target(context: &Context, id: &SessionId, how: &Containment) -> anyhow::Result<Target> {
    if *how == Containment::Hold { Target::outline(context, id) } else { Target::load(context, id) }
}

pub fn plan(context: &Context, target: &Target, how: &Containment) -> anyhow::Result<Plan> {
    let Target { dir, session, summary, .. } = target;
    let id = &dir.id;
    if let Some(obstacle) = summary.containment_obstacle() {
        bail!(obstacle);
    }
    ensure!(
        summary.coverage != Coverage::Observed,
        "{id} is only observed in its transcript, so mcpops cannot stop its calls; run `mcpops install`, and restart its host"
    );
    let is_killed = session.killed.is_some();
    ensure!(!is_killed || lifts_kill(how), "{id} was killed; `mcpops release {id}` lets it go on");
    if how.loosens() {
        target.ensure_operator_is_outside()?;
    }
    if *how == Containment::Release || is_killed {
        ensure_can_go_on_alone(context, target)?;
    }
    let text = |effect: String| vec![Line::Text(effect)];
    let resolved = with_exact_tool(target, how)?;
    let (title, mut lines) = match &resolved {
        Containment::Hold => {
            let has_own_hold = session.held.as_ref().is_some_and(|(_, by)| !by.is_inherited());
            ensure!(!has_own_hold, "{id} is already held; `mcpops release {id}` lets it go on");
            let more = [claims::after_resume(target), target.jobs_line(Stop::Hold), target.jobs_warning()];
            let more = more.into_iter().flatten();
            (format!("Hold {id}?"), claims::hold(session).into_iter().chain(more).collect())
        }
        Containment::Release => {
            ensure!(summary.can_be_released, "{id} is not held, and no guard waits for its release");
            // The calls of its jobs wait in their own journals.
            let waiting = if session.has_jobs {
                "waiting calls".to_owned()
            } else {
                count(session.waiting.len() as u64, "waiting call")
            };
            (
                format!("Release {id}?"),
                text(format!("Forwards its {waiting}, and allows the calls that a guard has been refusing.")),
            )
        }
        Containment::Block(tool) => (format!("Block {tool} in {id}?"), claims::block(target, tool)),
        Containment::Unblock(tool) => {
            (format!("Unblock {tool} in {id}?"), text("Calls to it are forwarded again.".to_owned()))
        }
        Containment::Extend(limits) => {
            let (now, then) = (session.policy(), extended(target, limits)?);
            (format!("Extend {id}?"), text(format!("From {}, to {}.", now.limits_in_words(), then.limits_in_words())))
        }
    };
    let next = if session.outlasts_host() { "its next prompt runs" } else { "its requests are served again" };
    lines.extend(is_killed.then(|| Line::Text(format!("Lifts its kill, so that {next}."))));
    if *how == Containment::Release {
        lines.extend(session.has_jobs.then(|| Line::Text("The jobs that are held with it go on too.".to_owned())));
        let is_at_limit = |finding: &&Finding| finding.active && finding.detection.kind.is_limit() && is_killed;
        lines.extend(summary.findings.iter().find(is_at_limit).map(|Finding { detection, .. }| {
            Line::Warning(format!("it is still at a limit ({}); `mcpops extend {id}` raises that.", detection.message))
        }));
    }
    if let Some(alert) = session.budgets.status.spent().filter(|_| lifts_kill(how)) {
        let account = &alert.account;
        lines.push(Line::Warning(format!("a spent budget still refuses it; see `mcpops extend --budget {account}`.")));
    }
    let tool = match &resolved {
        Containment::Block(tool) | Containment::Unblock(tool) => tool.as_str(),
        _ => "",
    };
    Ok(Plan {
        request: Request::Contain { session: id.clone(), how: how.clone() },
        // Two operators who each agreed to double a limit must not quadruple it.
        // Nor may a plan lift a kill that came after it, or act on another tool than it showed.
        target: session
            .opening
            .run
            .and(Fingerprint::of(session.policy().limits_in_words()))
            .and(Fingerprint(is_killed.into()))
            .and(Fingerprint::of(tool)),
        title,
        lines,
        consent: Consent::Yes,
    })
}

pub fn run(context: &Context, target: &Target, how: &Containment, by: Actor) -> anyhow::Result<Outcome> {
    let id = &target.dir.id;
    let (event, summary) = match &with_exact_tool(target, how)? {
        Containment::Hold => (Event::Held(by), claims::held(target)),
        Containment::Release => (Event::Released(by), format!("Released {id}.")),
        Containment::Block(tool) => (Event::Blocked(tool.clone()), claims::blocked(target, tool)),
        Containment::Unblock(tool) => (Event::Unblocked(tool.clone()), format!("Unblocked {tool} in {id}.")),
        Containment::Extend(limits) => {
            let policy = extended(target, limits)?;
            let limits = Limits {
                max_iterations: policy.max_iterations,
                max_cost: policy.max_cost,
                max_turns: policy.max_turns,
                max_minutes: policy.max_minutes,
                burn_rate: policy.burn_rate,
            };
            (Event::Extended(limits), format!("Extended {id} to {}.", policy.limits_in_words()))
        }
    };
    let recorder = Recorder::attach(context, id)?;
    if lifts_kill(how) {
        recorder.record_release(event);
    } else {
        recorder.record(event);
    }
    ensure!(recorder.is_written(), "cannot write the journal of {id}, so nothing has changed");
    recorder.follow_stops(None);
    ensure!(recorder.read(|session| session.killed.is_none()), "{id} was killed meanwhile");
    if *how == Containment::Hold || recorder.read(store::is_live) {
        // An idle job is off the live list, and a hold brings it back.
        target.dir.mark_live().or_log("list the session as live");
    }
    let missed = recorder.pass_on_to_jobs();
    let lines = missed.iter().map(|job| Line::Warning(format!("the journal of its job {job} cannot be written")));
    Ok(Outcome::new(missed.is_empty(), summary, lines.collect()))
}

/// Fails if a standing order or the session's run would stop it again at once, or if that run asks to lift its kill.
fn ensure_can_go_on_alone(context: &Context, Target { dir, session, .. }: &Target) -> anyhow::Result<()> {
    let id = &dir.id;
    if let Some(order) = orders::all(&context.state)?.iter().find(|it| inherited::covers(context, it, session, None)) {
        bail!("{id} cannot go on alone: {}", order.in_words());
    }
    let Some(run) = &session.opening.parent else { return Ok(()) };
    match inherited::stops(context, session, None)?.first() {
        Some((Stop::Hold, _)) => bail!("{id} is held with its run; `mcpops release {}` lets that go on", run.id),
        Some((Stop::Kill, _)) => bail!("{id} was killed with its run {}; recover that, or start a new run", run.id),
        None if session.killed.is_none() => Ok(()),
        None => Target::outline(context, &run.id).map_or(Ok(()), |run| run.ensure_operator_is_outside()),
    }
}

/// The containment, with the tool that the operator typed replaced by the session's name for it.
fn with_exact_tool(Target { dir, session, .. }: &Target, how: &Containment) -> anyhow::Result<Containment> {
    Ok(match how {
        Containment::Block(typed) => Containment::Block(tool_names::to_block(session, typed)?),
        Containment::Unblock(typed) => {
            let Some(tool) = tool_names::to_unblock(session, typed)? else {
                let blocked = Vec::from_iter(session.blocked.iter().map(Name::as_str));
                let others = if blocked.is_empty() { "nothing".to_owned() } else { and_list(&blocked) };
                bail!("{typed} is not blocked in {}, which blocks {others}", dir.id);
            };
            Containment::Unblock(tool)
        }
        other => other.clone(),
    })
}

/// Whether it lifts the kill of a session that has hooks or only shared taps, and no supervisor. Any other kill is final.
fn lifts_kill(how: &Containment) -> bool {
    matches!(how, Containment::Release | Containment::Extend(_))
}

/// The session's policy with the new limits. With none given, each limit that it has is doubled.
fn extended(target: &Target, new: &NewLimits) -> anyhow::Result<Policy> {
    fn or_same<T>(new: Option<Limit<T>>, old: Option<T>) -> Option<T> {
        new.map_or(old, |Limit(limit)| limit)
    }
    let old = target.session.policy();
    if *new != NewLimits::default() {
        return Ok(Policy {
            max_iterations: or_same(new.max_iterations, old.max_iterations),
            max_cost: or_same(new.max_cost, old.max_cost),
            max_turns: or_same(new.max_turns, old.max_turns),
            max_minutes: or_same(new.max_minutes, old.max_minutes),
            burn_rate: or_same(new.burn_rate, old.burn_rate),
            ..old.clone()
        });
    }
    let doubled = Policy {
        max_iterations: old.max_iterations.map(|calls| calls.saturating_mul(2)),
        max_cost: old.max_cost.map(|cost| cost + cost),
        max_turns: old.max_turns.map(|turns| turns.saturating_mul(2)),
        max_minutes: old.max_minutes.map(|time| Minutes(time.0.saturating_mul(2))),
        burn_rate: old.burn_rate.map(|rate| rate + rate),
        ..old.clone()
    };
    ensure!(doubled != *old, "{} has no limit to extend", target.dir.id);
    Ok(doubled)
}
