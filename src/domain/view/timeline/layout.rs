//! Orders a session's steps, folds their repeats and keeps running totals.
//!
//! An update redoes only what follows the earliest change, unless there are sub-agents.

use std::ops::Range;

use super::nesting::{Slot, Source, Subagents, nest};
use super::repeats::{Group, Key, regroup};
use super::row::{Totals, is_failure};
use super::steps::{Step, Steps, What};
use crate::domain::event::usage;
use crate::domain::id::Fingerprint;
use crate::domain::view::traffic::Item;

#[derive(Debug, Default)]
pub struct Layout {
    /// Set to give every step a row of its own.
    pub is_unfolded: bool,
    /// The index of every step, by time.
    order: Vec<usize>,
    pub(super) slots: Vec<Slot>,
    keys: Vec<Key>,
    /// For each slot, the totals of all slots through it.
    running: Vec<Totals>,
    /// For each slot, the totals of it and of its earlier repeats in its group.
    pub(super) repeated: Vec<Totals>,
    pub(super) groups: Vec<Group>,
    /// The indexes of the groups that have a sign of trouble.
    pub(super) troubled: Vec<usize>,
    /// The indexes of the groups that are notices or sub-agents' headings.
    pub(super) notices: Vec<usize>,
}

impl Layout {
    pub fn new(is_unfolded: bool) -> Layout {
        Layout { is_unfolded, ..Layout::default() }
    }

    /// Catches up with the steps, which must be the same `Steps` each time.
    pub fn update(&mut self, steps: &mut Steps, subagents: &Subagents) {
        let is_nested = steps.has_subagents || subagents.has_steps;
        let (changed_from, all) = (steps.changed_from.take(), &steps.all);
        let is_before = |at| changed_from.is_none_or(|from| at < from);
        let kept = self.order.partition_point(|index| is_before(all[*index].at));
        self.order.extend(self.order.len()..all.len());
        self.order[kept..].sort_by_key(|index| all[*index].at);

        let is_shown = |index: &usize| all[*index].is_shown();
        let changed = if is_nested { 0 } else { self.slots.partition_point(|slot| is_before(slot.at)) };
        if is_nested {
            self.slots = nest(all, self.order.iter().copied().filter(is_shown), subagents);
        } else {
            let slot = |index: usize| Slot { source: Source::Step(index), at: all[index].at, depth: 0 };
            self.slots.truncate(changed);
            self.slots.extend(self.order[kept..].iter().copied().filter(is_shown).map(slot));
        }
        self.count_from(changed, all);
        let kept = regroup(&mut self.groups, &self.keys, changed);
        self.index_from(kept, all);
    }

    fn count_from(&mut self, changed: usize, steps: &[Step]) {
        self.keys.truncate(changed);
        self.running.truncate(changed);
        for (place, slot) in self.slots.iter().enumerate().skip(changed) {
            let step = if let Source::Step(index) = slot.source { Some(&steps[index]) } else { None };
            let own = step.map(Step::totals).unwrap_or_default();
            let likeness = step.filter(|_| !self.is_unfolded).and_then(likeness);
            let likeness = likeness.map_or(Fingerprint(place as u64), |it| it.and(Fingerprint(slot.depth.into())));
            self.keys.push(Key { likeness, is_turn: own.turns > 0 });
            self.running.push(self.running.last().map_or(own, |before| *before + own));
        }
    }

    /// Redoes what depends on the groups, for all but the first `kept` slots.
    fn index_from(&mut self, kept: usize, steps: &[Step]) {
        let first_group = self.groups.partition_point(|group| group.start < kept).saturating_sub(1);
        for list in [&mut self.troubled, &mut self.notices] {
            list.truncate(list.partition_point(|group| *group < first_group));
        }
        self.repeated.truncate(kept);
        for (index, group) in self.groups.iter().enumerate().skip(first_group) {
            for place in self.repeated.len()..group.span().end {
                let earlier = place.checked_sub(group.period).filter(|earlier| *earlier >= group.start);
                let before = earlier.map(|earlier| self.repeated[earlier]).unwrap_or_default();
                self.repeated.push(before + self.totals(place..place + 1));
            }
            if self.totals(group.span()).signs_of_trouble > 0 {
                self.troubled.push(index);
            }
            let source = self.slots[group.start].source;
            if !matches!(source, Source::Step(step) if matches!(steps[step].what, What::Traffic(..))) {
                self.notices.push(index);
            }
        }
    }

    /// The totals of these slots.
    pub(super) fn totals(&self, slots: Range<usize>) -> Totals {
        let before = |end: usize| end.checked_sub(1).map(|last| self.running[last]).unwrap_or_default();
        before(slots.end) - before(slots.start)
    }

    pub fn grand_totals(&self) -> Totals {
        self.totals(0..self.slots.len())
    }

    /// The steps as they are shown.
    pub fn ordered<'a>(&'a self, steps: &'a Steps) -> impl Iterator<Item = &'a Step> {
        self.slots.iter().filter_map(|slot| match slot.source {
            Source::Step(index) => Some(&steps.all[index]),
            Source::Subagent(..) => None,
        })
    }
}

/// What a step shares with its repeats. A call that fails repeats only one that failed in the same way.
fn likeness(step: &Step) -> Option<Fingerprint> {
    Some(match &step.what {
        What::Traffic(_, item @ Item::Call(call, reply)) => {
            let arguments = call.signature.arguments.unwrap_or(call.arguments);
            let asked = Fingerprint::of(&call.server).and(Fingerprint::of(&call.name)).and(arguments);
            let reply = reply.as_ref()?;
            let failure = if is_failure(item) { reply.result.and(Fingerprint(1)) } else { Fingerprint::default() };
            // The refusal of the same call differs only in its id.
            let failure = if step.refusal.is_some() { Fingerprint(1) } else { failure };
            asked.and(Fingerprint::of(reply.outcome.as_str())).and(failure)
        }
        What::Traffic(_, Item::Turn(turn)) => {
            Fingerprint::of(&turn.model).and(Fingerprint((turn.source == usage::Source::Judge).into()))
        }
        What::Traffic(_, Item::ModelError(error)) => {
            error.fingerprint.and(Fingerprint(error.status.unwrap_or(0).into()))
        }
        What::Notice(notice) if matches!(notice.name.as_str(), "refuse" | "gap") => Fingerprint::of(&notice.text),
        What::Traffic(_, Item::Note(_)) | What::Notice(_) | What::Replaced => return None,
    })
}
