//! What one hook of a session leaves for the next. Each hook is a new process, with no memory of its own.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{SessionDir, cache, files};
use crate::domain::event::Event;
use crate::domain::id::Fingerprint;
use crate::log::OrLog;

/// A small value in the session's cache, locked while this lives. Like the rest of the cache it may be deleted.
pub struct HookState(Option<File>);

impl HookState {
    /// Waits briefly for other hooks. If the file cannot be opened or locked, the hook goes on without.
    pub fn lock(dir: &SessionDir) -> HookState {
        let folder = dir.path().join(cache::FOLDER);
        let open = || {
            File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(folder.join("hooks"))
        };
        let file = open().or_else(|_| files::create_dir(&folder).and_then(|()| open())).ok();
        file.iter().for_each(files::lock_briefly);
        HookState(file)
    }

    /// `None` if there is no value, or it is damaged.
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        let (mut file, mut text) = (self.0.as_ref()?, String::new());
        file.read_to_string(&mut text).ok()?;
        let (checksum, body) = text.lines().next()?.split_once(' ')?;
        serde_json::from_str(body).ok().filter(|_| checksum.parse() == Ok(Fingerprint::of(body).0))
    }

    /// Overwrites the first line in place. Replacing the file would lose its lock, and take as long as the whole hook.
    pub fn write(&self, value: &impl Serialize) {
        if let (Some(file), Ok(body)) = (&self.0, serde_json::to_string(value)) {
            let line = format!("{} {body}\n", Fingerprint::of(&body).0);
            file.write_all_at(line.as_bytes(), 0).or_log("save a hook's state");
        }
    }
}

impl SessionDir {
    /// Records a lost event in a session that exists.
    pub fn record_gap(&self) {
        if self.append_unfolded(Event::Gap(1)).is_err() {
            self.mark_gap();
        }
    }

    /// Notes for the next hook that a record could not be written. An empty file often fits on a full disk.
    pub fn mark_gap(&self) {
        let mark = File::options().append(true).create(true).mode(0o600).open(self.gap_mark());
        mark.or_log("note a gap");
    }

    /// Whether a gap was noted. It is true for only one caller.
    pub fn take_gap_mark(&self) -> bool {
        fs::remove_file(self.gap_mark()).is_ok()
    }

    fn gap_mark(&self) -> PathBuf {
        self.path().join(cache::FOLDER).join("gap")
    }
}
