//! Appends an item to a JSON list or object and removes it again, so that every byte comes back.
//!
//! No record says which containers `install` created. Instead, an item that goes into a container that was there but
//! empty gets a space before its line ending. Without that mark, a container is removed with its last item.

use std::ops::Range;

use crate::host::config::splice::{self, Splice};
use crate::host::config::syntax::{Node, Value};

/// A file's text, with its line ending and its step of indentation.
pub struct Layout<'a> {
    text: &'a str,
    newline: &'static str,
    step: &'a str,
}

/// The item at `index` of a container. The root has depth 0.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub container: &'a Node,
    pub index: usize,
    pub depth: usize,
}

impl<'a> Layout<'a> {
    pub fn of(text: &'a str, root: &Node) -> Layout<'a> {
        let lead = root.members().first().and_then(|first| text[..first.key_span.start].rsplit_once('\n'));
        let step = lead.map(|(_, lead)| lead).filter(|lead| !lead.is_empty() && is_blank(lead));
        Layout { text, newline: if text.contains("\r\n") { "\r\n" } else { "\n" }, step: step.unwrap_or("  ") }
    }

    fn line(&self, depth: usize) -> String {
        format!("{}{}", self.newline, self.step.repeat(depth))
    }

    fn mark(&self, depth: usize) -> String {
        format!(" {}", self.line(depth))
    }

    /// A new container with one item.
    pub fn enclose(&self, [open, close]: [char; 2], item: &str, depth: usize) -> String {
        format!("{open}{}{item}{}{close}", self.line(depth + 1), self.line(depth))
    }

    /// The text with a root object, for a file that has none or does not exist.
    pub fn with_root(&self, item: &str, exists: bool) -> String {
        let ending = if exists { self.mark(0) } else { self.line(0) };
        format!("{}{ending}{}", self.enclose(['{', '}'], item, 0), self.text)
    }

    /// The text with `item` last in the container.
    pub fn append(&self, container: &Node, depth: usize, item: &str) -> String {
        let line = self.line(depth + 1);
        let insertion = match spans(container).last() {
            Some(last) => Splice::insert(last.end, format!(",{line}{item}")),
            None => Splice::insert(container.span.start + 1, format!("{line}{item}{}", self.mark(depth))),
        };
        splice::apply(self.text, vec![insertion])
    }

    /// The text without an item, or `None` if its container must go with it. Comments stay.
    pub fn remove(&self, Position { container, index, depth }: Position<'_>) -> Option<String> {
        let (items, inside) = (spans(container), container.span.start + 1..container.span.end - 1);
        let item = items[index].clone();
        let before = index.checked_sub(1).map(|previous| items[previous].end..item.start);
        let after = items.get(index + 1).map(|next| item.end..next.start);
        let is_comma = |gap: &Range<usize>| self.text[gap.clone()].trim() == ",";
        let cuts = match (before, after) {
            (Some(gap), _) if is_comma(&gap) => vec![Splice::remove(gap.start..item.end)],
            (_, Some(gap)) if is_comma(&gap) => vec![Splice::remove(item.start..gap.end)],
            (_, Some(gap)) | (Some(gap), None) => {
                self.comma_in(gap).into_iter().chain([Splice::remove(item)]).collect()
            }
            (None, None) => {
                let (lead, rest, mark) =
                    (&self.text[inside.start..item.start], &self.text[item.end..inside.end], self.mark(depth));
                match (is_blank(lead), rest.starts_with(&mark), is_blank(rest)) {
                    (true, true, _) => vec![Splice::remove(inside.start..item.end + mark.len())],
                    (true, false, true) => return None,
                    _ => vec![Splice::remove(item)],
                }
            }
        };
        Some(splice::apply(self.text, cuts))
    }

    /// The text without the root's last item, or `None` if the file must go with it.
    pub fn without_root(&self, root: &Node) -> Option<String> {
        let (before, after) = (&self.text[..root.span.start], &self.text[root.span.end..]);
        match after.strip_prefix(&self.mark(0)) {
            Some(original) if before.is_empty() => Some(original.to_owned()),
            _ => (!is_blank(before) || !is_blank(after)).then(|| format!("{before}{{}}{after}")),
        }
    }

    /// The removal of the comma between two items, where comments may hold commas too.
    fn comma_in(&self, gap: Range<usize>) -> Option<Splice> {
        let mut rest = self.text[gap.clone()].trim_start();
        while !rest.starts_with(',') {
            rest = rest.get(2..)?.split_once(if rest.starts_with("//") { "\n" } else { "*/" })?.1.trim_start();
        }
        let at = gap.end - rest.len();
        Some(Splice::remove(at..at + 1))
    }
}

fn spans(container: &Node) -> Vec<Range<usize>> {
    match &container.value {
        Value::Table(members) => members.iter().map(|member| member.key_span.start..member.node.span.end).collect(),
        _ => container.elements().iter().map(|element| element.span.clone()).collect(),
    }
}

fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}
