//! Parses what triggers write. A purge runs no trigger, since one can change any row, but reads them to learn where
//! copies are.

use super::sql::{self, find, split};

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    Insert,
    Update,
    Delete,
}

/// One statement of a trigger.
pub struct Write {
    pub trigger: String,
    pub event: Event,
    /// The table that the trigger is on.
    pub source: String,
    pub target: String,
    pub change: Change,
}

pub enum Change {
    /// `is_plain` says that the values need nothing but the trigger's own row.
    Insert {
        values: Vec<Value>,
        is_plain: bool,
    },
    Delete(Condition),
    /// `copies` says that it sets a column to one of the source.
    Update {
        copies: bool,
    },
}

/// What an `INSERT` puts in one column.
pub struct Value {
    pub column: String,
    pub sql: String,
    /// The source's column, if the value is just that.
    pub copies: Option<String>,
    /// All the source's columns that go into it.
    pub reads: Vec<String>,
    /// For a `json_object`: each key whose value is just a column of the source, and that column.
    pub members: Vec<(String, String)>,
}

/// The `WHERE` of a `DELETE`.
#[derive(Default)]
pub struct Condition {
    /// Each column of the target that must equal one of the source, and that column.
    pub pairs: Vec<(String, String)>,
    /// Terms about the target's row alone.
    pub filters: Vec<String>,
    /// Some terms are neither pairs nor filters.
    pub is_partial: bool,
    /// For `column IN (SELECT key FROM table ...)`: those three names.
    pub through: Option<[String; 3]>,
}

impl Write {
    pub fn values(&self) -> &[Value] {
        match &self.change {
            Change::Insert { values, .. } => values,
            _ => &[],
        }
    }
}

/// The columns of a table, in order.
pub type Columns<'a> = &'a dyn Fn(&str) -> &'a [String];

pub fn writes(trigger: &str, source: &str, definition: &[&str], columns: Columns) -> Vec<Write> {
    let word_at = |keywords| find(definition, keywords).map(|at| sql::name(definition[at]));
    let event = match word_at(&["insert", "update", "delete"]).as_deref() {
        Some("insert") => Event::Insert,
        Some("update") => Event::Update,
        _ => Event::Delete,
    };
    // In `WHEN new.begin > 0`, the word is a column.
    let begin = definition.windows(2).position(|pair| pair[0] != "." && pair[1].eq_ignore_ascii_case("begin"));
    let statements = split(&definition[begin.map_or(0, |at| at + 2)..], ";");
    let write = |(target, change)| Write { trigger: trigger.into(), event, source: source.into(), target, change };
    statements.into_iter().filter_map(|tokens| statement(tokens, source, columns)).map(write).collect()
}

fn statement(tokens: &[&str], source: &str, columns: Columns) -> Option<(String, Change)> {
    let verb = sql::name(tokens.first()?);
    let target = match verb.as_str() {
        "insert" | "replace" => find(tokens, &["into"])? + 1,
        "update" => find(tokens, &["set"])? - 1,
        "delete" => 2,
        _ => return None,
    };
    let (target, rest) = tokens.get(target..)?.split_first()?;
    let target = sql::name(target);
    let change = match verb.as_str() {
        "update" => {
            let settings = split(&rest[1..find(rest, &["from", "where"]).unwrap_or(rest.len())], ",");
            Change::Update { copies: settings.iter().any(|setting| setting.get(2..).and_then(source_column).is_some()) }
        }
        "delete" => Change::Delete(find(rest, &["where"]).map(|at| condition(&rest[at + 1..])).unwrap_or_default()),
        _ => insert(rest, source, &target, columns).unwrap_or(Change::Insert { values: Vec::new(), is_plain: true }),
    };
    Some((target, change))
}

/// Reads what follows the table's name.
fn insert(tokens: &[&str], source: &str, target: &str, columns: Columns) -> Option<Change> {
    let (head, body) = tokens.split_at(find(tokens, &["values", "select"])?);
    let listed = sql::arguments(head).map(|names| names.iter().map(|name| sql::name(&name.concat())).collect());
    let names: Vec<String> = listed.unwrap_or_else(|| columns(target).to_vec());
    let end = find(body, &["where"]).unwrap_or(body.len());
    let (selected, from) = body[..end].split_at(find(&body[..end], &["from"]).unwrap_or(end));
    let is_values = body[0].eq_ignore_ascii_case("values");
    let expressions = if is_values { sql::arguments(body)? } else { split(&selected[1..], ",") };
    // In `SELECT * FROM source` and `SELECT a, b FROM source`, the columns are the source's without `old.` before them.
    let own = if matches!(from, [_, table] if sql::name(table) == source) { columns(source) } else { &[] };
    let expanded = expressions.into_iter().flat_map(|expression| match expression {
        ["*"] => own.iter().map(|column| vec!["old", ".", column]).collect(),
        [column] if own.contains(&sql::name(column)) => vec![vec!["old", ".", column]],
        _ => vec![expression.to_vec()],
    });
    let value = |(column, expression): (String, Vec<&str>)| Value {
        column,
        sql: expression.join(" "),
        copies: source_column(&expression),
        reads: expression.windows(3).filter_map(source_column).collect(),
        members: json_members(&expression).unwrap_or_default(),
    };
    // The width of another table's `*` is unknown, and so is where the values after it go.
    let is_aligned = !own.is_empty() || !split(&selected[1..], ",").iter().any(|it| it.last() == Some(&"*"));
    let values = names.into_iter().zip(expanded).filter(|_| is_aligned).map(value).collect();
    Some(Change::Insert { values, is_plain: from.is_empty() })
}

fn json_members(expression: &[&str]) -> Option<Vec<(String, String)>> {
    let arguments = sql::arguments(expression).filter(|_| sql::name(expression[0]) == "json_object")?;
    let member = |pair: &[&[&str]]| Some((sql::unquoted(&pair[0].concat()), source_column(pair.get(1)?)?));
    Some(arguments.chunks(2).filter_map(member).collect())
}

fn condition(tokens: &[&str]) -> Condition {
    let mut condition = Condition::default();
    // With these, an AND does not join terms that must all hold.
    if find(tokens, &["or", "case", "between"]).is_some() {
        return condition;
    }
    if let ([_, keyword, ..], None, Some([inner])) = (tokens, find(tokens, &["and"]), sql::arguments(tokens).as_deref())
        && let [select, key, from, table, ..] = inner
        && [keyword, select, from].map(|word| sql::name(word)) == ["in", "select", "from"]
    {
        condition.through = Some([tokens[0], key, table].map(sql::name));
    }
    for term in split(tokens, "and") {
        let sides = find(term, &["=", "==", "is"]).map(|at| (&term[..at], &term[at + 1..]));
        let pair = |ours, theirs| Some((target_column(ours)?, source_column(theirs)?));
        match sides.and_then(|(left, right)| pair(left, right).or_else(|| pair(right, left))) {
            Some(pair) => condition.pairs.push(pair),
            None if term.windows(3).any(|part| source_column(part).is_some()) => condition.is_partial = true,
            None => condition.filters.push(term.join(" ")),
        }
    }
    condition
}

/// The column of `old.column` or `new.column`.
fn source_column(tokens: &[&str]) -> Option<String> {
    match tokens {
        [row, ".", column] if matches!(sql::name(row).as_str(), "old" | "new") => Some(sql::name(column)),
        _ => None,
    }
}

fn target_column(tokens: &[&str]) -> Option<String> {
    match tokens {
        [column] | [_, ".", column] if source_column(tokens).is_none() && !column.starts_with(['\'', '?']) => {
            Some(sql::name(column))
        }
        _ => None,
    }
}
