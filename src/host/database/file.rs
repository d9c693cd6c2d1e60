//! Opens another program's SQLite database so that no file is written or created, and its writer never waits.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags};

use crate::host::interface::Database;

/// How long a read waits for a writer that recovers or removes its log.
const BUSY_TIMEOUT: Duration = Duration::from_millis(250);
/// A commit becomes visible within this time of its last write to the log.
const COMMIT_TIME: Duration = Duration::from_secs(1);

/// The length and the time of change of a database, and of its write-ahead log if it has one.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    file: (u64, SystemTime),
    log: Option<(u64, SystemTime)>,
}

impl Stamp {
    /// `None` if there is no database.
    pub fn of(path: &Path) -> Option<Stamp> {
        let of_file = |path: &Path| {
            let file = path.metadata().ok().filter(|file| file.is_file())?;
            Some((file.len(), file.modified().ok()?))
        };
        // A database that is being created is empty.
        Some(Stamp { file: of_file(path).filter(|(length, _)| *length > 0)?, log: of_file(&beside(path, "-wal")) })
    }

    /// Whether a read sees all that the files hold, and any later commit will change the stamp.
    pub fn is_settled(&self) -> bool {
        self.log.unwrap_or(self.file).1.elapsed().map_or(true, |age| age > COMMIT_TIME)
    }
}

/// Runs queries on one snapshot of the database. The connection is closed afterwards, so it delays no checkpoint.
pub fn read<T>(path: &Path, mut queries: impl FnMut(&Connection) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let mut attempt = || {
        let database = open(path)?;
        database.execute_batch("BEGIN")?;
        queries(&database)
    };
    // A host that starts or exits during the read changes how its database must be opened.
    let before = Stamp::of(path);
    attempt().or_else(|error| if Stamp::of(path) == before { Err(error) } else { attempt() })
}

fn open(path: &Path) -> rusqlite::Result<Connection> {
    // Even a read-only connection creates the log and its index. Without a log the host is not running, and all is in
    // the main file, which `immutable` reads with no lock.
    let option = match [beside(path, "-wal").exists(), beside(path, "-shm").exists()] {
        [false, _] => "immutable=1",
        [true, true] => "readonly_shm=1",
        [true, false] => "mode=ro",
    };
    let uri = format!("file:{}?{option}", percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC));
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let database = Connection::open_with_flags(uri, flags)?;
    database.busy_timeout(BUSY_TIMEOUT)?;
    Ok(database)
}

/// One of SQLite's side files. They lie beside the file that a symbolic link leads to.
fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.canonicalize().unwrap_or_else(|_| path.to_owned()).into_os_string();
    name.push(suffix);
    name.into()
}

/// Why the database cannot be read, in words.
pub fn problem(host: &dyn Database, path: &Path, error: &anyhow::Error) -> String {
    let (cause, path, host) = (error.to_string(), path.display(), host.title());
    // SQLite's message goes on with the whole query.
    let cause = cause.split(" in ").next().filter(|start| start.starts_with("no such ")).unwrap_or(&cause);
    if cause.starts_with("no such ") {
        format!(
            "cannot read {path}: this version of {host} has tables that mcpops does not know ({cause}); upgrade mcpops"
        )
    } else {
        format!("cannot read {path}: {cause}")
    }
}
