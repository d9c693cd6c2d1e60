//! The files and tool calls of an earlier attempt, which its retry must not repeat.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use walkdir::os::unix::MetadataExt;

use walkdir::WalkDir;

use crate::domain::state::session::Session;
use crate::domain::text::{prefix, printable};
use crate::domain::view::writes::Write;
use crate::history::writes;
use crate::store::launch::Attempt;
use crate::store::{SessionDir, clock};

/// Folders that are not listed. Tools write thousands of files there, and a retry does not need to know of them.
const SKIPPED_FOLDERS: [&str; 6] = [".git", "node_modules", "__pycache__", ".venv", ".cache", ".npm"];
const MAX_SCAN: Duration = Duration::from_secs(3);
const MAX_ARGUMENT_BYTES: usize = 200;

/// What an attempt changed. Each entry is one printable line.
#[derive(Debug, Default)]
pub struct PriorWork {
    /// The changed files, relative to the working directory. They are found by their times, so another program's
    /// changes are listed too.
    pub files: Vec<String>,
    is_scan_complete: bool,
    /// Tool calls that were forwarded and are not known to be read-only, in order.
    pub writes: Vec<String>,
    has_journal: bool,
}

impl PriorWork {
    pub fn of(dir: &SessionDir, session: &Session) -> PriorWork {
        let writes = writes::of(dir, None).unwrap_or_default().iter().map(describe).collect();
        let mut work = PriorWork { writes, has_journal: dir.exists(), ..PriorWork::default() };
        let launch = Attempt::of(dir, session.opening.tenant.as_ref()).load();
        let opened = session.opened_at.map(|at| UNIX_EPOCH + Duration::from_millis(at.0.unsigned_abs()));
        if let (Some(directory), Some(start)) = (&session.opening.directory, launch.ok().map(|it| it.at).or(opened)) {
            let ended_at = session.ended.as_ref().map(|(at, _)| *at);
            let is_recent = |time: SystemTime| time >= start && ended_at.is_none_or(|end| clock::time_of(time) <= end);
            work.scan(directory, dir.state.path(), is_recent);
        }
        work
    }

    /// Each list with its heading.
    pub fn lists(&self) -> [(String, &[String]); 2] {
        let ending = |list: &[String], is_complete| match (list.is_empty(), is_complete) {
            (true, true) => ": none",
            (true, false) => ": not known",
            (false, true) => ":",
            (false, false) => " (the list may be incomplete):",
        };
        let files = ending(&self.files, self.is_scan_complete);
        [
            (format!("Files created or changed during the first attempt{files}"), &self.files),
            (format!("Writes that it made through tools{}", ending(&self.writes, self.has_journal)), &self.writes),
        ]
    }

    fn scan(&mut self, directory: &Path, state_dir: &Path, is_recent: impl Fn(SystemTime) -> bool) {
        let start = Instant::now();
        let walk = WalkDir::new(directory).into_iter().filter_entry(|entry| {
            entry.depth() == 0
                || entry.path() != state_dir && !SKIPPED_FOLDERS.iter().any(|folder| entry.file_name() == *folder)
        });
        self.is_scan_complete = true;
        for entry in walk {
            let Ok((metadata, entry)) = entry.and_then(|entry| Ok((entry.metadata()?, entry))) else {
                self.is_scan_complete = false;
                continue;
            };
            // A copy, a move or an unpacked archive keeps an old modification time, but not an old change time.
            let changed = UNIX_EPOCH + Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
            if !metadata.is_dir() && (is_recent(changed) || metadata.modified().is_ok_and(&is_recent)) {
                let path = entry.path().strip_prefix(directory).unwrap_or(entry.path());
                self.files.push(printable(&path.to_string_lossy()).into_owned());
            }
            if start.elapsed() > MAX_SCAN {
                self.is_scan_complete = false;
                break;
            }
        }
        self.files.sort();
    }
}

fn describe(write: &Write) -> String {
    let arguments = printable(prefix(write.arguments.as_deref().unwrap_or_default(), MAX_ARGUMENT_BYTES));
    format!("{} {arguments} ({})", write.tool, write.result())
}
