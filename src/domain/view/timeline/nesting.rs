//! Puts each sub-agent's steps together, under a heading at the time that it started.

use std::collections::HashMap;
use std::time::Duration;

use super::steps::{Step, What};
use crate::domain::event::Event;
use crate::domain::id::Fingerprint;
use crate::domain::time::Time;
use crate::domain::view::traffic::Item;

/// A sub-agent that is deeper than this is shown under the session's own agent.
const MAX_DEPTH: usize = 8;

/// What the transcripts say of a session's sub-agents.
#[derive(Debug, Default)]
pub struct Subagents {
    /// The sub-agent that started each one, where it was not the session's own agent.
    pub parents: HashMap<Fingerprint, Fingerprint>,
    /// When each got its prompt.
    pub starts: HashMap<Fingerprint, Time>,
    /// The sub-agent of each id that a call or a turn is known by. It is `None` for the session's own agent, and for an
    /// id that several agents share.
    owners: HashMap<Fingerprint, Option<Fingerprint>>,
    pub has_steps: bool,
}

impl Subagents {
    /// Notes whose a transcript's event is, under the ids that a tap or the meter has for it too.
    pub fn note(&mut self, event: &Event, subagent: Option<Fingerprint>) {
        let ids = match event {
            Event::Observed(observed) => [Some(Fingerprint(observed.0.id.0)), Some(observed.0.join_key())],
            Event::Turn(turn) => [Some(Fingerprint(turn.id.0)), turn.response],
            Event::ModelError(error) => [Some(Fingerprint(error.id.0)), None],
            _ => return,
        };
        self.has_steps |= subagent.is_some();
        for id in ids.into_iter().flatten() {
            self.owners.entry(id).or_insert(subagent).take_if(|known| Some(*known) != subagent);
        }
    }

    fn owner(&self, step: &Step) -> Option<Fingerprint> {
        let What::Traffic(id, item) = &step.what else { return None };
        let shared = match item {
            Item::Call(call, _) => Some(call.join_key()),
            Item::Turn(turn) => turn.response,
            Item::Note(_) | Item::ModelError(_) => None,
        };
        let known = [Some(Fingerprint(id.0)), shared].into_iter().flatten().find_map(|id| *self.owners.get(&id)?);
        known.or(step.subagent)
    }

    fn parent(&self, subagent: Fingerprint) -> Option<Fingerprint> {
        let mut ancestors = std::iter::successors(Some(subagent), |child| self.parents.get(child).copied());
        self.parents.get(&subagent).copied().filter(|_| ancestors.nth(MAX_DEPTH).is_none())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// The index of a step.
    Step(usize),
    /// The heading of a sub-agent, and how many slots lie under it.
    Subagent(Fingerprint, usize),
}

/// A place in the timeline.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub source: Source,
    pub at: Time,
    pub depth: u8,
}

type ByAgent = HashMap<Option<Fingerprint>, Vec<(Time, Source)>>;

/// The slots of these steps, which are given in the order of their times.
pub fn nest(steps: &[Step], order: impl Iterator<Item = usize>, subagents: &Subagents) -> Vec<Slot> {
    let mut by_agent = ByAgent::new();
    let mut starts: Vec<(Time, Fingerprint)> = Vec::new();
    for index in order {
        let (at, owner) = (steps[index].at, subagents.owner(&steps[index]));
        for agent in std::iter::successors(owner, |child| subagents.parent(*child)) {
            by_agent.entry(Some(agent)).or_insert_with(|| {
                starts.push((subagents.starts.get(&agent).map_or(at, |start| at.min(*start)), agent));
                Vec::new()
            });
        }
        by_agent.entry(owner).or_default().push((at, Source::Step(index)));
    }
    for (start, agent) in starts {
        let siblings = by_agent.entry(subagents.parent(agent)).or_default();
        // A transcript dates a call by its result, which for the call that runs a sub-agent comes after that one's steps.
        for (at, source) in siblings.iter_mut().filter(|(at, _)| *at > start) {
            if let Source::Step(index) = source
                && let Some((call, Some(reply))) = steps[*index].call()
                && call.builtin
                && !call.hooked
            {
                let began = *at - Duration::from_micros(reply.micros);
                *at = if began <= start { began } else { *at };
            }
        }
        siblings.push((start, Source::Subagent(agent, 0)));
    }
    let mut slots = Vec::new();
    flatten(None, 0, &mut by_agent, &mut slots);
    slots
}

fn flatten(agent: Option<Fingerprint>, depth: u8, by_agent: &mut ByAgent, slots: &mut Vec<Slot>) {
    let mut own = by_agent.remove(&agent).unwrap_or_default();
    own.sort_by_key(|(at, _)| *at);
    for (at, source) in own {
        let heading = slots.len();
        slots.push(Slot { source, at, depth });
        if let Source::Subagent(child, _) = source {
            flatten(Some(child), depth + 1, by_agent, slots);
            slots[heading].source = Source::Subagent(child, slots.len() - heading - 1);
        }
    }
}
