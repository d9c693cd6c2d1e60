//! Finds the passwords of SQL statements that do not put them straight after a label.

use std::ops::Range;

use super::Secret;
use super::label::{is_one_of, names_secret};
use super::value::{self, is_word_byte, next_word, run_end, skip_spaces};

pub const TRIGGERS: &[&str] = &["identified", "values"];
/// How far before `VALUES` its list of columns may start.
const MAX_COLUMNS_BYTES: usize = 2048;

/// `IDENTIFIED [WITH plugin] BY 'x'` and `SET PASSWORD FOR user = 'x'`.
pub fn password_after(text: &str, keyword: Range<usize>) -> Option<Secret> {
    let is = |word: &Range<usize>, wanted: &[&str]| is_one_of(&text[word.clone()], wanted);
    if !is(&keyword, &["identified", "password"]) {
        return None;
    }
    let mut word = next_word(text, keyword.end);
    if is(&keyword, &["password"]) {
        let (user, _) = value::after(text, is(&word, &["for"]).then_some(word.end)?).split_once('=')?;
        let start = skip_spaces(text, word.end + user.len() + 1);
        return value::quoted(text, (!user.trim().contains(' ')).then_some(start)?).map(Secret::from);
    }
    if is(&word, &["with", "via"]) {
        word = next_word(text, next_word(text, word.end).end);
    }
    let start = run_end(text, is(&word, &["by", "as", "using"]).then_some(word.end)?, |it| it.is_ascii_whitespace());
    // Oracle needs no quotes. In small letters that could be prose, unless a statement starts before it.
    let is_statement = || {
        let before = value::before(text, keyword.start).to_ascii_lowercase();
        text[keyword.clone()].starts_with("ID") || before.contains("create user") || before.contains("alter user")
    };
    let is_bare = || is_statement() && !is(&next_word(text, start), &["password", "values", "random"]);
    value::quoted(text, start).or_else(|| is_bare().then(|| start..value::word_end(text, start))).map(Secret::from)
}

/// Reads the rows of `(name, password) VALUES ('a', 'x'), ...`, if the word is its `VALUES`. Returns the bytes read.
pub fn read_insert(text: &str, keyword: Range<usize>, secrets: &mut Vec<Secret>) -> usize {
    if !text[keyword.clone()].eq_ignore_ascii_case("values") {
        return 0;
    }
    let before = &text[text.ceil_char_boundary(keyword.start.saturating_sub(MAX_COLUMNS_BYTES))..keyword.start];
    let Some(before) = before.trim_end().strip_suffix(')') else { return 0 };
    let columns = before.rsplit(['(', ')']).next().unwrap_or_default();
    let is_secret = Vec::from_iter(columns.split(',').map(names_secret));
    if !is_secret.contains(&true) {
        return 0;
    }
    let (mut at, mut depth, mut column) = (keyword.end, 0_usize, 0);
    while let Some(byte) = text.as_bytes().get(at) {
        let mut literal = None;
        match (byte, depth) {
            (b'(', 0) => (depth, column) = (1, 0),
            (b',' | b' ' | b'\t' | b'\r' | b'\n', 0) => {}
            (_, 0) => break,
            (b'(', _) => depth += 1,
            (b')', _) => depth -= 1,
            (b',', 1) => column += 1,
            (b'\'' | b'"', _) => literal = value::quoted(text, at).inspect(|content| at = content.end),
            (b'0'..=b'9', 1) if b"(, ".contains(&text.as_bytes()[at - 1]) => {
                literal = Some(at..run_end(text, at, is_word_byte)).inspect(|number| at = number.end - 1);
            }
            _ => {}
        }
        secrets.extend(literal.filter(|_| is_secret.get(column) == Some(&true)).map(Secret::from));
        at += 1;
    }
    at - keyword.end
}
