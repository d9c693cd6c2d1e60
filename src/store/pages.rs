//! The spool of pages: one file for each incident, holding its notice and then each attempt to send it.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use super::lines::{self, Cursor};
use super::{Context, StateDir, detached, files};
use crate::domain::view::paging::{Attempt, Notice, Page};
use crate::log::OrLog;
use crate::process;

const MAX_LINE_BYTES: usize = 1 << 20;

fn folder(state: &StateDir) -> PathBuf {
    state.path().join("pages")
}

/// Queues a page and returns at once. A detached process sends it.
pub fn spool(context: &Context, notice: &Notice) -> io::Result<()> {
    let paging = &context.config.paging;
    if paging.routes.is_empty() || notice.severity < paging.min_severity {
        return Ok(());
    }
    let path = folder(&context.state).join(format!("{}.jsonl", notice.id));
    files::create_once(&path, format!("{}\n", serde_json::to_string(notice)?).as_bytes())?;
    start_sender(context)
}

pub fn is_spooled(state: &StateDir, id: &str) -> bool {
    folder(state).join(format!("{id}.jsonl")).exists()
}

pub fn start_sender(context: &Context) -> io::Result<()> {
    detached::start(context, &[process::PAGE_SENDER])
}

pub struct Spooled {
    pub page: Page,
    path: PathBuf,
    file: File,
}

impl Spooled {
    pub fn all(state: &StateDir) -> impl Iterator<Item = Spooled> + use<> {
        let folder = folder(state);
        let mut names = files::finished_names(&folder).unwrap_or_default();
        names.sort();
        names.into_iter().filter_map(move |name| {
            let path = folder.join(name);
            let file = File::options().read(true).append(true).open(&path).ok()?;
            Some(Spooled { page: read(&file)?, path, file })
        })
    }

    /// Locks the page and reads it again. `None` while another process is sending it.
    pub fn claim(self) -> Option<Spooled> {
        self.file.try_lock().ok().filter(|()| files::is_at(&self.file, &self.path))?;
        Some(Spooled { page: read(&self.file)?, ..self })
    }

    /// Records an attempt. It counts even if the write fails, or a full disk would repeat the page without end.
    pub fn add(&mut self, attempt: Attempt) -> io::Result<()> {
        let written = lines::append(&self.file, &attempt, &mut Vec::new());
        self.page.attempts.push(attempt);
        written.map(drop)
    }

    pub fn remove(&self) {
        fs::remove_file(&self.path).or_log("remove a finished page");
    }
}

fn read(file: &File) -> Option<Page> {
    let (mut notice, mut attempts) = (None, Vec::new());
    let visit = |line: Option<&[u8]>| match notice {
        None => notice = line.and_then(|line| serde_json::from_slice(line).ok()),
        Some(_) => attempts.extend(line.and_then(|line| serde_json::from_slice::<Attempt>(line).ok())),
    };
    Cursor::default().read(file, u64::MAX, MAX_LINE_BYTES, visit).ok()?;
    Some(Page { notice: notice?, attempts })
}
