//! Ends the processes that dead hosts and supervisors left running.

use anyhow::ensure;

use super::session::{fingerprint, listing, terms};
use crate::domain::text::count;
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Request};
use crate::process::{self, KILL_GRACE, Process};

pub fn plan(orphans: &[Process]) -> anyhow::Result<Plan> {
    ensure!(!orphans.is_empty(), "no orphaned process is known, so there is nothing to kill");
    let lead = Line::Text(format!("Ends {}, left by sessions that have died:", terms(orphans.len())));
    // An orphan's short-lived children come and go, and must not outdate the plan.
    let heads = orphans.iter().filter(|orphan| orphans.iter().all(|other| other.id.pid != orphan.parent));
    Ok(Plan {
        request: Request::KillOrphans,
        target: fingerprint(heads.map(|head| head.id)),
        title: format!("Kill {}?", count(orphans.len() as u64, "orphaned process")),
        lines: [vec![lead], listing(orphans)].concat(),
        consent: Consent::Yes,
    })
}

pub fn run(orphans: &[Process]) -> Outcome {
    let survivors = process::terminate(|process| orphans.iter().any(|orphan| orphan.id == process.id), KILL_GRACE);
    let summary = match survivors.len() {
        0 => format!("Killed {}, verified gone.", count(orphans.len() as u64, "orphaned process")),
        left => format!("{} survived: {}.", count(left as u64, "orphaned process"), process::list(&survivors)),
    };
    Outcome::new(survivors.is_empty(), summary, Vec::new())
}
