//! Takes the tool list that was seen last as a server's new baseline.

use anyhow::ensure;

use crate::action::Target;
use crate::domain::event::contract::Change;
use crate::domain::id::{Fingerprint, Name};
use crate::domain::text::count;
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Request};
use crate::store::{Context, clock, servers};

/// The changes to the server's tools that any caller has seen and that are not yet accepted.
pub fn pending(context: &Context, server: &Name) -> std::io::Result<Vec<Change>> {
    let mut baselines = servers::baselines(&context.state, server)?;
    let mut changes: Vec<Change> = baselines.iter_mut().flat_map(|file| servers::drift(context, file.get())).collect();
    changes.sort();
    changes.dedup();
    Ok(changes)
}

pub fn plan(context: &Context, server: &Name, changes: &[Change]) -> anyhow::Result<Plan> {
    ensure!(!changes.is_empty(), "{server} has no drift to accept");
    Target::ensure_operator_is_outside_all(context)?;
    let breaking = changes.iter().filter(|change| change.is_breaking()).count();
    let effect = Line::Text("These become the baseline, and running taps stop refusing the tools:".to_owned());
    Ok(Plan {
        request: Request::AcceptDrift { server: server.clone() },
        target: Fingerprint::of(serde_json::to_vec(changes)?),
        title: format!(
            "Accept {} to the tools of {server} ({breaking} breaking)?",
            count(changes.len() as u64, "change")
        ),
        lines: std::iter::once(effect).chain(changes.iter().map(|change| Line::Item(change.labelled()))).collect(),
        consent: Consent::Yes,
    })
}

pub fn run(context: &Context, server: &Name, changes: &[Change]) -> anyhow::Result<Outcome> {
    for mut file in servers::baselines(&context.state, server)? {
        file.update(|baseline| {
            let drift = servers::drift(context, baseline);
            if !drift.is_empty() && drift.iter().all(|change| changes.contains(change)) {
                baseline.accept(clock::now());
            }
        })?;
    }
    servers::resolve_cured_drift(context, server);
    let verified = pending(context, server)?.is_empty();
    let summary = match verified {
        true => {
            format!("Accepted for {server}: {}.", crate::domain::event::contract::in_words(&Vec::from_iter(changes)))
        }
        false => format!("The tools of {server} changed again meanwhile; look at them once more."),
    };
    Ok(Outcome::new(verified, summary, Vec::new()))
}
