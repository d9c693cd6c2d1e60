//! One action on several sessions at once. Each part is planned, checked and audited as if it stood alone.

use anyhow::{Context as _, bail};

use super::Act;
use crate::domain::id::Fingerprint;
use crate::domain::plan::{Consent, Line, Outcome, Plan, Request};
use crate::domain::text::count;

/// A part that cannot be planned is named and left out, so that it does not delay the others.
pub fn plan(operator: &dyn Act, requests: &[Request]) -> anyhow::Result<Plan> {
    let verb = requests.first().context("no session is selected")?.verb();
    let (mut parts, mut lines) = (Vec::new(), Vec::new());
    for request in requests {
        match operator.plan(request) {
            Ok(part) if part.consent == Consent::Yes => {
                lines.push(Line::Text(format!("{}:", request.target())));
                lines.extend(part.lines.iter().map(|line| Line::Item(line.to_string())));
                parts.push(part);
            }
            Ok(_) => lines
                .push(Line::Warning(format!("{} is left out, as it needs an answer of its own.", request.target()))),
            Err(error) => lines.push(Line::Warning(format!("left out: {error:#}"))),
        }
    }
    if parts.is_empty() {
        bail!("{}", lines.iter().map(Line::to_string).collect::<Vec<_>>().join("; "));
    }
    let title =
        format!("{}{} {}?", verb[..1].to_uppercase(), &verb[1..], count(parts.len() as u64, requests[0].noun()));
    Ok(Plan { request: Request::Planned(parts), target: Fingerprint::default(), title, lines, consent: Consent::Yes })
}

pub fn plan_again(operator: &dyn Act, parts: &[Plan]) -> anyhow::Result<Plan> {
    plan(operator, &parts.iter().map(|part| part.request.clone()).collect::<Vec<_>>())
}

/// Side by side, since one kill can take seconds.
pub fn run(operator: &dyn Act, parts: &[Plan], reason: Option<&str>) -> Outcome {
    let results: Vec<anyhow::Result<Outcome>> = std::thread::scope(|scope| {
        let running: Vec<_> =
            parts.iter().map(|part| scope.spawn(move || operator.execute(part, reason, &mut |_| {}))).collect();
        running.into_iter().map(|part| part.join().unwrap_or_else(|_| bail!("it failed unexpectedly"))).collect()
    });
    let done = results.iter().filter(|result| result.as_ref().is_ok_and(|outcome| outcome.verified)).count();
    let lines = parts.iter().zip(results).flat_map(|(part, result)| match result {
        Ok(Outcome { verified, summary, lines, .. }) => {
            [vec![if verified { Line::Text(summary) } else { Line::Warning(summary) }], lines].concat()
        }
        Err(error) => vec![Line::Warning(format!("{}: {error:#}", part.request.target()))],
    });
    let (verb, noun) = parts.first().map_or(("action", "session"), |part| (part.request.verb(), part.request.noun()));
    let summary = format!("The {verb} succeeded for {done} of {}.", count(parts.len() as u64, noun));
    Outcome::new(done == parts.len(), summary, lines.collect())
}
