//! The `files` cache: path patterns under a root.
//!
//! Every step is relative to an open folder and refuses symlinks, so no rename or link can lead out of the root.

use std::ffi::{CStr, OsStr};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::pattern::{Matcher, Position};
use super::{Holdings, Place, Subject};
use crate::config::FilesCache;

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
const MAX_WARNINGS: usize = 5;

pub struct Files<'a>(pub &'a FilesCache);

impl Place for Files<'_> {
    fn name(&self) -> String {
        format!("{} ({})", self.0.name, self.0.root.display())
    }

    fn unit(&self) -> Option<&'static str> {
        Some("file")
    }

    fn scan(&self, subject: &Subject) -> anyhow::Result<Holdings> {
        self.walk(subject, None)
    }

    fn erase(&self, subject: &Subject, erased: &mut dyn FnMut(u64)) -> anyhow::Result<()> {
        self.walk(subject, Some(erased)).map(drop)
    }
}

impl Files<'_> {
    fn walk(&self, subject: &Subject, erased: Option<&mut dyn FnMut(u64)>) -> anyhow::Result<Holdings> {
        let FilesCache { root, paths, .. } = self.0;
        let folder =
            rustix::fs::open(root, FOLDER, Mode::empty()).with_context(|| format!("cannot open {}", root.display()))?;
        let (ours, theirs) = (Matcher::new(paths, &subject.names)?, Matcher::new(paths, &subject.others)?);
        let start = Claims { ours: Claim::Open(ours.root()), theirs: Claim::Open(theirs.root()) };
        let mut walk = Walk { ours, theirs, erased, holdings: Holdings::default(), first_error: None };
        walk.folder(folder.as_fd(), Path::new(""), &start)?;
        walk.first_error.map_or(Ok(walk.holdings), Err)
    }
}

enum Claim {
    /// This path, or a folder above it, matched.
    Whole,
    Open(Position),
}

impl Claim {
    fn step(&self, matcher: &Matcher, name: &CStr, kind: FileType) -> Claim {
        let Claim::Open(position) = self else { return Claim::Whole };
        match matcher.step(position, name.to_bytes(), !matches!(kind, FileType::Directory | FileType::Symlink)) {
            (true, _) => Claim::Whole,
            (false, next) => Claim::Open(next),
        }
    }
}

struct Claims {
    ours: Claim,
    theirs: Claim,
}

struct Walk<'a> {
    ours: Matcher,
    theirs: Matcher,
    /// Absent for a scan.
    erased: Option<&'a mut dyn FnMut(u64)>,
    holdings: Holdings,
    first_error: Option<anyhow::Error>,
}

impl Walk<'_> {
    fn folder(&mut self, folder: BorrowedFd<'_>, path: &Path, claims: &Claims) -> rustix::io::Result<()> {
        for entry in Dir::read_from(folder)? {
            let entry = entry?;
            let name = entry.file_name();
            if name == c"." || name == c".." {
                continue;
            }
            let path = || path.join(OsStr::from_bytes(name.to_bytes()));
            match self.entry(folder, name, entry.file_type(), &path, claims) {
                // A live cache may evict an entry under our hands.
                Ok(()) | Err(Errno::NOENT) => {}
                Err(error) => {
                    _ = self
                        .first_error
                        .get_or_insert_with(|| anyhow::Error::new(error).context(path().display().to_string()))
                }
            }
        }
        Ok(())
    }

    fn entry(
        &mut self,
        parent: BorrowedFd<'_>,
        name: &CStr,
        kind: FileType,
        path: &dyn Fn() -> PathBuf,
        above: &Claims,
    ) -> rustix::io::Result<()> {
        let stat = || rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW);
        let kind = if kind == FileType::Unknown { FileType::from_raw_mode(stat()?.st_mode) } else { kind };
        let ours = above.ours.step(&self.ours, name, kind);
        if matches!(&ours, Claim::Open(position) if !position.leads_on()) {
            return Ok(());
        }
        let claims = Claims { ours, theirs: above.theirs.step(&self.theirs, name, kind) };
        let is_ours = matches!(claims.ours, Claim::Whole);
        if kind == FileType::Symlink && self.holdings.warnings.len() < MAX_WARNINGS {
            self.holdings
                .warnings
                .push(format!("{} is a symlink, and what it points to is left alone.", path().display()));
        }
        if is_ours && matches!(claims.theirs, Claim::Whole) {
            self.holdings.contested.get_or_insert_with(|| path().display().to_string());
            self.holdings.add(|| path().display().to_string(), 0);
        } else if kind == FileType::Directory {
            let folder = rustix::fs::openat(parent, name, FOLDER | OFlags::NOFOLLOW, Mode::empty())?;
            self.folder(folder.as_fd(), &path(), &claims)?;
            if is_ours && self.erased.is_some() {
                rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?;
            }
        } else if let Some(erased) = self.erased.as_mut().filter(|_| is_ours) {
            rustix::fs::unlinkat(parent, name, AtFlags::empty())?;
            erased(1);
        } else if is_ours {
            self.holdings.add(|| path().display().to_string(), stat()?.st_size.unsigned_abs());
        }
        Ok(())
    }
}
