//! A session's latest calls with their results, and the loops found among them.
//!
//! The search runs once for each reply, over a bounded history, and ends at once for a result that is new.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::pending::Pending;
use crate::domain::event::policy::{Policy, Response};
use crate::domain::event::{Call, Outcome, Reply, Role, ToolRef};
use crate::domain::id::{EntryId, Fingerprint};
use crate::domain::time::Time;

const MAX_PERIOD: usize = 6;
/// The longest cycle that counts as polling: one call, or a call and a sleep. A longer one gets no extra rounds for
/// pausing.
const MAX_POLL_PERIOD: usize = 2;
/// The rounds that make a loop at the iteration cap. A long cycle reaches the cap early, and should still be reported
/// as a loop.
const ROUNDS_AT_CAP: u64 = 3;
const MAX_STEPS: usize = 6_000;
const MAX_LOOPS: usize = 16;
const MAX_TOOLS: usize = 1_000;

/// One finished call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Step {
    entry: EntryId,
    tool: ToolRef,
    call: Fingerprint,
    result: Fingerprint,
    words: u64,
    /// How many rounds the call may repeat without a pause.
    allowance: u64,
    /// The call repeats a successful one, after a pause.
    is_paced: bool,
    answered: i64,
}

impl Step {
    fn repeats(&self, other: &Step) -> bool {
        self.call == other.call && self.result == other.result
    }

    fn resembles(&self, other: &Step) -> bool {
        let (shared, all) = ((self.words & other.words).count_ones(), (self.words | other.words).count_ones());
        self.result == other.result && shared > 0 && shared * 2 >= all && self.tool == other.tool
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    Cycle,
    /// One call repeats among others, and fills over half of the window.
    Padded,
    Cursor,
    /// One task is started again and again, and no result is fetched.
    Restarted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    pub shape: Shape,
    /// The loop's calls, in the order of its last round.
    pub calls: Vec<(ToolRef, Fingerprint)>,
    pub rounds: u64,
    pub limit: u64,
    pub evidence: EntryId,
}

/// Calls to one tool that have similar arguments and the same result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Echo {
    pub tool: ToolRef,
    pub calls: u64,
    pub evidence: EntryId,
}

/// Identical tasks that were started in a row, with no result in between.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Starts {
    call: Fingerprint,
    rounds: u64,
    asked_at: Time,
    announced: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Repeats {
    /// The loops found. If the policy refuses loops, they stay until a release; otherwise they go when the agent moves
    /// on.
    pub loops: Vec<Loop>,
    pub echo: Option<Echo>,
    steps: VecDeque<Step>,
    last_asked: Time,
    starts: Option<Starts>,
    /// The cursors of each listing since its first page.
    #[serde(with = "crate::domain::pairs")]
    cursors: BTreeMap<ToolRef, VecDeque<Fingerprint>>,
}

fn identify(call: &Call) -> Fingerprint {
    let arguments = call.signature.arguments.unwrap_or(call.arguments);
    Fingerprint::of(&call.server).and(Fingerprint::of(&call.name)).and(arguments)
}

fn is_poll(call: &Call) -> bool {
    let waits = |word: &str| ["wait", "sleep", "poll"].iter().any(|verb| word.eq_ignore_ascii_case(verb));
    call.signature.is_idle || call.role == Role::Request || call.name.split(['_', '-', '.']).any(waits)
}

impl Repeats {
    pub fn loop_of(&self, call: &Call) -> Option<&Loop> {
        let wanted = (!self.loops.is_empty()).then(|| identify(call))?;
        self.loops.iter().find(|found| found.calls.iter().any(|(_, member)| *member == wanted))
    }

    /// Looks for a listing that repeats a cursor. Results are ignored, since pages may differ while the listing never
    /// ends.
    pub fn asked(&mut self, call: &Call, policy: &Policy) {
        if call.role != Role::Request || !call.name.ends_with("/list") || policy.on_loop == Response::Off {
            return;
        }
        if !call.signature.has_cursor || self.cursors.len() >= MAX_TOOLS {
            self.cursors.remove(&call.tool());
            return;
        }
        let (cursor, seen) = (identify(call), self.cursors.entry(call.tool()).or_default());
        push_bounded(seen, cursor, history_length(policy));
        let rounds = seen.iter().filter(|earlier| **earlier == cursor).count() as u64;
        if rounds >= policy.loop_rounds && self.loop_of(call).is_none() {
            let calls = vec![(call.tool(), cursor)];
            self.latch(Loop { shape: Shape::Cursor, calls, rounds, limit: policy.loop_rounds, evidence: call.id });
        }
    }

    /// Looks for an agent that starts the same task repeatedly and never fetches a result. A fetched result goes to
    /// `answered`.
    pub fn started_task(
        &mut self,
        Pending { call, at, position: asked, .. }: &Pending,
        position: i64,
        policy: &Policy,
    ) {
        let id = identify(call);
        let earlier = self.starts.filter(|starts| starts.call == id);
        // Calls in flight together count once.
        let rounds = earlier.map_or(1, |earlier| earlier.rounds + u64::from(*asked > earlier.announced));
        self.starts = Some(Starts { call: id, rounds, asked_at: *at, announced: position });
        let is_paced = earlier.is_some_and(|earlier| at.since(earlier.asked_at).as_secs() >= policy.poll_seconds);
        // The limit is doubled, since an agent may start a few identical tasks before it collects their results.
        let usual = (2 * policy.loop_rounds).max(if is_paced || is_poll(call) { policy.poll_rounds } else { 0 });
        let limit = policy.loop_rounds_per_tool.get(call).unwrap_or(usual);
        if rounds >= limit && policy.on_loop != Response::Off && self.loop_of(call).is_none() {
            let calls = vec![(call.tool(), id)];
            self.latch(Loop { shape: Shape::Restarted, calls, rounds, limit, evidence: call.id });
        }
    }

    pub fn answered(&mut self, pending: &Pending, reply: &Reply, position: i64, policy: &Policy) {
        let call = &pending.call;
        let is_watched = call.role.is_tool() || matches!(call.name.as_str(), "resources/read" | "prompts/get");
        let result = match reply.outcome {
            _ if !is_watched || policy.on_loop == Response::Off => return,
            // The server asked for input, so the call's result is still to come.
            Outcome::Ok if reply.result == Fingerprint::default() => return,
            Outcome::Error(class) if class.is_transient() => return,
            Outcome::Ok | Outcome::Error(_) => reply.result,
            Outcome::Uninspected => Fingerprint(call.id.0),
            _ => return,
        };
        self.starts = None;
        let is_success = reply.outcome == Outcome::Ok;
        let usual = if is_success && is_poll(call) { policy.poll_rounds } else { policy.loop_rounds };
        let mut step = Step {
            entry: call.id,
            tool: call.tool(),
            call: identify(call),
            result,
            words: call.signature.words,
            allowance: policy.loop_rounds_per_tool.get(call).unwrap_or(usual),
            is_paced: false,
            answered: position,
        };
        let pause = pending.at.since(std::mem::replace(&mut self.last_asked, pending.at));
        let reach = (policy.loop_window as usize).max(2 * MAX_PERIOD);
        let previous = self.steps.iter().rev().take(reach).find(|earlier| earlier.repeats(&step));
        // A call made before that result arrived is no retry, so calls in flight together count once.
        if previous.is_some_and(|earlier| earlier.answered > pending.position) {
            return;
        }
        let is_repeat = previous.is_some();
        step.is_paced = is_repeat && is_success && pause >= Duration::from_secs(policy.poll_seconds);
        push_bounded(&mut self.steps, step, history_length(policy));
        if policy.on_loop < Response::Refuse {
            self.drop_abandoned_loops(call, is_repeat);
        }
        if is_repeat
            && self.loop_of(call).is_none()
            && let Some(found) = self.cycle(policy, None).or_else(|| self.padded(policy))
        {
            self.latch(found);
        }
        self.echo = self.echo(policy);
    }

    /// Looks for a long cycle that this call continues, just before the iteration cap refuses the call.
    pub fn met_cap(&mut self, call: &Call, policy: &Policy) {
        if policy.on_loop >= Response::Refuse && self.loop_of(call).is_none() {
            let goes_on = |found: &Loop| found.calls.iter().any(|(_, member)| *member == identify(call));
            let found = self.cycle(policy, Some(ROUNDS_AT_CAP)).filter(goes_on);
            if let Some(found) = found.filter(|found| found.calls.len() > MAX_POLL_PERIOD) {
                self.latch(found);
            }
        }
    }

    fn latch(&mut self, found: Loop) {
        if self.loops.len() >= MAX_LOOPS {
            self.loops.remove(0);
        }
        self.loops.push(found);
    }

    fn drop_abandoned_loops(&mut self, call: &Call, is_repeat: bool) {
        let (steps, latest) = (&self.steps, identify(call));
        self.loops.retain(|found| {
            let holds = |call: Fingerprint| found.calls.iter().any(|(_, member)| *member == call);
            (is_repeat || !holds(latest)) && steps.iter().rev().take(MAX_PERIOD).any(|step| holds(step.call))
        });
    }

    /// Finds the latest stretch in which a few calls, and no others, have each reached their limit of rounds. Their
    /// order is ignored, since parallel calls finish in any order.
    fn cycle(&self, policy: &Policy, limit: Option<u64>) -> Option<Loop> {
        let latest = self.steps.back()?;
        let (mut members, mut period) = ([(latest, 0_u64); MAX_PERIOD], 0);
        let (mut allowance, mut pauses) = (0, 0);
        for step in self.steps.iter().rev() {
            let index = members[..period].iter().position(|(member, _)| member.repeats(step)).unwrap_or(period);
            let member = members.get_mut(index)?;
            *member = if index == period { (step, 1) } else { (member.0, member.1 + 1) };
            period = period.max(index + 1);
            allowance = allowance.max(step.allowance);
            pauses += u64::from(step.is_paced);
            let rounds = members[..period].iter().map(|(_, rounds)| *rounds).min()?;
            if limit.is_some_and(|limit| rounds >= limit) || rounds >= allowance {
                // The pauses are counted over the whole stretch, or a poll would trip on its last few rounds.
                let earned = if period <= MAX_POLL_PERIOD { pauses } else { 0 };
                let allowed = (allowance + earned).min(policy.poll_rounds.max(allowance));
                if rounds >= limit.unwrap_or(allowed) {
                    let calls =
                        members[..period].iter().rev().map(|(step, _)| (step.tool.clone(), step.call)).collect();
                    return Some(Loop { shape: Shape::Cycle, calls, rounds, limit: allowed, evidence: latest.entry });
                }
            }
        }
        None
    }

    fn padded(&self, policy: &Policy) -> Option<Loop> {
        let latest = self.steps.back()?;
        let within = |window: u64| self.steps.iter().rev().take(window as usize).filter(|step| step.repeats(latest));
        let mut limit = (policy.loop_window / 2 + 1).max(latest.allowance);
        if within(policy.loop_window).filter(|step| step.is_paced).count() as u64 * 2 >= policy.loop_window / 2 {
            limit = limit.max(policy.poll_rounds);
        }
        let rounds = within(policy.loop_window.max(limit.saturating_mul(2) - 2)).count() as u64;
        let calls = (rounds >= limit).then(|| vec![(latest.tool.clone(), latest.call)])?;
        Some(Loop { shape: Shape::Padded, calls, rounds, limit, evidence: latest.entry })
    }

    fn echo(&self, policy: &Policy) -> Option<Echo> {
        let window = || self.steps.iter().rev().take(policy.loop_window as usize);
        let echoed = |latest: &Step| {
            let others = window().filter(|step| step.resembles(latest) && step.call != latest.call).count() as u64;
            let is_echo = others >= policy.loop_window / 2 && others > 0;
            is_echo.then(|| Echo { tool: latest.tool.clone(), calls: others + 1, evidence: latest.entry })
        };
        // The last two calls are tried, so that a single different call does not end the finding.
        window().take(2).find_map(echoed)
    }
}

fn history_length(policy: &Policy) -> usize {
    let rounds = policy.loop_rounds.max(policy.poll_rounds).max(policy.loop_rounds_per_tool.largest());
    rounds.saturating_mul(MAX_PERIOD as u64).max(policy.loop_window).min(MAX_STEPS as u64) as usize
}

fn push_bounded<T>(items: &mut VecDeque<T>, item: T, length: usize) {
    if items.len() >= length {
        items.pop_front();
    }
    items.push_back(item);
}
