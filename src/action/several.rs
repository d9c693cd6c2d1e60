//! One action on several sessions at once. Each part is planned, checked and audited as if it stood alone.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context as _, bail};

use super::Act;
use crate::domain::id::{Fingerprint, MachineId};
use crate::domain::text::count;
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Request, Unreached};

/// The most parts that run together, since each takes a thread and a few open files.
const PARTS_AT_ONCE: usize = 64;

#[derive(Default)]
struct Draft {
    parts: Vec<Plan>,
    lines: Vec<Line>,
    unreached: Vec<Unreached>,
}

impl Draft {
    fn add(&mut self, request: &Request, planned: anyhow::Result<Plan>) {
        match planned.map_err(anyhow::Error::downcast::<Unreached>) {
            Ok(part) if part.consent == Consent::Yes => {
                self.lines.push(Line::Text(format!("{}:", request.target())));
                self.lines.extend(part.lines.iter().map(|line| Line::Item(line.to_string())));
                self.parts.push(part);
            }
            Ok(_) => self
                .lines
                .push(Line::Warning(format!("{} is left out, as it needs an answer of its own.", request.target()))),
            Err(Ok(unreached)) => self.unreached.push(unreached),
            Err(Err(error)) => self.lines.push(Line::Warning(format!("left out: {error:#}"))),
        }
    }

    fn into_plan(self) -> anyhow::Result<Plan> {
        let Draft { parts, lines, unreached } = self;
        let lines: Vec<Line> = unreached.iter().map(warning).chain(lines).collect();
        let Some(first) = parts.first().map(|part| &part.request) else {
            bail!("{}", lines.iter().map(Line::to_string).collect::<Vec<_>>().join("; "));
        };
        let (verb, all) = (first.verb(), count(parts.len() as u64, first.noun()));
        let scope = match first {
            Request::Order { selector, .. } => format!("{selector} on "),
            Request::Silence { terms: Some(terms), .. } => format!("{} on ", terms.filter),
            _ => String::new(),
        };
        let title = format!("{}{} {scope}{all}?", verb[..1].to_uppercase(), &verb[1..]);
        let request = Request::Planned { parts, unreached };
        Ok(Plan { request, target: Fingerprint::default(), title, lines, consent: Consent::Yes })
    }
}

pub fn warning(unreached: &Unreached) -> Line {
    Line::Warning(format!("not covered: {unreached}."))
}

/// Plans each request. One that cannot be planned is named and left out, so that it does not block the others.
pub fn plan(operator: &dyn Act, requests: &[Request]) -> anyhow::Result<Plan> {
    requests.first().context("no session is selected")?;
    draft(operator, requests).into_plan()
}

/// As `plan`, with one more part that the caller has planned. Unless that `may_stand_alone`, there must be another
/// part, or a machine that was not reached.
pub fn plan_with_last(
    operator: &dyn Act,
    requests: &[Request],
    last: Plan,
    may_stand_alone: bool,
) -> anyhow::Result<Plan> {
    let draft = draft(operator, requests);
    let stands_alone =
        draft.parts.is_empty() && (may_stand_alone || !draft.unreached.is_empty() || requests.is_empty());
    let mut plan = if stands_alone {
        let lines = draft.unreached.iter().map(warning).chain(draft.lines).collect();
        Plan { request: Request::Planned { parts: Vec::new(), unreached: draft.unreached }, lines, ..last.clone() }
    } else {
        draft.into_plan()?
    };
    plan.lines.extend(last.lines.iter().cloned());
    if let Request::Planned { parts, .. } = &mut plan.request {
        parts.push(last);
    }
    Ok(plan)
}

fn draft(operator: &dyn Act, requests: &[Request]) -> Draft {
    let mut by_machine = BTreeMap::<_, Vec<_>>::new();
    for request in requests {
        by_machine.entry(MachineId::split(request.target()).map(|(machine, _)| machine)).or_default().push(request);
    }
    // Machines plan side by side, and one that does not answer is waited for only once.
    let draft_of = |requests: Vec<&Request>| {
        let mut draft = Draft::default();
        for request in requests {
            draft.add(request, operator.plan(request));
            if !draft.unreached.is_empty() {
                break;
            }
        }
        draft
    };
    let mut all = Draft::default();
    std::thread::scope(|scope| {
        let running: Vec<_> = by_machine.into_values().map(|requests| scope.spawn(|| draft_of(requests))).collect();
        for draft in running {
            let Draft { parts, lines, unreached } =
                draft.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            all.parts.extend(parts);
            all.lines.extend(lines);
            all.unreached.extend(unreached);
        }
    });
    all
}

/// Adds unreached machines to a plan, so that the plan names them and its outcome is incomplete.
pub fn lacking(plan: Plan, mut unreached: Vec<Unreached>) -> Plan {
    if unreached.is_empty() {
        return plan;
    }
    let lines = unreached.iter().map(warning).chain(plan.lines.iter().cloned()).collect();
    let parts = match plan.request.clone() {
        Request::Planned { parts, unreached: known } => {
            unreached.extend(known);
            parts
        }
        // A plan that needs more than a yes cannot be a part. It is planned again once the operator has answered.
        _ if plan.consent != Consent::Yes => return Plan { lines, ..plan },
        _ => vec![plan.clone()],
    };
    Plan { request: Request::Planned { parts, unreached }, lines, ..plan }
}

pub fn plan_again(operator: &dyn Act, parts: &[Plan]) -> anyhow::Result<Plan> {
    plan(operator, &parts.iter().map(|part| part.request.clone()).collect::<Vec<_>>())
}

/// Acts on the parts side by side, since one kill can take seconds. The results are in the order of the parts.
pub(super) fn side_by_side<T: Sync>(
    parts: &[T],
    act: impl Fn(&T) -> anyhow::Result<Outcome> + Sync,
) -> Vec<anyhow::Result<Outcome>> {
    let (next, results) = (AtomicUsize::new(0), Vec::from_iter(parts.iter().map(|_| OnceLock::new())));
    let work = || {
        for index in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|it| *it < parts.len())
        {
            let result = catch_unwind(AssertUnwindSafe(|| act(&parts[index])));
            _ = result.map(|result| results[index].set(result));
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..parts.len().min(PARTS_AT_ONCE) {
            scope.spawn(work);
        }
    });
    results.into_iter().map(|result| result.into_inner().unwrap_or_else(|| bail!("it failed unexpectedly"))).collect()
}

/// How many of the results are verified, and the lines of them all. Each comes with the name of its target.
pub(super) fn tally<'a>(results: impl Iterator<Item = (&'a str, anyhow::Result<Outcome>)>) -> (usize, Vec<Line>) {
    let (mut done, mut all) = (0, Vec::new());
    for (target, result) in results {
        match result {
            Ok(Outcome { verified, summary, lines, .. }) => {
                done += usize::from(verified);
                all.push(if verified { Line::Text(summary) } else { Line::Warning(summary) });
                all.extend(lines);
            }
            Err(error) => all.push(Line::Warning(format!("{target}: {error:#}"))),
        }
    }
    (done, all)
}

pub fn run(operator: &dyn Act, parts: &[Plan], unreached: &[Unreached], reason: Option<&str>) -> Outcome {
    let results = side_by_side(parts, |part| operator.execute(part, reason, &mut |_| {}));
    let (done, lines) = tally(parts.iter().map(|part| part.request.target()).zip(results));
    let (verb, noun) = parts.first().map_or(("action", "session"), |part| (part.request.verb(), part.request.noun()));
    let tally = format!("succeeded for {done} of {}", count(parts.len() as u64, noun));
    let missed: Vec<&str> = unreached.iter().map(|it| it.machine.as_str()).collect();
    let summary = match missed[..] {
        [] => format!("The {verb} {tally}."),
        _ => format!("The {verb} did not reach {}. Elsewhere it {tally}.", missed.join(", ")),
    };
    Outcome::new(
        done == parts.len() && missed.is_empty(),
        summary,
        lines.into_iter().chain(unreached.iter().map(warning)).collect(),
    )
}
