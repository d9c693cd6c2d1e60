//! Finds the hosts among the agent's processes, and imports their transcripts into the session.

use std::time::{Duration, Instant};

use super::cost_watch::CostWatch;
use crate::domain::event::{Event, Link};
use crate::domain::id::ProcessId;
use crate::host::{self, Outlook};
use crate::process::{self, Process, Tree};
use crate::recorder::{Recorder, TranscriptImporter};
use crate::store::{SessionDir, clock};

/// Reading every process is costly, so the interval between scans grows to this as the run gets older.
const MAX_SCAN_INTERVAL: Duration = Duration::from_secs(2);
/// How long a shell that the agent has left may take to become the program that it starts.
const START_TIME: Duration = Duration::from_secs(1);

/// What an agent has left running.
pub enum Left {
    /// A host at work on its task, with its title and its ancestor that is our child.
    Task(&'static str, ProcessId),
    /// A host's service, which took over the work, in words.
    Service(String),
    /// A shell that may be about to start a host.
    Starting,
}

pub struct HostScanner {
    started: Instant,
    scanned: Option<Instant>,
    hosts: Vec<Process>,
    importer: TranscriptImporter,
    pub cost_watch: CostWatch,
}

impl HostScanner {
    pub fn new(cost_watch: CostWatch) -> HostScanner {
        HostScanner {
            started: Instant::now(),
            scanned: None,
            hosts: Vec::new(),
            importer: TranscriptImporter::default(),
            cost_watch,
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

    /// What the agent, which has exited, has left running of its hosts.
    pub fn left(&mut self, recorder: &Recorder) -> Option<Left> {
        if process::descendants().is_empty() {
            return None;
        }
        let members = self.scan(recorder);
        let hosts = || members.iter().filter(|it| host::of_process(it).is_some());
        let task = hosts().find_map(|process| {
            let (host, _) = Outlook::of_process(process).filter(|(_, outlook)| outlook.is_one_task)?;
            let mut line = std::iter::once(process.clone()).chain(process::ancestors_of(process));
            Some(Left::Task(host.title(), line.find(|it| it.parent == std::process::id())?.id))
        });
        let service = || hosts().find_map(|process| Outlook::of_process(process)?.1.hands_over).map(Left::Service);
        let is_starting = |process: &Process| {
            // A process has no arguments while it replaces its program.
            let program = process::arguments(process.id.pid).into_iter().next();
            clock::now().since(process::started_at(process.id)) < START_TIME
                && program.is_none_or(|path| process::is_launcher(path.rsplit('/').next().unwrap_or_default()))
        };
        task.or_else(service).or_else(|| members.iter().any(is_starting).then_some(Left::Starting))
    }

    /// Finds the hosts. Returns all the processes of this session.
    fn scan(&mut self, recorder: &Recorder) -> Vec<Process> {
        let mut members = Tree::below_us().members;
        // A run inside this one has its own session, and so have the hosts below it.
        let mut nested: Vec<u32> = Vec::new();
        members.retain(|member| {
            let is_nested = nested.contains(&member.parent)
                || SessionDir::supervised_by(member, Some(&recorder.context.state)).is_some();
            nested.extend(is_nested.then_some(member.id.pid));
            !is_nested
        });
        let hosts: Vec<Process> = members.iter().filter(|it| host::of_process(it).is_some()).cloned().collect();
        for new in hosts.iter().filter(|host| self.hosts.iter().all(|known| known.id != host.id)) {
            self.cost_watch.notice(recorder, new);
        }
        // A host that has just exited is kept, since its last conversation may not be linked yet.
        if !hosts.is_empty() {
            self.hosts = hosts;
        }
        members
    }
}
