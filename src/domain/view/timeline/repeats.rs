//! Finds the stretches of a sequence that repeat: one item, or a cycle of several.

use std::ops::Range;

use crate::domain::id::Fingerprint;

/// The longest cycle that is found.
const MAX_PERIOD: usize = 24;
/// Two cycles that both hold for this many items are the same cycle, so later items cannot change which one is chosen.
const SETTLED_AFTER: usize = 4 * MAX_PERIOD;
/// A cycle of several items folds only from this many rounds on, since two rounds are as easy to read unfolded.
const LEAST_ROUNDS: usize = 3;

/// Items with equal keys repeat each other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Key {
    pub likeness: Fingerprint,
    /// Turns fold only together with calls, so that the cost of each stays in sight otherwise.
    pub is_turn: bool,
}

/// `count` rounds of `period` items. An item that does not repeat is a group of one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Group {
    pub start: usize,
    pub period: usize,
    pub count: usize,
}

impl Group {
    pub fn span(self) -> Range<usize> {
        self.start..self.start + self.period * self.count
    }

    /// The group with all the whole rounds that follow it.
    fn extended(self, keys: &[Key]) -> Group {
        let end = self.span().end;
        let more =
            keys.iter().skip(end).zip(&keys[end - self.period..]).take_while(|(later, earlier)| later == earlier);
        Group { count: self.count + more.count() / self.period, ..self }
    }
}

/// Brings the groups up to date, given that the keys before `changed` are as they were. Returns how many items
/// are in the same place of the same cycle as before.
pub fn regroup(groups: &mut Vec<Group>, keys: &[Key], changed: usize) -> usize {
    groups.truncate(groups.partition_point(|group| group.start + SETTLED_AFTER < changed));
    let mut kept = 0;
    if let Some(last) = groups.last_mut() {
        last.count = last.count.min((changed - last.start) / last.period);
        kept = last.span().end;
        if last.count > 1 {
            *last = last.extended(keys);
        }
    }
    let mut start = groups.last().map_or(0, |last| last.span().end);
    while start < keys.len() {
        let group = longest_at(keys, start);
        start = group.span().end;
        groups.push(group);
    }
    kept
}

/// The group from `start` that covers the most items; of equals, the one with the shortest cycle.
fn longest_at(keys: &[Key], start: usize) -> Group {
    let mut best = Group { start, period: 1, count: 1 };
    for period in (1..=MAX_PERIOD).filter(|period| keys.get(start + period) == Some(&keys[start])) {
        let is_multiple = best.span().len() >= SETTLED_AFTER && period % best.period == 0;
        if is_multiple || keys[start..start + period].iter().all(|key| key.is_turn) {
            continue;
        }
        let group = Group { start, period, count: 1 }.extended(keys);
        if group.count >= if period == 1 { 2 } else { LEAST_ROUNDS } && group.span().end > best.span().end {
            best = group;
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each letter is an item, and `t` is a turn.
    fn keys(letters: &str) -> Vec<Key> {
        letters.bytes().map(|letter| Key { likeness: Fingerprint(letter.into()), is_turn: letter == b't' }).collect()
    }

    fn grouped(letters: &str) -> Vec<Group> {
        let mut groups = Vec::new();
        regroup(&mut groups, &keys(letters), 0);
        groups
    }

    #[test]
    fn the_longest_repeat_wins() {
        let cases = [
            ("aaab", "a3 b1"),
            ("tatbtatbtatbt", "tatb3 t1"),
            ("aabaabaab", "aab3"),
            ("abab", "a1 b1 a1 b1"),
            ("tttt", "t1 t1 t1 t1"),
            ("tatataXtatata", "ta3 X1 ta3"),
        ];
        for (letters, expected) in cases {
            let words = |group: &Group| format!("{}{}", &letters[group.start..][..group.period], group.count);
            assert_eq!(grouped(letters).iter().map(words).collect::<Vec<_>>().join(" "), expected);
        }
    }

    proptest! {
        #[test]
        fn groups_do_not_depend_on_how_the_items_arrived(
            parts in prop::collection::vec(("[abt]{1,5}", 1..60_usize), 1..6),
            changed in any::<prop::sample::Index>(),
            earlier_end in "[abt]{0,9}",
        ) {
            let letters: String = parts.iter().map(|(cycle, rounds)| cycle.repeat(*rounds)).collect();
            let changed = changed.index(letters.len() + 1);
            let mut groups = grouped(&format!("{}{earlier_end}", &letters[..changed]));
            regroup(&mut groups, &keys(&letters), changed);
            prop_assert_eq!(&groups, &grouped(&letters));
            let rebuilt: String = groups.iter().map(|it| letters[it.start..][..it.period].repeat(it.count)).collect();
            prop_assert_eq!(rebuilt, letters);
        }
    }
}
