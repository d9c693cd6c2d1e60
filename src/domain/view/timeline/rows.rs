//! Makes the rows of a timeline. Of a long one they are its start, its end, its trouble and its decisions.

use std::collections::BTreeSet;
use std::ops::Range;

use super::layout::Layout;
use super::nesting::Source;
use super::repeats::Group;
use super::row::{Content, Row, Totals};
use super::steps::{Step, Steps, What};
use crate::domain::event::{Outcome, Reply};
use crate::domain::id::Fingerprint;
use crate::domain::view::cost::Cost;
use crate::domain::view::summary::Summary;
use crate::domain::view::traffic::{Entry, Item};

/// A timeline with more groups than this is shortened. A group is a row, or the rows of one cycle.
const MAX_GROUPS: usize = 1_000;
const FIRST_GROUPS: usize = 100;
const LAST_GROUPS: usize = 400;
/// Of the groups with trouble, and of the notices, this many of the first and of the last are kept.
const NOTABLE_GROUPS: usize = 100;
/// How many groups are kept before the first sign of trouble.
const LEAD_UP: usize = 20;

/// Adds the excerpts to a step's entry.
pub type Fill<'a> = &'a mut dyn FnMut(&mut Entry, &Step);

pub fn of(layout: &Layout, steps: &Steps, session: &Summary, fill: Fill<'_>) -> Vec<Row> {
    let cost = |totals: Totals| {
        let is_estimate = session.cost.is_some_and(|cost| cost.is_estimate);
        (totals.turns > 0).then_some(Cost { amount: totals.cost, is_estimate })
    };
    let omitted = |slots: Range<usize>| {
        let (first, totals) = (layout.slots[slots.start], layout.totals(slots.clone()));
        let row = Row::single(Fingerprint(slots.start as u64), first.at, Content::Omitted(totals));
        Row { until: layout.slots[slots.end - 1].at, depth: first.depth, cost: cost(totals), ..row }
    };
    let first_trouble = first_trouble(layout);
    let (mut rows, mut next) = (Vec::new(), 0);
    for index in chosen(layout, first_trouble.map(|(group, _)| group)) {
        let group = layout.groups[index];
        rows.extend((next < group.start).then(|| omitted(next..group.start)));
        next = group.span().end;
        for member in 0..group.period {
            let (place, last) = (group.start + member, last_repeat(group, member));
            let slot = layout.slots[place];
            let row = match slot.source {
                Source::Step(step) => row_of(&steps.all[step], session.is_live, fill),
                Source::Subagent(id, length) => {
                    let totals = layout.totals(place..place + 1 + length);
                    Some(Row::single(id, slot.at, Content::Subagent { task: None, totals, subtotal: cost(totals) }))
                }
            };
            rows.extend(row.map(|row| Row {
                at: slot.at,
                until: layout.slots[last].at,
                depth: slot.depth,
                count: group.count as u64,
                cycle: (group.period > 1).then_some((member, group.period)),
                cost: cost(layout.repeated[last]),
                is_first_trouble: first_trouble == Some((index, member)),
                ..row
            }));
        }
    }
    rows
}

fn last_repeat(group: Group, member: usize) -> usize {
    group.span().end - group.period + member
}

/// The group with the earliest sign of trouble, and the place of that sign in its cycle.
fn first_trouble(layout: &Layout) -> Option<(usize, usize)> {
    let sign_in = |index: &usize| {
        let group = layout.groups[*index];
        let first_with = |amount: fn(&Totals) -> u32| {
            (0..group.period).find(|member| amount(&layout.repeated[last_repeat(group, *member)]) > 0)
        };
        // A loop in which nothing fails starts with its first call, whichever call its detection names.
        let member = first_with(|it| it.failures).or(first_with(|it| it.calls)).unwrap_or(0);
        Some((layout.slots[group.start + member].at, *index, member))
    };
    // A sub-agent's rows come together, so an earlier sign can lie further down.
    layout.troubled.iter().take(MAX_GROUPS).filter_map(sign_in).min().map(|(_, index, member)| (index, member))
}

/// The indexes of the groups to show, in order. The last group is always among them.
fn chosen(layout: &Layout, first_trouble: Option<usize>) -> Vec<usize> {
    let total = layout.groups.len();
    if total <= MAX_GROUPS || layout.is_unfolded {
        return (0..total).collect();
    }
    let mut chosen: BTreeSet<usize> = (0..FIRST_GROUPS).chain(total - LAST_GROUPS..total).collect();
    for list in [&layout.troubled, &layout.notices] {
        chosen.extend(list.iter().take(NOTABLE_GROUPS).chain(list.iter().rev().take(NOTABLE_GROUPS)));
    }
    chosen.extend(first_trouble.into_iter().flat_map(|first| first.saturating_sub(LEAD_UP)..=first));
    Vec::from_iter(chosen)
}

/// The traffic of a step, with its excerpts. A call that is still open when its session is over counts as lost.
pub fn entry_of(step: &Step, is_live: bool, fill: Fill<'_>) -> Option<Entry> {
    let What::Traffic(id, item) = &step.what else { return None };
    let mut entry = Entry { id: *id, at: step.at, item: item.clone(), request: None, response: None };
    if let (Item::Call(_, reply @ None), false) = (&mut entry.item, is_live) {
        *reply = Some(Reply::without_result(*id, Outcome::Lost, 0));
    }
    fill(&mut entry, step);
    Some(entry)
}

fn row_of(step: &Step, is_live: bool, fill: Fill<'_>) -> Option<Row> {
    if let What::Notice(notice) = &step.what {
        return Some(Row::of_notice(step.at, notice.as_ref().clone()));
    }
    let entry = entry_of(step, is_live, fill)?;
    Some(Row::single(Fingerprint(entry.id.0), step.at, Content::Entry(Box::new(entry))))
}
