//! Tool lists in a canonical form, and the baseline that they are compared with.
//!
//! The form keeps only what rmcp's types also keep, so a pre-flight and a tap agree on it.

mod diff;
pub mod lint;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::Json;
use super::mcp;
use crate::domain::event::contract::{Change, Impact};
use crate::domain::id::{self, Fingerprint, Name};
use crate::domain::time::Time;

/// The most tools that are compared. A longer listing is only relayed.
pub const MAX_TOOLS: usize = 5_000;

pub type Tools = BTreeMap<Name, Tool>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tool {
    pub description: String,
    pub input: Value,
    pub output: Value,
    pub read_only: bool,
}

/// One page of a `tools/list` result. `None` when part of it cannot be read, as it would then look removed.
pub fn read_tools(result: Json<'_>) -> Option<Tools> {
    let read = |listed: mcp::Listed<'_>| {
        let [description, input, output] = listed.json.pick(["description", "inputSchema", "outputSchema"]);
        let schema = |json: Option<Json<'_>>| match json {
            Some(json) => serde_json::from_slice(json.bytes()).ok().map(canonical),
            None => Some(Value::Null),
        };
        let description = description.and_then(Json::text).unwrap_or_default().into_owned();
        let tool = Tool { description, input: schema(input)?, output: schema(output)?, read_only: listed.read_only };
        Some((id::name(&listed.name), tool))
    };
    result.get("tools").filter(|tools| tools.is_array())?;
    mcp::listed_tools(result).map(read).collect()
}

/// Sorts keys and the lists that are sets, and writes whole numbers one way. The parser has bounded the depth.
fn canonical(value: Value) -> Value {
    match value {
        Value::Object(members) => {
            let mut members: Vec<_> = members.into_iter().map(|(key, value)| (key, canonical(value))).collect();
            members.sort_by(|a, b| a.0.cmp(&b.0));
            for (key, value) in &mut members {
                if let ("required" | "enum" | "type" | "anyOf" | "oneOf" | "allOf", Value::Array(set)) = (&**key, value)
                {
                    set.sort_by_cached_key(Value::to_string);
                    set.dedup();
                }
            }
            members.into_iter().collect()
        }
        Value::Array(items) => items.into_iter().map(canonical).collect(),
        Value::Number(number) => match number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 9e15) {
            Some(whole) => (whole as i64).into(),
            None => number.into(),
        },
        other => other,
    }
}

/// What a client says that it can do, such as `roots` and `elicitation.url`. A server may offer tools by these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Capabilities(BTreeSet<Name>);

impl Capabilities {
    pub fn read(declared: Json<'_>) -> Capabilities {
        const MAX_NAMES: usize = 64;
        fn objects(json: Json<'_>) -> impl Iterator<Item = (String, Json<'_>)> {
            let members = json.members().filter(|(_, value)| value.is_object());
            members.filter_map(|(key, value)| Some((key.text_prefix(64)?.into_owned(), value)))
        }
        let names = objects(declared).flat_map(|(outer, value)| {
            std::iter::once(outer.clone()).chain(objects(value).map(move |(inner, _)| format!("{outer}.{inner}")))
        });
        Capabilities(names.take(MAX_NAMES).map(|name| id::name(&name)).collect())
    }
}

/// What one caller of one server has accepted, and what it saw last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    pub server: Name,
    /// Identifies the server, and is shared by the baselines that other credentials have of it. Absent in older files.
    pub source: Option<Fingerprint>,
    /// Absent until the first complete listing.
    pub accepted_at: Option<Time>,
    /// Every tool ever seen, so that one cannot vanish and come back changed as if it were new.
    known: Tools,
    /// The names of the tools in the accepted list.
    expected: BTreeSet<Name>,
    /// The capabilities that a client must declare to be sure of being offered the expected tools.
    expected_by: Capabilities,
    pub seen: Tools,
    pub seen_by: Capabilities,
}

impl Baseline {
    pub fn of(server: &Name) -> Baseline {
        Baseline { server: server.clone(), ..Baseline::default() }
    }

    /// Records a listing. The first one is accepted.
    pub fn observe(&mut self, tools: &Tools, client: &Capabilities, now: Time) {
        (self.seen, self.seen_by) = (tools.clone(), client.clone());
        if self.expected.iter().all(|name| tools.contains_key(name)) {
            self.expected_by.0.retain(|capability| client.0.contains(capability));
        }
        for (name, tool) in tools {
            if !self.known.contains_key(name) && self.known.len() < 2 * MAX_TOOLS {
                self.known.insert(name.clone(), tool.clone());
            }
        }
        if self.accepted_at.is_none() {
            self.accept(now);
        }
    }

    pub fn accept(&mut self, now: Time) {
        self.known.extend(self.seen.clone());
        self.expected = self.seen.keys().cloned().collect();
        self.expected_by = self.seen_by.clone();
        self.accepted_at = Some(now);
    }

    /// An id that differs from that of each earlier baseline.
    pub fn id(&self) -> Fingerprint {
        Fingerprint(self.accepted_at.unwrap_or_default().0.unsigned_abs())
    }

    /// The differences from the accepted tools, breaking ones first. Tools that `is_exempt` names are left out.
    pub fn compare(&self, tools: &Tools, client: &Capabilities, is_exempt: impl Fn(&str) -> bool) -> Vec<Change> {
        let whole = |tool: &Name, impact, what: &str| Change {
            impact,
            tool: tool.clone(),
            field: String::new(),
            what: what.to_owned(),
            is_membership: true,
        };
        let lacked: Vec<&str> = self.expected_by.0.difference(&client.0).map(Name::as_str).collect();
        let (impact, absence) = match lacked.is_empty() {
            true => (Impact::Breaking, "the tool was removed".to_owned()),
            false => (Impact::Additive, format!("it is gone, or offered only to clients with {}", lacked.join(", "))),
        };
        let removed = self.expected.iter().filter(|name| !tools.contains_key(*name));
        let added = tools.keys().filter(|name| !self.expected.contains(*name));
        let changed = tools.iter().filter_map(|(name, tool)| Some(diff::tools(name, self.known.get(name)?, tool)));
        let mut changes: Vec<Change> = removed
            .map(|name| whole(name, impact, &absence))
            .chain(added.map(|name| whole(name, Impact::Additive, "the tool is new")))
            .chain(changed.flatten())
            .filter(|change| !is_exempt(&change.tool))
            .collect();
        changes.sort();
        changes.dedup();
        changes
    }
}
