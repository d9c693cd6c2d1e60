//! YAML, read document by document, and item by item where a list is broken.

use serde_json::Value;
use serde_saphyr::{Budget, DuplicateKeyPolicy, Error, Options};

use super::{Found, count_lines};

const MAX_ALIASES: usize = 100;
const MAX_DEPTH: usize = 32;

pub struct Fault {
    pub line: usize,
    pub cause: String,
    pub is_over_limit: bool,
}

pub fn read(text: &str, found: &mut Found) {
    let is_marker = |line: &str| line.strip_prefix("---").is_some_and(|rest| rest.starts_with([' ', '\t', '\n']));
    for (line, document) in split_before(text, 1, is_marker) {
        match parse(document, line) {
            _ if found.is_full() => return,
            Ok(value) => found.unpack(line, value),
            Err(fault) if fault.is_over_limit || !salvage(document, line, found) => {
                found.fault(fault.line, fault.cause)
            }
            Err(fault) if found.faults.last().is_none_or(|(last, _)| *last < line) => {
                found.fault(fault.line, fault.cause)
            }
            Err(_) => {}
        }
    }
}

/// Reads a broken document item by item. Returns whether it is a list, bare or under one key.
fn salvage(document: &str, first_line: usize, found: &mut Found) -> bool {
    let is_preamble =
        |line: &str| line.is_empty() || line.starts_with(['#', '%']) || line == "---" || line.ends_with(':');
    let Some(first) = document.lines().find(|line| !is_preamble(line.trim())) else { return false };
    if !first.trim_start().starts_with("- ") {
        return false;
    }
    let bullet = &first[..first.len() - first.trim_start().len() + 2];
    let items = split_before(document, first_line, |line| line.starts_with(bullet));
    for (line, item) in items.into_iter().filter(|(_, item)| item.starts_with(bullet)) {
        match parse(item, line) {
            _ if found.is_full() => break,
            Ok(value) => found.unpack(line, value),
            Err(fault) => found.fault(fault.line, fault.cause),
        }
    }
    true
}

/// Splits a text before each line that `starts_piece`. Returns each piece with the number of its first line.
fn split_before(text: &str, mut number: usize, starts_piece: impl Fn(&str) -> bool) -> Vec<(usize, &str)> {
    let (mut pieces, mut start, mut at) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        if at > start && starts_piece(line) {
            pieces.push((number, &text[start..at]));
            number += count_lines(&text[start..at]);
            start = at;
        }
        at += line.len();
    }
    pieces.push((number, &text[start..]));
    pieces
}

pub fn parse(document: &str, first_line: usize) -> Result<Value, Fault> {
    if document.lines().all(|line| line.trim().is_empty() || line.starts_with(['#', '%']) || line.trim() == "---") {
        return Ok(Value::Null);
    }
    // The limit is in proportion to the text, so that many small documents cannot add up to a large expansion.
    let expansion = 4 * document.len() + 256;
    let mut budget = Budget::default();
    (budget.max_aliases, budget.max_depth) = (MAX_ALIASES, MAX_DEPTH);
    (budget.max_nodes, budget.max_total_scalar_bytes) = (expansion, 4 * expansion);
    let mut options = Options::default();
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = expansion;
    (options.strict_booleans, options.with_snippet) = (true, false);
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    serde_saphyr::from_str_with_options(document, options).map_err(|error| {
        let message = error.to_string();
        let is_over_limit =
            matches!(error, Error::Budget { .. }) || message.contains("limit") || message.contains("budget");
        let cause = if is_over_limit {
            format!("the YAML is over the limits of {MAX_DEPTH} levels, {MAX_ALIASES} aliases or their expansion")
        } else {
            format!("not valid YAML: {}", message.split(" at line ").next().unwrap_or_default())
        };
        let below = error.location().map_or(0, |location| location.line().saturating_sub(1));
        // The parser blames the line after a tab, for another cause.
        let has_tab = |line: &str| !line.trim().is_empty() && line.trim_start_matches(' ').starts_with('\t');
        let near = document.lines().enumerate().take(below as usize + 2).skip((below as usize).saturating_sub(1));
        match near.filter(|_| !is_over_limit).find(|(_, line)| has_tab(line)) {
            Some((index, _)) => {
                let cause = "this line is indented with a tab, which YAML forbids; use spaces".to_owned();
                Fault { line: first_line + index, cause, is_over_limit }
            }
            None => Fault { line: first_line + below as usize, cause, is_over_limit },
        }
    })
}
