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

use super::pattern::{Claim, Matcher, Position};
use super::{Doubt, Holdings, Place, Subject, doubt_key};
use crate::config::FilesCache;
use crate::domain::text::count;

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
        let folder = rustix::fs::open(root.as_path(), FOLDER, Mode::empty())
            .with_context(|| format!("cannot open {}", root.display()))?;
        let (ours, theirs) = Matcher::for_paths(paths, subject)?;
        let start = Claims { ours: ours.root(), theirs: theirs.root(), is_included: false };
        let mut walk = Walk {
            place: self.name(),
            subject,
            ours: &ours,
            theirs: &theirs,
            erased,
            holdings: Holdings::default(),
            uncertain_files: 0,
            first_error: None,
        };
        walk.folder(folder.as_fd(), Path::new(""), &start)?;
        walk.first_error.map_or(Ok(walk.holdings), Err)
    }
}

/// The claims of the subject and of the other known tenants on one path.
struct Claims<'a> {
    ours: Position<'a>,
    theirs: Position<'a>,
    /// The path is in an uncertain entry that the operator chose to erase.
    is_included: bool,
}

struct Walk<'a, 'e> {
    place: String,
    subject: &'a Subject,
    ours: &'a Matcher,
    theirs: &'a Matcher,
    /// Absent for a scan.
    erased: Option<&'e mut dyn FnMut(u64)>,
    holdings: Holdings,
    uncertain_files: u64,
    first_error: Option<anyhow::Error>,
}

impl<'a> Walk<'a, '_> {
    fn folder(&mut self, folder: BorrowedFd<'_>, path: &Path, claims: &Claims<'a>) -> rustix::io::Result<()> {
        for entry in Dir::read_from(folder)? {
            let entry = entry?;
            let name = entry.file_name();
            if name == c"." || name == c".." {
                continue;
            }
            let path = || path.join(OsStr::from_bytes(name.to_bytes()));
            match self.entry(folder, name, entry.file_type(), &path, claims) {
                // A live cache may evict an entry during the walk.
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
        above: &Claims<'a>,
    ) -> rustix::io::Result<()> {
        let stat = || rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW);
        let kind = if kind == FileType::Unknown { FileType::from_raw_mode(stat()?.st_mode) } else { kind };
        let is_plain_file = !matches!(kind, FileType::Directory | FileType::Symlink);
        let ours = self.ours.step(&above.ours, name.to_bytes(), is_plain_file);
        if !ours.leads_on() {
            return Ok(());
        }
        // An uncertain folder is one entry, with all that is in it.
        let doubt = match (above.ours.claim, ours.claim) {
            (Claim::None, Claim::Uncertain(reason)) => {
                Some((doubt_key(&self.place, path().as_os_str().as_bytes()), reason))
            }
            _ => None,
        };
        let is_included = above.is_included || doubt.is_some_and(|(key, _)| self.subject.takes(key));
        let claims =
            Claims { ours, theirs: self.theirs.step(&above.theirs, name.to_bytes(), is_plain_file), is_included };
        let is_certain = matches!(claims.ours.claim, Claim::Certain(_));
        let is_to_erase = self.erased.is_some() && (is_certain || is_included);
        if kind == FileType::Symlink && self.holdings.warnings.len() < MAX_WARNINGS {
            self.holdings
                .warnings
                .push(format!("{} is a symlink, and what it points to is left alone.", path().display()));
        }
        let uncertain_before = self.uncertain_files;
        match (claims.ours.claim, claims.theirs.claim) {
            (Claim::Certain(_) | Claim::Uncertain(_), Claim::Certain(other)) => {
                self.holdings.contest(path().display(), other);
            }
            _ if kind == FileType::Directory => {
                let folder = rustix::fs::openat(parent, name, FOLDER | OFlags::NOFOLLOW, Mode::empty())?;
                self.folder(folder.as_fd(), &path(), &claims)?;
                match is_to_erase.then(|| rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)) {
                    // The scan that follows reports what is left in it.
                    None | Some(Err(Errno::NOTEMPTY)) => {}
                    Some(removal) => removal?,
                }
            }
            _ if is_to_erase => {
                rustix::fs::unlinkat(parent, name, AtFlags::empty())?;
                if let Some(erased) = &mut self.erased {
                    erased(1);
                }
            }
            (Claim::Certain(_), _) => {
                self.holdings.add(|| path().display().to_string(), stat()?.st_size.unsigned_abs());
            }
            (Claim::Uncertain(_), _) => self.uncertain_files += 1,
            (Claim::None, _) => {}
        }
        let files = self.uncertain_files - uncertain_before;
        if let Some((key, reason)) = doubt.filter(|_| files > 0) {
            let size =
                if kind == FileType::Directory { format!("/ ({})", count(files, "file")) } else { String::new() };
            self.holdings.doubt(Doubt { key, entry: format!("{}{size}", path().display()), reason: reason.into() });
        }
        Ok(())
    }
}
