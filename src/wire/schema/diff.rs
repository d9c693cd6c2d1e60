//! The differences between two JSON Schemas, field by field.
//!
//! An input breaks its callers when it accepts less, and an output when it promises less. Only a `$ref` into the
//! same schema is followed.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::Value;

use super::Tool;
use crate::domain::event::contract::{Change, Impact};
use crate::domain::id::Name;
use crate::domain::text::{prefix, printable};
use crate::wire::redact::redact;

const MAX_DEPTH: usize = 32;
/// A limit on the steps of one comparison, since references can make a small schema stand for a vast one.
const MAX_STEPS: usize = 20_000;
/// A limit on the bytes copied, since each alternative gets a copy of the keywords beside it.
const MAX_COPIED_BYTES: usize = 1 << 20;

const LOWER_BOUNDS: [&str; 5] = ["minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"];
const UPPER_BOUNDS: [&str; 5] = ["maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"];
/// Keywords whose values cannot be ranked, so that any change counts as breaking.
const CONSTRAINTS: [&str; 16] = [
    "format",
    "pattern",
    "const",
    "multipleOf",
    "uniqueItems",
    "contentEncoding",
    "$ref",
    "not",
    "if",
    "then",
    "else",
    "contains",
    "propertyNames",
    "patternProperties",
    "dependentRequired",
    "dependentSchemas",
];

pub fn tools(name: &Name, old: &Tool, new: &Tool) -> Vec<Change> {
    let mut changes = Vec::new();
    for (field, old_root, new_root) in [("input", &old.input, &new.input), ("output", &old.output, &new.output)] {
        let is_input = field == "input";
        let mut walk = Walk { tool: name, is_input, old_root, new_root, steps: 0, path: Vec::new(), changes };
        match (old_root, new_root) {
            _ if old_root == new_root => {}
            (Value::Null, _) if !is_input => walk.report(Impact::Additive, field, "a schema was added"),
            (_, Value::Null) if !is_input => walk.report(Impact::Breaking, field, "its schema was removed"),
            _ => walk.compare(field, old_root, new_root),
        }
        changes = walk.changes;
    }
    let whole = |impact, what| Change { impact, tool: name.clone(), field: String::new(), what, is_membership: false };
    if old.description != new.description {
        changes.push(whole(Impact::Description, reworded(&old.description, &new.description)));
    }
    if old.read_only != new.read_only {
        changes.push(whole(Impact::Description, format!("readOnlyHint is now {}", new.read_only)));
    }
    changes
}

struct Walk<'a> {
    tool: &'a Name,
    is_input: bool,
    old_root: &'a Value,
    new_root: &'a Value,
    steps: usize,
    /// The references followed at each level above, kept to detect a recursive schema.
    path: Vec<[Value; 2]>,
    changes: Vec<Change>,
}

impl Walk<'_> {
    fn report(&mut self, impact: Impact, field: &str, what: impl AsRef<str>) {
        let [field, what] = [prefix(field, 200), what.as_ref()].map(|text| printable(text).into_owned());
        self.changes.push(Change { impact, tool: self.tool.clone(), field, what, is_membership: false });
    }

    /// The impact of a schema that now allows fewer values (`is_narrower`), or else more.
    fn impact(&self, is_narrower: bool) -> Impact {
        breaking_if(is_narrower == self.is_input)
    }

    fn compare(&mut self, field: &str, old: &Value, new: &Value) {
        let references = [old["$ref"].clone(), new["$ref"].clone()];
        if references.iter().any(Value::is_string) && self.path.contains(&references) {
            return;
        }
        self.steps += 1;
        if self.path.len() >= MAX_DEPTH || self.steps > MAX_STEPS {
            return self.give_up(field, old != new);
        }
        let (old, new) = (resolve(old, self.old_root), resolve(new, self.new_root));
        if copied_bytes(&old).max(copied_bytes(&new)) > MAX_COPIED_BYTES {
            return self.give_up(field, old != new);
        }
        self.path.push(references);
        match (alternatives(&old), alternatives(&new)) {
            (None, None) => self.compare_plain(field, &old, &new),
            (before, after) => {
                let (before, after) =
                    (before.unwrap_or_else(|| vec![old.into_owned()]), after.unwrap_or_else(|| vec![new.into_owned()]));
                self.compare_alternatives(field, &before, &after);
            }
        }
        self.path.pop();
    }

    fn give_up(&mut self, field: &str, differs: bool) {
        if differs {
            self.report(Impact::Breaking, field, "changed, past the depth or size that is compared");
        }
    }

    /// Pairs each old alternative with the new one of its type that differs least.
    fn compare_alternatives(&mut self, field: &str, old: &[Value], new: &[Value]) {
        let mut unpaired: BTreeSet<usize> = (0..new.len()).collect();
        if old.len().saturating_mul(new.len()) > MAX_STEPS {
            return self.give_up(field, old != new);
        }
        for before in old {
            let kinds = types(&resolve(before, self.old_root));
            let mut trials = Vec::new();
            let twin = new.iter().position(|after| after == before);
            for (index, after) in new.iter().enumerate().filter(|(index, _)| twin.is_none_or(|twin| twin == *index)) {
                let others = types(&resolve(after, self.new_root));
                if twin.is_some() || kinds.is_empty() || kinds.iter().any(|kind| allows(&others, kind)) {
                    let start = self.changes.len();
                    self.compare(field, before, after);
                    trials.push((index, self.changes.split_off(start)));
                }
            }
            let breaks = |changes: &[Change]| changes.iter().filter(|change| change.is_breaking()).count();
            match trials.into_iter().min_by_key(|(_, changes)| (breaks(changes), changes.len())) {
                Some((index, changes)) => {
                    unpaired.remove(&index);
                    self.changes.extend(changes);
                }
                None => self.report(self.impact(true), field, format!("can no longer be {}", type_words(&kinds))),
            }
        }
        for index in unpaired {
            let kinds = types(&resolve(&new[index], self.new_root));
            self.report(self.impact(false), field, format!("has a new alternative: {}", type_words(&kinds)));
        }
    }

    fn compare_plain(&mut self, field: &str, old: &Value, new: &Value) {
        if (old == false) != (new == false) {
            let what = if new == false { "is no longer allowed" } else { "is now allowed" };
            return self.report(breaking_if(new == false && self.is_input), field, what);
        }
        let (before, after) = (types(old), types(new));
        // The keywords beside a list of types say nothing of its null.
        if before == ["null"] && after == ["null"] {
            return;
        }
        if before != after {
            let (needed, offered) = if self.is_input { (&before, &after) } else { (&after, &before) };
            let fits = offered.is_empty() || !needed.is_empty() && needed.iter().all(|kind| allows(offered, kind));
            self.report(
                breaking_if(!fits),
                field,
                format!("type {} became {}", type_words(&before), type_words(&after)),
            );
        }
        self.compare_keywords(field, old, new);
        self.compare_enum(field, &old["enum"], &new["enum"]);
        self.compare_properties(field, old, new);
        for (keyword, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
            let (is_absent, is_tuple) = (old[keyword].is_null() && new[keyword].is_null(), old[keyword].is_array());
            if !is_absent && !is_tuple {
                self.compare(&format!("{field}{suffix}"), &old[keyword], &new[keyword]);
            }
        }
        for keyword in
            ["allOf", "prefixItems", "items"].into_iter().filter(|key| *key != "items" || old[key].is_array())
        {
            let (before, after) = (list(&old[keyword]), list(&new[keyword]));
            match before.len() == after.len() {
                true => {
                    for (before, after) in before.iter().zip(after) {
                        self.compare(field, before, after);
                    }
                }
                false => self.report(Impact::Breaking, field, transition(keyword, &old[keyword], &new[keyword])),
            }
        }
    }

    fn compare_keywords(&mut self, field: &str, old: &Value, new: &Value) {
        let keywords = CONSTRAINTS.iter().chain(&LOWER_BOUNDS).chain(&UPPER_BOUNDS).chain(&["default"]);
        for keyword in keywords.filter(|keyword| old[keyword] != new[keyword]) {
            let (before, after) = (&old[keyword], &new[keyword]);
            let is_bound = LOWER_BOUNDS.contains(keyword) || UPPER_BOUNDS.contains(keyword);
            let impact = match (before.as_f64(), after.as_f64()) {
                _ if *keyword == "default" || is_bound && !self.is_input => Impact::Additive,
                _ if before.is_null() || after.is_null() => self.impact(before.is_null()),
                (Some(before), Some(after)) if is_bound => {
                    self.impact((after > before) == LOWER_BOUNDS.contains(keyword))
                }
                _ => Impact::Breaking,
            };
            self.report(impact, field, transition(keyword, before, after));
        }
        let [before, after] = [old, new].map(|schema| schema["description"].as_str().unwrap_or_default());
        if before != after {
            self.report(Impact::Description, field, reworded(before, after));
        }
    }

    fn compare_enum(&mut self, field: &str, old: &Value, new: &Value) {
        if old.is_null() != new.is_null() {
            return self.report(self.impact(old.is_null()), field, transition("enum", old, new));
        }
        let [before, after] =
            [old, new].map(|values| list(values).iter().map(Value::to_string).collect::<BTreeSet<_>>());
        for (verb, from, without) in [("lost", &before, &after), ("gained", &after, &before)] {
            let values: Vec<&str> = from.difference(without).map(String::as_str).collect();
            if !values.is_empty() {
                let impact = breaking_if(verb == "lost" && self.is_input);
                self.report(impact, field, format!("enum {verb} {}", shortened(&values.join(", "), 120)));
                if let Some(change) = self.changes.last_mut() {
                    change.is_membership = true;
                }
            }
        }
    }

    fn compare_properties(&mut self, field: &str, old: &Value, new: &Value) {
        let [was_required, is_required] = [old, new]
            .map(|schema| list(&schema["required"]).iter().filter_map(Value::as_str).collect::<BTreeSet<_>>());
        let [before, after] = [(old, &was_required), (new, &is_required)].map(|(schema, required)| {
            let declared = schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
            declared.chain(required.iter().copied()).collect::<BTreeSet<_>>()
        });
        let [removed, added] = [before.difference(&after), after.difference(&before)].map(Vec::from_iter);
        for name in &removed {
            let what = match (&removed[..], &added[..]) {
                ([_], [successor]) => format!("was removed, perhaps renamed to {}", shortened(successor, 60)),
                _ => "was removed".to_owned(),
            };
            self.report(Impact::Breaking, &format!("{field}.{name}"), what);
        }
        for name in added {
            let must_be_sent = self.is_input && is_required.contains(name);
            let what = if must_be_sent { "is new and required" } else { "is new" };
            self.report(breaking_if(must_be_sent), &format!("{field}.{name}"), what);
        }
        for name in before.intersection(&after) {
            let (field, is_required) = (format!("{field}.{name}"), is_required.contains(name));
            if was_required.contains(name) != is_required {
                self.report(
                    self.impact(is_required),
                    &field,
                    if is_required { "is now required" } else { "is now optional" },
                );
            }
            self.compare(&field, &old["properties"][name], &new["properties"][name]);
        }
    }
}

fn breaking_if(breaks: bool) -> Impact {
    if breaks { Impact::Breaking } else { Impact::Additive }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn beside<'a>(schema: &'a Value, keyword: &'a str) -> impl Iterator<Item = (&'a String, &'a Value)> {
    schema
        .as_object()
        .into_iter()
        .flatten()
        .filter(move |(key, _)| ![keyword, "$defs", "definitions"].contains(&key.as_str()))
}

/// `inner`, with the keywords that stand beside `keyword` in `outer`.
fn merged(outer: &Value, keyword: &str, inner: &Value) -> Value {
    let mut whole = inner.as_object().cloned().unwrap_or_default();
    for (key, value) in beside(outer, keyword) {
        match (whole.get_mut(key), value) {
            (Some(Value::Array(own)), Value::Array(more)) if key == "required" => own.extend(more.clone()),
            (Some(Value::Object(own)), Value::Object(more)) if key == "properties" => {
                for (name, schema) in more {
                    own.entry(name).or_insert_with(|| schema.clone());
                }
            }
            _ => _ = whole.insert(key.clone(), value.clone()),
        }
    }
    whole.into()
}

fn resolve<'a>(schema: &'a Value, root: &Value) -> Cow<'a, Value> {
    let mut schema = Cow::Borrowed(schema);
    for _ in 0..MAX_DEPTH {
        let target = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
        let Some(target) = target else { break };
        schema = Cow::Owned(merged(&schema, "$ref", target));
    }
    schema
}

/// The keyword that lists alternatives, if one does.
fn fork(schema: &Value) -> Option<&'static str> {
    ["anyOf", "oneOf", "type"].into_iter().find(|keyword| schema[keyword].is_array())
}

fn alternatives(schema: &Value) -> Option<Vec<Value>> {
    let keyword = fork(schema)?;
    let alternative = |inner: &Value| match keyword {
        "type" => merged(schema, keyword, &serde_json::json!({"type": inner})),
        _ => merged(schema, keyword, inner),
    };
    Some(list(&schema[keyword]).iter().map(alternative).collect())
}

/// How many bytes [`alternatives`] would copy.
fn copied_bytes(schema: &Value) -> usize {
    fork(schema).map_or(0, |keyword| {
        let bytes: usize = beside(schema, keyword).map(|(key, value)| key.len() + value.to_string().len()).sum();
        bytes.saturating_mul(list(&schema[keyword]).len())
    })
}

/// The types that a schema allows. Empty when it allows any.
fn types(schema: &Value) -> Vec<String> {
    let kinds = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    kinds.iter().filter_map(Value::as_str).map(|kind| shortened(kind, 20)).collect()
}

fn allows(kinds: &[String], kind: &str) -> bool {
    kinds.is_empty() || kinds.iter().any(|allowed| allowed == kind || allowed == "number" && kind == "integer")
}

fn type_words(kinds: &[String]) -> String {
    if kinds.is_empty() { "any".to_owned() } else { shortened(&kinds.join(" or "), 80) }
}

fn transition(keyword: &str, old: &Value, new: &Value) -> String {
    let [before, after] = [old, new].map(|value| shortened(&value.to_string(), 80));
    match (old, new) {
        (Value::Null, _) => format!("{keyword} {after} was added"),
        (_, Value::Null) => format!("{keyword} {before} was dropped"),
        _ => format!("{keyword} {before} became {after}"),
    }
}

/// Describes a changed text from shortly before the first difference, so that a sentence added to a long text shows.
fn reworded(old: &str, new: &str) -> String {
    let (old, new) = (&*redact(old), &*redact(new));
    let common = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
    let start = old.floor_char_boundary(if common > 60 { common - 30 } else { 0 });
    let lead = if start > 0 { "..." } else { "" };
    let [old, new] = [old, new].map(|text| shortened(&text[start..], 400));
    format!("\"{lead}{old}\" became \"{lead}{new}\"")
}

/// Redacts and shortens text. A change goes into journals, incidents and pages, and a default or an example may be a
/// real key.
fn shortened(text: &str, max_bytes: usize) -> String {
    let text = &*redact(text);
    format!("{}{}", printable(prefix(text, max_bytes)), if text.len() > max_bytes { "..." } else { "" })
}
