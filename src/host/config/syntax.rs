//! JSON with comments and TOML, read into one kind of tree that knows where each value stands in the text.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use anyhow::{anyhow, ensure};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use regex::{Captures, Regex};
use toml::de::{DeTable, DeValue};

/// The language of a config. Both kinds of JSON may have comments.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Json,
    JsonWithTrailingCommas,
    Toml,
}

#[derive(Debug)]
pub struct Node {
    pub span: Range<usize>,
    pub value: Value,
}

#[derive(Debug)]
pub enum Value {
    Text(String),
    List(Vec<Node>),
    Table(Vec<Member>),
    True,
    Other,
}

#[derive(Debug)]
pub struct Member {
    pub key: String,
    pub key_span: Range<usize>,
    pub node: Node,
}

impl Node {
    pub fn members(&self) -> &[Member] {
        if let Value::Table(members) = &self.value { members } else { &[] }
    }

    pub fn elements(&self) -> &[Node] {
        if let Value::List(elements) = &self.value { elements } else { &[] }
    }

    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn member(&self, key: &str) -> Option<&Member> {
        self.members().iter().find(|member| member.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.member(key).map(|member| &member.node)
    }
}

/// Parses a config. An error gives the line and the cause, but never the text there, which may be a secret.
pub fn parse(text: &str, syntax: Syntax) -> anyhow::Result<Node> {
    if syntax == Syntax::Toml {
        let table = DeTable::parse(text).map_err(|error| {
            anyhow!(
                "line {} is not valid TOML: {}",
                line_at(text, error.span().unwrap_or_default().start),
                error.message()
            )
        })?;
        return Ok(Node { span: table.span(), value: from_toml_table(table.get_ref()) });
    }
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: syntax == Syntax::JsonWithTrailingCommas,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    let text = without_lone_surrogates(text);
    let parsed = jsonc_parser::parse_to_ast(&text, &CollectOptions::default(), &options)
        .map_err(|error| anyhow!("line {} is not valid JSON: {}", error.line_display(), error.kind()))?;
    let root = parsed.value.map_or(Node { span: 0..0, value: Value::Table(Vec::new()) }, from_json);
    ensure!(matches!(root.value, Value::Table(_)), "it is not a JSON object");
    Ok(root)
}

/// Replaces each unpaired surrogate escape, which JavaScript hosts write when they cut a string short and the parser
/// would refuse. The replacement has the same length, so every span holds for the real text.
fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")
            .expect("a valid pattern")
    });
    ESCAPES.replace_all(json, |found: &Captures<'_>| found.get(1).map_or(&found[0], |_| r"\ufffd").to_owned())
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count()
}

/// A string literal that is valid in both JSON and TOML.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f")
}

fn from_json(json: ast::Value<'_>) -> Node {
    let span = json.start()..json.end();
    let value = match json {
        ast::Value::StringLit(text) => Value::Text(text.value.into_owned()),
        ast::Value::Array(array) => Value::List(array.elements.into_iter().map(from_json).collect()),
        ast::Value::Object(object) => {
            let member = |property: ast::ObjectProp<'_>| Member {
                key_span: property.name.start()..property.name.end(),
                key: property.name.into_string(),
                node: from_json(property.value),
            };
            // Of two members with one key, hosts take the last.
            let mut seen = HashSet::new();
            let mut members: Vec<Member> = object
                .properties
                .into_iter()
                .rev()
                .map(member)
                .filter(|member| seen.insert(member.key.clone()))
                .collect();
            members.reverse();
            Value::Table(members)
        }
        ast::Value::BooleanLit(flag) if flag.value => Value::True,
        _ => Value::Other,
    };
    Node { span, value }
}

fn from_toml(toml: &toml::Spanned<DeValue<'_>>) -> Node {
    let value = match toml.get_ref() {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Array(array) => Value::List(array.iter().map(from_toml).collect()),
        DeValue::Table(table) => from_toml_table(table),
        DeValue::Boolean(true) => Value::True,
        _ => Value::Other,
    };
    Node { span: toml.span(), value }
}

fn from_toml_table(table: &DeTable<'_>) -> Value {
    let mut members: Vec<Member> = table
        .iter()
        .map(|(key, value)| Member { key: key.get_ref().to_string(), key_span: key.span(), node: from_toml(value) })
        .collect();
    members.sort_by_key(|member| member.key_span.start);
    Value::Table(members)
}
