//! The spool of pages: one file for each incident, holding its notice and then each attempt to send it.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::incident_record::Record;
use super::lines::{self, Cursor};
use super::{Context, StateDir, clock, detached, files, silences, watch};
use crate::config::Route;
use crate::domain::time::Time;
use crate::domain::view::paging::{Attempt, Due, Notice, Page, Signal, Updates};
use crate::log::OrLog;
use crate::process;

const MAX_LINE_BYTES: usize = 1 << 20;
/// How long a sender may take to start.
const SENDER_START: Duration = Duration::from_secs(5);

static AWAITED: OnceLock<Context> = OnceLock::new();

fn folder(state: &StateDir) -> PathBuf {
    state.path().join("pages")
}

fn path_of(state: &StateDir, id: &str) -> PathBuf {
    folder(state).join(format!("{id}.jsonl"))
}

/// Queues a page and returns at once. A detached process sends it. A page that is queued already is sent again only if
/// its severity has risen.
pub fn spool(context: &Context, notice: &Notice) -> io::Result<()> {
    let paging = &context.config.paging;
    if paging.routes.is_empty() || notice.severity < paging.min_severity {
        return Ok(());
    }
    let path = path_of(&context.state, &notice.id);
    let is_due = match Spooled::open(path.clone()) {
        None => files::create_once(&path, format!("{}\n", serde_json::to_string(notice)?).as_bytes())?,
        Some(known) if known.page.notice.severity < notice.severity => {
            lines::append(&known.file, notice, &mut Vec::new()).map(|_| true)?
        }
        // The process that queued it may have been stopped before it started a sender.
        Some(known) => {
            let is_late = (SENDER_START..SENDER_START * 60).contains(&clock::now().since(known.page.notice.time));
            is_late && known.page.attempts.is_empty() && known.claim().is_some()
        }
    };
    if is_due { start_sender(context) } else { Ok(()) }
}

/// What is still to be sent of a page whose incident has this status, if no silence keeps it back.
pub fn unsent(context: &Context, page: &Page, status: Signal) -> Vec<Due> {
    let paging = &context.config.paging;
    let routes: Vec<Updates> = paging.routes.iter().map(Route::updates).collect();
    page.schedule(status, &routes, Duration::from_secs(paging.escalate_after_seconds), clock::now())
}

/// Starts a sender if a page is overdue and no process sees to it, as after a container's end or a reboot.
pub fn resume(context: &Context) -> io::Result<()> {
    let state = &context.state;
    if context.config.paging.routes.is_empty() {
        return Ok(());
    }
    let is_overdue = |Spooled { page, .. }: &Spooled| {
        let status = Record::read(context, &page.notice.id).as_ref().map_or(Signal::Trigger, Record::status);
        unsent(context, page, status).iter().any(|due| due.at <= clock::now())
    };
    // A sender that waits for a silence to end holds one lock for all such pages.
    let has_no_sender = |spooled: Spooled| {
        (spooled.page.silenced_until.is_none() || silences::claim_waiting(state).is_some()) && spooled.claim().is_some()
    };
    let is_needed = !watch::is_running(state) && Spooled::all(state).filter(is_overdue).any(has_no_sender);
    if is_needed { start_sender(context) } else { Ok(()) }
}

pub fn is_spooled(state: &StateDir, id: &str) -> bool {
    path_of(state, id).exists()
}

pub fn start_sender(context: &Context) -> io::Result<()> {
    await_at_exit(context);
    detached::start(context, &[process::PAGE_SENDER])
}

/// Makes this process see to the spool before it exits, since a sender may not outlive it.
pub fn await_at_exit(context: &Context) {
    AWAITED.get_or_init(|| context.clone());
}

/// The context whose spool this process is to see to before it exits.
pub fn awaited() -> Option<&'static Context> {
    AWAITED.get()
}

/// The line that says that a silence keeps the page back.
#[derive(Serialize, Deserialize)]
struct Silenced {
    silenced_until: Time,
}

pub struct Spooled {
    pub page: Page,
    path: PathBuf,
    file: File,
    /// Whether the file has every attempt of this process.
    is_written: bool,
}

impl Spooled {
    pub fn all(state: &StateDir) -> impl Iterator<Item = Spooled> + use<> {
        let folder = folder(state);
        let mut names = files::finished_names(&folder).unwrap_or_default();
        names.sort();
        names.into_iter().filter_map(move |name| Spooled::open(folder.join(name)))
    }

    fn open(path: PathBuf) -> Option<Spooled> {
        let file = File::options().read(true).append(true).open(&path).ok()?;
        Some(Spooled { page: read(&file)?, path, file, is_written: true })
    }

    /// The page as it is now, for another thread to add attempts to.
    pub fn reopen(&self) -> Option<Spooled> {
        Spooled::open(self.path.clone())
    }

    /// Takes in what other processes have added, such as a notice of higher severity.
    pub fn refresh(&mut self) {
        if let Some(page) = read(&self.file).filter(|_| self.is_written) {
            self.page = page;
        }
    }

    /// Locks the page and reads it again. `None` while another process is sending it.
    pub fn claim(self) -> Option<Spooled> {
        self.file.try_lock().ok().filter(|()| files::is_at(&self.file, &self.path))?;
        Some(Spooled { page: read(&self.file)?, ..self })
    }

    /// Records an attempt. It counts even if the write fails, or a full disk would repeat the page without end.
    pub fn add(&mut self, attempt: Attempt) -> io::Result<()> {
        let written = lines::append(&self.file, &attempt, &mut Vec::new());
        self.page.add(attempt);
        self.is_written &= written.is_ok();
        written.map(drop)
    }

    pub fn note_silence(&mut self, until: Time) -> io::Result<()> {
        let written = lines::append(&self.file, &Silenced { silenced_until: until }, &mut Vec::new());
        self.page.silenced_until = Some(until);
        self.is_written &= written.is_ok();
        written.map(drop)
    }

    pub fn remove(&self) {
        fs::remove_file(&self.path).or_log("remove a finished page");
    }
}

fn read(file: &File) -> Option<Page> {
    let mut page: Option<Page> = None;
    let visit = |line: Option<&[u8]>| {
        let line = line.unwrap_or_default();
        match (&mut page, serde_json::from_slice::<Notice>(line)) {
            (None, notice) => page = notice.ok().map(Page::new),
            (Some(page), Ok(notice)) => page.raise(notice),
            (Some(page), Err(_)) => match serde_json::from_slice(line) {
                Ok(Silenced { silenced_until }) => page.silenced_until = Some(silenced_until),
                Err(_) => serde_json::from_slice(line).into_iter().for_each(|attempt| page.add(attempt)),
            },
        }
    };
    Cursor::default().read(file, u64::MAX, MAX_LINE_BYTES, visit).ok()?;
    page
}
