//! One pass over a JSON cache, which classifies its members and copies the text without the erased ones.
//!
//! No list of members is kept, so memory does not grow with their number.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use serde_json::value::RawValue;

use super::super::{Doubt, Holdings, Subject, doubt_key};
use super::owner::{Member, Owners, common_folder};
use crate::domain::id::TenantId;
use crate::domain::text::{count, prefix};
use crate::wire::excerpt;
use crate::wire::json::Json;

/// The deepest level that is searched, since each level reads its text again. Below it, a member that mentions the
/// tenant is uncertain as a whole.
const MAX_DEPTH: usize = 16;
const MAX_PREVIEW_BYTES: usize = 120;
const MAX_LABEL_BYTES: usize = 200;
/// The most possible aliases that are offered. An index may link many opaque keys, such as document ids, to one tenant.
const MAX_REVEALED: usize = 20;
const MENTION: &str = "it names the tenant, but may be another owner's";
const NESTED: &str = "it is nested in an entry that may be another owner's";

pub struct Task<'a> {
    pub place: String,
    pub subject: &'a Subject,
    pub owners: Owners<'a>,
    pub container: &'a [String],
    /// The containers that other caches purge in the same file.
    pub other_containers: Vec<&'a [String]>,
    /// The file's name says that it is JSON Lines.
    pub has_lines_name: bool,
    pub is_erasing: bool,
}

#[derive(Default)]
pub struct Edit {
    pub holdings: Holdings,
    pub removed: u64,
    /// Empty unless the task is erasing.
    pub text: String,
}

/// One part of the path from the root to a member.
enum Step {
    Key(String),
    Element(usize),
    Line(usize),
}

struct Walk<'a> {
    task: &'a Task<'a>,
    text: &'a str,
    /// How much of the text has been copied or skipped.
    done: usize,
    path: Vec<Step>,
    /// How many members of known other tenants name the subject.
    mentions: u64,
    edit: Edit,
}

impl Task<'_> {
    pub fn run(&self, text: &str) -> anyhow::Result<Edit> {
        let body = text.trim_start_matches('\u{feff}');
        let documents = || serde_json::Deserializer::from_str(body).into_iter::<&RawValue>();
        let amount = documents().try_fold(0, |amount, it| it.map(|_| amount + 1)).context("it is not valid JSON")?;
        let mut documents = documents().flatten().map(|raw| Json::unchecked(raw.get().as_bytes())).peekable();
        // The memory server's file may hold a single line, and older versions call it `memory.json`.
        let is_record = |root: &Json<'_>| root.get("type").is_some() && !root.bytes().contains(&b'\n');
        let is_lines = amount != 1
            || self.container.is_empty() && (self.has_lines_name || documents.peek().is_some_and(is_record));

        let mut walk = Walk { task: self, text, done: 0, path: Vec::new(), mentions: 0, edit: Edit::default() };
        if is_lines {
            ensure!(self.container.is_empty() || amount == 0, "it is JSON Lines, so it takes no container");
            walk.lines(documents);
        } else if let Some(root) = documents.next() {
            let container = self
                .container
                .iter()
                .try_fold(root, |outer, key| outer.get(key).with_context(|| format!("it has no container {key:?}")))?;
            ensure!(container.is_object() || container.is_array(), "its container is neither an object nor an array");
            walk.members(root);
        }
        walk.skip(text.len()..text.len());
        if walk.mentions > 0 {
            let (amount, place) = (count(walk.mentions, "member"), &self.place);
            let sentence = format!("In {place}, the tenant is still named in {amount} of other tenants.");
            walk.edit.holdings.remains.push(sentence);
        }
        Ok(walk.edit)
    }
}

impl Walk<'_> {
    /// Leaves this span out of the copy. Spans must come in order.
    fn skip(&mut self, span: Range<usize>) {
        if self.task.is_erasing {
            self.edit.text.push_str(&self.text[self.done..span.start]);
            self.done = span.end;
        }
    }

    fn lines<'v>(&mut self, documents: impl Iterator<Item = Json<'v>>) {
        let (mut line, mut counted) = (1, 0);
        for value in documents {
            let span = value.span_in(self.text.as_bytes());
            line += memchr::memchr_iter(b'\n', &self.text.as_bytes()[counted..span.start]).count();
            counted = span.start;
            if self.task.owners.may_mention(value.bytes()) && self.visit(Step::Line(line), value, &|| None) {
                let rest = &self.text[span.end..];
                let after = rest.trim_start_matches([' ', '\t', '\r']).strip_prefix('\n').unwrap_or(rest);
                self.skip(span.start..self.text.len() - after.len());
            }
        }
    }

    fn members(&mut self, outer: Json<'_>) {
        let (text, folder) = (self.text, LazyCell::new(|| common_folder(outer)));
        let keyed = outer.members().map(|(key, value)| (Some(key), value));
        let (mut start, mut has_kept) = (outer.span_in(text.as_bytes()).start + 1, false);
        for (index, (key, value)) in keyed.chain(outer.elements().map(|value| (None, value))).enumerate() {
            // A member's span includes the comma before it. The first member that is kept must lose that comma.
            let span = start..value.span_in(text.as_bytes()).end;
            start = span.end;
            let comma = text[span.clone()].trim_start().strip_prefix(',').filter(|_| !has_kept);
            let own_start = comma.map_or(span.start, |rest| span.end - rest.len());
            self.skip(span.start..own_start);
            let step = || key.and_then(Json::text).map_or(Step::Element(index), |key| Step::Key(key.into_owned()));
            if self.task.owners.may_mention(text[span.clone()].as_bytes())
                && self.visit(step(), value, &|| folder.clone())
            {
                self.skip(own_start..span.end);
            } else {
                has_kept = true;
            }
        }
    }

    /// Returns whether the whole member is erased.
    fn visit(&mut self, step: Step, value: Json<'_>, files_folder: &dyn Fn() -> Option<PathBuf>) -> bool {
        let key = if let Step::Key(key) = &step { Some(key.clone()) } else { None };
        let is_entry = self.is_at(self.task.container);
        self.path.push(step);
        let goes = self.sort(Member { key: key.as_deref(), value }, is_entry, files_folder);
        self.path.pop();
        self.edit.removed += u64::from(goes);
        goes
    }

    /// Classifies a member, and returns whether it is erased. `is_entry` says that it lies directly in the container.
    fn sort(&mut self, member: Member<'_>, is_entry: bool, files_folder: &dyn Fn() -> Option<PathBuf>) -> bool {
        let Task { owners, container, other_containers, .. } = self.task;
        let depth = self.path.len();
        if container.get(..depth).is_some_and(|way| self.is_at(way)) {
            self.members(member.value);
            return false;
        }
        let is_nearer = |other: &[String]| other.len() > container.len() || !self.is_within(container);
        if other_containers.iter().any(|other| self.is_within(other) && is_nearer(other)) {
            return false;
        }
        match (owners.is_ours(member, files_folder), owners.other_owner(member)) {
            (true, Some(other)) => self.edit.holdings.contest(label(&self.path), other),
            (true, None) if is_entry => {
                self.edit.holdings.add(|| label(&self.path), member.value.bytes().len() as u64);
                self.reveal(member);
                return true;
            }
            (true, None) => return self.doubt(member, NESTED),
            (false, Some(_)) => self.mentions += u64::from(self.is_mentioned_below(member, depth)),
            (false, None) if depth >= MAX_DEPTH || self.is_mentioned(member) => return self.doubt(member, MENTION),
            (false, None) if member.value.is_object() || member.value.is_array() => self.members(member.value),
            (false, None) => {}
        }
        false
    }

    fn is_at(&self, keys: &[String]) -> bool {
        self.path.len() == keys.len() && self.is_within(keys)
    }

    fn is_within(&self, keys: &[String]) -> bool {
        self.path.len() >= keys.len()
            && self.path.iter().zip(keys).all(|(step, key)| matches!(step, Step::Key(own) if own == key))
    }

    /// Whether this member, and no smaller one inside it, is what names the subject. A record counts as a whole, since
    /// it would be broken without one of its fields.
    fn is_mentioned(&self, Member { key, value }: Member<'_>) -> bool {
        let owners = &self.task.owners;
        let in_text = |value: Json<'_>| value.text().is_some_and(|text| owners.is_mentioned_in(&text));
        let in_field = |(name, field): (Json<'_>, Json<'_>)| {
            name.text().is_some_and(|name| owners.is_id_field(&name, field))
                || key.is_none() && (in_text(field) || field.elements().any(in_text))
        };
        key.is_some_and(|key| owners.is_mentioned_in(key)) || in_text(value) || value.members().any(in_field)
    }

    fn is_mentioned_below(&self, member: Member<'_>, depth: usize) -> bool {
        let keyed = member.value.members().map(|(key, value)| (key.text(), value));
        let mut inner = keyed.chain(member.value.elements().map(|value| (None, value)));
        depth >= MAX_DEPTH
            || self.is_mentioned(member)
            || inner.any(|(key, value)| self.is_mentioned_below(Member { key: key.as_deref(), value }, depth + 1))
    }

    /// Lists a member as uncertain. When erasing, returns whether the operator included it.
    fn doubt(&mut self, member: Member<'_>, reason: &str) -> bool {
        // The key leaves out positions, since they shift as other members are erased.
        let keys = self.path.iter().filter_map(|step| if let Step::Key(key) = step { Some(key) } else { None });
        let place = format!("{}{:?}", self.task.place, keys.collect::<Vec<_>>());
        let key = doubt_key(&place, member.value.bytes());
        if self.task.is_erasing {
            return self.task.subject.takes(key);
        }
        if let Some(listed) = self.edit.holdings.doubt(Doubt { key, entry: label(&self.path), reason: reason.into() }) {
            let content = &self.text[member.value.span_in(self.text.as_bytes())];
            let words = excerpt::of_text(content).split_whitespace().collect::<Vec<_>>().join(" ");
            listed.preview = Some(prefix(&words, MAX_PREVIEW_BYTES).to_owned());
        }
        false
    }

    /// Notes a key or value that may be another id of the subject. A UUID may be, and a word such as `default` is not.
    fn reveal(&mut self, member: Member<'_>) {
        let may_be_id = |text: &Cow<'_, str>| {
            text.len() >= 8 && text.contains(|c: char| c.is_ascii_digit()) && !text.contains(['.', ' '])
        };
        let texts = member.key.map(Cow::Borrowed).into_iter().chain(member.value.text());
        let new = texts.filter(may_be_id).filter(|text| !self.task.owners.is_mentioned_in(text));
        let revealed = &mut self.edit.holdings.revealed;
        if revealed.len() < MAX_REVEALED && member.value.escaped().is_some() {
            revealed.extend(new.filter_map(|text| text.parse::<TenantId>().ok()));
        }
    }
}

/// Such as `tenants.acme`, `[3]` or `line 7`.
fn label(path: &[Step]) -> String {
    let words = |step: &Step| match step {
        Step::Key(key) => format!(".{}", prefix(key, MAX_LABEL_BYTES)),
        Step::Element(index) => format!("[{index}]"),
        Step::Line(line) => format!("line {line}"),
    };
    let label: String = path.iter().map(words).collect();
    label.strip_prefix('.').unwrap_or(&label).to_owned()
}
