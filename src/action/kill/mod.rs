//! A kill records the fence, which refuses further calls, then signals the processes and verifies that they are gone.
//!
//! On seeing the fence, the supervisor and the taps end what they started, including orphans that only they can find.
//! This process ends whatever is left.

mod host;
pub mod orphans;
mod retry;
mod session;
mod turns;

use std::collections::BTreeSet;

use anyhow::{bail, ensure};

pub use self::session::{carry_out, is_needed, preview};
use self::session::{fingerprint, outcome, preview_processes, tree};
use super::{Target, claims};
use crate::domain::event::Actor;
use crate::domain::id::ProcessId;
use crate::domain::text::count;
use crate::domain::view::order::Stop;
use crate::domain::view::plan::{Consent, Outcome, Plan, Reach, Request};
use crate::domain::view::summary::Coverage;
use crate::process::{self, KILL_GRACE};
use crate::recorder::Recorder;
use crate::store::Context;

/// Returns the plan, and the host processes that it ends.
pub fn plan(context: &Context, target: &Target, reach: Reach) -> anyhow::Result<(Plan, BTreeSet<ProcessId>)> {
    let Target { dir, session, summary } = target;
    let (id, turns) = (&dir.id, turns::preview(session));
    let hosts = (summary.coverage != Coverage::Supervised).then(|| host::roots(context, target));
    // A transcript does not say whether its host still runs.
    let is_observed = summary.coverage == Coverage::Observed;
    let can_end_host = matches!(hosts, Some(Ok(_)));
    let can_resume = session.outlasts_host() && session.killed.is_none();
    let retry = retry::preview(context, target);
    ensure!(
        is_needed(target) || can_resume || is_observed || can_end_host || !turns.is_empty() || !retry.is_empty(),
        "{id} is no longer running, so there is nothing to kill"
    );
    let (reach, hosts) = match hosts {
        Some(Ok(hosts)) if reach == Reach::Host => (Reach::Host, hosts),
        Some(Ok(_)) if is_observed => {
            bail!(
                "{id} is only observed in its transcript, so the only kill is to end its host; add --host to see what that ends"
            )
        }
        Some(Ok(_)) => (Reach::ShortOfHost, BTreeSet::new()),
        Some(Err(obstacle)) if turns.is_empty() && is_observed => {
            bail!("{id} is only observed in its transcript, and {obstacle}")
        }
        Some(Err(obstacle)) if turns.is_empty() && reach == Reach::Host => return Err(obstacle),
        _ => (Reach::Session, BTreeSet::new()),
    };
    let has_no_processes = is_observed && hosts.is_empty() || !retry.is_empty() && !is_needed(target);
    let mut lines = if has_no_processes { Vec::new() } else { preview_processes(target, &hosts) };
    lines.extend(target.jobs_line(Stop::Kill).into_iter().chain(target.jobs_warning()));
    if summary.coverage == Coverage::Tapped && hosts.is_empty() && turns.is_empty() && summary.is_live {
        let offer = if can_end_host { " `kill --host` ends it too." } else { "" };
        lines.push(claims::agent_after_kill(session, offer));
    }
    lines.extend(claims::after_resume(target));
    lines.extend(turns.into_iter().chain(retry));
    let plan = Plan {
        request: Request::Kill { session: id.clone(), reach },
        target: session.opening.run.and(fingerprint(hosts.iter().copied())),
        title: format!("Kill {id}{}?", if hosts.is_empty() { "" } else { " and its host" }),
        lines,
        consent: Consent::Yes,
    };
    Ok((plan, hosts))
}

pub fn run(context: &Context, target: &Target, hosts: &BTreeSet<ProcessId>, by: Actor) -> anyhow::Result<Outcome> {
    if target.summary.coverage == Coverage::Supervised {
        return retry::kill_both(context, target, by);
    }
    if target.summary.coverage != Coverage::Observed {
        return Ok(carry_out(&Recorder::attach_to_kill(context, &target.dir.id)?, hosts, by));
    }
    let before = tree(&context.state, &target.session, hosts);
    let turns = turns::interrupt(&target.session.links);
    let survivors = process::terminate(|process| before.members.iter().any(|it| it.id == process.id), KILL_GRACE);
    let ended = (!hosts.is_empty()).then(|| format!("{} ended", count(before.members.len() as u64, "process")));
    Ok(outcome(&target.dir.id, ended, &before, &survivors, turns))
}
