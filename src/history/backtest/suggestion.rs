//! The changes to a profile that spare the sessions that succeeded.
//!
//! Each such session is replayed again, with the limit that stopped it raised, until nothing stops it. A change only
//! ever loosens a profile, so the loosest change to each key spares them all.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::Candidate;
use crate::domain::engine::replay::{Intervention, Stop};
use crate::domain::event::detection::Kind;
use crate::domain::event::policy::{PerTool, Policy, Response};
use crate::domain::event::{Call, ToolRef};
use crate::domain::id::{MachineId, SessionId};
use crate::domain::money::Usd;
use crate::domain::state::session::Session;
use crate::domain::state::spend::BURN_WINDOW;
use crate::domain::text::{count, duration};

/// The most that a count of repeats is raised to, which is also the most that the loop guard takes. Past it, the guard
/// only alerts.
const MAX_REPEATS: u64 = 1_000;
/// Ends the search for a session that raising its limits does not spare.
const MAX_REPLAYS: usize = 64;
const NANOS_PER_CENT: u64 = 10_000_000;

/// A key's new value. Of two values for one key, the greater is the looser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Setting {
    Count(u64),
    Cents(u64),
    Alert,
}

impl From<Setting> for Value {
    fn from(setting: Setting) -> Value {
        match setting {
            Setting::Count(count) => i64::try_from(count).unwrap_or(i64::MAX).into(),
            Setting::Cents(cents) => (cents as f64 / 100.0).into(),
            Setting::Alert => "alert".into(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub key: String,
    /// For a key that holds a number for each tool.
    tool: Option<ToolRef>,
    value: Setting,
    /// How many successes need this key changed.
    pub sessions: u64,
    /// The one that needs most, and what it did.
    pub example: SessionId,
    pub evidence: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Suggestion {
    pub changes: Vec<Change>,
}

impl Suggestion {
    /// The changes that spare one session. They are none if a guard that is never loosened stops it.
    pub(super) fn sparing(
        id: &SessionId,
        recorded: &Session,
        first: &Stop,
        profile: &Candidate,
        stop_under: &dyn Fn(&Policy) -> anyhow::Result<Option<Stop>>,
    ) -> anyhow::Result<Suggestion> {
        let (mut suggestion, mut stop, mut policy) = (Suggestion::default(), first.clone(), profile.policy()?);
        for _ in 0..MAX_REPLAYS {
            let Some(change) = loosen(id, recorded, &stop, &policy) else { break };
            suggestion.changes.retain(|earlier| !change.replaces(earlier));
            suggestion.changes.push(change);
            policy = suggestion.applied_to(profile).policy()?;
            match stop_under(&policy)? {
                Some(next) => stop = next,
                None => return Ok(suggestion),
            }
        }
        Ok(Suggestion::default())
    }

    pub(super) fn merge(&mut self, other: Suggestion) {
        let mut all: BTreeMap<_, Change> = BTreeMap::new();
        for change in self.changes.drain(..).chain(other.changes) {
            let place = (change.key.clone(), change.tool.clone());
            let sessions = change.sessions + all.get(&place).map_or(0, |known| known.sessions);
            let loosest = all.remove(&place).filter(|known| known.value >= change.value).unwrap_or(change);
            all.insert(place, Change { sessions, ..loosest });
        }
        self.changes.extend(all.into_values());
    }

    pub(super) fn on(mut self, machine: &MachineId) -> Suggestion {
        for change in &mut self.changes {
            change.example = change.example.on(machine);
        }
        self
    }

    pub fn applied_to(&self, profile: &Candidate) -> Candidate {
        let mut profile = profile.clone();
        for Change { key, tool, value, .. } in &self.changes {
            let slot = profile.keys.entry(key).or_insert_with(|| Table::new().into());
            match (tool, slot) {
                (Some(tool), Value::Table(numbers)) => _ = numbers.insert(tool.to_string(), (*value).into()),
                (_, slot) => *slot = (*value).into(),
            }
        }
        profile
    }
}

impl Change {
    /// Whether the earlier change for the same session is no longer needed.
    fn replaces(&self, earlier: &Change) -> bool {
        let made_useless = [("on_loop", "loop_rounds_per_tool"), ("on_error_storm", "storm_errors")];
        (&self.key, &self.tool) == (&earlier.key, &earlier.tool)
            || made_useless.contains(&(self.key.as_str(), earlier.key.as_str()))
    }
}

/// A quarter more than a session needed, and in any case more than the limit that stopped it.
fn with_headroom(needed: u64, limit: Option<u64>) -> u64 {
    let needed = needed.max(limit.unwrap_or(0)).max(1);
    needed.saturating_add(needed.div_ceil(4))
}

/// The most that a session spent in one minute.
fn peak_burn(session: &Session) -> Usd {
    let turns = session.spend.turns();
    let until = |last: usize| {
        let recent = turns[..=last].iter().rev().take_while(|(at, _)| turns[last].0.since(*at) <= BURN_WINDOW);
        recent.map(|(_, turn)| turn.cost).sum::<Usd>()
    };
    (0..turns.len()).map(until).max().unwrap_or_default()
}

fn number_for(numbers: &PerTool, tool: &ToolRef) -> Option<u64> {
    numbers.get(&Call { server: tool.server.clone(), name: tool.tool.clone(), ..Call::default() })
}

/// The next change to try against this stop. `None` for the guards of tenants, versions and quality, whose faults can
/// leave an exit status of 0.
fn loosen(id: &SessionId, recorded: &Session, stop: &Stop, policy: &Policy) -> Option<Change> {
    let change = |key: &str, value, evidence| Change {
        key: key.to_owned(),
        tool: None,
        value,
        sessions: 1,
        example: id.clone(),
        evidence,
    };
    let went_on = || format!("went on to succeed after this: {}", stop.reason);
    let alert = |key| change(key, Setting::Alert, went_on());
    let repeats = |key, more: u64| (more <= MAX_REPEATS).then(|| change(key, Setting::Count(more), went_on()));
    let Some(kind) = stop.kind else {
        let tool = stop.tool.clone()?;
        let made = recorded.images.tools.get(&tool).map_or(0, |used| used.calls);
        let cap = Setting::Count(with_headroom(made, number_for(&policy.max_calls_per_tool, &tool)));
        let evidence = format!("called {tool} {}", count(made, "time"));
        return Some(Change { tool: Some(tool), ..change("max_calls_per_tool", cap, evidence) });
    };
    Some(match kind {
        Kind::IterationCap => {
            let cap = with_headroom(recorded.iterations, policy.max_iterations);
            change("max_iterations", Setting::Count(cap), format!("made {}", count(recorded.iterations, "tool call")))
        }
        Kind::CostCeiling => {
            let ceiling = with_headroom(recorded.spend.cost.0, policy.max_cost.map(|ceiling| ceiling.0));
            let spent = format!("spent {}", recorded.spend.cost);
            change("max_cost_usd", Setting::Cents(ceiling.div_ceil(NANOS_PER_CENT)), spent)
        }
        Kind::TurnCap => {
            let (turns, cap) = (recorded.allowance.turns, policy.max_turns);
            change(
                "max_turns",
                Setting::Count(with_headroom(turns, cap)),
                format!("took {}", count(turns, "model turn")),
            )
        }
        Kind::TimeLimit => {
            let end = recorded.ended.as_ref().map_or(recorded.active_at, |(at, _)| *at);
            let taken = end.since(recorded.allowance.started_at.unwrap_or(end));
            let millis = with_headroom(taken.as_millis() as u64, policy.max_minutes.map(|limit| limit.0));
            change("max_minutes", Setting::Count(millis.div_ceil(60_000)), format!("ran for {}", duration(taken)))
        }
        Kind::BurnRate => {
            let peak = peak_burn(recorded);
            let rate = with_headroom(peak.0, policy.burn_rate.map(|rate| rate.0)).div_ceil(NANOS_PER_CENT);
            change("burn_rate", Setting::Cents(rate), format!("spent {peak} in a minute"))
        }
        // Both guards report this kind. If the loop guard made the stop, the next replay finds it again.
        Kind::Loop if policy.on_near_duplicates == Response::Kill && stop.intervention == Intervention::Killed => {
            alert("on_near_duplicates")
        }
        Kind::Loop => {
            let for_tool = stop.tool.clone().and_then(|tool| {
                let rounds = number_for(&policy.loop_rounds_per_tool, &tool).unwrap_or(policy.loop_rounds);
                // A tool's own number takes the place of `poll_rounds`, so a smaller one would be stricter.
                let change = repeats("loop_rounds_per_tool", (2 * rounds).max(policy.poll_rounds))?;
                Some(Change { tool: Some(tool), ..change })
            });
            for_tool.unwrap_or_else(|| alert("on_loop"))
        }
        Kind::ErrorStorm => {
            repeats("storm_errors", policy.storm_errors.saturating_mul(2)).unwrap_or_else(|| alert("on_error_storm"))
        }
        Kind::HungCall => {
            change("hung_call_seconds", Setting::Count(policy.hung_call_seconds.saturating_mul(2)), went_on())
        }
        Kind::ImageCorruption | Kind::HistoryCorruption => alert("on_stuck"),
        Kind::Auth => alert("on_auth"),
        Kind::SchemaDrift => alert("on_schema_drift"),
        _ => return None,
    })
}
