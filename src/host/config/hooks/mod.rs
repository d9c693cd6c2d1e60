//! Our entries in a host's file of hooks, and the edits that add, update and remove them.
//!
//! Every host lists its hooks as `{"hooks": {EVENT: [{"hooks": [HANDLER]}]}}`. Ours go last in each list and are updated
//! in place, since Codex trusts the user's own hooks by their position.

mod command;
mod layout;

#[cfg(test)]
mod tests;

use anyhow::{Context as _, ensure};
use serde_json::json;

pub use self::command::command;
use self::layout::{Layout, Position};
use super::server::Launch;
use super::splice::{self, Splice};
use super::syntax::{self, Node, Syntax, Value, quoted};

const UNSAFE_LAYOUT: &str = "its layout is one that mcpops cannot edit safely; edit it by hand";

/// A hook as a host's file lists it.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub event: String,
    pub command: String,
    /// In the host's unit, or 0 if the file gives none.
    pub timeout: u64,
}

impl Entry {
    /// The item of its event's list.
    pub fn group(&self) -> serde_json::Value {
        json!({"hooks": [{"type": "command", "command": self.command, "timeout": self.timeout}]})
    }

    fn handler_text(&self) -> String {
        format!(r#"{{"type": "command", "command": {}, "timeout": {}}}"#, quoted(&self.command), self.timeout)
    }
}

/// One of our hooks in a file.
#[derive(Clone, Debug)]
pub struct Installed {
    pub entry: Entry,
    pub launch: Launch,
    /// The index of its group in the event's list, and its own in the group.
    pub group: usize,
    pub handler: usize,
    /// The index of its event.
    member: usize,
}

/// What becomes of a file's hooks.
#[derive(Debug, Default)]
pub struct Rewrite {
    /// `None` if there is to be no file.
    pub text: Option<String>,
    /// An updated hook is in both lists.
    pub removed: Vec<Entry>,
    pub added: Vec<Entry>,
    /// A hook of the user's moves up in its list.
    pub moves_others: bool,
}

impl Rewrite {
    pub fn has_changes(&self) -> bool {
        !self.removed.is_empty() || !self.added.is_empty()
    }
}

pub fn installed(text: &str, host: &str) -> anyhow::Result<Vec<Installed>> {
    Ok(find(text, &syntax::parse(text, Syntax::Json)?, host))
}

fn find(text: &str, root: &Node, host: &str) -> Vec<Installed> {
    let mut found = Vec::new();
    for (member, event) in root.get("hooks").map(Node::members).unwrap_or_default().iter().enumerate() {
        for (group, node) in event.node.elements().iter().enumerate() {
            for (handler, node) in node.get("hooks").map(Node::elements).unwrap_or_default().iter().enumerate() {
                let Some(command) = node.get("command").and_then(Node::text) else { continue };
                let timeout = node.get("timeout").and_then(|timeout| text[timeout.span.clone()].parse().ok());
                let entry = Entry { event: event.key.clone(), command: command.into(), timeout: timeout.unwrap_or(0) };
                let launch = command::parse(command, host);
                found.extend(launch.map(|launch| Installed { entry, launch, group, handler, member }));
            }
        }
    }
    found
}

/// Makes `wanted` our only hooks in the text, which is `None` if the file does not exist.
pub fn rewrite(text: Option<&str>, host: &str, wanted: &[Entry]) -> anyhow::Result<Rewrite> {
    let mut rewrite = Rewrite { text: text.map(str::to_owned), ..Rewrite::default() };
    // Each round makes one edit and parses the result, so a text that we have broken is never returned.
    loop {
        let text = rewrite.text.as_deref().unwrap_or_default();
        let parsed = syntax::parse(text, Syntax::Json);
        let root = if rewrite.has_changes() { parsed.ok().context(UNSAFE_LAYOUT)? } else { parsed? };
        let (layout, ours) = (Layout::of(text, &root), find(text, &root, host));
        let first_of = |event: &str| ours.iter().position(|hook| hook.entry.event == event);
        let is_surplus = |(index, hook): &(usize, &Installed)| {
            first_of(&hook.entry.event) != Some(*index) || wanted.iter().all(|entry| entry.event != hook.entry.event)
        };
        // Additions come first, so that a file is never removed and made again.
        if let Some(entry) = wanted.iter().find(|entry| ours.iter().all(|hook| hook.entry != **entry)) {
            ensure!(!rewrite.added.contains(entry), UNSAFE_LAYOUT);
            let edited = match first_of(&entry.event).map(|index| &ours[index]) {
                Some(old) => {
                    let [handlers, ..] = positions(&root, old).context(UNSAFE_LAYOUT)?;
                    let handler = &handlers.container.elements()[handlers.index];
                    rewrite.removed.push(old.entry.clone());
                    splice::apply(text, vec![Splice::replace(handler, entry.handler_text())])
                }
                None => add(&layout, &root, entry, rewrite.text.is_some())?,
            };
            rewrite.text = Some(edited);
            rewrite.added.push(entry.clone());
        } else if let Some((_, hook)) = ours.iter().enumerate().rfind(is_surplus) {
            let positions = positions(&root, hook).context(UNSAFE_LAYOUT)?;
            let has_next = |at: Position<'_>| at.index + 1 < at.container.elements().len();
            let is_alone = positions[0].container.elements().len() == 1;
            rewrite.moves_others |= has_next(positions[usize::from(is_alone)]);
            let edited = positions.into_iter().skip(is_alone.into()).find_map(|position| layout.remove(position));
            rewrite.text = edited.or_else(|| layout.without_root(&root));
            rewrite.removed.insert(0, hook.entry.clone());
        } else {
            return Ok(rewrite);
        }
    }
}

/// Where a hook stands in each container around it, from its group out to the root.
fn positions<'a>(root: &'a Node, hook: &Installed) -> Option<[Position<'a>; 4]> {
    let index = root.members().iter().position(|member| member.key == "hooks")?;
    let events = &root.members()[index].node;
    let groups = &events.members().get(hook.member)?.node;
    let handlers = groups.elements().get(hook.group)?.get("hooks")?;
    Some([
        Position { container: handlers, index: hook.handler, depth: 4 },
        Position { container: groups, index: hook.group, depth: 2 },
        Position { container: events, index: hook.member, depth: 1 },
        Position { container: root, index, depth: 0 },
    ])
}

fn add(layout: &Layout<'_>, root: &Node, entry: &Entry, exists: bool) -> anyhow::Result<String> {
    let group = format!(r#"{{"hooks": [{}]}}"#, entry.handler_text());
    let event = format!("{}: {}", quoted(&entry.event), layout.enclose(['[', ']'], &group, 2));
    let Some(events) = root.get("hooks") else {
        let hooks = format!(r#""hooks": {}"#, layout.enclose(['{', '}'], &event, 1));
        return Ok(if root.span.is_empty() {
            layout.with_root(&hooks, exists)
        } else {
            layout.append(root, 0, &hooks)
        });
    };
    ensure!(matches!(events.value, Value::Table(_)), "its `hooks` is not an object; correct it");
    let Some(groups) = events.get(&entry.event) else { return Ok(layout.append(events, 1, &event)) };
    ensure!(matches!(groups.value, Value::List(_)), "its `hooks.{}` is not a list; correct it", entry.event);
    Ok(layout.append(groups, 2, &group))
}
