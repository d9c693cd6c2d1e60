//! Pairs the calls of two runs, by Myers' diff.

use std::ops::Range;
use std::time::Instant;

use similar::algorithms::{Capture, Replace, diff_slices_deadline};
use similar::{Algorithm, DiffTag};
use strum::IntoStaticStr;

use super::run::RunCall;
use crate::domain::id::Fingerprint;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Change {
    Same,
    /// The same tool, with arguments that differ in more than ids and times.
    Arguments,
    /// The same call, which ended in another way.
    Outcome,
    OnlyA,
    OnlyB,
}

/// The indexes of a call of each run, or of a call that the other run lacks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pair {
    pub a: Option<usize>,
    pub b: Option<usize>,
    pub change: Change,
}

/// Aligns the calls. Past the deadline, what is left is paired roughly; the calls that both runs start with are always
/// found.
pub fn align(a: &[RunCall], b: &mut [RunCall], deadline: Option<Instant>) -> Vec<Pair> {
    let common = common_start(a, b);
    let pair = |in_a: usize, in_b: usize| Pair { a: Some(in_a), b: Some(in_b), change: change(&a[in_a], &b[in_b]) };
    let mut pairs: Vec<Pair> = (0..common).map(|index| pair(index, index)).collect();
    for (tag, of_a, of_b) in diff(a, common..a.len(), b, common..b.len(), key, deadline) {
        if tag == DiffTag::Equal {
            pairs.extend(of_a.zip(of_b).map(|(in_a, in_b)| pair(in_a, in_b)));
            continue;
        }
        // Where the calls differ, those of the same tool are set beside each other.
        for (tag, of_a, of_b) in diff(a, of_a, b, of_b, tool_key, deadline) {
            if tag == DiffTag::Equal {
                pairs.extend(of_a.zip(of_b).map(|(in_a, in_b)| pair(in_a, in_b)));
            } else {
                pairs.extend(of_a.map(|index| Pair { a: Some(index), b: None, change: Change::OnlyA }));
                pairs.extend(of_b.map(|index| Pair { a: None, b: Some(index), change: Change::OnlyB }));
            }
        }
    }
    pairs
}

/// How many calls both runs start with. Where one turn of each made the same calls in another order, it puts `b`'s in
/// the order of `a`'s.
fn common_start(a: &[RunCall], b: &mut [RunCall]) -> usize {
    /// More calls than this between two turns are a program's, whose order matters.
    const MAX_PARALLEL: usize = 16;
    let rest_of_turn = |calls: &[RunCall]| {
        calls.iter().take(MAX_PARALLEL + 1).take_while(|call| call.turn > 0 && call.turn == calls[0].turn).count()
    };
    for index in 0..a.len().min(b.len()) {
        if is_same_call(&a[index], &b[index]) {
            continue;
        }
        let length = rest_of_turn(&a[index..]);
        let sorted = |calls: &[RunCall]| {
            let mut keys: Vec<Fingerprint> = calls[index..index + length].iter().map(key).collect();
            keys.sort_unstable();
            keys
        };
        let is_reordered = length <= MAX_PARALLEL && length == rest_of_turn(&b[index..]) && sorted(a) == sorted(b);
        match (index..index + length).find(|other| is_reordered && is_same_call(&a[index], &b[*other])) {
            Some(other) => b.swap(index, other),
            None => return index,
        }
    }
    a.len().min(b.len())
}

fn diff(
    a: &[RunCall],
    of_a: Range<usize>,
    b: &[RunCall],
    of_b: Range<usize>,
    key: fn(&RunCall) -> Fingerprint,
    deadline: Option<Instant>,
) -> Vec<(DiffTag, Range<usize>, Range<usize>)> {
    let [old, new] = [&a[of_a.clone()], &b[of_b.clone()]].map(|calls| calls.iter().map(key).collect::<Vec<_>>());
    let mut capture = Replace::new(Capture::new());
    let Ok(()) = diff_slices_deadline(Algorithm::Myers, &mut capture, &old, &new, deadline);
    let shifted = |range: Range<usize>, by: usize| range.start + by..range.end + by;
    let operations = capture.into_inner().into_ops().into_iter().map(|operation| operation.as_tag_tuple());
    operations.map(|(tag, old, new)| (tag, shifted(old, of_a.start), shifted(new, of_b.start))).collect()
}

fn tool_key(call: &RunCall) -> Fingerprint {
    Fingerprint::of(&call.tool.server).and(Fingerprint::of(&call.tool.tool))
}

fn key(call: &RunCall) -> Fingerprint {
    tool_key(call).and(call.shape.unwrap_or(call.exact))
}

fn is_same_call(a: &RunCall, b: &RunCall) -> bool {
    a.tool == b.tool && (a.exact == b.exact || a.shape.is_some() && a.shape == b.shape)
}

fn change(a: &RunCall, b: &RunCall) -> Change {
    let is_pending = a.outcome == "pending" || b.outcome == "pending";
    match is_same_call(a, b) {
        false => Change::Arguments,
        true if a.outcome != b.outcome && !is_pending => Change::Outcome,
        true => Change::Same,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::event::ToolRef;
    use crate::domain::time::Time;

    /// Each word is a tool's letter and then its arguments. `!` makes it fail, and `|` is a turn.
    fn calls(words: &str) -> Vec<RunCall> {
        let turns = words.split('|').zip(0..);
        let call = |word: &str, turn| RunCall {
            at: Time(0),
            tool: ToolRef { server: "shop".into(), tool: word[..1].into() },
            turn,
            exact: Fingerprint::of(word.trim_end_matches('!')),
            shape: None,
            outcome: if word.ends_with('!') { "error" } else { "ok" }.into(),
            has_failed: word.ends_with('!'),
            result: Fingerprint(0),
            arguments: None,
            error: None,
        };
        turns.flat_map(|(words, turn)| words.split_whitespace().map(move |word| call(word, turn))).collect()
    }

    fn changes(a: &str, b: &str) -> String {
        let mark = |pair: &Pair| match pair.change {
            Change::Same => '=',
            Change::Arguments => '~',
            Change::Outcome => '!',
            Change::OnlyA => '-',
            Change::OnlyB => '+',
        };
        align(&calls(a), &mut calls(b), None).iter().map(mark).collect()
    }

    #[test]
    fn one_more_call_does_not_shift_the_rest() {
        let cases = [
            ("a b c d", "a x b c d", "=+==="),
            ("a b c d", "a c d", "=-=="),
            ("a b1 c", "a b2 c", "=~="),
            ("a b c", "a b! b! b c", "=!++="),
            ("a b", "", "--"),
            ("| a b c | d", "| c a b | d", "===="),
        ];
        for (a, b, expected) in cases {
            assert_eq!(changes(a, b), expected, "{a} against {b}");
        }
        assert_ne!(changes("| a | b", "| b | a"), "==", "the order of turns counts");
    }

    proptest! {
        #[test]
        fn every_call_is_paired_once_and_in_order(a in "([abc][12]? ){0,30}", b in "([abc][12]? ){0,30}") {
            let (a, mut b) = (calls(&a), calls(&b));
            let pairs = align(&a, &mut b, None);
            prop_assert!(pairs.iter().filter_map(|pair| pair.a).eq(0..a.len()));
            prop_assert!(pairs.iter().filter_map(|pair| pair.b).eq(0..b.len()));
        }
    }
}
