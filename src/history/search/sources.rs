//! Lists the journals and transcripts to search, each with a time that none of its calls is later than.

use std::cmp::Reverse;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use crate::domain::event::{Event, Record};
use crate::domain::id::SessionId;
use crate::domain::time::Time;
use crate::host::Stored;
use crate::store::{SessionDir, StateDir, clock};

/// How much later than its file's time a record can be. Some filesystems keep only whole seconds.
const FILE_TIME_SLACK: Duration = Duration::from_secs(1);
/// How much later than a journal's last record an earlier one can be, since each is stamped before it is appended.
const RECORD_SLACK: Duration = Duration::from_millis(50);
const LAST_RECORD_BYTES: usize = 512;

pub enum Source {
    Journal(SessionId),
    /// With the time when it was created.
    Transcript(Stored, Time),
}

pub struct Sources {
    /// Newest first.
    pub all: Vec<(Time, Source)>,
    pub problems: Vec<String>,
}

impl Sources {
    pub fn list(state: &StateDir) -> io::Result<Sources> {
        let (ids, (stored, problems)) = std::thread::scope(|scope| {
            let ids = scope.spawn(|| state.session_ids());
            let stored = Stored::all();
            (ids.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), stored)
        });
        // One that cannot be read comes first, and its search reports why.
        let unless_gone = |error: io::Error| (!is_gone(&error)).then_some(Time(i64::MAX));
        let mut all = in_parallel(ids?, |id| {
            Some((latest_in(&state.session(&id)).map_or_else(unless_gone, Some)?, Source::Journal(id)))
        });
        all.extend(in_parallel(stored, |stored| {
            let (created, modified) =
                stored.times().map_or_else(|error| unless_gone(error).map(|at| (at, at)), Some)?;
            Some((modified + FILE_TIME_SLACK, Source::Transcript(stored, created)))
        }));
        all.sort_unstable_by_key(|(latest, _)| Reverse(*latest));
        Ok(Sources { all, problems })
    }

    /// The sources that may hold a call of this time or later.
    pub fn since(&self, since: Time) -> &[(Time, Source)] {
        &self.all[..self.all.partition_point(|(latest, _)| *latest >= since)]
    }
}

/// The time of a journal's last record, which survives a copy of the file. A record that may come from a transcript
/// has its row's time, so after such a one the file's time counts.
fn latest_in(dir: &SessionDir) -> io::Result<Time> {
    let (file, mut end) = (File::open(dir.journal())?, [0; LAST_RECORD_BYTES]);
    let metadata = file.metadata()?;
    let read = file.read_at(&mut end, metadata.len().saturating_sub(LAST_RECORD_BYTES as u64))?;
    let last = end[..read].trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    Ok(match serde_json::from_slice(last) {
        Ok(Record {
            at,
            event: Event::Ended(_) | Event::TapLeft(_) | Event::ServerStopped(_) | Event::HostLeft,
            ..
        }) => at + RECORD_SLACK,
        _ => clock::time_of(metadata.modified()?) + FILE_TIME_SLACK,
    })
}

/// Whether a file was removed after it was listed, or its name in the folder is no session's.
pub fn is_gone(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

pub fn cores() -> usize {
    const MOST: usize = 8;
    std::thread::available_parallelism().map_or(1, usize::from).min(MOST)
}

fn in_parallel<T: Send, U: Send>(mut items: Vec<T>, convert: impl Fn(T) -> Option<U> + Sync) -> Vec<U> {
    let (share, convert) = (items.len().div_ceil(cores()), &convert);
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        while !items.is_empty() {
            let part = items.split_off(items.len().saturating_sub(share));
            threads.push(scope.spawn(move || part.into_iter().filter_map(convert).collect::<Vec<U>>()));
        }
        let joined = threads.into_iter().map(|thread| thread.join());
        joined.flat_map(|part| part.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}
