//! The totals of two runs, side by side.

use std::collections::{BTreeMap, BTreeSet};

use super::run::{ModelUse, Run};
use crate::domain::event::{Outcome, ToolRef};
use crate::domain::id::Name;
use crate::domain::text::{count, duration};
use crate::domain::view::cost::Cost;

/// One line of a table: a name, and what each run had.
#[derive(Clone, Debug, PartialEq)]
pub struct Figure {
    pub name: String,
    pub values: [String; 2],
    /// How the second differs, in a word or a number. Empty if it does not, or if that is unknown.
    pub change: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ToolCalls {
    pub calls: u64,
    pub failed: u64,
    pub refused: u64,
}

/// What each run has under each name.
pub type Both<K, V> = BTreeMap<K, [Option<V>; 2]>;

fn both<K: Ord + Clone, V: Clone>(maps: [&BTreeMap<K, V>; 2]) -> Both<K, V> {
    let names: BTreeSet<&K> = maps.iter().flat_map(|map| map.keys()).collect();
    names.into_iter().map(|name| (name.clone(), maps.map(|map| map.get(name).cloned()))).collect()
}

pub fn tools(runs: &[Run; 2]) -> Both<ToolRef, ToolCalls> {
    let counted = runs.each_ref().map(|run| {
        let mut tools: BTreeMap<ToolRef, ToolCalls> = BTreeMap::new();
        for call in &run.calls {
            let used = tools.entry(call.tool.clone()).or_default();
            let was_refused = call.outcome == Outcome::Refused.as_str();
            used.calls += 1;
            used.failed += u64::from(call.has_failed && !was_refused);
            used.refused += u64::from(was_refused);
        }
        tools
    });
    both(counted.each_ref())
}

pub fn models(runs: &[Run; 2]) -> Both<Name, ModelUse> {
    both(runs.each_ref().map(|run| &run.models))
}

pub fn servers(runs: &[Run; 2]) -> Both<Name, Option<Name>> {
    both(runs.each_ref().map(|run| &run.servers))
}

/// Whether the prompts differ in more than ids and times. `None` unless both are known.
pub fn prompts_differ([a, b]: &[Run; 2]) -> Option<bool> {
    Some(a.prompt_shape? != b.prompt_shape?)
}

/// The tables, each with its title. An empty one is left out.
pub fn tables(runs: &[Run; 2]) -> Vec<(&'static str, Vec<Figure>)> {
    let tool = |(tool, uses): (ToolRef, [Option<ToolCalls>; 2])| {
        let words = |used: Option<ToolCalls>| {
            let ToolCalls { calls, failed, refused } = used.unwrap_or_default();
            let some = |amount: u64, how: &str| if amount > 0 { format!(", {amount} {how}") } else { String::new() };
            count(calls, "call") + &some(failed, "failed") + &some(refused, "refused")
        };
        let change = difference(uses.map(|used| Some(used.unwrap_or_default().calls)));
        Figure { name: tool.to_string(), values: uses.map(words), change }
    };
    let model = |(model, uses): (Name, [Option<ModelUse>; 2])| {
        let words = |side: usize| match (uses[side], runs[side].session.cost) {
            (Some(used), Some(all)) => format!("{}, {}", count(used.turns, "turn"), Cost { amount: used.cost, ..all }),
            (_, None) => "unknown".to_owned(),
            (None, _) => "not used".to_owned(),
        };
        let turns = [0, 1].map(|side| runs[side].session.cost.map(|_| uses[side].unwrap_or_default().turns));
        Figure { name: model.to_string(), values: [0, 1].map(words), change: difference(turns) }
    };
    let server = |(server, versions): (Name, [Option<Option<Name>>; 2])| {
        let change = if matches!(&versions, [Some(Some(a)), Some(Some(b))] if a != b) { "changed" } else { "" };
        let words = |version: Option<Option<Name>>| match version {
            Some(Some(version)) => version.to_string(),
            Some(None) => "version unknown".to_owned(),
            None => "not used".to_owned(),
        };
        Figure { name: server.to_string(), values: versions.map(words), change: change.to_owned() }
    };
    let tables: [(_, Vec<Figure>); 4] = [
        ("Run", totals(runs)),
        ("Tool", tools(runs).into_iter().map(tool).collect()),
        ("Model", models(runs).into_iter().map(model).collect()),
        ("Server", servers(runs).into_iter().map(server).collect()),
    ];
    tables.into_iter().filter(|(_, figures)| !figures.is_empty()).collect()
}

fn totals(runs: &[Run; 2]) -> Vec<Figure> {
    let figure = |name: &str, words: &dyn Fn(&Run) -> String, change: String| Figure {
        name: name.to_owned(),
        values: runs.each_ref().map(words),
        change,
    };
    let counted = |name, amount: fn(&Run) -> Option<u64>| {
        let words = |run: &Run| amount(run).map_or("unknown".to_owned(), |amount| amount.to_string());
        figure(name, &words, difference(runs.each_ref().map(amount)))
    };
    let cost = match runs.each_ref().map(|run| run.session.with_jobs().cost.map(|cost| cost.amount)) {
        [Some(a), Some(b)] if b > a => format!("+{}", b - a),
        [Some(a), Some(b)] if b < a => format!("-{}", a - b),
        _ => String::new(),
    };
    let prompt = prompts_differ(runs).map(|differ| {
        let change = if differ { "changed" } else { "" };
        figure("prompt", &|run| run.prompt.clone().unwrap_or_default(), change.to_owned())
    });
    let figures = [
        figure("outcome", &|run| run.session.ending_in_words(), String::new()),
        figure("cost", &|run| run.session.cost_in_words(), cost),
        figure("length", &|run| duration(run.session.length()), String::new()),
        counted("calls tried", |run| Some(run.calls.len() as u64)),
        counted("turns", |run| run.session.with_jobs().turns),
        counted("errors", |run| Some(run.session.errors)),
    ];
    figures.into_iter().chain(prompt).collect()
}

fn difference(amounts: [Option<u64>; 2]) -> String {
    match amounts {
        [Some(a), Some(b)] if a != b => format!("{:+}", i128::from(b) - i128::from(a)),
        _ => String::new(),
    }
}
