//! A person's decision on a session's first gated write, and the lifting of a gate.

use anyhow::{Context as _, ensure};

use super::Target;
use crate::domain::event::reviews::Decision;
use crate::domain::event::{Actor, Event};
use crate::domain::id::{Fingerprint, Name};
use crate::domain::state::reviews::Review;
use crate::domain::verdict::Verdict;
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Request};
use crate::log::OrLog;
use crate::recorder::Recorder;
use crate::store::Context;
use crate::store::reviews::{self, Gate};
use crate::wire::json;

fn pending(target: &Target) -> anyhow::Result<&Review> {
    let review = target.session.reviews.pending_review().filter(|_| target.summary.containment_obstacle().is_none());
    review.with_context(|| {
        format!("no write of {} waits for a review; `mcpops review` lists those that do", target.dir.id)
    })
}

pub fn plan(target: &Target, approve: bool) -> anyhow::Result<Plan> {
    let (Target { dir, session, .. }, Review { call, .. }) = (target, pending(target)?);
    let arguments = std::fs::read(reviews::arguments_path(dir, session, call));
    let tenant = call
        .tenant
        .as_ref()
        .or(session.opening.tenant.as_ref())
        .map(|tenant| format!(" for {tenant}"))
        .unwrap_or_default();
    let mut lines = vec![Line::Text(format!("Its first write{tenant} is to {}, with these arguments:", call.tool()))];
    let (title, effect) = if approve {
        target.ensure_operator_is_outside()?;
        ensure!(arguments.is_ok(), "the arguments of that write are gone, so it cannot be approved; reject it");
        (format!("Approve the writes of {}?", dir.id), "Approving forwards it, and every later write of this session.")
    } else {
        (format!("Reject the writes of {}?", dir.id), "Rejecting refuses it, and every later write of this session.")
    };
    let text = json::indented(&arguments.unwrap_or_default());
    lines.extend(text.lines().map(|line| Line::Item(line.to_owned())));
    lines.push(Line::Text(effect.to_owned()));
    let target = session.opening.run.and(Fingerprint(call.id.0)).and(Fingerprint::of(text));
    Ok(Plan {
        request: Request::Review { session: dir.id.clone(), approve },
        target,
        title,
        lines,
        consent: Consent::Yes,
    })
}

pub fn run(context: &Context, target: &Target, approved: bool, by: Actor) -> anyhow::Result<Outcome> {
    let (id, review) = (&target.dir.id, pending(target)?);
    let recorder = Recorder::attach(context, id)?;
    ensure!(
        recorder.record(Event::Reviewed(Decision { approved, by })) == Verdict::Accepted,
        "someone else has just decided on {id}"
    );
    ensure!(recorder.is_written(), "cannot write the journal of {id}, so its write still waits");
    let arguments = reviews::arguments_path(&target.dir, &target.session, &review.call);
    std::fs::remove_file(arguments).or_log("remove the arguments of the review");
    let summary = if approved {
        format!("Approved: {id} goes on writing.")
    } else {
        format!("Rejected: the writes of {id} are refused.")
    };
    Ok(Outcome::new(true, summary, Vec::new()))
}

pub fn gates_named(context: &Context, server: &Name, tool: &str) -> anyhow::Result<Vec<Gate>> {
    let mut gates = reviews::gates(&context.state)?;
    gates.retain(|gate| gate.server == *server && gate.tool == tool);
    ensure!(!gates.is_empty(), "there is no gate on {server}/{tool}; `mcpops review gates` lists them");
    Ok(gates)
}

pub fn plan_lift(context: &Context, server: &Name, tool: &str) -> anyhow::Result<Plan> {
    let is_configured = context
        .config
        .servers
        .get(server)
        .is_some_and(|settings| settings.review.patterns.iter().any(|gated| gated == tool));
    ensure!(
        !is_configured,
        "the config still gates {server}/{tool}; remove it from `review` in [servers.{server}] first"
    );
    Target::ensure_operator_is_outside_all(context)?;
    Ok(Plan {
        request: Request::LiftGate { server: server.clone(), tool: tool.to_owned() },
        target: Fingerprint::default(),
        title: format!("Lift the review gate on {server}/{tool}?"),
        lines: vec![Line::Text("Taps that start from now on forward its first write without a review.".to_owned())],
        consent: Consent::Yes,
    })
}

pub fn lift(context: &Context, server: &Name, tool: &str, gates: &[Gate]) -> anyhow::Result<Outcome> {
    gates.iter().try_for_each(|gate| reviews::lift(&context.state, gate))?;
    let summary = format!("Lifted the review gate on {server}/{tool}.");
    Ok(Outcome::new(true, summary, Vec::new()))
}
