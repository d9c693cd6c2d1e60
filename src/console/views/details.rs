//! A session's details page: its detections, facts, tools and processes.

use crate::console::keymap::Action;
use crate::console::paint::Text;
use crate::console::paint::figures::{self, fact};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::event::Identity;
use crate::domain::state::context::{Fullness, cache_hit_rate};
use crate::domain::text::count;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::summary::{Coverage, Finding, Summary};

pub fn page(session: &Summary, console: &Console) -> Vec<Text> {
    let snapshot = &console.lists.snapshot;
    let mut lines: Vec<Text> = unenforced(session).into_iter().collect();
    for finding @ Finding { at, active, detection } in &session.findings {
        let is_chosen = console.finding().is_some_and(|chosen| std::ptr::eq(chosen, finding));
        let heading = format!("{}: {}", detection.severity.as_str(), detection.kind.as_str());
        let when = format!("{}{}", figures::timestamp(*at, snapshot), if *active { "" } else { ", over now" });
        let evidence =
            is_chosen.then(|| Text::plain("▶ ").then(figures::hint(&console.keymap, Action::Evidence, "evidence")));
        let role = if *active { detection.severity.into() } else { Role::Muted };
        let heading = [figures::marked(role, &heading), Text::of(Role::Muted, when)];
        lines.extend([
            Text::spaced(heading.into_iter().chain(evidence)),
            Text::plain(format!("  {}.", detection.message)),
            Text::plain(format!("  {}", detection.advice)),
            Text::default(),
        ]);
    }
    [lines, facts(session, snapshot), makeup(session, console)].concat()
}

pub fn makeup(session: &Summary, console: &Console) -> Vec<Text> {
    [super::tools::costliest(session), super::tools::lines(session), super::lineage::lines(session, &console.lists)]
        .concat()
}

pub fn unenforced(session: &Summary) -> Option<Text> {
    let ceiling = session.policy.max_cost.filter(|_| !session.is_ceiling_enforced());
    let cap = session.policy.max_turns.filter(|_| !session.is_turn_cap_enforced());
    let (limits, figure) = match (ceiling, cap) {
        _ if !session.is_live => return None,
        (Some(ceiling), None) => (format!("{ceiling} ceiling is"), "cost"),
        (Some(ceiling), Some(_)) => (format!("{ceiling} ceiling and its turn cap are"), "cost"),
        (None, cap) => (format!("cap of {} is", count(cap?, "model turn")), "turns"),
    };
    let cause = match session.coverage {
        Coverage::Observed => "nothing of mcpops is in its path".to_owned(),
        _ => format!("no meter or transcript gives its {figure}"),
    };
    Some(Text::of(Role::Critical, format!("▲ Its {limits} NOT enforced: {cause}.")))
}

pub fn facts(session: &Summary, snapshot: &Snapshot) -> Vec<Text> {
    let Summary { policy, .. } = session;
    let cap = policy.max_iterations.map_or(", no cap".to_owned(), |cap| format!(" of {cap}"));
    let ceiling = policy.max_cost.map_or("no ceiling".to_owned(), |ceiling| format!("ceiling {ceiling}"));
    let cost = session.cost.map_or("unknown".to_owned(), |cost| cost.to_string());
    let burn = session.burn.map(|burn| format!(", {burn} in the last minute")).unwrap_or_default();
    let builtin =
        if session.builtin_calls > 0 { format!("; {} built-in", session.builtin_calls) } else { String::new() };
    let turns = session.turns.map(|turns| format!("; {}", count(turns, "model turn"))).unwrap_or_default();
    let (recent, window) = (session.errors_in_window.len(), policy.error_window_seconds);
    let coverage = match (session.controls.in_words(), session.coverage) {
        (Some(stoppable), _) => format!("can stop its {stoppable}"),
        (None, Coverage::Observed) => "can show and alert, but not act".to_owned(),
        (None, _) => "nothing of it can be stopped now".to_owned(),
    };
    let identity = match session.identity {
        Identity::Job => "its requests",
        Identity::Explicit => "an explicit id",
        Identity::Run => "mcpops run",
        Identity::Host => "its host",
        Identity::Ancestor => "a guess from its parent process",
    };
    let has_more_limits = policy.max_turns.is_some() || policy.max_minutes.is_some() || policy.burn_rate.is_some();
    let facts = [
        ("Title", session.title.clone()),
        ("Activity", session.activity.map(|activity| activity.as_str().to_owned())),
        ("Calls", Some(format!("{}{cap}{builtin}{turns}", session.iterations))),
        ("Cost", Some(format!("{cost} ({ceiling}){burn}"))),
        ("Jobs", session.jobs.as_deref().map(|jobs| format!("{jobs}, besides its own"))),
        ("Errors", Some(format!("{recent} in the last {window} s, {} in all", session.errors))),
        (
            "Tokens",
            session.tokens.map(|used| {
                format!(
                    "{} in, {} out; cache {} read, {} written",
                    used.input, used.output, used.cache_read, used.cache_write
                )
            }),
        ),
        ("Cache", session.tokens.and_then(cache_hit_rate).map(|rate| format!("{} hit rate", percent(rate)))),
        ("Context", session.context.latest.map(fullness)),
        ("Limits", has_more_limits.then(|| policy.limits_in_words())),
        ("Tenant", session.tenant.as_ref().map(ToString::to_string)),
        ("Servers", (!session.servers.is_empty()).then(|| session.servers.join(", "))),
        ("Blocked", (!session.blocked.is_empty()).then(|| Vec::from_iter(session.blocked.clone()).join(", "))),
        ("Coverage", Some(format!("{}: {coverage}", session.coverage.as_str()))),
        ("Agent", Some(format!("{} on {}", session.program.as_deref().unwrap_or("unknown"), session.machine))),
        ("Folder", session.directory.as_ref().map(|directory| directory.display().to_string())),
        ("Started", Some(figures::timestamp(session.started_at, snapshot))),
        ("Job", session.is_named.then(|| session.job.to_string())),
        ("Run id", Some(session.run_id.to_string())),
        ("Outcome", session.outcome.map(|outcome| outcome.as_str().to_owned())),
        ("Named by", Some(identity.to_owned())),
        ("Job of", session.parent.as_ref().map(ToString::to_string)),
        ("Retry of", session.recovery_of.as_ref().map(ToString::to_string)),
        ("Retry", session.recovered_as.as_ref().map(ToString::to_string)),
        ("Killed by", session.killed_by.as_ref().map(|kill| kill.by())),
        ("Dropped", (session.dropped_records > 0).then(|| count(session.dropped_records, "record"))),
        (
            "Excerpts",
            session.excerpts_removed_through.map(|at| format!("removed up to {}", figures::timestamp(at, snapshot))),
        ),
    ];
    facts.into_iter().filter_map(|(label, value)| Some(fact(label, value?))).collect()
}

fn fullness(latest: Fullness) -> String {
    match latest.window.zip(latest.share()) {
        Some((window, share)) => format!("{} full: {} of {window} tokens", percent(share), latest.tokens),
        None => format!("{} tokens; the model's window is unknown", latest.tokens),
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
