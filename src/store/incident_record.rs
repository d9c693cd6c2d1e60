//! Changes to one of our incident files. People edit them too, so every other line is left as it is.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::{Context, clock, files};
use crate::domain::event::detection::Severity;
use crate::domain::text::printable;
use crate::domain::time::Time;
use crate::domain::view::paging::Signal;
use crate::wire::encoding;

pub const ROOT_CAUSE: &str = "Root cause";
pub const REMEDIATION: &str = "Remediation";
pub const TIMELINE: &str = "Timeline";

pub struct Record {
    path: PathBuf,
    /// The lines of the front matter, between the two `---`.
    front: Vec<String>,
    body: String,
}

impl Record {
    pub fn read(context: &Context, id: &str) -> io::Result<Record> {
        let path = super::incidents::path_of(context, id);
        let text = encoding::decode(&fs::read(&path)?);
        let parts = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
        let (front, body) =
            parts.ok_or_else(|| io::Error::other(format!("{} has lost its front matter", path.display())))?;
        Ok(Record { front: front.lines().map(str::to_owned).collect(), body: body.to_owned(), path })
    }

    /// Reads, changes and writes an incident file under a lock.
    pub fn update<T>(context: &Context, id: &str, change: impl FnOnce(&mut Record) -> T) -> io::Result<T> {
        let folder = File::open(context.incidents_dir())?;
        files::lock_briefly(&folder);
        Record::rewrite(context, id, change)
    }

    /// As `update`, but returns `None` at once if another process holds the lock.
    pub fn try_update<T>(context: &Context, id: &str, change: impl FnOnce(&mut Record) -> T) -> io::Result<Option<T>> {
        let folder = File::open(context.incidents_dir())?;
        folder.try_lock().ok().map(|()| Record::rewrite(context, id, change)).transpose()
    }

    fn rewrite<T>(context: &Context, id: &str, change: impl FnOnce(&mut Record) -> T) -> io::Result<T> {
        let mut record = Record::read(context, id)?;
        let result = change(&mut record);
        let permissions = record.path.metadata()?.permissions();
        files::replace(&record.path, format!("---\n{}\n---\n{}", record.front.join("\n"), record.body).as_bytes())?;
        fs::set_permissions(&record.path, permissions)?;
        Ok(result)
    }

    pub fn field(&self, key: &str) -> Option<String> {
        let value = self.front.iter().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?.trim();
        Some(serde_json::from_str(value).unwrap_or_else(|_| value.trim_matches('\'').to_owned()))
    }

    pub fn set(&mut self, key: &str, value: impl Into<serde_json::Value>) {
        let line = format!("{key}: {}", value.into());
        match self.front.iter_mut().find(|line| line.strip_prefix(key).is_some_and(|rest| rest.starts_with(':'))) {
            Some(known) => *known = line,
            None => self.front.push(line),
        }
    }

    pub fn status(&self) -> Signal {
        match self.field("status").unwrap_or_default().to_lowercase().as_str() {
            "acknowledged" => Signal::Acknowledge,
            status if crate::domain::view::incident::is_closed(status) => Signal::Resolve,
            _ => Signal::Trigger,
        }
    }

    /// A word that a person has put in its place counts as critical, so that it is never raised over their head.
    pub fn severity(&self) -> Severity {
        serde_json::from_value(self.field("severity").into()).unwrap_or(Severity::Critical)
    }

    /// Changes the title, in the front matter and in the heading.
    pub fn retitle(&mut self, title: &str) {
        let heading = format!("# {}\n", self.field("title").unwrap_or_default());
        self.body = self.body.replacen(&heading, &format!("# {}\n", printable(title)), 1);
        self.set("title", title);
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.body.contains(text)
    }

    pub fn time(&self, key: &str) -> Option<Time> {
        Time::parse_rfc3339(&self.field(key)?)
    }

    /// Marks the incident as resolved now. Returns how long it lasted.
    pub fn resolve(&mut self, who: &str) -> Duration {
        let now = clock::now();
        let took = now.since(self.time("time").unwrap_or(now));
        self.set("status", "resolved");
        self.set("resolved_at", now.rfc3339());
        self.set("resolved_by", who);
        self.set("recovery_seconds", took.as_secs());
        took
    }

    /// Adds one line to the timeline.
    pub fn log(&mut self, who: &str, what: &str) {
        self.add(TIMELINE, &format!("- {} {who}: {what}", clock::now().rfc3339()));
    }

    /// Adds one line at the end of a section, in place of its placeholder.
    pub fn add(&mut self, section: &str, line: &str) {
        let heading = format!("\n## {section}\n");
        if !self.body.contains(&heading) {
            self.body += &heading;
        }
        let start = self.body.find(&heading).map_or(0, |at| at + heading.len());
        let end = self.body[start..].find("\n## ").map_or(self.body.len(), |at| start + at);
        let kept = self.body[start..end].replace(super::incidents::NOT_YET_KNOWN, "");
        let separator = if kept.trim().is_empty() { "" } else { "\n" };
        // Outside text must not be able to start a section of its own.
        self.body.replace_range(
            start..end,
            &format!("\n{}{separator}{}\n", kept.trim(), printable(line).trim_start_matches(['#', ' '])),
        );
    }
}
