//! Two runs with their calls aligned, where they first differ, and the lines that show it.

use std::time::Instant;

use super::alignment::{Change, Pair, align};
use super::figures::{self, Figure};
use super::run::{Run, RunCall};
use crate::domain::text::count;
use crate::domain::view::summary::Summary;

/// How many equal calls are shown on each side of a difference.
const CONTEXT: usize = 2;
const MAX_LINES: usize = 500;

#[derive(Debug, PartialEq)]
pub struct Comparison {
    pub runs: [Run; 2],
    pub tables: Vec<(&'static str, Vec<Figure>)>,
    /// The first calls that differ.
    pub parting: Option<Pair>,
    /// The first equal calls before that whose results differ, which may be its cause.
    pub other_result: Option<Pair>,
    pub lines: Vec<Line>,
    /// The alignment ran out of time, so after the first difference it may show equal calls as different.
    pub is_rough: bool,
    /// The latest run of each other tenant's job of that name, if the run was named by its job's name alone.
    pub namesakes: Vec<Summary>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Line {
    /// A pair, and how many times in a row it came.
    Calls(Pair, usize),
    /// This many equal calls are not shown.
    Equal(usize),
    /// This many pairs at the end are not shown.
    More(usize),
}

impl Comparison {
    pub fn new(mut runs: [Run; 2], deadline: Option<Instant>) -> Comparison {
        let [a, b] = &mut runs;
        let pairs = align(&a.calls, &mut b.calls, deadline);
        let tables = figures::tables(&runs);
        let mut whole = Comparison {
            runs,
            tables,
            parting: None,
            other_result: None,
            lines: Vec::new(),
            is_rough: false,
            namesakes: Vec::new(),
        };
        let is_same = |pair: &Pair| pair.change == Change::Same;
        whole.parting = pairs.iter().copied().find(|pair| !is_same(pair));
        // Calls whose ids differ are expected to get other results.
        let has_other_result = |pair: &Pair| matches!(whole.calls(*pair), [Some(a), Some(b)] if a.exact == b.exact && a.outcome == b.outcome && a.result != b.result);
        whole.other_result = pairs.iter().copied().take_while(is_same).find(has_other_result);
        whole.lines = whole.lines_of(&pairs);
        whole
    }

    pub fn calls(&self, pair: Pair) -> [Option<&RunCall>; 2] {
        [pair.a.map(|index| &self.runs[0].calls[index]), pair.b.map(|index| &self.runs[1].calls[index])]
    }

    fn lines_of(&self, pairs: &[Pair]) -> Vec<Line> {
        let likeness = |pair: &Pair| self.calls(*pair).map(|call| call.map(|it| (&it.tool, it.exact, &it.outcome)));
        let (mut lines, mut done) = (Vec::new(), 0);
        for stretch in
            pairs.chunk_by(|a, b| a.change == b.change && (a.change == Change::Same || likeness(a) == likeness(b)))
        {
            if lines.len() >= MAX_LINES {
                lines.push(Line::More(pairs.len() - done));
                break;
            }
            let (is_first, is_last) = (done == 0, done + stretch.len() == pairs.len());
            let (before, after) = (if is_first { 0 } else { CONTEXT }, if is_last { 0 } else { CONTEXT });
            let each = |pairs: &[Pair]| pairs.iter().map(|pair| Line::Calls(*pair, 1)).collect::<Vec<_>>();
            match stretch.len().saturating_sub(before + after) {
                _ if stretch[0].change != Change::Same => lines.push(Line::Calls(stretch[0], stretch.len())),
                0 | 1 => lines.extend(each(stretch)),
                hidden => {
                    let (start, end) = (each(&stretch[..before]), each(&stretch[before + hidden..]));
                    lines.extend([start, vec![Line::Equal(hidden)], end].concat());
                }
            }
            done += stretch.len();
        }
        lines
    }

    /// The number of the call at which the runs part, counted from 1. Before it they made the same calls.
    pub fn parting_number(&self) -> Option<usize> {
        self.parting.and_then(|pair| pair.a.or(pair.b)).map(|index| index + 1)
    }

    /// Where the runs part, or that they do not. Some of it is outside text, and not yet safe to print.
    pub fn verdict(&self) -> Vec<String> {
        let [a, b] = &self.runs;
        let mut sentences = match (self.parting, self.parting_number()) {
            (Some(pair), Some(number)) => {
                let calls = [a, b].map(|run| run.calls.get(number - 1));
                let how = match (pair.change, calls) {
                    (Change::Arguments, [Some(a), Some(b)]) if a.shape.is_none() || b.shape.is_none() => {
                        "the arguments differ, perhaps only in ids or times, since their text is no longer stored"
                    }
                    (Change::Arguments, _) => "the arguments differ",
                    (Change::Outcome, _) => "the same call ended differently",
                    (_, [None, _]) => "A had ended, and B went on",
                    (_, [_, None]) => "B had ended, and A went on",
                    _ => "they made different calls",
                };
                let words = calls.map(|call| call.map_or("no more calls".to_owned(), RunCall::in_words));
                let sides = ["A", "B"].into_iter().zip(words).map(|(side, words)| format!("  {side}: {words}"));
                [format!("They first differ at call {number}: {how}.")].into_iter().chain(sides).collect()
            }
            _ if a.calls.is_empty() => vec!["Neither made a call.".to_owned()],
            _ => vec![format!("Both made the same {}, apart from ids and times.", count(a.calls.len() as u64, "call"))],
        };
        if let Some(index) = self.other_result.and_then(|pair| pair.a) {
            let tool = &a.calls[index].tool;
            sentences.push(format!("The first result that differs is that of call {}, {tool}.", index + 1));
        }
        if self.is_rough {
            sentences.push("The runs differ too much to be aligned exactly after that.".to_owned());
        }
        sentences
    }

    /// A line's mark, its calls' numbers, and its words for each run.
    pub fn cells(&self, line: Line) -> (&'static str, [String; 2]) {
        match line {
            Line::Calls(pair, times) => {
                let times = if times > 1 { format!("×{times} ") } else { String::new() };
                let words = |(index, call): (Option<usize>, Option<&RunCall>)| {
                    index.zip(call).map(|(index, call)| format!("{} {times}{}", index + 1, call.in_words()))
                };
                let [a, b] = self.calls(pair);
                let mark = match pair.change {
                    Change::Same => " ",
                    Change::Arguments | Change::Outcome => "~",
                    Change::OnlyA => "-",
                    Change::OnlyB => "+",
                };
                (mark, [(pair.a, a), (pair.b, b)].map(|side| words(side).unwrap_or_default()))
            }
            Line::Equal(calls) => (" ", [format!("… {}", count(calls as u64, "equal call")), String::new()]),
            Line::More(calls) => (" ", [format!("… {} not shown", count(calls as u64, "later call")), String::new()]),
        }
    }
}
