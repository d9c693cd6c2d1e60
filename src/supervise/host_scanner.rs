//! Finds the hosts among the agent's processes, and imports their transcripts into the session.

use std::time::{Duration, Instant};

use crate::domain::event::{Event, Link};
use crate::host;
use crate::process::{Process, Tree};
use crate::recorder::{Recorder, TranscriptImporter};
use crate::store::SessionDir;

/// Reading every process is costly, so the interval between scans grows to this as the run gets older.
const MAX_SCAN_INTERVAL: Duration = Duration::from_secs(2);

pub struct HostScanner {
    started: Instant,
    scanned: Option<Instant>,
    hosts: Vec<Process>,
    importer: TranscriptImporter,
}

impl HostScanner {
    pub fn new() -> HostScanner {
        HostScanner {
            started: Instant::now(),
            scanned: None,
            hosts: Vec::new(),
            importer: TranscriptImporter::default(),
        }
    }

    pub fn tick(&mut self, recorder: &Recorder) {
        if self.scanned.is_none_or(|at| at.elapsed() >= (self.started.elapsed() / 4).min(MAX_SCAN_INTERVAL)) {
            self.scanned = Some(Instant::now());
            self.scan(recorder);
        }
        let (directory, opened_at) = recorder.read(|session| (session.opening.directory.clone(), session.opened_at));
        for link in self.hosts.iter().filter_map(|host| host::identify(host, directory.as_deref())) {
            recorder.record_if_news(Event::Linked(Link { since: opened_at.unwrap_or(link.since), ..link }));
        }
        self.importer.copy(recorder);
    }

    /// Call it before the last tick.
    pub fn end_backoff(&mut self) {
        self.importer.end_backoff();
    }

    fn scan(&mut self, recorder: &Recorder) {
        let mut members = Tree::below_us().members;
        // A run inside this one has its own session, and so have the hosts below it.
        let mut nested: Vec<u32> = Vec::new();
        members.retain(|member| {
            let is_nested = nested.contains(&member.parent)
                || SessionDir::supervised_by(member, Some(&recorder.context.state)).is_some();
            nested.extend(is_nested.then_some(member.id.pid));
            !is_nested
        });
        // A host that has just exited is kept, since its last conversation may not be linked yet.
        members.retain(|member| host::of_process(member).is_some());
        if !members.is_empty() {
            self.hosts = members;
        }
    }
}
