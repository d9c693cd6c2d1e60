//! Parses a filter's text into terms, and checks them against a row's fields.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use regex::{Regex, RegexBuilder};

use super::term::{Kind, Term, Test};
use crate::domain::event::RunOutcome;
use crate::domain::text::nearest;

const MAX_BYTES: usize = 1_000;
const OUTCOMES: [RunOutcome; 3] = [RunOutcome::Succeeded, RunOutcome::Failed, RunOutcome::Stopped];

type Fields = [(&'static str, Kind)];

/// The operators, longest first, each with the orderings that it accepts and whether it negates.
const OPERATORS: [(&str, &[Ordering], bool); 7] = [
    (">=", &[Greater, Equal], false),
    ("<=", &[Less, Equal], false),
    ("!=", &[Equal], true),
    (">", &[Greater], false),
    ("<", &[Less], false),
    ("=", &[Equal], false),
    (":", &[Equal], false),
];

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Mistake {
    #[error("there is no field {name:?}{hint} Fields: {all}. Put text to search for in quotes")]
    UnknownField { name: String, hint: String, all: String },
    #[error("{field} needs {wanted}")]
    BadValue { field: &'static str, wanted: &'static str },
    #[error("{0} is text, so it cannot be compared; write {0}:VALUE")]
    NotAnAmount(&'static str),
    #[error("a quote is not closed; add {0}")]
    OpenQuote(char),
    #[error("a filter holds at most {MAX_BYTES} bytes")]
    TooLong,
}

/// The terms before the first mistake, and their text.
pub(super) fn terms<'a>(fields: &Fields, text: &'a str) -> (Vec<Term>, &'a str, Option<Mistake>) {
    let (mut terms, mut rest) = (Vec::new(), text.trim_start());
    let mut mistake = (text.len() > MAX_BYTES).then_some(Mistake::TooLong);
    while mistake.is_none() && !rest.is_empty() {
        let mut after = rest;
        match term(fields, &mut after) {
            Ok(term) => {
                terms.extend(term);
                rest = after.trim_start();
            }
            Err(found) => mistake = Some(found),
        }
    }
    (terms, text[..text.len() - rest.len()].trim(), mistake)
}

/// Takes one term off the front of `rest`. A lone `!` gives no term.
fn term(fields: &Fields, rest: &mut &str) -> Result<Option<Term>, Mistake> {
    let negated = rest.strip_prefix(['!', '-']);
    *rest = negated.unwrap_or(*rest);
    let (name, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic() && c != '_').unwrap_or(rest.len()));
    let known = fields.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    // People also write `cost > 1` and `cost:>1`.
    let after = match known {
        Some(_) => after.strip_prefix(':').filter(|after| after.starts_with(['<', '>'])).unwrap_or(after.trim_start()),
        None => after,
    };
    let operator = OPERATORS.iter().find(|(sign, ..)| !name.is_empty() && after.starts_with(sign));
    let Some((sign, orders, negates)) = operator else {
        let words = values(rest)?;
        let term = |pattern| Term { field: None, test: Test::Matches(pattern), is_wanted: negated.is_none() };
        return (!words.is_empty()).then(|| pattern(&words, false).map(term)).transpose();
    };
    let (name, field) = known.ok_or_else(|| unknown(fields, name))?;
    *rest = after[sign.len()..].trim_start();
    let values = values(rest)?;
    let test = match (field.unit, values.as_slice()) {
        (Some(unit), values) => {
            let amount = if let [value] = values { unit.read(value.text) } else { None };
            Test::Compares(orders, amount.ok_or(Mistake::BadValue { field: name, wanted: unit.example() })?)
        }
        (None, _) if *orders != [Equal] => return Err(Mistake::NotAnAmount(name)),
        (None, []) => return Err(Mistake::BadValue { field: name, wanted: "a value, or * for any" }),
        (None, values) => Test::Matches(pattern(values, field.is_matched_whole)?),
    };
    // The JSON of a call also has an `outcome`, so this mistake is likely, and would quietly match nothing.
    if matches!(&test, Test::Matches(pattern) if *name == "outcome" && !OUTCOMES.iter().any(|it| pattern.is_match(it.as_str())))
    {
        return Err(Mistake::BadValue {
            field: name,
            wanted: "succeeded, failed or stopped; for a call's, use status",
        });
    }
    Ok(Some(Term { field: Some(name), test, is_wanted: negated.is_some() == *negates }))
}

fn unknown(fields: &Fields, name: &str) -> Mistake {
    let names: Vec<&str> = fields.iter().map(|(name, _)| *name).collect();
    let hint = nearest(name, names.iter().copied()).map_or(".".to_owned(), |meant| format!("; did you mean {meant}?"));
    Mistake::UnknownField { name: name.to_owned(), hint, all: names.join(", ") }
}

struct Value<'a> {
    text: &'a str,
    is_quoted: bool,
}

/// Takes comma-separated alternatives off the front of `rest`.
fn values<'a>(rest: &mut &'a str) -> Result<Vec<Value<'a>>, Mistake> {
    let mut values = Vec::new();
    loop {
        let quote = rest.chars().next().filter(|c| matches!(c, '"' | '\''));
        let (text, after) = match quote {
            Some(quote) => rest[1..].split_once(quote).ok_or(Mistake::OpenQuote(quote))?,
            None => rest.split_at(rest.find(|c: char| c.is_whitespace() || c == ',').unwrap_or(rest.len())),
        };
        values.extend((!text.is_empty()).then_some(Value { text, is_quoted: quote.is_some() }));
        let next = after.strip_prefix(',');
        *rest = next.unwrap_or(after);
        if next.is_none() {
            return Ok(values);
        }
    }
}

fn pattern(values: &[Value], is_whole: bool) -> Result<Regex, Mistake> {
    let source = |value: &Value| match value.is_quoted {
        true => regex::escape(value.text),
        false => value.text.chars().map(glob_part).collect(),
    };
    let any = values.iter().map(source).collect::<Vec<_>>().join("|");
    let source = if is_whole { format!("^(?:{any})$") } else { any };
    // Everything is escaped, so only its size can make it fail.
    RegexBuilder::new(&source).case_insensitive(true).dot_matches_new_line(true).build().map_err(|_| Mistake::TooLong)
}

fn glob_part(c: char) -> String {
    match c {
        '*' => ".*".to_owned(),
        '?' => ".".to_owned(),
        c => regex::escape(&c.to_string()),
    }
}
