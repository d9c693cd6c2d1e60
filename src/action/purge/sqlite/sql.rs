//! Reads and writes pieces of SQL. SQLite keeps triggers and the options of virtual tables only as text.

use std::sync::LazyLock;

use regex::Regex;
use rusqlite::types::FromSql;
use rusqlite::{Connection, Params};

/// Quotes a name in backticks. In double quotes, SQLite would read a misspelt column as a string.
pub fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

/// A condition that holds if one of these does. It is never NULL.
pub fn any(conditions: impl IntoIterator<Item = String>) -> String {
    let cases: String = conditions.into_iter().map(|condition| format!("WHEN {condition} THEN 1 ")).collect();
    if cases.is_empty() { "0".to_owned() } else { format!("(CASE {cases}ELSE 0 END)") }
}

/// The first column of each row.
pub fn values<T: FromSql>(connection: &Connection, query: &str, params: impl Params) -> rusqlite::Result<Vec<T>> {
    connection.prepare(query)?.query_map(params, |row| row.get(0))?.collect()
}

pub fn exists(connection: &Connection, query: &str) -> rusqlite::Result<bool> {
    connection.prepare(query)?.exists([])
}

/// Words, quoted names, literals and operators, without comments. Joined by spaces, they are the same SQL.
pub fn tokens(sql: &str) -> Vec<&str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let comment = r"--[^\n]*|/\*(?s:.*?)(?:\*/|$)";
        let in_quotes = r#"[xX]?'(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\]"#;
        let bare = r"[0-9][0-9A-Za-z_.]*|[0-9A-Za-z_$[^\x00-\x7f]]+|->>?|[<>=!|]+|\S";
        Regex::new(&format!("{comment}|{in_quotes}|{bare}")).expect("the pattern is valid")
    });
    let all = TOKEN.find_iter(sql).map(|token| token.as_str());
    all.filter(|token| !token.starts_with("--") && !token.starts_with("/*")).collect()
}

pub fn unquoted(token: &str) -> String {
    match token.as_bytes() {
        [b'[', .., b']'] => token[1..token.len() - 1].to_owned(),
        [b'"' | b'\'' | b'`', .., _] => token[1..token.len() - 1].replace(&token[..1].repeat(2), &token[..1]),
        _ => token.to_owned(),
    }
}

/// The name that a token stands for. SQLite ignores the case of ASCII letters, so all names are kept in lower case.
pub fn name(token: &str) -> String {
    unquoted(token).to_ascii_lowercase()
}

/// Where the first of these keywords or signs is, outside any parentheses.
pub fn find(tokens: &[&str], keywords: &[&str]) -> Option<usize> {
    let mut depth = 0;
    tokens.iter().position(|token| {
        let is_found = depth == 0 && keywords.iter().any(|keyword| token.eq_ignore_ascii_case(keyword));
        depth += i32::from(*token == "(") - i32::from(*token == ")");
        is_found
    })
}

/// Splits at each `separator` outside any parentheses.
pub fn split<'a>(mut tokens: &'a [&'a str], separator: &str) -> Vec<&'a [&'a str]> {
    let mut parts = Vec::new();
    while let Some(at) = find(tokens, &[separator]) {
        parts.push(&tokens[..at]);
        tokens = &tokens[at + 1..];
    }
    parts.push(tokens);
    parts
}

/// The comma-separated items in the first pair of parentheses.
pub fn arguments<'a>(tokens: &'a [&'a str]) -> Option<Vec<&'a [&'a str]>> {
    let inside = &tokens[find(tokens, &["("])? + 1..];
    Some(split(&inside[..find(inside, &[")"])?], ","))
}
