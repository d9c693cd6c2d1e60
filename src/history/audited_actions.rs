//! Follows the end of the audit log, and joins each intent with its outcome.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use crate::domain::text::count;
use crate::domain::view::audit::AuditedAction;
use crate::store::audit::{Entry, MAX_ENTRY_BYTES, Phase};
use crate::store::lines::Cursor;

const MAX_AUDITED_ACTIONS: usize = 5_000;

#[derive(Default)]
pub struct AuditedActions {
    /// The latest actions, oldest first.
    pub all: Arc<Vec<AuditedAction>>,
    pub problem: Option<String>,
    inode: u64,
    cursor: Cursor,
    entries: u64,
    unreadable: u64,
}

impl AuditedActions {
    pub fn refresh(&mut self, log: &Path) {
        self.problem = match self.read(log) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                *self = AuditedActions::default();
                None
            }
            Err(error) => Some(format!("cannot read {}: {error}", log.display())),
            Ok(()) if self.unreadable == 0 => None,
            Ok(()) => Some(format!("cannot read {} of {}", count(self.unreadable, "line"), log.display())),
        };
    }

    fn read(&mut self, log: &Path) -> io::Result<()> {
        let file = File::open(log)?;
        let metadata = file.metadata()?;
        // The log has been rotated.
        if metadata.ino() != self.inode || metadata.len() < self.cursor.offset {
            *self = AuditedActions { inode: metadata.ino(), ..AuditedActions::default() };
        }
        self.cursor.read(&file, metadata.len(), MAX_ENTRY_BYTES, |line| {
            self.entries += 1;
            match line.map(serde_json::from_slice) {
                Some(Ok(entry)) => add(Arc::make_mut(&mut self.all), entry, self.entries),
                _ => self.unreadable += 1,
            }
        })
    }
}

fn add(audited_actions: &mut Vec<AuditedAction>, entry: Entry, number: u64) {
    let who = entry.who();
    let Entry { time, action, target, phase, machine, reason, detail, .. } = entry;
    let (intent, outcome) = match phase {
        Phase::Intent => (Some(detail), None),
        Phase::Done | Phase::Failed => (None, Some((phase == Phase::Done, detail))),
    };
    let is_its_intent = |audited: &&mut AuditedAction| {
        audited.outcome.is_none() && (&audited.who, &audited.action, &audited.target) == (&who, &action, &target)
    };
    match outcome.as_ref().and_then(|_| audited_actions.iter_mut().rev().find(is_its_intent)) {
        Some(begun) => begun.outcome = outcome,
        None => {
            audited_actions.push(AuditedAction { number, time, who, machine, action, target, reason, intent, outcome })
        }
    }
    if audited_actions.len() >= 2 * MAX_AUDITED_ACTIONS {
        audited_actions.drain(..MAX_AUDITED_ACTIONS);
    }
}
